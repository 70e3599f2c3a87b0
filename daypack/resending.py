"""Dead letters as an operator corrects them, and the way back into the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import IO, Any

import msgspec

from daypack.builder.published import Published
from daypack.projections.backend import Backend, Operations
from daypack.projections.dead_letters import REUSED_ID, DeadLetter
from daypack.projections.entry import DEFAULT_SOURCE, Placed
from daypack.projections.erasure import Resolve, record_of
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.event_files import json_records


@dataclass(frozen=True)
class Letter:
    origin: str
    cause: str
    event: dict[str, Any] | str
    """The record, as text if it is not a JSON object."""
    key: str
    """The hash of the user that it is filed under."""


@dataclass
class Resent:
    resent: int = 0
    discarded: int = 0
    gone: list[str] = field(default_factory=list)
    """The origins that are not dead letters, or no longer. Their events were not sent."""
    unhandled: dict[str, int] = field(default_factory=dict)
    erased: int = 0
    """How many of the resent events an erasure turned away."""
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


def resend(file: IO[bytes], backend: Backend, operations: Operations, publish: Callable[[Placed], Published]) -> Resent:
    """Publishes the corrected events, all or none, and then resolves their letters. It is safe to run again.

    Only what is still a dead letter is sent, so an old file cannot bring back an erased user's records.
    """
    # The record is part of the id, because origins start again in a topic that is made anew.
    ids, reused = dict[tuple[str, str], str](), dict[tuple[str, str], list[Any]]()
    for letter in letters(operations):
        name = letter.key, letter.origin
        ids[name] = blake2b(ascii((letter.origin, letter.event)).encode(), digest_size=16).hexdigest()
        if letter.cause == REUSED_ID:
            reused[name] = _identity(letter.event)
    result, resolved = Resent(), dict[tuple[str, str], None]()

    def events() -> Placed:
        for where, raw in json_records(file):
            if isinstance(raw, BadEvents):
                yield where, raw
                continue
            try:
                line = msgspec.json.decode(raw, type=_Correction)
            except (ValueError, RecursionError) as error:
                yield where, _bad(f"is not a line of `daypack dead --json` ({error})")
                continue
            name = line.key, line.origin
            if name not in ids:
                result.gone.append(line.origin)
                continue
            if name in resolved:
                yield where, _bad("an earlier line has the same origin. Keep one.")
            elif line.event is None:
                result.discarded += 1
            elif reused.get(name) == _identity(line.event):  # It would be dropped as a repeat.
                yield where, _bad("an earlier event has this 'id'. Give it a new one, or remove it to have one made")
            elif isinstance(line.event, dict):
                result.resent += 1
                given_id = line.event.get("id")
                yield where, msgspec.json.encode(line.event | {"id": ids[name] if given_id is None else given_id})
            else:
                yield where, _bad("'event' must be the corrected event as an object, or null to discard the letter")
            resolved[name] = None

    published = publish(events())
    result.unhandled, result.erased, result.position = published.unhandled, published.erased, published.position
    if resolved:
        backend.append([(bytes.fromhex(key), record_of(Resolve(origin))) for key, origin in resolved]).result()
        result.position = backend.end()
    return result


def _identity(event: Any) -> list[Any]:
    given = event if isinstance(event, dict) else {}
    return [given.get("subject"), given.get("source") or DEFAULT_SOURCE, given.get("id")]


def _bad(cause: str) -> BadEvents:
    return BadEvents([Problem("", cause)])
