"""Cheap context managers that note which threads run a spec's functions, and the time limits `watchdog.py` enforces."""

import sys
from collections.abc import Callable
from pathlib import Path
from threading import get_ident
from time import monotonic
from types import FrameType, TracebackType
from typing import Self

from daypack.projections.errors import BadEvents, Unavailable, bad_event
from daypack.projections.user_functions.calls import Interrupt, is_interrupt

LIMIT_S = 5.0
"""How many seconds one call of a spec's function may take while an event is published or a packet is read."""

running: dict[int, "SpecCode"] = {}
"""The innermost `SpecCode` block of each thread, by thread id."""
limits: dict[int, "TimeLimit"] = {}
"""The outermost `TimeLimit` of each thread, by thread id."""


class TimedOut(Unavailable):
    """A function of the spec ran past its time limit. The message names it, and holds none of the user's data."""

    def as_refusal(self) -> BadEvents:
        """Returns this time-out as a `BadEvents`, which tells a publisher that retrying the events would not help."""
        return bad_event(f"{self} No event was stored.")


class SpecCode:
    """Marks a `with` block that calls the spec's functions. It may be interrupted anywhere, so it must change no state.

    `kind` and `name` say, for messages, which event type, section or source the functions belong to.
    A `SystemExit` or other `BaseException` that they raise becomes an `Exception` of the same name.
    """

    caller: FrameType | None = None
    # The watchdog sets the rest.
    function: FrameType | None = None
    """The stack frame of the spec's function that was running when the watchdog last looked at this thread."""
    running_s = 0.0
    sampled_at = 0.0
    stuck = ""
    """The name, file and line of that function, once one call of it has run for over a second."""

    def __init__(self, kind: str, name: str) -> None:
        self._kind = kind
        self._name = name

    def __enter__(self) -> None:
        thread = get_ident()
        self.caller, self._outer = sys._getframe(1), running.get(thread)
        running[thread] = self

    def __exit__(self, _: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.caller = None
        if self._outer:
            running[get_ident()] = self._outer
        else:
            del running[get_ident()]
        if error is not None and not isinstance(error, Exception) and not is_interrupt(error):
            raise type(type(error).__name__, (Exception,), {})(*error.args).with_traceback(traceback) from None

    def describe(self, function: FrameType) -> str:
        code = function.f_code
        place = f"{Path(code.co_filename).name}, line {function.f_lineno or code.co_firstlineno}"
        return f"'{code.co_name}' ({place}) for the {self._kind} '{self._name}'"


class TimeLimit:
    """In this block, a function of the spec that runs for over `limit_s` is interrupted, and `TimedOut` is raised.

    Inside another limit it does nothing. With `in_all`, the time of the whole block counts, and not that of one call.
    A function that is blocked on any thread but the main one cannot be interrupted, so `give_up` is called too.
    """

    error: TimedOut | None = None
    """The error that the block will raise. The watchdog sets it when the time limit has passed."""

    def __init__(
        self, limit_s: float | None = None, in_all: bool = False, give_up: Callable[[TimedOut], None] | None = None
    ) -> None:
        self.limit_s = LIMIT_S if limit_s is None else limit_s
        self.in_all = in_all
        self.give_up = give_up
        self.began = monotonic()

    def __enter__(self) -> Self:
        limits.setdefault(get_ident(), self)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if limits.get(get_ident()) is self:
            del limits[get_ident()]
            if self.error and isinstance(error, Interrupt):
                raise self.error from None


def stuck_functions() -> dict[int, str]:
    """Returns the name, file and line of each spec's function that has been running for over a second, by thread id."""
    return {thread: block.stuck for thread, block in running.copy().items() if block.stuck}


def waiting_for(function: str) -> str:
    """Returns the error message for a request that waits for a fold which is stuck in `function`."""
    return f"The fold is waiting for the spec's function {function}. Correct it, and start Daypack again."
