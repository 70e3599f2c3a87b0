"""Finds where in a spec an error was raised, and distinguishes the spec's own errors from interrupts like Ctrl-C."""

import signal
import threading
import traceback
from functools import lru_cache
from pathlib import Path

import pydantic

_STANDARD_LIBRARY = Path(traceback.__file__).parent
_NOT_THE_SPEC = Path(__file__).parents[1], Path(pydantic.__file__).parent


class Interrupt(BaseException):
    """Raised inside a spec's function to stop it at its time limit. `except Exception` there does not catch it."""


def is_interrupt(error: BaseException) -> bool:
    """Whether the error came from Ctrl-C, a signal handler or a time limit, and not from the code that was running."""
    if isinstance(error, Interrupt):
        return True
    if isinstance(error, Exception) or threading.current_thread() is not threading.main_thread():
        return False
    if isinstance(error, KeyboardInterrupt) and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        return True
    handlers = (getattr(handler, "func", handler) for handler in map(signal.getsignal, signal.valid_signals()))
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def place_of(error: BaseException) -> str:
    """Returns text like "KeyError at spec.py, line 7". It omits the error's message, which may hold a user's data."""
    return spec_place_of(error) or _place(error, traceback.extract_tb(error.__traceback__)[-1])


def spec_place_of(error: BaseException) -> str | None:
    """Like `place_of`, but returns None if no function of the spec was running."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((_place(error, frame) for frame in frames if is_in_spec(frame.filename)), None)


@lru_cache(1024)
def is_in_spec(file: str) -> bool:
    """Whether a source file counts as the spec's code: any file outside the standard library, pydantic and Daypack."""
    path = Path(file)
    is_standard = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    return not (is_standard or file.startswith("<frozen ") or any(map(path.is_relative_to, _NOT_THE_SPEC)))


def _place(error: BaseException, frame: traceback.FrameSummary) -> str:
    return f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}"
