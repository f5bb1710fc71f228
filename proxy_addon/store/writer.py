"""Getting events into the log without ever holding up the filter.

An event stays in memory until it is in the database or the spool. Sending one twice is harmless: the
log knows it by its time and nonce.
"""

import threading
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from proxy_addon.paths import state_folder
from proxy_addon.records import Event
from proxy_addon.store.rows import Row, to_row
from proxy_addon.store.spool import Spool

if TYPE_CHECKING:
    from proxy_addon.store.store import Store

MAX_WAITING = 50_000
BATCH = 1000
GATHER_SECONDS = 0.05
RETRY_SECONDS = 1.0


class EventWriter:
    def __init__(self, database: str | None) -> None:
        self._database = database
        self._store: Store | None = None
        self._spool = Spool(state_folder() / "unwritten-events")
        self._incoming: deque[Event] = deque()
        self._rows: list[Row] = []
        self._lost = 0
        self._failure: str | None = None
        self._wake = threading.Event()
        self._closing = threading.Event()
        if self._spool:
            self._wake.set()
        self._thread = threading.Thread(target=self._run, name="event-writer", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        waiting = self._failure and f"Blocks are kept until they can be logged: {self._failure}."
        lost = self._lost and f"{self._lost} blocks could not be kept, and are missing from the log."
        return " ".join(part for part in (waiting, lost) if part) or None

    def put(self, event: Event) -> None:
        if len(self._incoming) + len(self._rows) >= MAX_WAITING:
            self._lost += 1
            return
        self._incoming.append(event)
        self._wake.set()

    def close(self) -> None:
        """Write what is waiting: to the log, or failing that to the spool."""
        self._closing.set()
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        last_round = False
        while not last_round:
            if self._failure is None:
                self._wake.wait()
            last_round = self._closing.wait(GATHER_SECONDS if self._failure is None else RETRY_SECONDS)
            self._wake.clear()
            if self._closing.is_set():
                self._wake.set()
            self._convert()
            if not (last_round and self._failure):  # do not wait on a dead database again to stop
                self._write()
            if self._failure:
                self._convert()
                self._spill()
        if self._store is not None:
            self._store.close()

    def _convert(self) -> None:
        events = [self._incoming.popleft() for _ in range(len(self._incoming))]
        for event in sorted(events, key=lambda event: event.time):
            try:
                self._rows.append(to_row(event))
            except (ValueError, TypeError, AttributeError):
                self._lost += 1  # one malformed event must not stop the log

    def _write(self) -> None:
        if not self._rows and not self._spool:
            return
        try:
            if self._store is None:
                from proxy_addon.store.store import open_store

                self._store = open_store(self._database)
            for rows in self._spool.take():
                self._store.log.add(rows)
            while self._rows:
                self._store.log.add(self._rows[:BATCH])
                del self._rows[:BATCH]
        except Exception as error:  # whatever it is, it is reported and tried again
            self._failure = str(error)
        else:
            self._failure = None

    def _spill(self) -> None:
        with suppress(OSError):  # on a full disk they stay in memory
            while self._rows:
                self._spool.keep(self._rows[:BATCH])
                del self._rows[:BATCH]
