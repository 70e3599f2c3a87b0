"""Parses an event's data into an item, using the item class's aliases, config, validators and defaults."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Annotated, Any, get_args

import msgspec
from pydantic import AliasChoices, AliasPath, BaseModel, FailFast, TypeAdapter, ValidationError

from daypack.projections.errors import SpecError
from daypack.projections.events.envelope import Envelope
from daypack.projections.schema.bounds import field_validators_of, marks_of
from daypack.projections.schema.defaults import gives_the_present, reaches_a_clock, using_clock, varies
from daypack.projections.schema.items import FromEventTime, Item
from daypack.projections.schema.nulls import allows_none, has_alias_path, is_map_with_nulls

Keys = tuple[str | int, ...]
"""The path to a value in an event's data, as keys and list indexes."""

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Reader:
    """Makes items of one class from events' data. It gives pydantic JSON, as strict mode differs for Python values."""

    def __init__(self, section: str, model: type[Item], *, is_patch: bool = False) -> None:
        self.model = model
        self._is_patch = is_patch
        self._is_batched = not (require_steady_defaults(section, model) or is_patch)
        self.time_keys = {name: _time_key(section, model, name) for name in time_fields_of(model)}
        """For each `EventTime` field, the key in the data under which the event's time is put for the class to read."""
        self._all_time_keys = [str(key) for name in self.time_keys for key, *rest in keys_of(model, name) if not rest]

    def read_events(self, events: Sequence[Envelope]) -> list[Any]:
        """Returns an item for each event, or raises if any is bad. A batch is far faster than a call for each event."""
        if len(events) > 1 and self._is_batched:
            try:
                items: list[Any] = self._list_reader.validate_json(b"[%b]" % b",".join(map(self._timed, events)))
                return items
            except Exception:
                pass  # Read them one by one instead, so that an event's result does not depend on its batch.
        return list(map(self._read_event, events))

    def _read_event(self, event: Envelope) -> Any:
        # Daypack's first release read patches by field name, not by alias, so its events must still be read that way.
        by_name = (self._is_patch and event.is_from_first_release) or None
        with using_clock(lambda: event.time):
            return self.read(bytes(self._timed(event)), by_name)

    def read(self, data: bytes, by_name: bool | None = None) -> Any:
        """Parses JSON into an item. A null counts as absent where None is not allowed. `by_name` goes to pydantic."""
        try:
            return self.model.model_validate_json(data, by_name=by_name)
        except Exception:
            if b"null" not in data:
                raise
        without_nulls = msgspec.json.encode(self._without_nulls(msgspec.json.decode(data), ()))
        return self.model.model_validate_json(without_nulls, by_name=by_name)

    def read_values(self, values: dict[str, Any]) -> Any:
        """Makes an item from a dict of Python values that a handler returned, keyed by field name or alias."""
        # With `use_enum_values`, items hold an enum's plain value, which strict mode would refuse as input.
        strict = False if self.model.model_config.get("use_enum_values") else None
        try:
            return self.model.model_validate(values, by_name=True, strict=strict)
        except ValidationError:
            return self.model.model_validate(self._without_nulls(values, ()), by_name=True, strict=strict)

    def _timed(self, event: Envelope) -> Any:
        if not self.time_keys or not bytes(event.data).startswith(b"{"):
            return event.data
        members = _decode_members(event.data)
        for key in self._all_time_keys:  # With extra fields forbidden, a time under another alias would be refused.
            members.pop(key, None)
        return msgspec.json.encode(members | dict.fromkeys(self.time_keys.values(), event.time))

    def _without_nulls(self, data: Any, under: Keys) -> Any:
        """Returns `data`, found at the path `under`, without disallowed nulls. A patch's own stay, to clear fields."""
        if isinstance(data, list):
            return [self._without_nulls(value, under) for value in data]
        if not isinstance(data, dict) or under in self._maps_with_nulls:
            return data
        return {
            key: self._without_nulls(value, (*under, key))
            for key, value in data.items()
            if value is not None or (*under, key) in self._nullable or (self._is_patch and not under)
        }

    @cached_property
    def _nullable(self) -> set[Keys]:
        """The paths in the data where a null is kept, because the field allows None or handles nulls itself."""
        return {keys for owner, name, places in _all_fields(self.model) if _takes_null(owner, name) for keys in places}

    @cached_property
    def _maps_with_nulls(self) -> set[Keys]:
        return {
            keys
            for owner, name, places in _all_fields(self.model)
            if is_map_with_nulls(owner.model_fields[name].annotation)
            for keys in places
        }

    @cached_property
    def _list_reader(self) -> Any:
        return TypeAdapter(Annotated[list[self.model], FailFast()]).validator  # type: ignore[arg-type, name-defined]


