"""The changes to a row that a handler's function can return: `Put`, `Patch` and `Delete`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from daypack.projections.schema.items import Item

MAX_LAYER = 7


@dataclass(frozen=True)
class Put:
    """Creates or replaces the row with the item's key. Each `layer` has its own copy, and packets show the highest."""

    item: Item
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Patch:
    """Sets some fields of a row. `fields` must include the row's key. A value of None clears a field."""

    fields: Mapping[str, Any] | Item
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Delete:
    """Deletes the row whose key is given in `fields`, in `layer` and in every layer below it."""

    fields: Mapping[str, Any]
    _: KW_ONLY
    layer: int = 0


Change = Put | Patch | Delete
