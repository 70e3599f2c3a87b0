"""A list of groups, each with a cap of its own on its entries, such as conversations and their turns."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import create_model

from daypack.projections import ordering
from daypack.projections.fields import Declared, Limit
from daypack.projections.handlers import Types, as_tuple
from daypack.projections.items import Fields, Item, Last
from daypack.projections.layout import Layout
from daypack.projections.rows import Row
from daypack.projections.sections.base import Rollup, T, first_rows
from daypack.projections.sections.keyed import Keyed
from daypack.projections.shapes import LENGTH_MARK

if TYPE_CHECKING:
    from daypack.projections.user_rows import UserRows


class Groups(Rollup[T]):
    """The `show` groups with the newest entries. `item` has the fields of `key`, and one capped list.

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
        show: int | Last | None = None,
    ) -> None:
        super().__init__(name, item)
        self.key = as_tuple(key)
        self.require_naming(self.key, item)
        self.cap = self.cap_from(show)
        others = [field for field in item.model_fields if field not in self.key]
        listed = self.fields[others[0],] if len(others) == 1 else Declared()
        if not listed.limit.max_items or not any(len(path) > 1 for path in self.fields):
            raise self.mistake(
                f"beside its key, {item.__name__} must have one field: Annotated[list[Entry], First(n)] or Last(n)."
            )
        if delete_on and not entry_key:
            raise self.mistake("only an entry with a key can be deleted. Add entry_key='id'.")
        self.listed, self._entry_cap = others[0], listed.limit
        named: dict[str, Any] = {
            field: (item.model_fields[field].annotation, item.model_fields[field]) for field in self.key
        }
        event = create_model(f"{item.__name__}Entry", __base__=listed.types[0], **named)
        self._entries = _Entries(name, event, self.key, as_tuple(entry_key), put_on, delete_on)
        self.need([self._entries])

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"kind": "groups", "key": self.key}

    def layout(self) -> Layout:
        keys = {(name,): replace(self.fields[name,], structural=True) for name in self.key}
        length = {(LENGTH_MARK + self.listed,): Declared(Limit(hidden=True))}
        return Layout(self.name, self.fields | keys | length, is_list=True, cap=self.cap)

    def roll_up(self, user: "UserRows") -> dict[bytes, Row]:
        return {group: self._group(user, group) for group in user.touched(self._entries)}

    def _group(self, user: "UserRows", group: bytes) -> Row:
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
    """The rows behind the groups, with a tier for each group."""

    has_view = False

    def __init__(
        self,
        name: str,
        item: type[Item],
        group: tuple[str, ...],
        entry_key: tuple[str, ...],
        put_on: Types,
        delete_on: Types | None,
    ) -> None:
        super().__init__(
            name, item, key=(*group, *entry_key) if entry_key else None, put_on=put_on, delete_on=delete_on
        )
        self.name = f"{name} entries"  # No section of a spec can have this name.
        self._encode_groups = ordering.key_encoder(group)

    def declaration(self) -> dict[str, Any]:
        """Its item is made from the groups' item, which is in their declaration."""
        return super().declaration() | {"kind": "entries", "item": None}

    def layout(self) -> Layout:
        return Layout(self.name, {}, is_list=True)

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        sort, [group] = ordering.descending(stamp), self._encode_groups([fields])
        return Row(state, {"sort": sort, "fields": fields}, group, sort)

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        return msgspec.msgpack.encode((fields["sort"], fields["fields"]))
