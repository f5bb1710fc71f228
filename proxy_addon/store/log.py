"""Writing, searching and deleting events."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, insert, select, true

from proxy_addon.store.database import BLOCK, Condition, Database
from proxy_addon.store.filters import Filter
from proxy_addon.store.rows import (
    ENTRY_COLUMNS,
    FACETS,
    Entry,
    Row,
    facet_mark,
    searchable,
    storable,
    to_entry,
)
from proxy_addon.store.tables import events
from proxy_addon.store.tallies import Tallies

BATCH = 1000
MAX_SEARCH_WORDS = 8
MAX_ID = 2**63 - 1
FOLD_SECONDS = 120

entry_columns = [events.c[name] for name in ENTRY_COLUMNS]


@dataclass(frozen=True, slots=True)
class Page:
    folds: list[list[Entry]]  # each is one row: an event, or the pictures of one page
    older: int | None  # the next page's `before`, if there may be more
    cut_short: bool  # time ran out before the page was full


class Log:
    def __init__(self, database: Database, tallies: Tallies) -> None:
        self._database = database
        self._tallies = tallies

    def add(self, rows: Sequence[Row]) -> int:
        with self._database.writing() as connection:
            return self.add_within(connection, rows)

    def add_within(self, connection: Connection, rows: Sequence[Row]) -> int:
        """How many were new. A writer may send rows again, not having heard that its commit worked."""
        times = {row["time"] for row in rows}
        query = select(events.c.time, events.c.nonce).where(events.c.time.in_(times))
        known = {(time, nonce) for time, nonce in connection.execute(query)}
        if fresh := [row for row in rows if (row["time"], row["nonce"]) not in known]:
            added = events.c.id > _newest_id(connection)
            connection.execute(insert(events), fresh)
            self._tallies.count(connection, added, 1)
            low = connection.execute(select(func.min(events.c.id)).where(added)).scalar_one()
            self._database.events_added(connection, low, _newest_id(connection))
        return len(fresh)

    def get(self, number: int) -> Entry | None:
        with self._database.reading() as connection:
            row = connection.execute(select(*entry_columns).where(events.c.id == number)).first()
        return None if row is None else to_entry(row)

    def newest_id(self) -> int:
        with self._database.reading() as connection:
            return _newest_id(connection)

    def find(self, wanted: Filter, *, before: int = MAX_ID, after: int = 0) -> Iterator[Entry]:
        """Every match between two ids, newest first, in flat memory."""
        for entries, _ in self._batches(wanted, before, after, first_size=100):
            yield from entries

    def page(self, wanted: Filter, *, before: int = MAX_ID, size: int = 50, fold: bool = True) -> Page:
        deadline = time.monotonic() + self._database.search_seconds
        folds: list[list[Entry]] = []
        open_folds: dict[object, list[Entry]] = {}
        for entries, older in self._batches(wanted, before, 0, first_size=4 * size):
            for entry in entries:
                event = entry.event
                folds_in = fold and event.kind == "image" and (event.page or entry.site)
                key = (event.client, event.profile, event.action, folds_in) if folds_in else entry.id
                group = open_folds.get(key)
                if group is None or abs(group[-1].event.time - event.time) > FOLD_SECONDS:
                    if len(folds) == size:
                        return Page(folds, entry.id + 1, cut_short=False)
                    group = open_folds[key] = []
                    folds.append(group)
                group.append(entry)
            if older and sum(map(len, folds)) >= BATCH:
                return Page(folds, older, cut_short=False)
            if older and time.monotonic() > deadline:
                return Page(folds, older, cut_short=True)
        return Page(folds, None, cut_short=False)

    def _batches(
        self, wanted: Filter, before: int, after: int, first_size: int
    ) -> Iterator[tuple[list[Entry], int | None]]:
        """Matches, with the id below which nothing has been looked at yet (None at the end)."""
        words = searchable(wanted.search[:200]).split()[:MAX_SEARCH_WORDS]
        chosen = {facet: storable(getattr(wanted, facet)) for facet in FACETS if getattr(wanted, facet)}
        fragments = [*words, *(facet_mark(facet, value) for facet, value in chosen.items())]
        query = select(*entry_columns).order_by(events.c.id.desc())
        query = query.where(*(events.c.search.contains(word, autoescape=True) for word in words))
        query = query.where(*(events.c[facet] == value for facet, value in chosen.items()))
        if wanted.reference:
            query = query.where(events.c.reference == wanted.reference)
        # "+ 0" keeps the planner off the index of times, from which it would have to sort.
        if wanted.since is not None:
            query = query.where(events.c.time + 0 >= wanted.since)
        if wanted.until is not None:
            query = query.where(events.c.time + 0 < wanted.until)

        lowest, high = self._tallies.ids_between(wanted.since, wanted.until)
        lowest, high, size = max(lowest, after + 1), min(high, before - 1), first_size
        while high >= lowest:
            # A block at a time, so that a search can stop on time whatever it is asked.
            low, entries = max(lowest, high - high % BLOCK), []
            with self._database.reading() as connection:
                if (near := self._database.candidates(connection, fragments, low, high)) is not None:
                    entries = [to_entry(row) for row in connection.execute(query.where(near).limit(size))]
            high = (entries[-1].id if len(entries) == size else low) - 1
            size = min(2 * size, BATCH)
            yield entries, (high + 1 if high >= lowest else None)

    def delete(self, which: Condition | None = None) -> int:
        """Delete the events that match, or all that are there now. `Database.scrub` ends the job."""
        chosen = select(events.c.id).where(true() if which is None else which)
        chosen = chosen.where(events.c.id + 0 <= self.newest_id()).limit(5 * BATCH)
        deleted = 0
        while True:
            with self._database.writing() as connection:
                ids = connection.scalars(chosen).all()
                if ids:
                    batch = events.c.id.in_(ids)
                    self._tallies.count(connection, batch, -1)
                    connection.execute(delete(events).where(batch))
                    self._database.events_deleted(connection, ids)
                deleted += len(ids)
                if len(ids) < 5 * BATCH:
                    if deleted:
                        self._tallies.drop_empty(connection)
                    return deleted
            self._database.give_way()

    def delete_one(self, number: int) -> None:
        self.delete(events.c.id == number)

    def delete_oldest(self, share: float) -> int:
        with self._database.reading() as connection:
            low = connection.scalar(select(func.min(events.c.id))) or 0
            high = _newest_id(connection)
        return self.delete(events.c.id <= low + int((high - low) * share))


def _newest_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.id))) or 0
