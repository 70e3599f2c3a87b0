"""Defines `Item`, the base class for a spec's data, and the markers and types that bound its fields."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib import resources
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema

from daypack.projections.errors import SpecError
from daypack.projections.schema.arguments import checked_dataclass
from daypack.projections.schema.defaults import by_our_clock, gives_the_present
from daypack.projections.schema.nulls import guard_against_null

MAX_INT = 2**63 - 1

Fields = dict[str, Any]
"""An item as a dict of plain JSON values, by field name."""


class Item(BaseModel):
    """The data of an event, or of one entry of a section. Undeclared fields are ignored."""

    # With any bound on its length, text is also checked for lone surrogates, which UTF-8 cannot hold.
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_min_length=0, defer_build=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler, /) -> CoreSchema:
        schema = handler(source)
        _adapt(schema)
        for name, field in schema_layers(schema).get("model-fields", {}).get("fields", {}).items():
            guard_against_null(field, cls.model_fields[name])
        return schema


def schema_layers(schema: Any) -> dict[str, Any]:
    """Returns the nested levels of a model's pydantic schema, from the outermost down to "model-fields", by `type`."""
    is_last = schema["type"] == "model-fields" or "schema" not in schema
    return {schema["type"]: schema} | ({} if is_last else schema_layers(schema["schema"]))


def _adapt(schema: object) -> None:
    """Changes a pydantic schema in place, so integers fit 64 bits and `datetime.now` defaults obey `using_clock`."""
    if isinstance(schema, dict):
        if schema.get("type") == "int":
            if "gt" not in schema:
                schema.setdefault("ge", -MAX_INT)
            if "lt" not in schema:
                schema.setdefault("le", MAX_INT)
        if schema.get("type") == "default":
            if gives_the_present(schema.get("default_factory")):
                schema["default_factory"] = by_our_clock(schema["default_factory"])
            schema = [schema["schema"]]
        else:
            schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            _adapt(inner)


def require_count(what: str, count: object, least: int = 1) -> None:
    if type(count) is not int or count < least:
        raise SpecError(f"{what} must be a whole number of at least {least}, not {count!r}.")


@checked_dataclass
class Clip:
    """Marks text that a packet clips to `max_chars` characters, ellipsis included. `truncated` reports the cut."""

    max_chars: int

    def __post_init__(self) -> None:
        require_count("Clip(n)", self.max_chars)


@checked_dataclass
class First:
    """Marks a list so that a packet shows only its first `max_items` items."""

    max_items: int

    def __post_init__(self) -> None:
        require_count("First(n)", self.max_items)


@checked_dataclass
class Last:
    """Marks a list so that a packet shows only its last `max_items` items.

    Old items are dropped `in_steps_of` at a time, so the start of the list changes rarely.
    """

    max_items: int
    in_steps_of: int = 1

    def __post_init__(self) -> None:
        require_count("in_steps_of", self.in_steps_of)
        require_count("Last(n)", self.max_items, least=self.in_steps_of)


@checked_dataclass
class Structural:
    """Marks a field that no ladder step may cut."""


@checked_dataclass
class Hidden:
    """Marks a field that packets never show. It can still be used to sort, to pin, or to compute other sections."""


@dataclass(frozen=True)
class FromEventTime:
    """Marks the field that is filled in from the event's `time`."""


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(resources.files("tzdata").joinpath("zones").read_text().split())


def known_zone(name: str) -> str:
    if name not in _zone_names():
        raise ValueError("Input should be an IANA time zone such as 'Europe/Paris'")
    return name


Id = Annotated[str, Field(min_length=1, max_length=128), Structural()]
Name = Annotated[str, Field(min_length=1, max_length=200), Structural()]
TimeZone = Annotated[str, Field(max_length=64), AfterValidator(known_zone), Structural()]
EventTime = Annotated[datetime, FromEventTime()]
