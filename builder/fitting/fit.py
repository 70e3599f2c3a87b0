"""Fits a plain dict to a budget, with the steps and the packer that specs use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from daypack.builder.fitting.meters import METERS, Meter
from daypack.builder.fitting.options import Options, options_from
from daypack.builder.fitting.packer import Draft, pack
from daypack.builder.fitting.packet import Packet
from daypack.builder.fitting.parts import Part
from daypack.builder.fitting.plain_data import PlainSection, sections_of
from daypack.builder.fitting.tokens import token_meter
from daypack.projections.errors import BadRequest
from daypack.projections.schema.bounds import Declared, Path
from daypack.projections.schema.handlers import as_tuple
from daypack.projections.spec.ladder import Rung, Step, rungs_of
from daypack.projections.spec.spec import Unit
from daypack.projections.views.layout import Layout

_ANYTHING = Declared(container=list, types=(str,))

_Outline = tuple[str, str, tuple[Path, ...]]
"""All that the ladder needs to know of a section: its name, its kind, and the paths to cut, in the data's order."""
_Compiled = tuple[list[Layout], list[Rung]]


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
    NaN and infinity are refused, as JSON has no form for them.
    """
    options = options_from({"budget": budget, "unit": unit, "tokenizer": tokenizer, "reserve": reserve})
    if options.budget is None:
        raise BadRequest("budget: is required")
    sections, ladder, kept = sections_of(data), tuple(ladder), as_tuple(keep)
    try:
        named, is_hashable = _remembered_targets(ladder), True
    except TypeError:  # Something in the ladder cannot be hashed.
        named, is_hashable = _targets(ladder), False
    outline = tuple(_outline(name, section, named.get(name, ())) for name, section in sections.items())
    layouts, rungs = (_remembered_compiled if is_hashable else _compiled)(ladder, kept, outline)
    parts = [Part(layout, section.view(layout)) for layout, section in zip(layouts, sections.values(), strict=True)]
    return pack(Draft(parts, _meter(options, sections)), rungs, options.budget, options.reserve)


def _meter(options: Options, names: Iterable[str]) -> Meter:
    if options.unit != "tokens":
        if options.tokenizer is not None:
            raise BadRequest("tokenizer: applies only with unit='tokens'")
        return METERS[options.unit or "chars"]
    meter = token_meter(options.tokenizer or "o200k_base")
    # Sections' token counts add up to the packet's only if every section's name starts with an ASCII letter.
    return meter if all(name[:1].encode().isalpha() for name in names) else replace(meter, part=None)


def _targets(ladder: tuple[Step, ...]) -> dict[str, tuple[Path, ...]]:
    """Maps the name of each section that the ladder cuts to the paths of the fields that its steps name there."""
    named: dict[str, dict[Path, None]] = {}
    for step in ladder:
        for name, path in step.targets() if isinstance(step, Step) else ():
            named.setdefault(name, {})[path] = None
    return {name: tuple(paths) for name, paths in named.items()}


def _outline(name: str, section: PlainSection, cut: tuple[Path, ...]) -> _Outline:
    if sum(map(bool, cut)) > 1:
        cut = tuple(sorted(cut, key=lambda path: _place_in(section.parsed, path)))
    return name, section.kind, cut


def _compiled(ladder: tuple[Step, ...], keep: tuple[str, ...], outline: tuple[_Outline, ...]) -> _Compiled:
    """Validates the ladder. Returns each section's `Layout` (its fields and limits), and each step with its cuts."""
    kinds = {name: kind for name, kind, _ in outline}
    cuts = _targets(ladder) | {name: cut for name, _, cut in outline}
    # While the steps are checked, treat an absent or null section as a list, so that any step may name it.
    layouts = {name: _layout(name, kinds.get(name) != "value", cut, keep) for name, cut in cuts.items()}
    rungs = [
        (step, [move for move in moves if kinds.get(move.section, "null") != "null"])
        for step, moves in rungs_of(ladder, layouts)
    ]
    return [Layout(name, {}, is_list=False) if kinds[name] == "null" else layouts[name] for name in kinds], rungs


_remembered_targets = lru_cache(64)(_targets)
_remembered_compiled = lru_cache(64)(_compiled)


def _layout(name: str, is_list: bool, cut: Sequence[Path], keep: Sequence[str]) -> Layout:
    kept = [tuple(path[len(name) + 1 :].split(".")) for path in keep if path.startswith(name + ".")]
    fields = dict.fromkeys(cut, _ANYTHING)
    for path in kept:  # The objects and lists that contain a kept field may not be cut either.
        fields |= {path[:end]: Declared(holds_structural=True) for end in range(len(path))}
    fields |= dict.fromkeys(kept, Declared(structural=True))
    return Layout(name, fields, is_list=is_list, structural=name in keep, keeps_every_item=bool(kept))


def _place_in(value: Any, path: Path) -> tuple[int, ...]:
    """Returns a sort key for the field at `path`: its position among the keys of the first item that has it."""
    for item in value if isinstance(value, list) else [value]:
        if path and isinstance(item, dict) and path[0] in item:
            inner = _place_in(item[path[0]], path[1:])
            if inner or len(path) == 1:
                return (list(item).index(path[0]), *inner)
    return ()
