"""Sections whose rows are put, patched and deleted by key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from itertools import repeat
from operator import add
from typing import Any, TypeVar, get_type_hints

from pydantic_core import to_jsonable_python

from daypack.projections import ordering
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.handlers import Handler, Types, as_tuple, model_with_only, partial_model, validated
from daypack.projections.items import Fields, Item, plain
from daypack.projections.rows import Row, Write, merge
from daypack.projections.sections.base import Folded, T

MAX_LAYER = 7
_NO_KEY = b"\xff"
"""No text starts with this byte."""


@dataclass(frozen=True)
class Put:
    """Replaces the row that has the item's key. A live row in a higher `layer` hides it."""

    item: Item
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Patch:
    """Sets some fields of a row, which the key's fields name. None clears a field."""

    fields: Mapping[str, Any]
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Delete:
    """Deletes the row that the key's fields name, in `layer` and in every layer below it."""

    fields: Mapping[str, Any]
    _: KW_ONLY
    layer: int = 0


Change = Put | Patch | Delete
HandlerFunction = TypeVar("HandlerFunction", bound=Callable[[Any], Change | Iterable[Change] | None])


def _defaults_to_none(item: type[Item], name: str) -> bool:
    return name in item.model_fields and item.model_fields[name].default is None


class Keyed(Folded[T]):
    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        key: tuple[str, ...] | None,
        version: str | Iterable[str] | None = None,
        put_on: Types | None = None,
        patch_on: Types | None = None,
        delete_on: Types | None = None,
        structural: bool = False,
    ) -> None:
        """With `key` None, every event makes a row of its own. With an empty one, there is one row.

        A key of one field that defaults to None may be absent, and such an event too makes a row of its own.
        """
        super().__init__(name, item, structural=structural)
        self.key = key
        self.version = as_tuple(version)
        self._encode_keys = ordering.key_encoder(key or ())
        self._encode_versions = ordering.key_encoder(self.version)
        self._naming = (*(key or ()), *self.version)
        self._optional_key = key[0] if key and len(key) == 1 and _defaults_to_none(item, key[0]) else None
        self.require_naming(self._naming, item, may_be_absent=self._optional_key)
        if patch_on or delete_on:
            self._require_key(may_be_optional=not patch_on)
        self._required = frozenset(name for name, info in item.model_fields.items() if info.is_required())
        self._defaults = {
            name: None if name in self._required else info.get_default(call_default_factory=True)
            for name, info in item.model_fields.items()
        }
        self._defaults = to_jsonable_python(self._defaults, exclude_none=True)
        self._patchable = bool(patch_on)
        self.handle(put_on, Handler(item, self._put), "put")
        if patch_on:
            self.handle(patch_on, Handler(partial_model(self.item, self._naming), self._patch), "patch")
        if delete_on:
            self.handle(delete_on, Handler(model_with_only(self.item, self._naming), self._delete), "delete")

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"key": self.key, "version": self.version}

    def _require_key(self, may_be_optional: bool = False) -> None:
        if self.key is None:
            raise self.mistake("only a row with a key can be patched or deleted. Add key='id'.")
        if self._optional_key and not may_be_optional:
            raise self.mistake(f"'{self._optional_key}' names a row to patch, so it must be required. Use Id.")

    def awaited_fields(self) -> list[str]:
        """Names the required fields that a patched row may lack, and without which it is hidden."""
        return sorted(self._required.difference(self._naming)) if self._patchable else []

    def on(self, *types: str) -> Callable[[HandlerFunction], HandlerFunction]:
        """Decorates a pure function from an event's data to a `Put`, `Patch` or `Delete`, or any number of them.

        The annotation of its parameter is the schema of the event's data.
        """
        if not all(isinstance(event_type, str) for event_type in types):
            raise self.mistake(f"a handler needs its event types, as text. Write @{self.name}.on('thing.saved').")

        def register(function: HandlerFunction) -> HandlerFunction:
            parameters = list(signature(function).parameters)
            model = get_type_hints(function).get(parameters[0]) if len(parameters) == 1 else None
            if not types or not (isinstance(model, type) and issubclass(model, Item)):
                raise self.mistake(
                    f"the handler '{function.__name__}' needs an event type and one parameter that is an Item. "
                    f"Write @{self.name}.on('thing.saved') above def {function.__name__}(data: Thing)."
                )

            def convert(items: list[Item], stamps: Iterable[bytes]) -> list[list[Write]]:
                return [self._writes(function(item), stamp) for item, stamp in zip(items, stamps, strict=True)]

            self.handle(types, Handler(model, convert), [model, function])
            self._patchable = True
            return function

        return register

    def _writes(self, changes: Change | Iterable[Change] | None, stamp: bytes) -> list[Write]:
        writes: list[Write] = []
        for change in [changes] if isinstance(changes, Change) else changes or ():
            if not 0 <= change.layer <= MAX_LAYER:
                raise self.mistake(f"a layer is from 0 to {MAX_LAYER}, not {change.layer}.")
            if isinstance(change, Put):
                if type(change.item) is not self.item:
                    raise self.mistake(f"Put takes a {self.item.__name__}, not a {type(change.item).__name__}.")
                [[write]] = self._put([change.item], [stamp])
            elif isinstance(change, Patch):
                patch = validated(partial_model(self.item, self._naming), self._keyed(change))
                [[write]] = self._patch([patch], [stamp])
            else:
                naming = validated(model_with_only(self.item, self._naming), self._keyed(change))
                [[write]] = self._delete([naming], [stamp])
            write.layer = change.layer
            if self.key is None or (self._optional_key and write.key == _NO_KEY + write.stamp):
                write.key += len(writes).to_bytes(4)
            writes.append(write)
        return writes

    def _keyed(self, change: Patch | Delete) -> dict[str, Any]:
        """A missing key is the handler's fault, so it must not be reported as the event's."""
        self._require_key(may_be_optional=isinstance(change, Delete))
        fields = dict(change.fields)
        for name in () if self._optional_key else self.key or ():
            if name not in fields and self.item.model_fields[name].validation_alias is None:
                raise self.mistake(f"a handler's {type(change).__name__} lacks the key '{name}'. Add it to the dict.")
        return fields

    def encode_key(self, fields: Fields) -> bytes:
        [key] = self._encode_keys([fields])
        return key

    def _write(
        self, rows: list[Fields], stamps: Iterable[bytes], values: Iterable[Fields | None], patch: bool = False
    ) -> Iterable[tuple[Write]]:
        """`rows` have the fields that name each row."""
        stamps = list(map(add, self._encode_versions(rows), stamps) if self.version else stamps)
        keys: Iterable[bytes]
        if optional := self._optional_key:
            keys = [
                self.encode_key(row) if optional in row else _NO_KEY + stamp
                for row, stamp in zip(rows, stamps, strict=True)
            ]
        else:
            keys = stamps if self.key is None else self._encode_keys(rows)
        return zip(map(Write, keys, stamps, values, repeat(patch)))

    def _put(self, items: list[Item], stamps: Iterable[bytes]) -> Iterable[tuple[Write]]:
        rows = plain(items)
        return self._write(rows, stamps, rows)

    def _patch(self, items: list[Item], stamps: Iterable[bytes]) -> Iterable[tuple[Write]]:
        rows = plain(items)
        given = [
            {name: row.get(name) for name in self._defaults if name in item.model_fields_set}
            for row, item in zip(rows, items, strict=True)
        ]
        return self._write(rows, stamps, given, patch=True)

    def _delete(self, items: list[Item], stamps: Iterable[bytes]) -> Iterable[tuple[Write]]:
        rows = plain(items)
        if self._optional_key and any(self._optional_key not in row for row in rows):
            raise BadEvents([Problem(f"data.{self._optional_key}", "is required: it names the row to delete")])
        return self._write(rows, stamps, repeat(None))

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row | None:
        merged = merge(state, writes)
        if merged is None:
            return None
        state, layers = merged
        for layer in layers:
            fields, stamp = layer.fields, layer.stamp
            if layer.patches:
                stamp = max(patch[0] for patch in layer.patches.values())
                fields = self.patched(fields, {name: patch[1] for name, patch in layer.patches.items()})
            if fields is not None:
                return self.place(state, fields, stamp)
        return Row(state)

    def patched(self, fields: Fields | None, patches: Fields) -> Fields | None:
        """Returns the row in the order of its model, or None while it lacks a required field."""
        values = (fields or {}) | patches
        row = {
            name: value
            for name, default in self._defaults.items()
            if (value := default if values.get(name) is None else values[name]) is not None
        }
        return row if self._required <= row.keys() else None

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        """Says where a live row stands among the others."""
        return Row(state, fields)
