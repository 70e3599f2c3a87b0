"""Calling a spec's own functions: what they say that they return, and what happens if they raise."""

import signal
import threading
import traceback
from collections.abc import Callable
from functools import lru_cache
from inspect import signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import apsw
import pydantic

from daypack.projections.errors import SpecError
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.stored_form import stored_form
from daypack.projections.storage import row_store

_STANDARD_LIBRARY = Path(traceback.__file__).parent
_NOT_THE_SPEC = Path(__file__).parents[1], Path(pydantic.__file__).parent


def returned_item(section: str, function: Callable[..., Any]) -> tuple[Any, bool]:
    """Returns the item class that a function returns, and whether it returns a list of them."""
    try:
        signature(function).bind(None)
    except TypeError:
        raise SpecError(f"Section '{section}': its function must take one parameter: Views, or a Bucket.") from None
    returned = get_type_hints(function).get("return")
    [choice, *others] = [kind for kind in _choices_in(returned) if kind is not NoneType] or [None]
    is_list = get_origin(choice) is list
    [item, *more] = [kind for kind in _choices_in(get_args(choice)[0]) if kind is not NoneType] if is_list else [choice]
    if isinstance(item, type) and issubclass(item, Item) and not others and not more:
        return item, is_list
    raise SpecError(
        f"Section '{section}': its function must say which Item it returns. Add -> Thing, or -> list[Thing]."
    )


def _choices_in(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def plain_result(result: object, item: type[Item]) -> Fields:
    """A subclass could hold fields that the section has no bounds for."""
    if type(result) is not item:
        raise TypeError(f"expected a {item.__name__}")
    return stored_form(item).dump([result])[0]


class Interrupt(BaseException):
    """Raised inside a function of the spec to end it. It is no `Exception`, so that the function does not catch it."""


def is_interrupt(error: BaseException) -> bool:
    """Whether the error came from outside, as Ctrl-C or a signal handler's exit does, and not from the running code."""
    if isinstance(error, Interrupt):
        return True
    if isinstance(error, Exception) or threading.current_thread() is not threading.main_thread():
        return False
    if isinstance(error, KeyboardInterrupt) and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        return True
    handlers = (getattr(handler, "func", handler) for handler in map(signal.getsignal, signal.valid_signals()))
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def stops_the_fold(error: BaseException) -> bool:
    """Whether it is an interrupt or a failure of Daypack's own storage. No event and no user is to blame for those."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return is_interrupt(error) or (isinstance(error, apsw.Error) and row_store.__name__ in modules)


def place_of(error: BaseException) -> str:
    """Says what was raised and where in the spec, without the message, which may hold a user's data."""
    return spec_place_of(error) or _place(error, traceback.extract_tb(error.__traceback__)[-1])


def spec_place_of(error: BaseException) -> str | None:
    """The same, or None if no function of the spec was running."""
    for frame in traceback.extract_tb(error.__traceback__):
        if is_in_spec(frame.filename):
            return _place(error, frame)
    return None


@lru_cache(1024)
def is_in_spec(file: str) -> bool:
    """Whether code in this file is the spec's, or a library's that only the spec would call."""
    path = Path(file)
    is_standard = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    return not (is_standard or file.startswith("<frozen ") or any(map(path.is_relative_to, _NOT_THE_SPEC)))


def _place(error: BaseException, frame: traceback.FrameSummary) -> str:
    return f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}"
