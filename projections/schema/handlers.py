"""A handler checks one type of event against an item class, and turns it into writes to one section."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

from daypack.projections.errors import SpecError, bad_event
from daypack.projections.events.envelope import Envelope, stamp_of
from daypack.projections.schema.merge import Write
from daypack.projections.schema.reader import Reader
from daypack.projections.user_functions.time_limits import SpecCode

Types = str | Iterable[str]


ToWrites = Callable[[list[Any], Sequence[Envelope], Iterable[bytes]], Iterable[Sequence[Write]]]
"""A function that takes some events' validated data, the events and their stamps, and returns each event's writes."""

_opaque_data = attrgetter("data_base64")


class Handler:
    def __init__(self, reader: Reader, convert: ToWrites) -> None:
        self.reader = reader
        self.model = reader.model
        self._convert = convert

    def writes(self, events: Sequence[Envelope], offsets: Sequence[int] = ()) -> list[Sequence[Write]]:
        """Returns each event's writes. Raises if any of the events is bad. `offsets` are their places in the log."""
        if any(map(_opaque_data, events)):  # Otherwise binary data would be mistaken for an empty patch.
            raise bad_event("the spec reads it as JSON. Give it the content type application/json", field="data")
        with SpecCode("event type", events[0].type if events else ""):
            stamps = map(stamp_of, events, offsets or count())
            return list(self._convert(self.reader.read_events(events), events, stamps))

    def muted(self) -> "Handler":
        """Returns a handler that raises for the same bad events as this one, but makes no writes for the good ones."""
        return Handler(self.reader, lambda *given: [() for _ in self._convert(*given)])

    def guarded(self, guard: Callable[[Write, Envelope], None]) -> "Handler":
        """Returns a handler that also passes each write and its event to `guard`, which may refuse it by raising."""

        def convert(items: list[Any], events: Sequence[Envelope], stamps: Iterable[bytes]) -> Iterable[Sequence[Write]]:
            for writes, event in zip(self._convert(items, events, stamps), events, strict=True):
                for write in writes:
                    guard(write, event)
                yield writes

        return Handler(self.reader, convert)


def as_tuple(names: Types | None) -> tuple[str, ...]:
    if names is None:
        return ()
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) and name for name in found):
        raise SpecError(f"Expected a name or a list of names, such as 'gap.opened', not {names!r}.")
    return found
