"""A section that lists groups, each with its own capped list of entries, such as conversations and their turns."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
import orjson
from pydantic import AliasChoices, AliasPath, Field, SkipValidation, create_model

from daypack.projections.events import sort_keys
from daypack.projections.events.envelope import Envelope
from daypack.projections.schema.bounds import Declared, Limit
from daypack.projections.schema.handlers import Types, as_tuple
from daypack.projections.schema.items import Fields, First, Item, Last
from daypack.projections.schema.merge import Row
from daypack.projections.schema.partial_items import KeyReader
from daypack.projections.schema.reader import Reader, keys_of
from daypack.projections.sections.base import Rollup, RollupContext, T, first_rows
from daypack.projections.sections.keyed import Keyed
from daypack.projections.views.layout import Layout
from daypack.projections.views.shapes import LENGTH_MARK


class Groups(Rollup[T]):
    """A section that lists the `show` groups with the newest entries. `item` has the `key` fields and one capped list.

    An event's data is the key's fields and one entry. With `First(n)` a group lists its newest entries
    first; with `Last(n)`, last. With an `entry_key`, an entry can be replaced and deleted.
    """

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        key: str | Iterable[str],
        put_on: Types,
        delete_on: Types | None = None,
        entry_key: str | Iterable[str] | None = None,
        show: int | First | Last | None = None,
    ) -> None:
        super().__init__(name, item)
        self.use_key(key := as_tuple(key))
        self.cap = self.cap_from(show)
        others = [field for field in item.model_fields if field not in key]
        listed = self.fields[others[0],] if len(others) == 1 else Declared()
        if not listed.limit.max_items or not any(len(path) > 1 for path in self.fields):
            raise self.mistake(
                f"beside its key, {item.__name__} must have one field: Annotated[list[Entry], First(n)] or Last(n)."
            )
        if delete_on and not entry_key:
            raise self.mistake("only an entry with a key can be deleted. Add entry_key='id'.")
        self.listed, self._entry_cap = others[0], listed.limit
        self.require_no_validators([self.listed])
        self._entries = _Entries(self, listed.types[0], as_tuple(entry_key), put_on, delete_on)
        self.need([self._entries])
        self.declaration |= {"kind": "groups", "key": key}
        self.fields[LENGTH_MARK + self.listed,] = Declared(Limit(hidden=True))

    def is_whole(self, row: bytes) -> bool:
        fields = orjson.loads(row)
        return self.listed not in fields or len(fields[self.listed]) == fields[LENGTH_MARK + self.listed]

    def roll_up(self, user: RollupContext) -> dict[bytes, Row]:
        return {group: self._group(user, group) for group in user.touched(self._entries)}

    def _group(self, user: RollupContext, group: bytes) -> Row:
        cap = user.layout(self).fields[self.listed,].limit.max_items or 0
        found, total = first_rows(user.rows(self._entries), group, cap)
        if not found:
            return Row(b"")
        newest_sort, newest = found[0]
        own = self.fields[self.listed,].types[0].model_fields
        entries = [{name: value for name, value in fields.items() if name in own} for _, fields in found]
        values = newest | {self.listed: entries[::-1] if self._entry_cap.from_end else entries}
        fields = {name: values[name] for name in self.item.model_fields} | {LENGTH_MARK + self.listed: total}
        return Row(b"", fields, b"", newest_sort)


class _Entries(Keyed[Item]):
    """A hidden section that stores the entries of a `Groups`. An entry's `Row.tier` is the key of its group."""

    has_view = False

    def __init__(
        self, groups: Groups[Any], entry: type[Item], entry_key: tuple[str, ...], put_on: Types, delete_on: Types | None
    ) -> None:
        group = groups.key or ()
        self._group_reader = KeyReader(groups.name, groups.item, group)
        named: dict[str, Any] = {field: _unvalidated(groups.item, field) for field in group}
        item = create_model(f"{groups.item.__name__}Entry", __base__=entry, **named)
        key = (*group, *entry_key) if entry_key else None
        super().__init__(groups.name, item, key, (), structural=False)
        self.write_on(put_on, None, delete_on)
        self.name = f"{groups.name} entries"  # No section of a spec can have this name.
        self._encode_groups = groups.encode_keys
        self.declaration |= {"name": self.name, "kind": "entries", "item": None}  # The `Groups` declares the item.

    def layout(self) -> Layout:
        return Layout(self.name, {}, is_list=True)

    def adapted(self, reader: Reader) -> Reader:
        return _EntryReader(reader, self._group_reader)

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        sort, [group] = sort_keys.descending(stamp), self._encode_groups([fields])
        return Row(state, {"sort": sort, "fields": fields}, group, sort)

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        return msgspec.msgpack.encode((fields["sort"], fields["fields"]))


class _EntryReader(Reader):
    """Parses each event twice, as an entry and as its group's key, and returns the entry with the key added."""

    def __init__(self, entry: Reader, group: Reader) -> None:
        self.model, self.time_keys = entry.model, entry.time_keys
        self._entry, self._group = entry, group

    def read_events(self, events: Sequence[Envelope]) -> list[Any]:
        groups, entries = self._group.read_events(events), self._entry.read_events(events)
        for entry, group in zip(entries, groups, strict=True):
            vars(entry).update(vars(group))
        return entries


def _unvalidated(model: type[Item], field: str) -> tuple[Any, Any]:
    """Returns a copy of a field's definition for `create_model`, with type, bounds and aliases but no validators."""
    places = (AliasPath(str(first), *rest) if rest else str(first) for first, *rest in keys_of(model, field))
    annotation = model.model_fields[field].rebuild_annotation()
    return Annotated[annotation, SkipValidation], Field(validation_alias=AliasChoices(*places))
