"""Encodes values as bytes that sort in the same order as the values. Rows are stored in the order of these bytes."""

import struct
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_INVERTED = bytes(range(255, -1, -1))
_SIGN = 1 << 63
_pack_float = struct.Struct(">d").pack


def descending(encoded: bytes) -> bytes:
    return encoded.translate(_INVERTED)


def integer(value: int) -> bytes:
    return (value + _SIGN).to_bytes(8)


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def instant(value: datetime) -> bytes:
    return ((value - EPOCH) // MICROSECOND + _SIGN).to_bytes(8)


def instant_in(written: str) -> bytes:
    """Encodes an ISO 8601 time as eight bytes that sort in time order. A time without a zone counts as UTC."""
    moment = datetime.fromisoformat(written)
    return instant(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def integer_from(encoded: bytes) -> int:
    return int.from_bytes(encoded) - _SIGN


def number(value: float) -> bytes:
    encoded = _pack_float(value + 0.0)  # Adding turns -0.0 into 0.0.
    return descending(encoded) if value < 0 else bytes([encoded[0] | 0x80]) + encoded[1:]


def text(value: str) -> bytes:
    """Encodes text as sortable bytes. They have an end mark, so that appending another value keeps the order."""
    return value.encode().replace(b"\0", b"\0\xff") + b"\0\0"
