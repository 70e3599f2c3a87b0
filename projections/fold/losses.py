"""Counts losses: events that a section lacks because they became dead letters. A user's counts are kept as a view."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from daypack.projections.backend import Loss
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.dead_letters import DeadLetter
from daypack.projections.sections.base import Section
from daypack.projections.spec.spec import Spec

LOSSES_VIEW = "#losses"
"""The name of the view that holds a user's dead-letter counts. No section can have this name."""


class _TypeAndSubject(msgspec.Struct):
    type: str
    subject: str


def lost_type(spec: Spec, user: bytes, letter: DeadLetter) -> str | None:
    """Returns the event type to count a dead letter under, or None if it is unreadable, unhandled or not `user`'s."""
    try:
        event = msgspec.json.decode(letter.record, type=_TypeAndSubject)
    except (ValueError, RecursionError):
        return None
    return event.type if event.type in spec.handlers and user_key(event.subject) == user else None


def encode_losses(by_type: Mapping[str, int]) -> bytes:
    return msgspec.json.encode(by_type) if by_type else b""


def losses_in(views: Mapping[str, bytes]) -> dict[str, int]:
    """Returns how many dead letters of each event type a user has, read from the user's views."""
    view = views.get(LOSSES_VIEW)
    return msgspec.json.decode(view, type=dict[str, int]) if view else {}


def by_section(spec: Spec, by_type: Mapping[str, int]) -> dict[str, int]:
    """Turns counts of lost events by type into counts by section. A computed section inherits its inputs' losses."""
    if not by_type:
        return {}
    types: dict[str, set[str]] = {}
    for event_type in by_type:
        for number, _ in spec.handlers.get(event_type, ()):
            types.setdefault(spec.stored[number].name, set()).add(event_type)

    def types_of(section: Section[Any]) -> set[str]:
        return types.get(section.name, set()).union(*map(types_of, section.needs))

    # Includes stored sections that the packet does not show, but not the section that holds a `Groups`' entries.
    named = dict.fromkeys([*spec.sections, *(section for section in spec.stored if section.has_view)])
    return {section.name: sum(map(by_type.__getitem__, found)) for section in named if (found := types_of(section))}


class LossTally:
    """Adds up, for each section, how many events it lacks because of dead letters, and how many users are affected."""

    def __init__(self) -> None:
        self._events, self._users = Counter[str](), Counter[str]()

    def add(self, of_user: Mapping[str, int]) -> None:
        self._events.update(of_user)
        self._users.update(of_user.keys())

    def losses(self) -> list[Loss]:
        """Returns each section's counts of lost events and affected users, the section with most lost events first."""
        ranked = sorted(self._events.items(), key=lambda found: (-found[1], found[0]))
        return [Loss(section, events, self._users[section]) for section, events in ranked]


def total_losses(spec: Spec, counts: Iterable[tuple[bytes, str, int]]) -> list[Loss]:
    """Adds up each section's lost events. `counts` has (user, event type, number of dead letters), sorted by user."""
    tally = LossTally()
    for _, of_user in groupby(counts, itemgetter(0)):
        tally.add(by_section(spec, {event_type: count for _, event_type, count in of_user}))
    return tally.losses()
