"""Keeps the defaults of items the same in every run, so that a replay gives the same packets.

A default such as `default_factory=datetime.now` gets the time that `using_clock` sets, not the machine's time.
Any other default that varies is refused.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from types import CodeType, ModuleType
from typing import Any

from pydantic.fields import FieldInfo

_clock: ContextVar[Callable[[], datetime] | None] = ContextVar("clock", default=None)
_CLOCK_NAMES = {"now", "utcnow", "today"}
_VARYING_MODULES = {"time", "random", "secrets"}


class using_clock:
    """A `with` block in which an item's defaults like `datetime.now` get their time from `now`, not the machine."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now

    def __enter__(self) -> None:
        self._token = _clock.set(self._now)

    def __exit__(self, *_: object) -> None:
        _clock.reset(self._token)


def by_our_clock(factory: Callable[[], datetime]) -> Callable[[], datetime]:
    """Wraps a default factory such as `datetime.now`, so that inside `using_clock` it returns that clock's time."""
    zone = None if factory().tzinfo is None else UTC

    def present() -> datetime:
        now = _clock.get()
        return now().astimezone(UTC).replace(tzinfo=zone) if now else factory()

    return present


@cache
def gives_the_present(factory: Callable[..., Any] | None) -> bool:
    try:
        return factory is not None and reaches_a_clock(factory) and _is_the_present(factory())
    except TypeError:  # The factory needs an argument: the item's other fields.
        return False


def has_fixed_default(info: FieldInfo) -> bool:
    """Whether a field has a default that depends on neither the time nor the other fields."""
    takes_data = info.default_factory_takes_validated_data
    return not (info.is_required() or takes_data or gives_the_present(info.default_factory))


def varies(info: FieldInfo) -> bool:
    """Whether a field's default may differ from one run to the next, as a time or a random value does."""
    factory: Any = info.default_factory
    if factory is None:  # As in `created: datetime = datetime.now()`.
        return _is_the_present(info.default, timedelta(minutes=10)) and info.default.microsecond != 0
    return reaches_a_clock(factory) or (not info.default_factory_takes_validated_data and factory() != factory())


def _is_the_present(value: object, within: timedelta = timedelta(seconds=2)) -> bool:
    if not isinstance(value, datetime):
        return False
    in_utc = value if value.tzinfo else value.replace(tzinfo=UTC)
    return any(abs(moment - datetime.now(UTC)) < within for moment in (in_utc, value.astimezone(UTC)))


def reaches_a_clock(function: object) -> bool:
    """Whether a function, or any code that it refers to, uses the current time or random numbers."""
    reached, seen = [function], set[int]()
    for value in reached:  # The loop appends to `reached`, and visits those values too.
        if id(value) in seen:
            continue
        seen.add(id(value))
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if module in _VARYING_MODULES or getattr(value, "__name__", None) in _CLOCK_NAMES:
            return True
        if isinstance(value, partial):
            reached.append(value.func)
        elif isinstance(code := getattr(value, "__code__", None), CodeType):
            steps = list(_instructions_in(code))
            names = {step.argval for step in steps if step.opcode in dis.hasname}
            if _CLOCK_NAMES & names:
                return True
            reached += map(value.__globals__.get, names)  # type: ignore[attr-defined]
            reached += (sys.modules.get(step.argval) for step in steps if step.opname == "IMPORT_NAME")
            for cell in value.__closure__ or ():  # type: ignore[attr-defined]
                with suppress(ValueError):  # The closure's variable has no value yet.
                    reached.append(cell.cell_contents)
    return False


def _instructions_in(code: CodeType) -> Iterator[dis.Instruction]:
    """Yields the bytecode instructions of `code`, including those of the functions that are defined inside it."""
    for step in dis.get_instructions(code):
        yield from _instructions_in(step.argval) if isinstance(step.argval, CodeType) else [step]
