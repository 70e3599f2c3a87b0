"""Validates the options in `declared_options.py`. HTTP, the CLI, MCP and Python all go through this one model."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from daypack.builder.fitting.declared_options import DeclaredOptions, options_for
from daypack.projections.errors import BadRequest, problems_in, quoted
from daypack.projections.events.envelope import user_key
from daypack.projections.ingest.validate import MAX_USER_CHARS, parse_time
from daypack.projections.schema.items import MAX_INT
from daypack.projections.spec.spec import Unit


def _limits(given: Any) -> Any:
    """Parses the `limit` option into a dict. It takes `open_gaps:3`, several such joined by commas, or a list."""
    if not isinstance(given, str | list | tuple):
        return given
    texts = [given] if isinstance(given, str) else given
    pairs = [pair.strip().partition(":") for text in texts for pair in str(text).split(",")]
    if not all(colon for _, colon, _ in pairs):
        raise ValueError("Input should be a section and a count, such as open_gaps:3")
    return {name: count for name, _, count in pairs}


def _not_boolean(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("Input should be a number")
    return given


def _time(given: Any) -> datetime:
    text = given.isoformat() if isinstance(given, date) else given
    try:
        # In a query string, the plus of an offset arrives as a space.
        return parse_time(re.sub(r"(:[\d.]+) (\d\d:?\d\d)$", r"\1+\2", text) if isinstance(text, str) else text)
    except ValueError as error:
        raise ValueError(str(error).partition(", got ")[0]) from None


NonNegative = Annotated[int, Field(ge=0, le=MAX_INT), BeforeValidator(_not_boolean)]
Limits = Annotated[dict[str, NonNegative], BeforeValidator(_limits)]
Time = Annotated[datetime, BeforeValidator(_time)]

if TYPE_CHECKING:

    class Options(DeclaredOptions, BaseModel):
        def __init__(self, **given: Any) -> None: ...

else:
    Options = create_model(
        "Options",
        __config__=ConfigDict(extra="forbid", frozen=True, defer_build=True),
        **{name: (DeclaredOptions.__annotations__[name], each.default) for name, each in options_for("packet").items()},
    )


class PageRequest(Options):
    offset: NonNegative | None = None


Checked = TypeVar("Checked", bound=Options)
Given = TypeVar("Given", bound=Mapping[str, Any])


class _CommonOptions(TypedDict, total=False):
    budget: int | None
    unit: Unit | None
    tokenizer: str | None
    reserve: int | None
    name: str | None
    now: datetime | str | None
    after: str | None


class PacketOptions(_CommonOptions, total=False):
    """A packet's options, as Python callers write them."""

    limit: Mapping[str, int] | str | None
    inputs: Mapping[str, Any] | None


class PageOptions(_CommonOptions, total=False):
    offset: int | None


def options_from(given: Mapping[str, Any]) -> Options:
    """Validates options, or raises `BadRequest`. An option that is None counts as not given."""
    # When clocks go back, two different times in the repeated hour compare equal. So the later one is not cached.
    if not getattr(given.get("now"), "fold", 0):
        try:
            return _cached(**given)
        except TypeError:  # A dict or a list cannot be a cache key.
            pass
    return _checked(given, Options, options_for("packet"))


@lru_cache(256, typed=True)
def _cached(**given: Any) -> Options:
    return _checked(given, Options, options_for("packet"))


def page_request_from(given: Mapping[str, Any]) -> PageRequest:
    return _checked(given, PageRequest, [*options_for("page"), "offset"])


def only(given: Given, *known: str) -> Given:
    """Returns `given`, or raises `BadRequest` if it has a name that is not `known`."""
    if unknown := [name for name in given if name not in known]:
        raise BadRequest(f"{unknown[0][:60]}: is not an option. Choose from: {', '.join(known) or 'none'}.")
    return given


def _checked(given: Mapping[str, Any], model: type[Checked], known: Iterable[str]) -> Checked:
    only(given, *known)
    try:
        return model.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise BadRequest("; ".join(map(str, problems_in(error)[:10]))) from None


def checked_user(user: object) -> bytes:
    """Validates a user's id, and returns the key under which the user is stored."""
    if not isinstance(user, str) or not 0 < len(user) <= MAX_USER_CHARS:
        raise BadRequest(f"user: must be text of 1 to {MAX_USER_CHARS} characters, got {quoted(user)}")
    return user_key(user)
