"""The default database: one file in the state folder."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, QueuePool, Table, column, create_engine, literal, select, table
from sqlalchemy.dialects.sqlite import insert

from proxy_addon.store.database import PATIENCE, Condition, Database
from proxy_addon.store.tables import events

_search = table("event_search", column("event_search"), column("rowid"), column("search"), column("rank"))


class Sqlite(Database):
    begin_writing = "BEGIN IMMEDIATE"
    search_seconds = 0.12

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        # Only ever opened if new: closing a descriptor would drop this process's locks on the file.
        with suppress(OSError):
            path.touch(mode=0o600, exist_ok=False)
        self.engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False
        )
        try:
            _use_write_ahead_log(connection)
            for pragma in ("foreign_keys=ON", "secure_delete=ON", "journal_size_limit=8000000"):
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def used_bytes(self, connection: Connection) -> int:
        sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        query = f"SELECT (page_count - freelist_count) * page_size FROM {sizes}"
        return int(connection.exec_driver_sql(query).scalar_one())

    def index(self, connection: Connection, which: Condition, *, remove: bool = False) -> None:
        command = literal("delete" if remove else None)
        rows = select(command, events.c.id, events.c.search).where(which).order_by(events.c.id)
        connection.execute(_search.insert().from_select(["event_search", "rowid", "search"], rows))

    def candidates(self, fragments: Sequence[str], low: int, high: int) -> Condition:
        trigrams = dict.fromkeys(
            fragment[start : start + 3]
            for fragment in fragments
            if len(fragment) >= 3
            for start in (*range(0, len(fragment) - 3, 2), len(fragment) - 3)
        )
        if not trigrams:
            return super().candidates(fragments, low, high)
        query = " ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)
        found = select(_search.c.rowid).where(_search.c.event_search.match(query))
        return events.c.id.in_(found.where(_search.c.rowid.between(low, high)))

    def scrub(self) -> None:
        """The text index forgets a row only when its parts are merged. Short steps let others write."""
        pages = -2000  # negative: start merging everything
        while self._changes_by(f"INSERT INTO event_search(event_search, rank) VALUES ('merge', {pages})") > 1:
            pages = abs(pages)
            self.give_way()
        with self.reading() as connection:
            free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        for left in range(free, 0, -5000):
            with self.writing() as connection:
                for _ in range(min(left, 5000)):  # the driver frees one page a call, whatever is asked
                    connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
            self.give_way()
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def _changes_by(self, statement: str) -> int:
        with self.writing() as connection:
            before = connection.exec_driver_sql("SELECT total_changes()").scalar_one()
            connection.exec_driver_sql(statement)
            return int(connection.exec_driver_sql("SELECT total_changes()").scalar_one() - before)

    def give_way(self) -> None:
        time.sleep(0.1)  # how often SQLite's waiting writers look at the lock


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn for this, and several processes may find a new file at once."""
    deadline = time.monotonic() + PATIENCE
    while connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        try:
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
            connection.execute("PRAGMA journal_mode=WAL").fetchone()
            return
        except sqlite3.OperationalError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
