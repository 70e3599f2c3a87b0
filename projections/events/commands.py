"""Commands: records of the log that tell the fold to do something, such as to erase a user.

A command holds no user data: only hashes, a time, or where a dead letter came from.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec

COMMAND_PREFIX = b"!"
"""The first byte of every command in the log. No event starts with this byte."""

_IDS_IN_A_COMMAND = 10_000


class Erase(msgspec.Struct, tag="erase"):
    """Erases the user's earlier log records. Events that arrive later are dropped too, if dated before `time_us`."""

    time_us: int


class Block(msgspec.Struct, tag="block"):
    """An erasure copied from another log. It erases nothing, but drops new events that are dated before `time_us`."""

    time_us: int


class EraseIds(msgspec.Struct, tag="erase-ids"):
    """Lists the hashed ids of erased events, so that an event sent again is dropped, even after a replay."""

    ids: list[bytes]


class Lift(msgspec.Struct, tag="lift"):
    """Stops the dropping of an erased user's old events, so that they can be published again."""


class Resolve(msgspec.Struct, tag="resolve"):
    """Removes a dead letter, once it has been discarded or its corrected event has been sent."""

    origin: str


Relayable = Block | EraseIds | Lift
"""The commands that can be copied to another log. They erase nothing, but affect which later events are dropped."""
Command = Erase | Relayable | Resolve

_decode_command = msgspec.json.Decoder(Command).decode


def record_of(command: Command) -> bytes:
    return COMMAND_PREFIX + msgspec.json.encode(command)


def command_in(raw: bytes) -> Command | None:
    try:
        command: Command | None = _decode_command(raw[1:]) if raw.startswith(COMMAND_PREFIX) else None
    except ValueError:
        return None
    return command


def hashed_id(identity: bytes) -> bytes:
    return blake2b(identity, digest_size=12).digest()


def id_commands(ids: Iterable[bytes]) -> Iterator[EraseIds]:
    listed = sorted(ids)
    return (EraseIds(listed[at : at + _IDS_IN_A_COMMAND]) for at in range(0, len(listed), _IDS_IN_A_COMMAND))