def _takes_null(model: type[BaseModel], field: str) -> bool:
    info = model.model_fields[field]
    if allows_none(info.annotation):
        return True
    return issubclass(model, Item) and (has_alias_path(info) or bool(field_validators_of(model, field)))


def require_steady_defaults(section: str, model: type[Item]) -> bool:
    """Raises `SpecError` if a default varies between runs, unless it is like `datetime.now`. Returns whether one is."""
    reads_the_clock = False
    for owner, name, _ in _all_fields(model):
        info = owner.model_fields[name]
        if issubclass(owner, Item) and gives_the_present(info.default_factory):
            reads_the_clock = True
        elif varies(info) or _validates_default_by_a_clock(owner, name):
            raise SpecError(
                f"Section '{section}': the default of {owner.__name__}.{name} differs from run to run, so a "
                "replay would give other packets. Have the sender give it, or use EventTime."
            )
    return reads_the_clock


def _validates_default_by_a_clock(model: Any, field: str) -> bool:
    info = model.model_fields[field]
    is_validated = not info.is_required() and (info.validate_default or model.model_config.get("validate_default"))
    return bool(is_validated) and any(map(reaches_a_clock, field_validators_of(model, field)))


@cache
def time_fields_of(model: type[Item]) -> tuple[str, ...]:
    return tuple(name for name, info in model.model_fields.items() if FromEventTime() in marks_of(info))


def keys_of(model: type[BaseModel], field: str) -> list[Keys]:
    """Returns each path in an event's data that a field may be read from: its aliases, its name, or both."""
    alias, config = model.model_fields[field].validation_alias, model.model_config
    aliases = [] if alias is None or config.get("validate_by_alias") is False else [alias]
    choices = [one for each in aliases for one in (each.choices if isinstance(each, AliasChoices) else [each])]
    if not choices or config.get("validate_by_name") or config.get("populate_by_name"):
        choices.append(field)
    return [tuple(one.path) if isinstance(one, AliasPath) else (one,) for one in choices]


def _time_key(section: str, model: type[Item], field: str) -> str:
    key, *rest = keys_of(model, field)[0]
    if rest:
        raise SpecError(f"Section '{section}': '{field}' is the event's time, so it takes no AliasPath. Remove it.")
    return str(key)


def _all_fields(
    model: type[BaseModel], under: Sequence[Keys] = ((),), parents: tuple[type, ...] = ()
) -> Iterator[tuple[type[BaseModel], str, list[Keys]]]:
    """Yields (model, field name, the field's paths in the data without list indexes) for each field, nested too."""
    if not model.__pydantic_fields_complete__:  # The model refers to a class that was defined after it.
        model.model_rebuild(raise_errors=False)
    for name, info in model.model_fields.items():
        own = [tuple(key for key in keys if isinstance(key, str)) for keys in keys_of(model, name)]
        places: list[Keys] = [outer + keys for outer in under for keys in own]
        yield model, name, places
        for inner in _models_in(info.annotation):
            if inner not in (*parents, model):
                yield from _all_fields(inner, places, (*parents, model))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
