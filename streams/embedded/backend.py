"""The embedded back end. Any number of processes may share its folder."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import apsw

from daypack.projections.backend import ReadSheet, SheetMaker, Snapshot, ViewStats
from daypack.projections.errors import StoreError, Unavailable
from daypack.projections.events.positions import offsets_in, position
from daypack.projections.fold.temporary import fold_views
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.rebuildable import Discarded, discard_on_damage
from daypack.projections.storage.sqlite import writing
from daypack.projections.user_functions.thread_pool import SpecThreads
from daypack.projections.user_functions.watchdog import Watchdog
from daypack.streams.embedded.generation import EmbeddedViews, path_of
from daypack.streams.embedded.log import SqliteLog
from daypack.streams.embedded.waits import Waits
from daypack.streams.embedded.writer import EmbeddedWriter
from daypack.streams.generations import generation_of, successor_of
from daypack.streams.registry import GenerationState

_SHORT_BACKLOG = 5000
"""The longest backlog, in events, that a read waits for. Past it, the read folds its user's events separately."""
_SHORT_HISTORY_BYTES = 8 << 20
_REST_PER_FOLD = 3
_MAX_REST_S = 0.5


class EmbeddedBackend:
    """The embedded back end. It appends and folds on separate threads, so a fold never delays an acknowledgement."""

    def __init__(self, spec: Spec, folder: Path, sheets: SheetMaker | None = None) -> None:
        self.spec = spec
        self._sheets = sheets
        self.folder = folder
        self.log_path = folder / "log.sqlite"
        self._log, self._fold_log = SqliteLog(self.log_path), SqliteLog(self.log_path)
        self._log_name, self._log_file = bytes(self.log_path), self.log_path.stat()
        self.log_id = self._log.id
        self.base = generation_of(spec, self.log_id)
        self._writer = writer = EmbeddedWriter(SqliteLog(self.log_path), self._check_log_file, self._fold_soon)
        self.append, self.append_many, self.note_import = writer.append, writer.append_many, writer.note_import
        # The fold has no time limit, or its results would depend on the machine's speed.
        self._folding = SpecThreads(1, "daypack-fold", math.inf)
        self._user_folds = SpecThreads(2, "daypack-user-fold")
        self._waits = Waits(self._folding)
        self._reading = threading.Lock()
        self._counts: Counter[str] = Counter()
        self.failure: Future[None] = Future()
        self._closed = self._fold_queued = False
        self._rest_until = 0.0
        self._end_at_start = self._log.end()
        self._last_check = 0, 0, self.base
        self._views = self._open_views()
        self._watchdog = Watchdog(self._waits.check)

    @property
    def generation(self) -> str:
        return self._views.generation

    def _open_views(self, is_retry: bool = False) -> EmbeddedViews:
        """Opens the current generation's file. If it is damaged, or ahead of the log, starts a new generation."""
        current = self._fold_log.registry.read_generation_state(self.base).current
        path = path_of(self.folder, current)
        try:
            with discard_on_damage(path, partial(self._abandon, current)):
                views = EmbeddedViews(self.spec, self.folder, current, self._counts)
                if views.offset <= self._fold_log.end():
                    return views
                views.close()
                raise apsw.CorruptError("it is ahead of the log")
        except (apsw.Error, OSError) as error:
            if is_retry or not isinstance(error, Discarded):
                raise Unavailable(f"Cannot open the views {path}: {error}.") from error
        return self._open_views(is_retry=True)

    def _abandon(self, generation: str) -> None:
        """Makes a new generation current in place of a damaged one, so that every process stops using the old file."""
        registry = self._fold_log.registry
        if registry.db.execute("PRAGMA quick_check(1)").get != "ok":  # SQLite's errors do not say which file.
            raise Unavailable(f"The log {self.log_path} is damaged. Restore it from a backup.")
        with writing(registry.db):
            if registry.read_generation_state(self.base).current == generation:
                registry.note(GenerationState(self.base, successor_of(self.base)))

    def _check_log_file(self) -> None:
        """Raises if the log's file has been deleted or replaced. SQLite would go on writing to the old one."""
        try:
            if os.path.samestat(os.stat(self._log_name), self._log_file):
                return
        except OSError:
            pass
        error = StoreError(f"The log {self.log_path} has been deleted or replaced. Start Daypack again.")
        if not self.failure.done():
            self.failure.set_exception(error)
        raise error

    def read(
        self, user: bytes, after: str | None, timeout_s: float, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot | Future[Snapshot]:
        """Returns the user's views, or a future of them. They hold every event so far, so `after` is only checked."""
        with self._reading:
            # Reuse the last query for the log's end, if that query began after this request arrived.
            if not asked_ns or asked_ns >= self._last_check[0]:
                began_ns = time.perf_counter_ns()
                self._check_log_file()
                self._last_check = began_ns, *self._log.read_end_and_generation(self.base)
            _, end, current = self._last_check
            self._check_position(after, end)
            snapshot = self._snapshot(user, current, read_sheet)
            if snapshot and (snapshot.offset >= end or self._log.read_last_offset(user) < max(snapshot.offset, 1)):
                return snapshot
            last = self._log.read_last_offset(user)
        deadline = time.monotonic() + timeout_s
        is_near = end - self._views.offset <= _SHORT_BACKLOG and current == self.generation
        if is_near or self._folding.stuck():
            waiting = self._folding.submit(self._read_folded, user, last, deadline, read_sheet)
            return self._waits.add(waiting, deadline, user, partial(self._fold_user, user, last))
        self._fold_soon()
        return self._user_folds.submit(self._read_behind_backlog, user, last, deadline)

    def _check_position(self, after: str | None, end: int) -> None:
        if after is not None and offsets_in(after, self.log_id, 1).get(0, 0) > end:
            raise Unavailable(f"The log does not reach the position {after}.")

    def _snapshot(self, user: bytes, generation: str, read_sheet: ReadSheet | None = None) -> Snapshot | None:
        try:
            return self._views.store.snapshot(user, 0, read_sheet) if generation == self._views.generation else None
        except apsw.Error:  # The read goes to the folding thread, which recovers.
            return None

    def _read_folded(self, user: bytes, last: int, deadline: float, read_sheet: ReadSheet | None) -> Snapshot:
        while True:
            self._catch_up(last + 1, deadline)
            with self._recovering(), self._reading:
                return self._views.store.snapshot(user, 0, read_sheet)

    def _fold_user(self, user: bytes, last: int) -> Snapshot | None:
        """Returns a user's views, folded in a temporary store up to offset `last`, or None if the events pass 8 MB."""
        with self._reading:
            records, reached = self._log.read(0, last + 1, _SHORT_HISTORY_BYTES, user)
        return Snapshot(fold_views(self.spec, user, records), reached) if reached > last else None

    def _read_behind_backlog(self, user: bytes, last: int, deadline: float) -> Snapshot:
        if snapshot := self._fold_user(user, last):
            return snapshot
        while time.monotonic() < deadline and not self._closed:
            with self._reading:
                snapshot = self._snapshot(user, self._log.read_end_and_generation(self.base)[1])
            if snapshot and last < max(snapshot.offset, 1):
                return snapshot
            time.sleep(0.02)
        raise Unavailable(f"The views are still {self.stats().lag:,} events behind the log.")

    def visible(self, after: str | None, timeout_s: float) -> Future[None] | None:
        with self._reading:
            end, current = self._log.read_end_and_generation(self.base)
        self._check_position(after, end)
        if self._views.offset >= end and current == self.generation:
            return None
        deadline = time.monotonic() + timeout_s
        return self._waits.add(self._folding.submit(self._catch_up, end, deadline), deadline)

    def _fold_soon(self) -> None:
        if not self._closed and not self._fold_queued:
            self._fold_queued = True
            self._submit_fold()

    def _submit_fold(self) -> None:
        with suppress(RuntimeError):  # The interpreter is shutting down.
            if not self._closed:
                self._folding.submit(self._fold_in_background)

    def _fold_in_background(self) -> None:
        """Folds to the log's end, unless it is resting after the last fold. The rest makes the next batch larger."""
        if (started := time.monotonic()) < self._rest_until:
            timer = threading.Timer(self._rest_until - started, self._submit_fold)
            timer.daemon = True
            return timer.start()
        self._fold_queued = False
        with suppress(Unavailable):  # The next read reports the error.
            self._catch_up(self._fold_log.end(), deadline=0)
            ended = time.monotonic()
            self._rest_until = ended + min(_REST_PER_FOLD * (ended - started), _MAX_REST_S)

    def _catch_up(self, end: int, deadline: float) -> None:
        """Folds up to offset `end`. Past `deadline`, queues the rest and raises `Unavailable`, so other reads run."""
        if self._fold_log.registry.read_generation_state(self.base).current != self.generation:
            self._switch()
        while self._views.offset < end and not self._closed:
            with self._waits.batch(), self._recovering():
                self._views.fold_batch(self._fold_log, self._sheets)
            if self._views.offset < end and time.monotonic() > deadline:
                self._fold_soon()
                raise Unavailable(f"The views are still {end - self._views.offset:,} events behind the log.")

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """Catches damage to the views in the `with` block, and switches to a new generation. The caller must retry."""
        try:
            with discard_on_damage(self._views.path, partial(self._abandon, self.generation)):
                yield
        except Discarded:
            self._switch()
        except apsw.Error as error:
            raise Unavailable(f"The views could not be brought up to date: {error}.") from error

    def _switch(self) -> None:
        views = self._open_views()
        with self._reading:
            views, self._views = self._views, views
        views.close()

    def end(self) -> str:
        with self._reading:
            return position(self.log_id, {0: self._log.end()})

    def stats(self) -> ViewStats:
        lag = self._end_at_start  # The fallback, in case the views cannot be read.
        with self._reading, suppress(apsw.Error):
            lag = max(self._log.end() - max(self._views.store.checkpoint(0).log_offset, 1), 0)
        return ViewStats(lag, counts=self._counts)

    def ready(self) -> bool:
        if self._views.offset < self._end_at_start:
            self._fold_soon()
        return self._views.offset >= self._end_at_start and not self.failure.done()

    def close(self) -> None:
        self._closed = True
        self._writer.close()
        self._user_folds.stop()
        self._waits.close()
        # Do not wait for a fold that another process's lock blocks, perhaps for good. Its files then stay open.
        if self._folding.stop(lambda: self._views.has_lock or not self._waits.is_stalled()):
            self._views.close()
            self._fold_log.db.close()
        self._watchdog.close()
        self._log.db.close()
