"""What a handler's function returns."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from daypack.projections.schema.items import Item

MAX_LAYER = 7


@dataclass(frozen=True)
class Put:
    """Replaces the row that has the item's key. A live row in a higher `layer` hides it."""

    item: Item
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Patch:
    """Sets some fields of a row, which the key's fields name. None clears a field."""

    fields: Mapping[str, Any] | Item
    _: KW_ONLY
    layer: int = 0


@dataclass(frozen=True)
class Delete:
    """Deletes the row that the key's fields name, in `layer` and in every layer below it."""

    fields: Mapping[str, Any]
    _: KW_ONLY
    layer: int = 0


Change = Put | Patch | Delete
