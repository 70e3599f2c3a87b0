"""Lists dead letters for an operator, and publishes the corrected events."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from typing import IO, Any

import msgspec

from daypack.projections.backend import LogWriter, Operations
from daypack.projections.errors import BadEvents, bad_event
from daypack.projections.events.commands import Resolve, record_of
from daypack.projections.events.envelope import (
    USER_KEY_BYTES,
    LogRecord,
    decode_envelope,
    digest_of,
    envelope_in,
    identity_of,
    same_content,
)
from daypack.projections.fold.dead_letters import DeadLetter
from daypack.projections.fold.temporary import TemporaryFold
from daypack.projections.ingest.json_stream import json_records
from daypack.projections.ingest.result import Published
from daypack.projections.ingest.unreadable import why_not_json
from daypack.projections.ingest.validate import Placed, complete
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import Seen

_MAX_USERS_READ_SINGLY = 50
"""With more users than this, reading the whole log once is quicker than reading each user's events in turn."""


@dataclass(frozen=True)
class Letter:
    origin: str
    cause: str
    event: dict[str, Any] | str
    """The record that could not be folded: a dict, or text if it is not a JSON object."""
    key: str
    """The hash, in hex, of the user that the dead letter belongs to."""


@dataclass
class Resent:
    resent: int = 0
    discarded: int = 0
    gone: list[str] = field(default_factory=list)
    """The `origin` of each line in the file that matches no current dead letter. Those events were not sent."""
    unhandled: dict[str, int] = field(default_factory=dict)
    erased: int = 0
    """How many of the resent events were not stored, because they belong to a user's erased history."""
    position: str = ""


class _Correction(msgspec.Struct):
    origin: str
    key: str
    event: Any


def letters(operations: Operations) -> Iterator[Letter]:
    for user, raw in operations.dead_letters():
        letter = msgspec.json.decode(raw, type=DeadLetter)
        try:
            event: dict[str, Any] | str = msgspec.json.decode(letter.record, type=dict[str, Any])
        except (ValueError, RecursionError):
            event = letter.record
        yield Letter(letter.origin, letter.cause, event, user.hex())


def resend(
    spec: Spec, file: IO[bytes], log: LogWriter, operations: Operations, publish: Callable[[Placed], Published]
) -> Resent:
    """Publishes a file's corrected events, all or none, and then removes their dead letters. It is safe to run again.

    Only what is still a dead letter is sent, so an old file cannot bring back an erased user's records.
    """
    # Ids for events that lack one. They hash the record as well as the origin, as a recreated topic reuses offsets.
    ids = {
        (letter.key, letter.origin): blake2b(ascii((letter.origin, letter.event)).encode(), digest_size=16).hexdigest()
        for letter in letters(operations)
    }
    result, resolved = Resent(), dict[tuple[str, str], None]()

    def events() -> Placed:
        for where, raw in json_records(file):
            if isinstance(raw, BadEvents):
                yield where, raw
                continue
            try:
                line = msgspec.json.decode(raw, type=_Correction)
            except (ValueError, RecursionError) as error:
                cause = str(error) if isinstance(error, msgspec.ValidationError) else why_not_json(raw, error)
                yield where, bad_event(f"is not a line of `daypack dead --json` ({cause})")
                continue
            name = line.key, line.origin
            if name not in ids:
                result.gone.append(line.origin)
                continue
            if name in resolved:
                yield where, bad_event("an earlier line has the same origin. Keep one.")
            elif line.event is None:
                result.discarded += 1
            elif isinstance(line.event, dict):
                result.resent += 1
                given_id = line.event.get("id")
                yield where, msgspec.json.encode(line.event | {"id": ids[name] if given_id is None else given_id})
            else:
                cause = "'event' must be the corrected event as an object, or null to discard the letter"
                yield where, bad_event(cause)
            resolved[name] = None

    published = publish(_refusing_taken_ids(spec, operations, events()))
    result.unhandled, result.erased, result.position = published.unhandled, published.erased, published.position
    if resolved:
        log.append([(bytes.fromhex(key), record_of(Resolve(origin))) for key, origin in resolved]).result()
        result.position = log.end()
    return result


def _refusing_taken_ids(spec: Spec, operations: Operations, events: Placed) -> Placed:
    """Yields the events, and then an error for each whose id is already used by an event with other content.

    An event that became a dead letter leaves its id free. So the log's events with these ids are folded to find out.
    """
    places, seen = dict[int, str](), list[Seen]()
    for where, raw in events:
        yield where, raw
        with suppress(BadEvents):  # Publishing reports these.
            if isinstance(raw, bytes):
                user, logged = complete(raw)
                event, offset = decode_envelope(logged), -len(seen) - 1  # No logged event has a negative offset.
                places[offset] = where
                seen.append((user + identity_of(event), offset, digest_of(event)))
    with closing(TemporaryFold(spec)) as temporary:
        temporary.fold(_read_logged_events({key for key, _, _ in seen}, operations))
        taken = temporary.rows.remember(seen)
    for _, offset, digest in seen:
        if offset in taken and not same_content(digest, taken[offset]):
            cause = "an earlier event has this 'id'. Give it a new one, or remove it to have one made"
            yield places[offset], bad_event(cause)


def _read_logged_events(keys: set[bytes], operations: Operations) -> Iterator[LogRecord]:
    """Yields the log's events that match one of `keys`. Each key is a user's key followed by `identity_of(event)`."""
    users = {key[:USER_KEY_BYTES] for key in keys}
    few = len(users) <= _MAX_USERS_READ_SINGLY
    for offset, user, raw in chain.from_iterable(map(operations.records, users)) if few else operations.records(None):
        if user in users and (event := envelope_in(raw)) and user + identity_of(event) in keys:
            yield offset, user, raw
