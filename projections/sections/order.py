"""The order of a list, as a spec writes it: a field's name, with `-` before it for the highest first."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from daypack.projections import ordering
from daypack.projections.items import Fields
from daypack.projections.sections.base import Section


class Order:
    def __init__(self, section: Section[Any], order: str, *, as_float: bool = False) -> None:
        self.written = order
        self.field = order.removeprefix("-")
        self._descending = order.startswith("-")
        section.require_fields("order", [self.field])
        self._encode = ordering.number if as_float else _encoder_for(section.fields[self.field,].types)

    def sort(self, fields: Fields) -> bytes:
        """Items without the field come last, whichever the direction."""
        value = fields.get(self.field)
        if value is None:
            return b"\1"
        encoded = self._encode(value)
        return b"\0" + (ordering.descending(encoded) if self._descending else encoded)


def _encoder_for(types: tuple[Any, ...]) -> Callable[[Any], bytes]:
    if types == (datetime,):
        return ordering.instant_in
    return ordering.scalar if str in types or float not in types else ordering.number
