"""Commands: records of the log that tell the fold to do something, such as to erase a user.

None holds anything but hashes, a time or a dead letter's place.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec

COMMAND_PREFIX = b"!"
"""Starts each record of the log that is a command to the fold. No event starts with it."""

_IDS_IN_A_COMMAND = 10_000


class Erase(msgspec.Struct, tag="erase"):
    """Erases the user's earlier records. Later events are dropped too if they are dated before `time_us`."""

    time_us: int


class Block(msgspec.Struct, tag="block"):
    """An erasure from another log. It drops later events that are dated before `time_us`, and erases nothing."""

    time_us: int


class EraseIds(msgspec.Struct, tag="erase-ids"):
    """The erased events' ids, hashed. They outlive the events, so a retry is dropped after a replay too."""

    ids: list[bytes]


class Lift(msgspec.Struct, tag="lift"):
    """Lets an erased user's history be published again."""


class Resolve(msgspec.Struct, tag="resolve"):
    """Removes a dead letter, whose corrected event has been sent."""

    origin: str


Relayable = Block | EraseIds | Lift
"""The commands that erase nothing, and change only which later events are dropped."""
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
