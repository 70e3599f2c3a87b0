"""A handler checks one type of event against a model, and turns it into writes to one section."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
from pydantic import ValidationError, create_model

from daypack.projections.errors import BadEvents, Problem, SpecError
from daypack.projections.events import Envelope, stamp_of, time_us_in
from daypack.projections.fields import marks_of
from daypack.projections.items import FromEventTime, Item, list_of
from daypack.projections.rows import Write

Types = str | Iterable[str]
"""One event type, or several."""


Convert = Callable[[list[Any], Iterable[bytes]], Iterable[Sequence[Write]]]
"""Takes the checked data of some events, and their stamps. Gives each event's writes."""

_opaque_data = attrgetter("data_base64")


class Handler:
    def __init__(self, model: type[Item], convert: Convert) -> None:
        self.model = model
        self._convert = convert
        self._time_field = time_field_of(model)

    def writes(self, events: Sequence[Envelope], offsets: Sequence[int] = ()) -> list[Sequence[Write]]:
        """Returns each event's writes. Raises if any of the events is bad. `offsets` are their places in the log."""
        if any(map(_opaque_data, events)):  # As a patch, it would pass for an empty one.
            raise BadEvents([Problem("data", "the spec reads it as JSON. Give it the content type application/json")])
        return list(self._convert(self._read_all(events), map(stamp_of, events, offsets or count())))

    def muted(self) -> "Handler":
        """Returns one that raises for the same events, and writes nothing."""
        return Handler(self.model, lambda items, stamps: [() for _ in self._convert(items, stamps)])

    def guarded(self, guard: Callable[[Write, int], None]) -> "Handler":
        """Returns one that shows `guard` each write, with its event's time in microseconds."""

        def convert(items: list[Any], stamps: Iterable[bytes]) -> Iterable[Sequence[Write]]:
            stamps = list(stamps)
            for writes, stamp in zip(self._convert(items, stamps), stamps, strict=True):
                for write in writes:
                    guard(write, time_us_in(stamp))
                yield writes

        return Handler(self.model, convert)

    def _read_all(self, events: Sequence[Envelope]) -> list[Any]:
        if self._time_field is None:
            try:
                listed = b"[%b]" % b",".join([event.data for event in events])
                items: list[Any] = list_of(self.model).validator.validate_json(listed)
                return items
            except ValidationError:
                if len(events) > 1:  # How an event is read must not depend on its neighbours.
                    return [item for event in events for item in self._read_all([event])]
        return [self._read_patiently(event) for event in events]

    def _read_patiently(self, event: Envelope) -> Item:
        data = msgspec.json.decode(event.data)
        if self._time_field and isinstance(data, dict):
            data[self._time_field] = event.time
        return validated(self.model, data)


def validated(model: type[Item], data: Any) -> Item:
    """Checks `data`. Many producers write null for a field that they do not have, so that is allowed."""
    try:
        return model.model_validate(data)
    except ValidationError:
        if issubclass(model, Partial) and isinstance(data, dict):  # At the top of a patch, null clears.
            return model.model_validate({name: _without_nulls(value) for name, value in data.items()})
        return model.model_validate(_without_nulls(data))


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _without_nulls(value) for name, value in data.items() if value is not None}
    return [_without_nulls(value) for value in data] if isinstance(data, list) else data


class Partial(Item):
    """The base of models that describe a patch."""


@cache
def partial_model(model: type[Item], required: tuple[str, ...]) -> type[Item]:
    """Returns `model` with every field but the `required` ones optional."""
    optional: dict[str, Any] = {
        name: (info.rebuild_annotation() | None, None)
        for name, info in model.model_fields.items()
        if name not in required
    }
    return create_model(f"{model.__name__}Patch", __base__=(model, Partial), **optional)


@cache
def model_with_only(model: type[Item], names: tuple[str, ...]) -> type[Item]:
    fields: dict[str, Any] = {
        name: (info.annotation, info) for name, info in model.model_fields.items() if name in names
    }
    return create_model(f"{model.__name__}Key", __base__=Item, **fields)


def time_field_of(model: type[Item]) -> str | None:
    return next((name for name, info in model.model_fields.items() if FromEventTime() in marks_of(info)), None)


def as_tuple(names: Types | None) -> tuple[str, ...]:
    found = () if names is None else (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) and name for name in found):
        raise SpecError(f"Expected a name or a list of names, such as 'gap.opened', not {names!r}.")
    return found
