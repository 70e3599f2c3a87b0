"""An event as the log holds it: CloudEvents JSON with its id, source and time filled in."""

from datetime import datetime
from hashlib import blake2b
from typing import Annotated, Any
from zlib import crc32

import msgspec

from daypack.projections.ordering import instant, integer_from

USER_KEY_BYTES = 16
MAX_EVENT_BYTES = 256 * 1024


class Envelope(msgspec.Struct, gc=False):
    id: str
    source: str
    type: str
    subject: str
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    data: msgspec.Raw = msgspec.Raw(b"{}")
    data_base64: Any = None
    """Data that is not JSON, which no handler can read."""
    daypackrevision: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    """Decides between events of the same time, before their ids do. An import sets it, as decimal text, to
    when it ran. So a row that a later export corrects is replaced."""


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
    """Returns the record's event, unless it holds none, or is filed under another user's key."""
    event = envelope_in(raw)
    return event if event and user_key(event.subject) == user else None


def identity_of(event: Envelope) -> bytes:
    """Two events of one user with the same identity are repeats."""
    return f"{event.id}\0{event.source}\0".encode()


def digest_of(event: Envelope) -> int:
    """Returns a signed 64-bit hash of what the event says, for `same_content`."""
    return crc32(event.data)


def same_content(digest: int, other: int) -> bool:
    return digest == other


def stamp_of(event: Envelope, offset: int) -> bytes:
    """Of two writes to a field, the one with the higher stamp wins. No stamp is the start of another."""
    return instant(event.time) + event.daypackrevision.to_bytes(8) + identity_of(event)


def time_us_in(stamp: bytes) -> int:
    return integer_from(stamp[:8])
