"""Fits a plain dict to a budget, with the steps and the packer that specs use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson

from daypack.builder.meters import METERS, Meter
from daypack.builder.options import Options, options_from
from daypack.builder.packer import Draft, pack
from daypack.builder.packet import Packet
from daypack.builder.parts import Part
from daypack.builder.tokens import token_meter
from daypack.projections.errors import BadRequest, quoted
from daypack.projections.fields import Declared, Path
from daypack.projections.handlers import as_tuple
from daypack.projections.ladder import Step, rungs_of
from daypack.projections.layout import Layout
from daypack.projections.spec import Unit
from daypack.projections.views import Level, View, levels_of

_ANYTHING = Declared(container=list, types=(str,))


def fit(
    data: Mapping[str, Any],
    budget: int,
    ladder: Sequence[Step] = (),
    *,
    keep: str | Iterable[str] = (),
    unit: Unit = "chars",
    tokenizer: str | None = None,
    reserve: int = 0,
) -> Packet:
    """Returns `data` as a packet that fits `budget - reserve`, or raises `FloorError`. `data` is left untouched.

    Each of its keys is a section, and steps name them. `keep` names sections, and fields as "section.field",
    that must survive: a step that could remove one is a `SpecError`. A step with nothing to cut does nothing.
    """
    options = options_from({"budget": budget, "unit": unit, "tokenizer": tokenizer, "reserve": reserve})
    if options.budget is None:
        raise BadRequest("budget: is required")
    sections, ladder, kept = _as_json(data), tuple(ladder), as_tuple(keep)
    named: dict[str, list[Path]] = {name: [] for name in sections}
    for step in ladder:
        for name, path in step.targets() if isinstance(step, Step) else ():
            named.setdefault(name, []).append(path)
    layouts = {name: _layout(name, sections.get(name), paths, kept) for name, paths in named.items()}
    rungs = [
        (step, [move for move in moves if sections.get(move.section) is not None])
        for step, moves in rungs_of(ladder, layouts)
    ]
    parts = [_part(layouts[name], value) for name, value in sections.items()]
    return pack(Draft(parts, _meter(options, sections)), rungs, options.budget, options.reserve)


def _meter(options: Options, names: Iterable[str]) -> Meter:
    if options.unit != "tokens":
        if options.tokenizer is not None:
            raise BadRequest("tokenizer: applies only with unit='tokens'")
        return METERS[options.unit or "chars"]
    meter = token_meter(options.tokenizer or "o200k_base")
    # Token counts add up only where the next name starts with an ASCII letter.
    return meter if all(name[:1].encode().isalpha() for name in names) else replace(meter, part=None)


def _as_json(data: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise BadRequest(f"data: must be a dict, got {quoted(data)}")
    if "truncated" in data:
        raise BadRequest("data: has the key 'truncated', which the packet needs for its cuts. Rename it.")
    try:
        copy: dict[str, Any] = orjson.loads(orjson.dumps(dict(data), option=orjson.OPT_NON_STR_KEYS))
    except TypeError as error:
        raise BadRequest(f"data: cannot be written as JSON ({error})") from None
    return copy


def _layout(name: str, value: Any, cut: list[Path], keep: Sequence[str]) -> Layout:
    kept = [tuple(path[len(name) + 1 :].split(".")) for path in keep if path.startswith(name + ".")]
    fields = dict.fromkeys(sorted(cut, key=lambda path: _place_in(value, path)), _ANYTHING)
    for path in kept:  # What holds a kept field may not be cut either.
        fields |= {path[:end]: Declared(holds_structural=True) for end in range(len(path))}
    fields |= dict.fromkeys(kept, Declared(structural=True))
    is_list = isinstance(value, list) or value is None
    return Layout(name, fields, is_list=is_list, structural=name in keep, keeps_every_item=bool(kept))


def _place_in(value: Any, path: Path) -> tuple[int, ...]:
    """Sorts fields as the first item that has them does."""
    for item in value if isinstance(value, list) else [value]:
        if path and isinstance(item, dict) and path[0] in item:
            inner = _place_in(item[path[0]], path[1:])
            if inner or len(path) == 1:
                return (list(item).index(path[0]), *inner)
    return ()


def _part(layout: Layout, value: Any) -> Part:
    if value is None:  # It stood in for a list while the steps were checked, so that any step may name it.
        layout = Layout(layout.name, {}, is_list=False)
    items = value if layout.is_list else [value]
    return Part(layout, View([len(items)], _Levels(layout, items)))  # type: ignore[arg-type]


class _Levels(dict[int, Level]):
    """Renders a shape when the ladder reaches it."""

    def __init__(self, layout: Layout, items: list[Any]) -> None:
        self._layout = layout
        self._items = items

    def __missing__(self, level: int) -> Level:
        self[level] = levels_of(map(self._layout.shapes[level].render, self._items), 1, False)[0]
        return self[level]
