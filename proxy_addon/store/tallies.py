"""Running counts of the log, kept in its own transactions, so that the overview never reads events.

Actions are counted by the hour, and the rest by the day, both in local time.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, delete, func, select

from proxy_addon.store.database import Condition, Database
from proxy_addon.store.tables import events, tallies

HOUR = 3600
DAILY = ("profile", "category", "site")


@lru_cache(maxsize=4096)
def _starts(quarter: int) -> tuple[int, int]:
    """The hour and the day that hold a quarter of an hour. No time zone divides one."""
    hour = datetime.fromtimestamp(quarter * 900).replace(minute=0)
    return int(hour.timestamp()), int(hour.replace(hour=0, fold=0).timestamp())


class Tallies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count(self, connection: Connection, which: Condition, step: int) -> None:
        """Add (`step` 1) or take away (-1) the events that match."""
        columns = (events.c[name] for name in ("id", "time", "action", *DAILY))
        changes = _changes(connection.execute(select(*columns).where(which).order_by(events.c.id)), step)
        if not changes:
            return
        insert = self._database.upsert(tallies)
        update = {"total": tallies.c.total + insert.excluded.total}
        if step > 0:
            update["last_id"] = insert.excluded.last_id
        connection.execute(insert.on_conflict_do_update(tallies.primary_key, set_=update), changes)

    def drop_empty(self, connection: Connection) -> None:
        connection.execute(delete(tallies).where(tallies.c.total <= 0))

    def ids_between(self, since: float | None, until: float | None) -> tuple[int, int]:
        """The lowest and highest id that an event of this time can have; (1, 0) if there is none."""
        query = select(func.min(tallies.c.first_id), func.max(tallies.c.last_id))
        query = query.where(tallies.c.dimension == "action")
        if since is not None:
            query = query.where(tallies.c.start > since - HOUR)
        if until is not None:
            query = query.where(tallies.c.start < until)
        with self._database.reading() as connection:
            low, high = connection.execute(query).one()
        return low or 1, high or 0

    def by_hour(self, since: float) -> list[tuple[int, str, int]]:
        """(start, action, total) for each hour and action."""
        query = select(tallies.c.start, tallies.c.value, tallies.c.total)
        query = query.where(tallies.c.dimension == "action", tallies.c.start >= since)
        with self._database.reading() as connection:
            return [(start, action, total) for start, action, total in connection.execute(query)]

    def top(self, dimension: str, since: float, limit: int) -> list[tuple[str, int]]:
        """The commonest values from the day that starts at `since`."""
        total = func.sum(tallies.c.total)
        query = select(tallies.c.value, total).where(
            tallies.c.dimension == dimension, tallies.c.start >= since
        )
        query = query.group_by(tallies.c.value).order_by(total.desc(), tallies.c.value).limit(limit)
        with self._database.reading() as connection:
            return [(value, int(count)) for value, count in connection.execute(query)]


def _changes(rows: Iterable[Any], step: int) -> list[dict[str, Any]]:
    found: dict[tuple[str, str, int], list[int]] = {}
    for number, time, action, *values in rows:
        hour, day = _starts(int(time // 900))
        keys = [("action", action, hour)]
        if action != "bypass":  # logged, but not a block
            keys += [(dimension, value, day) for dimension, value in zip(DAILY, values, strict=True)]
        for key in keys:
            tally = found.setdefault(key, [0, number, number])
            tally[0] += step
            tally[2] = number
    names = tallies.columns.keys()
    return [dict(zip(names, (*key, *tally), strict=True)) for key, tally in found.items()]
