"""Items and their marks: what a field's annotation says, and how a model is shown."""

from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin
from zoneinfo import ZoneInfo

import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

event_time = ContextVar("event_time")


class Item(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Clip:
    max_chars: int


@dataclass(frozen=True)
class First:
    max_items: int


@dataclass(frozen=True)
class Last:
    max_items: int
    in_steps_of: int = 1


class Hidden:
    pass


class Structural:
    pass


class FromEvent:
    pass


class Zone:
    pass


def known_zone(name):
    try:
        ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError(f"{name!r} is not a time zone") from None
    return name


Id = Annotated[str, pydantic.Field(min_length=1, max_length=128)]
Name = Annotated[str, pydantic.Field(min_length=1, max_length=200)]
TimeZone = Annotated[str, pydantic.AfterValidator(known_zone), Zone()]
EventTime = Annotated[datetime, FromEvent()]


def naive_event_time():
    return event_time.get().replace(tzinfo=None)


def Field(**options):
    """pydantic's, but a default of the present time is the event's time."""
    if clock := {"now": naive_event_time, "utc_now": event_time.get}.get(
        getattr(options.get("default_factory"), "__name__", "")
    ):
        options["default_factory"] = clock
    return pydantic.Field(**options)


@dataclass
class Type:
    """One member of a union, or a whole annotation that is not a union."""

    base: object
    marks: list

    def mark(self, kind):
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    @property
    def is_item(self):
        return isinstance(self.base, type) and issubclass(self.base, Item)

    @property
    def inner(self):
        """The types of a list's or a map's values."""
        return types_of(get_args(self.base)[-1])


def types_of(annotation, marks=()):
    if get_origin(annotation) is Annotated:
        base, *own = get_args(annotation)
        own = [inner for mark in own for inner in (mark.metadata if isinstance(mark, FieldInfo) else [mark])]
        return types_of(base, [*own, *marks])
    if get_origin(annotation) in (Union, UnionType):
        return [one for member in get_args(annotation) for one in types_of(member, marks)]
    return [Type(annotation, list(marks))]


@lru_cache(256)
def field_types(item):
    return {name: types_of(field.annotation, field.metadata) for name, field in item.model_fields.items()}


def allows_none(item, name):
    return any(one.base is NoneType for one in field_types(item)[name])


def event_time_fields(item):
    return [name for name, types in field_types(item).items() if types[0].mark(FromEvent)]


def shown_fields(item):
    hidden = {name for name, field in item.model_fields.items() if field.exclude}
    return {
        name: types for name, types in field_types(item).items() if name not in hidden and not types[0].mark(Hidden)
    }


def shown(value):
    """Returns a value as plain data, without its hidden fields and those that have no value."""
    if isinstance(value, Item):
        values = {name: getattr(value, name) for name in shown_fields(type(value))}
        return {name: shown(inner) for name, inner in values.items() if inner is not None}
    return [shown(inner) for inner in value] if isinstance(value, list) else to_jsonable_python(value)


def caps_of(item):
    """Returns the packer's caps for each path of an item."""
    caps = {}
    for name, (first, *_) in shown_fields(item).items():
        caps[name] = {}
        if get_origin(first.base) is list:
            if bound := first.mark(First | Last):
                caps[name] = vars(bound) | {"from_end": isinstance(bound, Last)}
            first = first.inner[0]
        if clip := first.mark(Clip):
            caps[name] |= vars(clip)
        if first.is_item:
            caps |= {f"{name}.{path}": cap for path, cap in caps_of(first.base).items()}
    return caps
