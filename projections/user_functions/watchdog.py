"""Finds functions of the spec that do not return, names them in the log, and interrupts those that have a time limit.

It samples the stacks of the threads that are in a `SpecCode` block, so a function that returns costs it nothing.
"""

import ctypes
import logging
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FrameType

from daypack.projections.user_functions.calls import Interrupt, is_in_spec
from daypack.projections.user_functions.time_limits import LIMIT_S, SpecCode, TimedOut, TimeLimit, limits, running

STUCK_S = 1.0
"""A function that has run for this long is reported as stuck."""

_EVERY_S = 0.2
_EVERY_S_FOR_A_LOOP = 0.025
_MAX_GAP_S = 0.5
"""A longer gap between two samples is cut to this, since the whole process may have been paused."""
_HAS_SIGNALS = hasattr(signal, "SIGURG")

logger = logging.getLogger("daypack")


class Watchdog:
    """Watches all of the process's threads, until it is closed or collected. Several may run at once."""

    def __init__(self, after_sample: Callable[[], None] = lambda: None, *, for_a_loop: bool = False) -> None:
        """Starts sampling. If the main thread runs an event loop, set `for_a_loop`: it samples faster, with SIGALRM."""
        self._after_sample = after_sample
        self._closed = threading.Event()
        can_handle_signals = _HAS_SIGNALS and threading.current_thread() is threading.main_thread()
        # Only a signal can interrupt a sleep. SIGURG is ignored by default, and hardly any program uses it.
        if can_handle_signals and signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
            signal.signal(signal.SIGURG, _on_signal)
        self._has_alarm = can_handle_signals and for_a_loop
        if self._has_alarm:
            signal.signal(signal.SIGALRM, _on_signal)
        arguments = weakref.ref(self), self._closed, _EVERY_S_FOR_A_LOOP if for_a_loop else _EVERY_S
        self._thread = threading.Thread(target=_watch, args=arguments, name="daypack-watchdog", daemon=True)
        self._thread.start()

    def sample(self) -> None:
        if self._has_alarm:
            # Each sample postpones the alarm, so it fires only if a call (say a regex) holds the GIL and stops samples.
            signal.setitimer(signal.ITIMER_REAL, LIMIT_S + _MAX_GAP_S)
        for thread, block in running.copy().items():
            if function := _function_in(block, sys._current_frames().get(thread)):
                _enforce_limit(thread, block, function)
        self._after_sample()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        if self._has_alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _watch(watchdog: "weakref.ref[Watchdog]", closed: threading.Event, every_s: float) -> None:
    while not closed.wait(every_s) and (alive := watchdog()):
        alive.sample()
        del alive


def _function_in(block: SpecCode, frame: FrameType | None) -> FrameType | None:
    """Returns the frame of the spec's function that `block` called, or None. `frame` is the top of the thread's stack.

    Also returns None during an import, which an interrupt would leave half done, and while stopped in a debugger.
    """
    caller, function = block.caller, None
    while frame and caller and frame is not caller:
        file = frame.f_code.co_filename
        if frame.f_globals.get("__name__") in ("importlib._bootstrap", "bdb"):
            return None
        if file != caller.f_code.co_filename and is_in_spec(file):
            function = frame
        frame = frame.f_back
    return function if frame else None


def _enforce_limit(thread: int, block: SpecCode, function: FrameType) -> None:
    now = time.monotonic()
    if function is block.function:
        block.running_s += min(now - block.sampled_at, _MAX_GAP_S)
    else:
        block.function, block.running_s, block.stuck = function, 0.0, ""
    block.sampled_at = now
    if block.running_s >= STUCK_S and not block.stuck:
        block.stuck = block.describe(function)
        logger.warning("The spec's function %s has not returned after %g s.", block.stuck, STUCK_S)
    limit = limits.get(thread)
    if limit and (now - limit.began if limit.in_all else block.running_s) >= limit.limit_s:
        is_first = not limit.error
        error = limit.error or _expire(limit, block, function, limit.limit_s)
        _interrupt(thread, block)  # At every sample, in case the function catches it.
        if is_first and not limit.in_all:
            logger.warning("%s", error)
        if is_first and limit.give_up:
            limit.give_up(error)


def _expire(limit: TimeLimit, block: SpecCode, function: FrameType, after_s: float) -> TimedOut:
    named = block.stuck or block.describe(function)
    limit.error = TimedOut(f"The spec's function {named} did not return within {after_s:g} s. Correct it.")
    return limit.error


def _interrupt(thread: int, block: SpecCode) -> None:
    if _HAS_SIGNALS and thread == threading.main_thread().ident and signal.getsignal(signal.SIGURG) is _on_signal:
        signal.pthread_kill(thread, signal.SIGURG)
    elif block.caller:  # It has not left the block meanwhile.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Interrupt))


def _on_signal(_: int, frame: FrameType | None) -> None:
    """Handles SIGURG and SIGALRM: interrupts the main thread, if it is still in a spec's function past its limit."""
    block, limit = running.get(threading.get_ident()), limits.get(threading.get_ident())
    if block and limit and (function := _function_in(block, frame)):
        if time.monotonic() - limit.began >= LIMIT_S and limit.in_all:
            logger.warning("%s", _expire(limit, block, function, LIMIT_S))
        if limit.error:
            raise Interrupt
