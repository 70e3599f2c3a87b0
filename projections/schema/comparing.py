"""Compares a field's values by type (times as times, say), for keys, versions, orders, pins and privacy rules.

Each value is encoded as bytes that sort as the values do, and equal values get equal bytes. No encoding is the start
of another, so several can be joined. The first byte says what kind of value it is.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from operator import itemgetter
from typing import Any
from uuid import UUID

from daypack.projections.events import sort_keys
from daypack.projections.schema.bounds import Declared

Encode = Callable[[Any], bytes]
"""A function that turns a field's stored JSON value into bytes that sort as the values do."""

_NUMBER, _TIME, _TEXT = b"\1", b"\2", b"\3"
ABSENT = b"\4"


def encoder_for(known: Declared, *, caseless: bool = False) -> Encode:
    """Returns the function that turns a field's values into sortable bytes. `caseless` ignores letter case.
    Raises `ValueError` if two of the field's types are JSON text but compare differently, like `str` and `date`."""
    text: Encode = (lambda value: _text(value.casefold())) if caseless else _text
    by_type: dict[Any, Encode] = {str: text, UUID: text, date: _instant, datetime: _instant, time: _time_of_day}
    of_text = {by_type[kind] for kind in known.types if kind in by_type}
    if len(of_text) > 1:
        raise ValueError("its types cannot be told apart in JSON")
    [usual] = of_text or [text]
    if all(kind in by_type for kind in known.types):
        return usual
    listed = set(known.listed_values)
    return lambda value: (text if value in listed else usual)(value) if isinstance(value, str) else _number(value)


def key_encoder(encoders: Mapping[str, Encode]) -> Callable[[Sequence[Mapping[str, Any]]], Iterable[bytes]]:
    """Returns a function that makes a key for each row, by encoding the fields named in `encoders` and joining them."""
    if len(encoders) == 1:  # The usual case, and it runs for every event.
        [(name, encode)] = encoders.items()
        value_of = itemgetter(name)
        return lambda rows: map(encode, map(value_of, rows))
    return lambda rows: [b"".join([encode(row[name]) for name, encode in encoders.items()]) for row in rows]


def _text(value: str) -> bytes:
    return _TEXT + sort_keys.text(value)


def _instant(value: str) -> bytes:
    return _TIME + sort_keys.instant_in(value)


def _time_of_day(value: str) -> bytes:
    return _instant(f"2000-01-01T{value}")


def _number(value: Any) -> bytes:
    """Encodes a number as the nearest float and then the remainder, so that large integers keep their order."""
    nearest, rest = float(value), 0.0
    if type(value) is not float:
        (a, b), (c, d) = value.as_integer_ratio(), nearest.as_integer_ratio()
        rest = (a * d - c * b) / (b * d)
    return _NUMBER + sort_keys.number(nearest) + sort_keys.number(rest)
