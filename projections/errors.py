"""Every error that Daypack raises on purpose. The CLI reads this file at start-up, so it imports no pydantic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAX_VALUE_CHARS = 60

FORKED = (
    "This process was forked while Daypack was open, which could lose events. "
    "Open Daypack only after the fork, or start processes with 'spawn'."
)


class DaypackError(Exception):
    """The base of all of Daypack's errors."""


class SpecError(DaypackError):
    """A spec has a mistake."""


class SectionFailed(DaypackError):
    """A function of the spec raised while it computed a section. The message holds none of the user's data."""


class BadRequest(DaypackError):
    """An option, a setting or a request-time input is wrong."""


class Denied(DaypackError):
    """The service refused the request, because it has no valid token or its token lacks the scope."""


class Unavailable(DaypackError):
    """The log or the views cannot answer now. The same call may succeed later."""


class Unacknowledged(Unavailable):
    """A write failed after some or all of its events may have reached the log."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = f"{cause} Some may be stored."

    def __str__(self) -> str:
        return f"{self.cause} A retry counts those twice, unless they came with an 'id'."


class StoreError(DaypackError):
    """A data folder or a topic is not what this version expects, so it is left alone."""


@dataclass(frozen=True)
class Problem:
    """One reason to refuse one event. `where` locates the event in its file or request, such as "line 3"."""

    field: str
    cause: str
    where: str = ""

    def __str__(self) -> str:
        return ": ".join(part for part in (self.where, self.field, self.cause) if part)


class BadEvents(DaypackError):
    """Some events are invalid, so no event of their batch was stored. `problems` gives the reasons."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


class FloorError(DaypackError):
    """The budget is below the floor, the smallest packet that the ladder can make."""

    def __init__(self, message: str, *, floor: int, unit: str, parts: Mapping[str, int]) -> None:
        super().__init__(message)
        self.floor = floor
        self.unit = unit
        self.parts = dict(parts)


def bad_event(cause: str, *, field: str = "", where: str = "") -> BadEvents:
    return BadEvents([Problem(field, cause, where)])


def quoted(value: object) -> str:
    """Returns the `repr` of a value, shortened to fit in an error message."""
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_CHARS else text[: _MAX_VALUE_CHARS - 1] + "…"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns " Did you mean 'x'?" if `name` looks like a misspelling of one of `known`, or else an empty string."""
    from difflib import get_close_matches

    return "".join(f" Did you mean '{match}'?" for match in get_close_matches(name, list(known), 1, 0.75))


def problems_in(error: "ValidationError", *under: str) -> list[Problem]:
    """Converts a pydantic error to a list of `Problem`s, with `under` put before each field's path."""
    return [
        Problem(
            ".".join(map(str, (*under, *found["loc"]))),
            "is required"
            if found["type"] == "missing"
            else f"{found['msg'].removeprefix('Value error, ')}, got {quoted(found['input'])}",
        )
        for found in error.errors(include_url=False)
    ]
