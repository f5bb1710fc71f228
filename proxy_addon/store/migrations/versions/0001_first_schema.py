"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(kind: type[sa.types.TypeEngine], names: str) -> list[sa.Column]:  # type: ignore[type-arg]
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _numbered(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(name, sa.Column("id", Id, primary_key=True), *columns, sqlite_autoincrement=True)


def upgrade() -> None:
    _numbered(
        "events",
        *_required(sa.Double, "time"),
        *_required(sa.BigInteger, "nonce"),
        *_required(sa.Text, "client profile action category kind site reference search"),
        *_required(sa.Text, "url page title digest evidence"),
        *_required(sa.LargeBinary, "preview"),
    )
    op.create_index("events_once", "events", ["time", "nonce"], unique=True)
    op.create_table(
        "tallies",
        *_required(sa.Text, "dimension value"),
        *_required(sa.BigInteger, "start total first_id last_id"),
        sa.PrimaryKeyConstraint("dimension", "value", "start"),
        sqlite_with_rowid=False,
    )
    _numbered(
        "grants",
        *_required(sa.Text, "effect scope target note author"),
        *_required(sa.Double, "created"),
        sa.Column("profile", sa.Text),
        sa.Column("expires", sa.Double),
        sa.Column("undone", sa.Double),
    )
    _numbered(
        "requests",
        sa.Column("event_id", Id, sa.ForeignKey("events.id", ondelete="CASCADE"), nullable=False),
        *_required(sa.Double, "created"),
        *_required(sa.Text, "message answer"),
        sa.Column("grant_id", Id),
    )
    op.create_index("requests_by_event", "requests", ["event_id"])
    _numbered(
        "announcements",
        *_required(sa.Double, "created due"),
        *_required(sa.Text, "payload"),
        sa.Column("request_id", Id, sa.ForeignKey("requests.id", ondelete="CASCADE")),
    )
    op.create_table(
        "sessions", sa.Column("digest", sa.Text, primary_key=True), *_required(sa.Double, "created seen")
    )
    op.create_table("attempts", *_required(sa.Text, "name"), *_required(sa.Double, "expires"))
    op.create_index("attempts_by_name", "attempts", ["name"])
    settings = op.create_table(
        "settings", sa.Column("name", sa.Text, primary_key=True), *_required(sa.Text, "value")
    )
    op.bulk_insert(settings, [{"name": "signing-key", "value": secrets.token_hex(32)}])
