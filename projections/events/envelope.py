"""An event as the log holds it: CloudEvents JSON with its id, source and time filled in, and when it was received."""

import re
from datetime import datetime
from hashlib import blake2b
from typing import Annotated, Any
from zlib import crc32

import msgspec

from daypack.projections.events.sort_keys import instant, microseconds, text

USER_KEY_BYTES = 16
MAX_EVENT_BYTES = 256 * 1024

_INTEGER = re.compile(r"[+-]?[0-9]+")
# The byte after the time in a stamp (see `stamp_of`), lowest first. Integer sequences sort between the last two.
_FIRST_RELEASE, _NO_SEQUENCE, _TEXT_SEQUENCE = b"\x00", b"\x01", b"\xfe"
_HASH_BITS = 31
_HASH_PRIME = 2**_HASH_BITS - 1

_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Envelope(msgspec.Struct, gc=False):
    id: str
    source: str
    type: str
    subject: str
    time: _Time
    data: msgspec.Raw = msgspec.Raw(b"{}")
    data_base64: Any = None
    """The event's data in base64, if it is not JSON. No handler can read it."""
    daypackrevision: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    """When the event's import ran, in microseconds. It breaks ties only among events from Daypack's first release."""
    sequence: Any = None
    """An integer or text that the sender may set, to order events that have the same time."""
    daypackreceived: _Time | None = None
    """When Daypack received the event. It is None in events stored by Daypack's first release."""
    daypackfirstrelease: bool = False
    """Marks an exported event that Daypack's first release stored, so that it keeps its order in another log."""
    daypackvaries: str = ""
    """Which parts may differ in a repeat of this event: `time` (as when Daypack filled it in), or `time,data`."""

    @property
    def is_from_first_release(self) -> bool:
        return self.daypackreceived is None or self.daypackfirstrelease

    @property
    def ordering_time(self) -> datetime:
        """The earlier of `time` and `daypackreceived`, so that a sender's fast clock cannot outrank later events."""
        received = self.daypackreceived
        return received if received and received < self.time else self.time


class Refused(msgspec.Struct):
    """What the log holds in place of an inbox record that is not an event. It becomes a dead letter."""

    origin: str
    cause: str
    record: str


Entry = tuple[bytes, bytes]
"""What is appended to the log: a user's key and an event."""

LogRecord = tuple[int, bytes, bytes]
"""An entry as it is read back: its offset, its user's key and its event."""

decode_envelope = msgspec.json.Decoder(Envelope, strict=False).decode


def user_key(user: str) -> bytes:
    """Returns the hash that stands for a user in every key, on disk and in Kafka."""
    return blake2b(user.encode(errors="surrogatepass"), digest_size=USER_KEY_BYTES).digest()


def envelope_in(raw: bytes) -> Envelope | None:
    try:
        return decode_envelope(raw)
    except (ValueError, RecursionError):
        return None


def event_of(user: bytes, raw: bytes) -> Envelope | None:
    """Decodes a log record's event. Returns None if it is not one, or if `user` is not its subject's `user_key`."""
    event = envelope_in(raw)
    return event if event and user_key(event.subject) == user else None


def identity_of(event: Envelope) -> bytes:
    """Returns the event's id and source as one key. The fold uses it to find repeats among a user's events."""
    return f"{event.id}\0{event.source}\0".encode()


def _number_in(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() else number


_decode_whole_numbers = msgspec.json.Decoder(float_hook=_number_in).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def digest_of(event: Envelope) -> int:
    """Returns a hash by which `same_content` tells a repeat from a different event that has the same id.

    It is one 64-bit integer in two parts: a hash of the type and data, and a hash of the time. A part is 0 if it may
    vary between deliveries. Spacing, key order and 1 versus 1.0 in the data make no difference.
    """
    data_hash = time_hash = 0
    if "data" not in event.daypackvaries:
        content = _encode_sorted((event.type, _decode_whole_numbers(event.data), event.data_base64))
        data_hash = crc32(content) % _HASH_PRIME + 1
    # Daypack's first release did not record whether it had filled in the time, so such times are not compared.
    if not (event.daypackvaries or event.is_from_first_release):
        time_hash = microseconds(event.time) % _HASH_PRIME + 1
    return data_hash << _HASH_BITS | time_hash


def same_content(digest: int, other: int) -> bool:
    """Whether two results of `digest_of` match. A part that either event allows to vary is not compared."""
    if digest == other:
        return True
    parts = zip(divmod(digest, 1 << _HASH_BITS), divmod(other, 1 << _HASH_BITS), strict=True)
    return all(one == two or not one or not two for one, two in parts)


def stamp_of(event: Envelope, offset: int) -> bytes:
    """Returns the event's stamp: of two writes to a field, the higher stamp wins. No stamp is a prefix of another.

    Stamps sort by `ordering_time`, then `sequence`, then `offset` in the log. Events stored by Daypack's first release
    sort before others of the same time, and among themselves as they did in that release.
    """
    time = instant(event.ordering_time)
    if event.is_from_first_release:
        return time + _FIRST_RELEASE + instant(event.time) + event.daypackrevision.to_bytes(8) + identity_of(event)
    return time + (_NO_SEQUENCE if event.sequence is None else _sortable(event.sequence)) + offset.to_bytes(8)


def _sortable(sequence: int | str) -> bytes:
    """Encodes a `sequence` as sortable bytes. Integers, even sent as text, sort as numbers and before other text."""
    if isinstance(sequence, bool):
        sequence = str(sequence).lower()  # CloudEvents' binary mode sends a boolean as this text.
    if isinstance(sequence, str) and not _INTEGER.fullmatch(sequence):
        return _TEXT_SEQUENCE + text(sequence)
    number = int(sequence)
    size = (number.bit_length() + 7) // 8
    return bytes([128 - size if number < 0 else 128 + size]) + (number % (1 << 8 * size)).to_bytes(size)
