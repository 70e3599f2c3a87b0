"""Makes sort keys from a section's `order`: one field name or several, with `-` before a name for the highest first."""

from collections.abc import Iterable
from typing import Any

from daypack.projections.events.sort_keys import descending
from daypack.projections.schema.comparing import ABSENT
from daypack.projections.schema.handlers import as_tuple
from daypack.projections.schema.items import Fields
from daypack.projections.sections.base import Section


class SortBy:
    def __init__(self, section: Section[Any], order: str | Iterable[str]) -> None:
        self.written = as_tuple(order)
        self.fields = [name.removeprefix("-") for name in self.written]
        if not self.fields:
            raise section.mistake("order is empty. Name a field, with '-' before it for the highest first.")
        section.require_fields("order", self.fields)
        self._parts = [
            (field, section.encoder("order", field), name.startswith("-"))
            for field, name in zip(self.fields, self.written, strict=True)
        ]

    def sort(self, fields: Fields) -> bytes:
        """Returns an item's sort key. In either direction, numbers come first, then times, text and missing values."""
        sort = b""
        for field, encode, is_descending in self._parts:
            encoded = ABSENT if (value := fields.get(field)) is None else encode(value)
            sort += encoded[:1] + descending(encoded[1:]) if is_descending else encoded
        return sort
