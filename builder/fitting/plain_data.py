"""Makes views from the dict given to `fit`. Each value is serialised once, and parsed back only if a step needs it."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate
from typing import Any

import orjson

from daypack.projections.errors import BadRequest, quoted
from daypack.projections.views.layout import Layout
from daypack.projections.views.shapes import Shape
from daypack.projections.views.view import ShapedItems, View, join_pieces

_PLAIN = {dict, list, str, int, float, bool, type(None)}


def sections_of(data: Mapping[str, Any]) -> dict[str, "PlainSection"]:
    if not isinstance(data, Mapping):
        raise BadRequest(f"data: must be a dict, got {quoted(data)}")
    if "truncated" in data:
        raise BadRequest("data: has the key 'truncated', which the packet needs for its cuts. Rename it.")
    try:
        places = _as_json({name: at for at, name in enumerate(data)})
        values = list(data.values())
        return {name: PlainSection(name, values[at]) for name, at in places.items()}
    except TypeError as error:
        raise BadRequest(f"data: cannot be written as JSON ({error})") from None


class PlainSection(dict[int, ShapedItems]):
    """One value of the dict given to `fit`. As `View.shapes`, it maps a shape's index to items, rendered lazily."""

    def __init__(self, name: str, value: Any) -> None:
        while isinstance(value, Enum):
            value = value.value
        self.kind = "list" if isinstance(value, list | tuple) else "null" if value is None else "value"
        self._items = items = value if self.kind == "list" else [value]
        try:
            texts = list(map(orjson.dumps, items))
        except TypeError:  # Some keys may not be strings. Convert them first, as two may become the same string.
            self._items = _as_json(items)
            texts = list(map(orjson.dumps, self._items))
        text = b",".join(texts)
        if b"null" in text and not _is_finite([item for at, item in enumerate(items) if b"null" in texts[at]]):
            raise BadRequest(f"data: {quoted(name)} holds NaN or infinity, which JSON has no form for. Use None.")
        sizes = [0, *accumulate(map(len, texts))]
        chars = sizes if text.isascii() else [0, *accumulate(map(len, map(bytes.decode, texts)))]
        self[0] = ShapedItems(text, sizes, chars, [0] * len(sizes))

    @cached_property
    def parsed(self) -> Any:
        """The items parsed back from their JSON, so that tuples become lists, and dates become strings."""
        return orjson.loads(b"[%b]" % self[0].text)

    def view(self, layout: Layout) -> View:
        self._layout = layout
        return View([len(self[0].sizes) - 1], self)  # type: ignore[arg-type]

    def __missing__(self, number: int) -> ShapedItems:
        shape = self._layout.shapes[number]
        items = self._items if self._is_plain_to(shape) else self.parsed
        self[number] = join_pieces(map(shape.render, items), 1, False)[0]
        return self[number]

    def _is_plain_to(self, shape: Shape) -> bool:
        """Whether `shape`'s limits can be applied to the caller's own objects. If not, `parsed` is used instead."""
        return set(map(type, self._items)) == {dict} and all(
            len(path) == 1 and not limit.max_chars and {type(item.get(path[0])) for item in self._items} <= _PLAIN
            for path, limit in shape.limits.items()
            if limit.max_items or limit.max_chars or limit.dropped
        )


def _as_json(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))


def _is_finite(values: list[Any]) -> bool:
    """Whether `values` is free of NaN and infinity at every depth. orjson would silently write those as null."""
    for value in values:  # Nested values are appended to the list during the loop.
        if type(value) in (str, int) or value is None:
            continue
        if isinstance(value, float) and not math.isfinite(value):
            return False
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list | tuple):
            values += value
        elif isinstance(value, Enum):
            values.append(value.value)
        elif is_dataclass(value):
            values += (getattr(value, field.name) for field in fields(value) if not field.name.startswith("_"))
    return True
