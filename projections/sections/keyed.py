"""Sections whose rows are put, patched and deleted by key."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from inspect import signature
from itertools import repeat
from typing import Any, TypeVar, get_type_hints

from daypack.projections.errors import bad_event
from daypack.projections.events.envelope import Envelope
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.defaults import gives_the_present, using_clock
from daypack.projections.schema.handlers import Handler, Types
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.merge import Layer, Row, Write, merge, versioned
from daypack.projections.schema.partial_items import (
    KeyReader,
    defaults_of,
    fields_read_alike,
    model_validators_of,
    needs_a_whole_item,
    partial_item,
)
from daypack.projections.schema.reader import Reader, keys_of, time_fields_of
from daypack.projections.sections.base import Folded, T
from daypack.projections.sections.changes import MAX_LAYER, Change, Delete, Patch, Put

MAX_CHANGES = 200_000
"""The most changes that a handler may make for one event. This stops a handler that would yield for ever."""

_NO_KEY = b"\xff"
"""Starts the key that is generated for a row whose optional key is absent. No real key starts with this byte."""

HandlerFunction = TypeVar("HandlerFunction", bound=Callable[[Any], Change | Iterable[Change] | None])
_Writes = Iterable[tuple[Write]]


class Keyed(Folded[T]):
    def __init__(
        self, name: str, item: type[T], key: tuple[str, ...] | None, version: tuple[str, ...], *, structural: bool
    ) -> None:
        """If `key` is None, every event makes a new row. If it is an empty tuple, each user has a single row.

        If the key is one field that defaults to None, an event may leave it out, and then also makes a new row.
        """
        super().__init__(name, item, structural=structural)
        infos = item.model_fields
        self.version = version
        self._naming = (*(key or ()), *self.version)
        self._optional_key = next((field for field in infos if (field,) == key and infos[field].default is None), None)
        self.use_key(key, may_be_absent=self._optional_key)
        self.require_naming(self.version, item)
        self.declaration |= {"key": key, "version": self.version}
        self._encode_versions = self.key_encoder("version", self.version)
        self.required = frozenset(field for field, info in infos.items() if info.is_required())
        self._times = time_fields_of(item)
        self._dated = (*self._times, *(field for field in infos if gives_the_present(infos[field].default_factory)))
        """The fields set from the time of the event that creates a row: `EventTime`, and defaults of `datetime.now`."""
        self._read_values = cache(self._values_reader)

    def write_on(self, put_on: Types | None, patch_on: Types | None, delete_on: Types | None) -> None:
        """Adds the handlers of the event types whose data is itself the row to put, patch or delete."""
        name, item = self.name, self.item
        self._patchable = bool(patch_on)
        self._key_reader = None
        self.handle(put_on, Handler(self.adapted(Reader(name, item)), self._put), "put")
        self.defaults = defaults_of(name, item)
        if patch_on:
            self._require_patchable()
            reader = Reader(name, partial_item(item, self._naming), is_patch=True)
            self.handle(patch_on, Handler(reader, self._patch), "patch")
        if delete_on:
            self._require_key(may_be_optional=True)
            reader = self.adapted(KeyReader(name, item, self._naming))
            self.handle(delete_on, Handler(reader, self._delete), "delete")
            self._key_reader = reader if model_validators_of(item) else None

    def adapted(self, reader: Reader) -> Reader:
        return reader

    def _require_key(self, may_be_optional: bool = False) -> None:
        if self.key is None:
            raise self.mistake("only a row with a key can be patched or deleted. Add key='id'.")
        if self._optional_key and not may_be_optional:
            raise self.mistake(f"'{self._optional_key}' names a row to patch, so it must be required. Use Id.")

    def _require_patchable(self) -> None:
        self._require_key()
        if culprit := needs_a_whole_item(self.item):
            raise self.mistake(
                f"{culprit} needs a whole item, and a patch has only some fields. "
                "Use put_on, or move that code to an Item that a handler takes."
            )

    def awaited_fields(self) -> list[str]:
        """Returns the required fields that a row made only by patches may lack. It is hidden until it has them all."""
        return sorted(self.required.difference(self._naming, self._times)) if self._patchable else []

    @checked
    def on(self, *types: str) -> Callable[[HandlerFunction], HandlerFunction]:
        """Decorates a pure function from an event's data to a `Put`, `Patch` or `Delete`, or any number of them.

        The annotation of its parameter is the schema of the event's data.
        """
        if not all(isinstance(event_type, str) for event_type in types):
            raise self.mistake(f"a handler needs its event types, as text. Write @{self.name}.on('thing.saved').")

        @checked
        def handler(function: HandlerFunction) -> HandlerFunction:
            parameters, hints = list(signature(function).parameters), get_type_hints(function)
            model = hints.get(parameters[0]) if len(parameters) == 1 else None
            if not types or not (isinstance(model, type) and issubclass(model, Item)):
                raise self.mistake(
                    f"the handler '{function.__name__}' needs an event type and one parameter that is an Item. "
                    f"Write @{self.name}.on('thing.saved') above def {function.__name__}(data: Thing)."
                )
            if f"{Patch.__module__}.Patch" in str(hints.get("return")):
                self._require_patchable()

            def convert(items: list[Item], events: Sequence[Envelope], stamps: Iterable[bytes]) -> list[list[Write]]:
                return list(map(self._call, repeat(function), items, events, stamps))

            self.handle(types, Handler(Reader(self.name, model), convert), [model, function])
            self._patchable = True
            return function

        return handler

    def _call(self, function: Callable[[Any], Any], data: Item, event: Envelope, stamp: bytes) -> list[Write]:
        writes: list[Write] = []
        with using_clock(lambda: event.time):
            changes = function(data)
            for change in [changes] if isinstance(changes, Change) else changes or ():
                if len(writes) == MAX_CHANGES:
                    raise self.mistake(f"a handler made over {MAX_CHANGES:,} changes for one event.")
                writes.append(write := self._write_of(change, type(data), event, stamp))
                if self.key is None or (self._optional_key and write.key == _NO_KEY + write.stamp):
                    write.key += len(writes).to_bytes(4)
        return writes

    def _write_of(self, change: Change, data: type[Item], event: Envelope, stamp: bytes) -> Write:
        if not (isinstance(change.layer, int) and 0 <= change.layer <= MAX_LAYER):
            raise self.mistake(f"a layer is from 0 to {MAX_LAYER}, not {change.layer}.")
        if isinstance(change, Put):
            if type(change.item) is not self.item:
                raise self.mistake(f"Put takes a {self.item.__name__}, not a {type(change.item).__name__}.")
            [[write]] = self._put([change.item], (), [stamp])
        elif isinstance(change, Patch):
            if isinstance(item := change.fields, Item):
                change = Patch({name: getattr(item, name) for name in item.model_fields_set}, layer=change.layer)
                data = type(item)
            fields = self._keyed(change)
            self._require_known(fields, data)
            unset = [field for field in self._times if field not in fields]
            patch = self._read_values(Patch, data).read_values(fields | dict.fromkeys(unset, event.time))
            [[write]] = self._patch([patch], (), [stamp], unset)
        else:
            [[write]] = self._delete([self._read_values(Delete, data).read_values(self._keyed(change))], (), [stamp])
        write.layer = change.layer
        return write

    def _values_reader(self, kind: type[Patch | Delete], data: type[Item]) -> Reader:
        """Returns a reader for a handler's `Patch` or `Delete`, without the validators that the class `data` ran."""
        already_read = fields_read_alike(self.item, data)
        validate = model_validators_of(self.item) != model_validators_of(data)
        if kind is Delete:
            self._require_key(may_be_optional=True)
            return KeyReader(self.name, self.item, self._naming, already_read, model_validators=validate)
        self._require_patchable()
        model = partial_item(self.item, self._naming, already_read=already_read, model_validators=validate)
        return Reader(self.name, model, is_patch=True)

    def _require_known(self, fields: Fields, data: type[Item]) -> None:
        """Refuses unknown fields in a patch, to catch typos. Those of `data` pass, for `Patch(data.model_dump())`."""
        for name in fields.keys() - self.item.model_fields.keys() - data.model_fields.keys():
            is_alias = any(keys[0] == name for field in self.item.model_fields for keys in keys_of(self.item, field))
            if not (is_alias or model_validators_of(self.item)):
                raise self.mistake(f"a handler's Patch has '{name}', which is no field of {self.item.__name__}.")

    def _keyed(self, change: Patch | Delete) -> dict[str, Any]:
        """Returns the change's fields. A missing key is reported as the handler's mistake, not as the sender's."""
        fields = dict(change.fields)
        for name in () if self._optional_key else self.key or ():
            if name not in fields and not any(keys[0] in fields for keys in keys_of(self.item, name)):
                raise self.mistake(f"a handler's {type(change).__name__} lacks the key '{name}'. Add it to the dict.")
        return fields

    def _writes(self, rows: list[Fields], stamps: Iterable[bytes], *contents: Iterable[Any]) -> _Writes:
        """Makes a `Write` per row, using its key and version. `contents` give each its `fields`, `patch`, `initial`."""
        stamps = list(map(versioned, self._encode_versions(rows), stamps) if self.version else stamps)
        keys: Iterable[bytes]
        if optional := self._optional_key:
            keys = [
                next(iter(self.encode_keys([row]))) if optional in row else _NO_KEY + stamp
                for row, stamp in zip(rows, stamps, strict=True)
            ]
        else:
            keys = stamps if self.key is None else self.encode_keys(rows)
        return zip(map(Write, keys, stamps, *contents))

    def _put(self, items: list[Item], events: Sequence[Envelope], stamps: Iterable[bytes]) -> _Writes:
        rows = self.form.dump_whole(items)
        if self._key_reader and events:
            for row, named in zip(rows, self.form.dump(self._key_reader.read_events(events)), strict=True):
                if any(row.get(field) != named.get(field) for field in self._naming):
                    raise self.mistake(
                        "a model validator changes the key in a way that needs other fields, so a delete would "
                        "miss this row. Change the key in a field validator."
                    )
        return self._writes(rows, stamps, rows)

    def _patch(
        self, items: list[Item], _: Sequence[Envelope], stamps: Iterable[bytes], unset: Sequence[str] | None = None
    ) -> _Writes:
        """Makes a patch `Write` per item. `unset` names `EventTime` fields that apply only if it creates the row."""
        rows, given, initial = self.form.dump(items), [], []
        for row, item in zip(rows, items, strict=True):
            names = item.model_fields_set.difference(self._times if unset is None else unset)
            given.append({name: row.get(name, self._cleared(name)) for name in sorted(names)})
            initial.append({name: row[name] for name in self._dated if names and name in row} or None)
        return self._writes(rows, stamps, given, repeat(True), initial)

    def _cleared(self, field: str) -> Any:
        return None if self.fields[field,].optional else self.defaults.get(field)

    def _delete(self, items: list[Item], _: Sequence[Envelope], stamps: Iterable[bytes]) -> _Writes:
        rows = self.form.dump(items)
        if self._optional_key and any(self._optional_key not in row for row in rows):
            raise bad_event("is required: it names the row to delete", field=f"data.{self._optional_key}")
        return self._writes(rows, stamps, repeat(None))

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row | None:
        merged = merge(state, writes)
        if merged is None:
            return None
        state, layers = merged
        for layer in layers:
            if (fields := self._patched(layer) if layer.patches else layer.fields) is not None:
                return self.place(state, fields, layer.last_stamp(bool(self.version)))
        return Row(state)

    def _patched(self, layer: Layer) -> Fields | None:
        """Returns one layer's copy of a row with its patches applied, or None if a required field is still absent."""
        values = self.defaults | layer.initial() if layer.fields is None else layer.fields
        values = values | {name: value for name, (_, value) in layer.patches.items()}
        row = {name: values[name] for name in self.item.model_fields if values.get(name) is not None}
        is_whole = self.form.never_none <= row.keys() and (layer.fields is not None or self.required <= values.keys())
        return row if is_whole else None

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        """Makes a `Row`, with the tier and sort key that place it in its section. `stamp` is that of its last write."""
        return Row(state, fields)
