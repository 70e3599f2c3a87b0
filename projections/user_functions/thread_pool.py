"""A thread pool for a spec's functions. If one never returns, the pool replaces its thread, and exit does not wait."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from daypack.projections.errors import Unavailable
from daypack.projections.user_functions.time_limits import TimedOut, TimeLimit, limits, stuck_functions

R = TypeVar("R")

MAX_ABANDONED = 1000
"""A thread that is blocked for ever cannot be ended, only abandoned. After this many, the pool refuses work."""

_IDLE_S = 10.0
_UNWIND_S = 0.2


class SpecThreads:
    def __init__(self, count: int, name: str, limit_s: float | None = None) -> None:
        """Uses up to `count` threads. Work fails with `TimedOut` if a spec's function runs `limit_s` (or `LIMIT_S`)."""
        self._count = count
        self._name = name
        self._limit_s = limit_s
        self._changed = threading.Condition()
        self._queue: dict[Future[Any], Callable[[], Any]] = {}
        self._threads: dict[threading.Thread, Future[Any] | None] = {}
        """The future of the call that each thread is running, or None if the thread is idle."""
        self._abandoned: set[threading.Thread] = set()

    def submit(self, function: Callable[..., R], *arguments: Any) -> Future[R]:
        """Queues a call. If the future is cancelled or completed before the call starts, the call is dropped."""
        future: Future[R] = Future()
        future.add_done_callback(self._drop)
        with self._changed:
            if len(self._abandoned) >= MAX_ABANDONED:
                raise Unavailable(
                    f"{MAX_ABANDONED:,} calls of the spec's functions have never returned. The log names them. "
                    "Correct them, and start Daypack again."
                )
            self._queue[future] = partial(function, *arguments)
            self._wake()
        return future

    def stuck(self) -> str:
        """Returns the name and place of a spec's function that is stuck on one of these threads, or an empty string."""
        stuck = stuck_functions()
        return next((stuck[thread.ident] for thread in self._threads.copy() if thread.ident in stuck), "")

    def stop(self, may_wait: Callable[[], bool] = lambda: True) -> bool:
        """Fails the queued calls, interrupts any running function of the spec, and waits for the running calls to end.

        Returns whether all threads have ended. It stops waiting when `may_wait` returns False.
        """
        with self._changed:
            for future in list(self._queue):
                settle(future, error=Unavailable("Daypack is being closed."))
        while any(self._threads.copy().values()) and may_wait():
            for thread, work in self._threads.copy().items():
                if work and (limit := limits.get(thread.ident or 0)):
                    limit.limit_s, limit.in_all = 0, True
            with self._changed:
                self._changed.wait(0.02)
        with self._changed:
            idle = [thread for thread, work in self._threads.items() if not work]
            for thread in idle:
                del self._threads[thread]
            self._changed.notify_all()
        for thread in [*idle, *self._abandoned.copy()][: self._count]:
            thread.join(_UNWIND_S)
        return not self._threads and not self._abandoned

    def _drop(self, future: Future[Any]) -> None:
        with self._changed:
            self._queue.pop(future, None)

    def _wake(self) -> None:
        if len(self._threads) < self._count and list(self._threads.values()).count(None) < len(self._queue):
            thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            thread.start()
            self._threads[thread] = None
        self._changed.notify()

    def _serve(self) -> None:
        while self._run_next(threading.current_thread()):
            pass

    def _run_next(self, thread: threading.Thread) -> bool:
        with self._changed:
            if thread in self._threads:
                self._threads[thread] = None
                self._changed.wait_for(lambda: self._queue or thread not in self._threads, _IDLE_S)
            if thread not in self._threads or not self._queue:
                self._threads.pop(thread, None)
                self._abandoned.discard(thread)
                return False
            self._threads[thread] = future = next(iter(self._queue))
            work = self._queue.pop(future)
        try:
            with TimeLimit(self._limit_s, give_up=partial(self._abandon, thread, future)):
                result = work()
        except BaseException as error:
            settle(future, error=error)
        else:
            settle(future, result)
        return True

    def _abandon(self, thread: threading.Thread, future: Future[Any], error: TimedOut) -> None:
        with self._changed:
            if self._threads.get(thread) is future:
                del self._threads[thread]
                self._abandoned.add(thread)
                self._wake()
        settle(future, error=error)


def settle(future: Future[R], result: Any = None, *, error: BaseException | None = None) -> None:
    """Completes a future with `error` if one is given, or else with `result`. A future that is done is left alone."""
    with suppress(InvalidStateError):
        future.set_result(result) if error is None else future.set_exception(error)
