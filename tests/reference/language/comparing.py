"""How values compare: as their type."""

from datetime import UTC, date, datetime, time
from enum import Enum
from fractions import Fraction
from uuid import UUID


def comparable(value):
    """Returns what to compare in a value's place. Numbers come first, then times, then text, then no value."""
    match value.value if isinstance(value, Enum) else value:
        case None:
            return 3, 0
        case int() | float() | Fraction() as number:
            return 0, number
        case datetime():
            return 1, value if value.tzinfo else value.replace(tzinfo=UTC)
        case date():
            return comparable(datetime.combine(value, time()))
        case time():
            return comparable(datetime.combine(date(2000, 1, 1), value))
        case str() | UUID() as text:
            return 2, str(text)
    raise TypeError(f"{value!r} cannot be compared")


def key_of(values, names):
    return tuple(comparable(values[name]) for name in names)


def in_order(things, order, values=vars):
    """Sorts by fields such as "-score", with the kinds of value in one order either way. Ties stay as they are."""
    for term in reversed(order):
        name = term.lstrip("-")
        things = sorted(things, key=lambda thing: comparable(values(thing)[name]), reverse=term != name)
        things.sort(key=lambda thing: comparable(values(thing)[name])[0])
    return things


def listed(names):
    return [names] if isinstance(names, str) else list(names or ())
