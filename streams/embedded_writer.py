"""Appends to the embedded log on a thread of its own. Requests that are waiting share one commit and one sync."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

from daypack.projections.backend import Appended
from daypack.projections.database import writing
from daypack.projections.erasure import LateFilter
from daypack.projections.errors import Unavailable
from daypack.projections.events import Entry
from daypack.projections.positions import position
from daypack.projections.write_ahead import Copier
from daypack.streams.sqlite_log import SqliteLog


class EmbeddedWriter:
    def __init__(self, log: SqliteLog, before: Callable[[], None], after: Callable[[], None]) -> None:
        """`before` runs once the entries are on disk, and may still refuse them. `after` runs last."""
        self._log = log
        self._copier = Copier(log.db, is_log=True)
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
                self._is_queued = False  # Or the next caller would wait for good.
                raise
        return done

    def _append_waiting(self) -> None:
        self._is_queued = False
        requests = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not requests:
            return
        try:
            with writing(self._log.db):
                erased = self._log.registry.erased
                filters = [] if erased.is_empty() else [LateFilter(erased, entries) for entries, _ in requests]
                end = self._log.insert(chain.from_iterable(filters or [entries for entries, _ in requests]))
            self._before()
        except Exception as error:
            for _, done in requests:
                done.set_exception(Unavailable(f"The log could not be written, so nothing was stored: {error}"))
        else:
            after = position(self._log.id, {0: end})
            for number, (_, done) in enumerate(requests):
                done.set_result(Appended(after, filters[number].dropped if filters else 0))
            self._after()

    def close(self) -> None:
        self._thread.shutdown()
        self._copier.close()
        self._log.db.close()
