"""A handler checks one type of event against a model, and turns it into writes to one section."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import msgspec
from pydantic import ValidationError, create_model

from daypack.projections.errors import SpecError
from daypack.projections.events import Envelope
from daypack.projections.fields import marks_of
from daypack.projections.items import FromEventTime, Item
from daypack.projections.rows import Write

Types = str | Iterable[str]
"""One event type, or several."""


class Handler:
    def __init__(self, model: type[Item], writes: Callable[[Any, bytes], Iterable[Write]]) -> None:
        self.model = model
        self.writes = writes
        """Takes the checked data and the event's stamp."""
        self._time_field = time_field_of(model)

    def read(self, event: Envelope) -> Item:
        """Returns the event's data as the model, or raises `ValidationError`."""
        if self._time_field is None:
            try:
                item: Item = self.model.__pydantic_validator__.validate_json(bytes(event.data))
                return item
            except ValidationError:
                pass  # Read again below, with more patience.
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
