"""The embedded back end. Any number of processes may share its folder."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import apsw

from daypack.projections import row_store, view_store
from daypack.projections.database import connect, delete_file, writing
from daypack.projections.errors import Unavailable
from daypack.projections.events import Entry
from daypack.projections.fold import Fold
from daypack.projections.row_store import RowStore
from daypack.projections.spec import Spec
from daypack.projections.view_store import ViewStore
from daypack.streams.names import generation_of
from daypack.streams.positions import offsets_in, position
from daypack.streams.sqlite_log import SqliteLog

BATCH_BYTES = 16 << 20

logger = logging.getLogger("daypack")


class Embedded:
    """Appends on one thread and folds on another, so a long fold never delays an acknowledgement."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self._log, self._append_log, self._fold_log = (SqliteLog(folder / "log.sqlite") for _ in range(3))
        self.generation = generation_of(spec, self._log.id)
        path = folder / "generations" / f"{self.generation}.sqlite"
        self._rows = self._open_rows(path)
        self._views = ViewStore(connect(path, ""))
        self._fold = Fold(spec, self._rows, "log/0")
        self._folded = max(self._rows.offset, 1)
        self._reading = threading.Lock()
        self._waiting: deque[tuple[Iterable[Entry], Future[str]]] = deque()
        self._appender = ThreadPoolExecutor(1, "daypack-append")
        self._folder = ThreadPoolExecutor(1, "daypack-fold")
        self._closed = False
        self._end_at_start = self._log.end()

    def _open_rows(self, path: Path) -> RowStore:
        rows = RowStore(connect(path, row_store.SCHEMA + view_store.SCHEMA))
        if rows.offset <= self._log.end():
            return rows
        logger.warning("The views are ahead of the log, as after restoring a backup. Rebuilding them.")
        rows.db.close()
        delete_file(path)
        return self._open_rows(path)

    def append(self, entries: Iterable[Entry]) -> Future[str]:
        done: Future[str] = Future()
        done.set_running_or_notify_cancel()
        self._waiting.append((entries, done))
        self._appender.submit(self._append_waiting)
        return done

    def _append_waiting(self) -> None:
        """All requests that are waiting share one commit, and so one sync."""
        requests = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not requests:
            return
        try:
            end = self._append_log.append(chain.from_iterable(entries for entries, _ in requests))
        except Exception as error:
            for _, done in requests:
                done.set_exception(Unavailable(f"The log could not be written, so nothing was stored: {error}."))
        else:
            for _, done in requests:
                done.set_result(position(self._log.id, {0: end}))
            if not self._closed:
                self._folder.submit(self._catch_up, end)

    def visible(self, after: str | None, timeout_s: float) -> Future[None] | None:
        """Every read sees all that is in the log, so `after` only has to be checked."""
        with self._reading:
            end = self._log.end()
        if after is not None and offsets_in(after, self._log.id, 1).get(0, 0) > end:
            raise Unavailable(f"The log does not reach the position {after}.")
        if self._folded >= end:
            return None
        return self._folder.submit(self._catch_up, end, time.monotonic() + timeout_s)

    def _catch_up(self, end: int, deadline: float = float("inf")) -> None:
        while self._folded < end and not self._closed:
            if time.monotonic() > deadline:
                self._folder.submit(self._catch_up, end)
                raise Unavailable(f"The views are still {end - self._folded:,} events behind the log.")
            try:
                self._folded = self._fold_batch()
            except apsw.Error as error:
                raise Unavailable(f"The views could not be brought up to date: {error}.") from error

    def _fold_batch(self) -> int:
        with writing(self._rows.db):  # Under this lock, no other process folds.
            end = self._fold_log.end()
            if records := self._fold_log.read(self._rows.offset, BATCH_BYTES):
                end = records[-1][0] + 1
            views = ViewStore(self._rows.db)
            for output in self._fold.fold(records, end):
                views.put(output.views)
                for _, origin, _ in output.dead:
                    logger.warning("The record at %s is a dead letter.", origin)
        return end

    def views(self, user: bytes) -> dict[str, bytes]:
        with self._reading:
            return self._views.views(user)

    def end(self) -> str:
        with self._reading:
            return position(self._log.id, {0: self._log.end()})

    def lag(self) -> int:
        with self._reading:
            return max(self._log.end() - self._folded, 0)

    def ready(self) -> bool:
        if self._folded < self._end_at_start:
            self._folder.submit(self._catch_up, self._end_at_start)
        return self._folded >= self._end_at_start

    def close(self) -> None:
        self._closed = True
        self._appender.shutdown()
        self._folder.shutdown()
        for store in (self._views, self._rows, self._log, self._fold_log, self._append_log):
            store.db.close()
