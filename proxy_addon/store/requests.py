"""Requests to unblock a page, from the block page's form."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, func, insert, select, update

from proxy_addon.records import Grant
from proxy_addon.store import announcements, grants, settings, tables
from proxy_addon.store.database import Condition, Database
from proxy_addon.store.log import entry_columns
from proxy_addon.store.rows import Entry, storable, to_entry
from proxy_addon.store.tables import events, requests

MAX_MESSAGE = 300
HOUR = 3600
PER_DEVICE_AN_HOUR = 5
IN_ALL_AN_HOUR = 500


@dataclass(frozen=True, slots=True)
class Request:
    id: int
    created: float
    message: str
    answer: Literal["pending", "approved", "declined"]
    entry: Entry


_pending = requests.c.answer == "pending"
_all = (
    select(requests.c.id, requests.c.created, requests.c.message, requests.c.answer, *entry_columns)
    .select_from(requests)
    .join(events)
    .order_by(requests.c.id.desc())
)


def _to_request(row: Any) -> Request:
    number, created, message, answer, *entry = row
    return Request(number, created, message, answer, to_entry(entry))


class Requests:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entry: Entry, reference: str, message: str) -> None:
        """Raises TooOften. Asking twice for one page is one request."""
        event = entry.event
        message = storable(message, MAX_MESSAGE)
        with self._database.writing() as connection:
            if _standing(connection, event.client, reference):
                return
            settings.count_attempt(connection, f"ask {event.client}", PER_DEVICE_AN_HOUR, HOUR)
            settings.count_attempt(connection, "ask", IN_ALL_AN_HOUR, HOUR)
            values = {"event_id": entry.id, "created": time.time(), "message": message, "answer": "pending"}
            number = connection.scalar(insert(requests).values(values).returning(requests.c.id))
            facts = {"client": event.client, "profile": event.profile, "site": entry.site, "message": message}
            announcements.add_within(connection, {"type": "request", **facts}, number)

    def standing(self, client: str, reference: str) -> Request | None:
        """This device's request for this page, if it waits, or has an answer that still holds."""
        with self._database.reading() as connection:
            return _standing(connection, client, reference)

    def get(self, number: int) -> Request | None:
        return next(iter(self._list(requests.c.id == number, 1)), None)

    def pending(self, limit: int) -> list[Request]:
        return self._list(_pending, limit)

    def answered(self, limit: int) -> list[Request]:
        return self._list(~_pending, limit)

    def count_pending(self) -> int:
        with self._database.reading() as connection:
            return connection.execute(select(func.count()).where(_pending)).scalar_one()

    def answer(self, number: int, grant: Grant | None, author: str, note: str = "") -> bool:
        """Approve with `grant`, or decline with None. False if somebody had already answered."""
        with self._database.writing() as connection:
            this = update(requests).where(requests.c.id == number)
            answer = "approved" if grant else "declined"
            if not connection.execute(this.where(_pending).values(answer=answer)).rowcount:
                return False
            if grant:
                connection.execute(this.values(grant_id=grants.add_within(connection, grant, author, note)))
        return True

    def _list(self, which: Condition, limit: int) -> list[Request]:
        with self._database.reading() as connection:
            return [_to_request(row) for row in connection.execute(_all.where(which).limit(limit))]


def _standing(connection: Connection, client: str, reference: str) -> Request | None:
    now = time.time()
    holds = (
        _pending
        | requests.c.grant_id.in_(select(tables.grants.c.id).where(grants.in_force(now)))
        | ((requests.c.answer == "declined") & (requests.c.created > now - 24 * HOUR))
    )
    # Naming the ids makes the planner start from the few requests, not from the many events.
    asked = events.c.id.in_(select(requests.c.event_id).correlate(None))
    query = _all.where(asked, events.c.client == client, events.c.reference == reference, holds)
    row = connection.execute(query.limit(1)).first()
    return None if row is None else _to_request(row)
