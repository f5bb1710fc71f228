"""Alembic's entry point. The caller holds the write lock and commits, so an upgrade is all or nothing."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
