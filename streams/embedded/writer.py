"""Appends to the embedded log on a thread of its own. Requests that are waiting share one commit and one sync."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count

import apsw

from daypack.projections.backend import PART_BYTES, Appended, ImportBegan, ImportEnded
from daypack.projections.errors import Unacknowledged, Unavailable
from daypack.projections.events.envelope import Entry
from daypack.projections.events.positions import position
from daypack.projections.fold.temporary import batches
from daypack.projections.storage.erased_users import LateFilter
from daypack.projections.storage.sqlite import writing
from daypack.projections.storage.wal_checkpointer import WalCheckpointer
from daypack.streams.embedded.log import RETRY_S, SqliteLog


class EmbeddedWriter:
    def __init__(self, log: SqliteLog, before: Callable[[], None], after: Callable[[], None]) -> None:
        """`before` runs between a commit and its acknowledgement, and may raise to fail it. `after` follows both."""
        self._log = log
        self._checkpointer = WalCheckpointer(log.db, is_log=True)
        self._before = before
        self._after = after
        self._waiting: deque[tuple[Iterable[Entry], Future[Appended]]] = deque()
        self._is_queued = False
        self._thread = ThreadPoolExecutor(1, "daypack-append")

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        done: Future[Appended] = Future()
        done.set_running_or_notify_cancel()
        self._waiting.append((entries, done))
        if not self._is_queued:
            self._is_queued = True
            try:
                self._thread.submit(self._append_waiting)
            except BaseException:
                self._is_queued = False  # Otherwise the next caller would wait forever.
                raise
        return done

    def _append_waiting(self) -> None:
        self._is_queued = False
        requests = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not requests:
            return
        try:
            stored = self._store([entries for entries, _ in requests])
        except Exception as error:
            for _, done in requests:
                done.set_exception(Unavailable(f"The log could not be written, so nothing was stored: {error}"))
        else:
            for (_, done), appended in zip(requests, stored, strict=True):
                done.set_result(appended)
            self._after()

    def _store(self, requests: list[Iterable[Entry]]) -> list[Appended]:
        with writing(self._log.db):
            late = LateFilter(self._log.registry.erased)
            end = self._log.insert(chain.from_iterable(map(late.admitted, requests, count())))
        self._before()
        after = position(self._log.id, {0: end})
        return [Appended(after, late.dropped[number]) for number in range(len(requests))]

    def append_many(self, entries: Iterable[Entry]) -> Appended:
        """Appends the entries in several commits, and only then wakes the fold, since large batches cost it less."""
        after, erased = "", 0
        for part in batches(entries, PART_BYTES):
            if after:
                time.sleep(2 * RETRY_S)  # SQLite's lock has no queue, so pause to let other processes take it.
            try:
                [(after, dropped)] = self._thread.submit(self._store, [part]).result()
            except apsw.Error as error:
                raise Unacknowledged(f"The events could not all be written to the log: {error}.") from error
            erased += dropped
        self._after()
        return Appended(after, erased) if after else self.append([]).result()

    def note_import(self, notice: ImportBegan | ImportEnded) -> str:
        def note() -> str:
            with writing(self._log.db):
                self._log.registry.note(notice)
                return self._log.registry.first_run(notice)

        try:
            return self._thread.submit(note).result()
        except apsw.Error as error:
            raise Unavailable(f"The import could not be noted in the log: {error}.") from error

    def close(self) -> None:
        self._thread.shutdown()
        self._checkpointer.close()
        self._log.db.close()
