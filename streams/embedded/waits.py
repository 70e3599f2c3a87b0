"""Tracks the reads that wait for the embedded fold, and answers or fails them if it stalls."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from daypack.projections.backend import Snapshot
from daypack.projections.errors import Unavailable
from daypack.projections.user_functions.thread_pool import SpecThreads, settle
from daypack.projections.user_functions.time_limits import TimedOut, waiting_for
from daypack.projections.user_functions.watchdog import STUCK_S

R = TypeVar("R")

FoldUser = Callable[[], Snapshot | None]
"""A function that folds one user's events and returns their views, or None if there are too many events."""


@dataclass
class _Wait:
    deadline: float
    user: bytes
    fold_user: FoldUser | None


class Waits:
    """The reads that wait for the fold. If the fold stalls, each also tries folding only its own user's events."""

    def __init__(self, folding: SpecThreads) -> None:
        self._folding = folding
        self._user_folds = SpecThreads(4, "daypack-user-fold", STUCK_S)
        self._waits: dict[Future[Any], _Wait] = {}
        self._causes: dict[bytes, str] = {}
        """The error message for each user whose separate fold timed out. That fold is not retried in this batch."""
        self._batch_began: float | None = None

    @contextmanager
    def batch(self) -> Iterator[None]:
        self._batch_began = time.monotonic()
        try:
            yield
        finally:
            self._batch_began = None
            self._causes.clear()

    def is_stalled(self) -> bool:
        """Whether the fold's batch has run for over `STUCK_S`, as when a spec's function is slow or a lock is held."""
        began = self._batch_began
        return began is not None and time.monotonic() - began > STUCK_S

    def add(
        self, waiting: Future[R], deadline: float, user: bytes = b"", fold_user: FoldUser | None = None
    ) -> Future[R]:
        wait = _Wait(deadline, user, fold_user)
        if self.is_stalled():
            self._try_user_fold(waiting, wait)
        self._waits[waiting] = wait
        waiting.add_done_callback(self._waits.pop)
        return waiting

    def check(self) -> None:
        """If the fold has stalled, folds each read's user separately, and fails overdue reads if the spec is stuck."""
        if not self.is_stalled():
            return
        stuck = self._folding.stuck()
        for waiting, wait in self._waits.copy().items():
            is_trying = wait.fold_user is not None
            self._try_user_fold(waiting, wait)
            cause = waiting_for(stuck) if stuck else self._causes.get(wait.user)
            if cause and not is_trying and time.monotonic() > wait.deadline:
                settle(waiting, error=Unavailable(f"The views are behind the log. {cause}"))

    def _try_user_fold(self, waiting: Future[Any], wait: _Wait) -> None:
        fold_user, wait.fold_user = wait.fold_user, None
        if fold_user:
            with suppress(Unavailable):  # The pool is full, so the read waits for the fold.
                trying = self._user_folds.submit(lambda: None if wait.user in self._causes else fold_user())
                trying.add_done_callback(partial(self._answer, waiting, wait.user))

    def _answer(self, waiting: Future[Any], user: bytes, trying: Future[Snapshot | None]) -> None:
        if isinstance(error := trying.exception(), TimedOut):
            self._causes[user] = str(error)
        elif not error and (snapshot := trying.result()):
            settle(waiting, snapshot)

    def close(self) -> None:
        self._user_folds.stop()
