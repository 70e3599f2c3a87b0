"""The enums, validators and other functions that generated specs import."""

from datetime import UTC, date, datetime, time, timedelta
from enum import Enum, IntEnum, StrEnum
from zlib import crc32

from pydantic import BaseModel


class Colour(Enum):
    A = "red"
    B = "Green"
    C = "blue"


class Mood(StrEnum):
    A = "sad"
    B = "glad"
    C = "10"


class Level(IntEnum):
    A = 10
    B = 9
    C = -1


class Rate(float, Enum):
    A = 10.5
    B = 2.0
    C = 0.25


def utc_now():
    return datetime.now(UTC)


def shift(value):
    """A validator that changes its value again each time it runs."""
    match value:
        case Enum():
            members = list(type(value))
            return members[members.index(value) - 1]
        case bool():
            return not value
        case int():
            return value - 1 if value > 1 else value + 3
        case float():
            return value / 4
        case str():
            return value + "!"
        case date():
            return value - timedelta(days=1)
        case list():
            return value[1:] + value[:1]
    return value


def shift_in(data, name):
    """Shifts one whole number in an event's data."""
    return data | {name: shift(data[name])} if isinstance(data, dict) and type(data.get(name)) is int else data


def tidy(value):
    """A validator that gives several values one spelling."""
    if type(value) is str:
        return value.strip()
    if type(value) is float:
        return abs(value)
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def picky(value):
    """A validator that refuses some values."""
    if one_in(12, value):
        raise ValueError("not this one")
    return value


def forgetful(value):
    """A validator that forgets to return some values."""
    return None if one_in(6, value) else value


def fallback(value, handler, instead):
    """A wrap validator that mends bad values."""
    try:
        return handler(value)
    except ValueError:
        return instead


def one_in(count, value):
    """Is true for about one value in `count`, and always the same ones."""
    return crc32(describe(value).encode()) % count == 0


def describe(value, enums_as_values=False):
    """Spells out a value with its types, so that a packet can show what a function was given."""
    match value:
        case BaseModel():
            fields = {name: getattr(value, name) for name in type(value).model_fields}
            return describe(fields, value.model_config.get("use_enum_values"))
        case dict():
            return "{" + " ".join(f"{name}={describe(one, enums_as_values)}" for name, one in value.items()) + "}"
        case list() | tuple():
            return "[" + " ".join(describe(one, enums_as_values) for one in value) + "]"
        case date() | time():
            return value.isoformat()
        case Enum() if enums_as_values:  # pydantic leaves a default as a member.
            return repr(value.value)
    return repr(value)
