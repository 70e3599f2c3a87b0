"""Copies erasures to another log, through a file of hashes and times, so that it too refuses erased users' old events.

Importing the file deletes nothing. It is separate from the export of events, so publishing events never blocks a user.
"""

from collections.abc import Iterable
from contextlib import closing
from typing import IO, Annotated

import msgspec

from daypack.projections.backend import Operations, Progress
from daypack.projections.errors import BadRequest
from daypack.projections.events.commands import Block, EraseIds, command_in
from daypack.projections.events.envelope import USER_KEY_BYTES, LogRecord
from daypack.projections.ingest.unreadable import why_compressed
from daypack.projections.storage.erased_users import SCHEMA, ErasedUsers
from daypack.projections.storage.sqlite import temporary_database

_YEAR_9000_US = 221_845_392_000_000_000


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    user: Annotated[bytes, msgspec.Meta(min_length=USER_KEY_BYTES, max_length=USER_KEY_BYTES)]
    command: Block | EraseIds = msgspec.field(name="order")


def write_erasures(records: Iterable[LogRecord], file: IO[bytes]) -> int:
    """Writes the erasures in `records` to the file, except those undone by `erase --lift`. Returns their number."""
    count = 0
    with closing(temporary_database(SCHEMA)) as db:
        erased = ErasedUsers(db)
        for _, user, raw in records:
            if command := command_in(raw):
                erased.apply(user, command)
        for user, command in erased.commands():
            file.write(msgspec.json.encode(_Line(user, command)) + b"\n")
            count += isinstance(command, Block)
    return count


def take_erasures(file: IO[bytes], operations: Operations, progress: Progress | None = None) -> int:
    """Adds a file's erasures to the log and returns their number. Raises if it holds erased events. Safe to repeat."""
    lines = [_parse_line(raw, number) for number, raw in enumerate(file, 1) if raw.strip()]
    with closing(temporary_database(SCHEMA)) as db:
        erased = ErasedUsers(db)
        for line in lines:
            erased.apply(line.user, line.command)
        if back := {user for _, user, raw in operations.records(None, progress) if erased.covers(user, raw)}:
            raise BadRequest(
                f"Nothing was stored: this log already has erased events of {len(back):,} of these users. "
                "Erase those users here, or start a new namespace with the erasures and then the events."
            )
    operations.relay([(line.user, line.command) for line in lines])
    return sum(isinstance(line.command, Block) for line in lines)


def _parse_line(raw: bytes, number: int) -> _Line:
    try:
        line = msgspec.json.decode(raw, type=_Line)
        if isinstance(line.command, Block) and not 0 <= line.command.time_us < _YEAR_9000_US:
            raise ValueError("its time is out of range")
    except (ValueError, RecursionError) as error:
        cause = why_compressed(raw) or error
        raise BadRequest(
            f"Nothing was stored: line {number} is not from `daypack export --erasures` ({cause})."
        ) from None
    return line
