"""The most that a spec's packets can measure, found by packing the largest items that it allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from enum import Enum
from typing import Any, get_args
from uuid import UUID

import orjson

from daypack.builder.meters import METERS
from daypack.builder.packer import Draft
from daypack.builder.parts import Part
from daypack.projections.fields import Declared, Path
from daypack.projections.items import MAX_INT
from daypack.projections.layout import Layout
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record
from daypack.projections.spec import Spec

PLAIN = "x"
ESCAPED = "\0"
"""JSON writes it as six characters, and no character takes more characters or bytes than that."""

_LARGEST: dict[Any, Any] = {
    bool: False,
    int: -MAX_INT,
    float: -1.2345678901234567e-100,
    datetime: "2000-01-01T00:00:00.000001+00:00",
    date: "2000-01-01",
    time: "00:00:00.000001+00:00",
    UUID: str(UUID(int=0)),
}
_MANY = 10**12


@dataclass(frozen=True)
class WorstCase:
    """Protected items have no bound on their number, so they are counted apart from the rest."""

    unit: str
    sections: dict[str, int]
    packet: int
    floor: int
    items_to_pass: dict[str, int]
    """For each section with protected items, how many of the largest take the floor past the budget."""


def worst_case(spec: Spec, character: str) -> WorstCase:
    """Fills every text with `character`. Tokens are bounded by bytes, since no token is shorter than one."""
    meter = METERS["chars" if spec.unit == "chars" else "bytes"]
    parts, item_sizes = [], {}
    for section in spec.sections:
        layout = spec.layouts[section.name]
        item = _largest_item(layout.fields, (), character) | _counts_of(section)
        parts.append(_full_part(layout, item))
        if layout.firm_tiers:
            item_sizes[layout.name] = meter.count(layout.shapes[-1].render(item)[0]) + 1
    draft = Draft(parts, meter, _all_that_can_be_withheld(spec))
    sections, packet = draft.shares(draft.sizes, draft.size()), draft.size()
    floor = min(draft.size() for _ in draft.states(spec.rungs))
    room = max(spec.budget - floor, -1)
    return WorstCase(meter.unit, sections, packet, floor, {name: room // size + 1 for name, size in item_sizes.items()})


def _counts_of(section: Section[Any]) -> dict[str, int]:
    return dict.fromkeys(section.counts, _MANY) if isinstance(section, Record) else {}


def _full_part(layout: Layout, item: dict[str, Any]) -> Part:
    piece = layout.render(item)
    if not layout.is_list:
        return Part(layout, layout.join([piece], [1]))
    count = layout.cap.max_items or 0
    total = count if layout.structural or layout.keeps_every_item else _MANY * layout.cap.in_steps_of + count
    view = layout.join([piece] * count, [*(0 for _ in layout.pins), total])
    if layout.firm_tiers:  # The protected items, which are left out here, add these reports.
        for at, level in enumerate(view.levels):
            level.lost[0] = piece[3 * at + 2]
    return Part(layout, view)


def _all_that_can_be_withheld(spec: Spec) -> list[str]:
    masks = [*spec.privacy, *spec.packets.values()]
    names = []
    for section in spec.sections:
        if any(section.name in mask.sections for mask in masks):
            names.append(section.name)
        elif any(section.name in mask.fields for mask in masks) or (spec.privacy and section.needs):
            names += [f"{section.name}.{field}" for field in (*section.item.model_fields, *_counts_of(section))]
    return names


def _largest_item(fields: Mapping[Path, Declared], under: Path, character: str) -> dict[str, Any]:
    return {
        path[-1]: _largest_field(fields, path, character)
        for path, known in fields.items()
        if path[:-1] == under and not known.limit.hidden
    }


def _largest_field(fields: Mapping[Path, Declared], path: Path, character: str) -> Any:
    known = fields[path]
    value = _largest_item(fields, path, character) or max(
        (option for kind in known.types for option in _options(kind, known, character)),
        key=lambda option: len(orjson.dumps(option)),
        default={},
    )
    if known.container is dict:
        key = character * (known.max_key_length or 0)
        return {f"{key}{number}": value for number in range(known.max_entries or 0)}
    if known.container is list:
        over_cap = known.limit.max_items and known.limit.max_items + known.limit.in_steps_of
        return [value] * min(count for count in (over_cap, known.max_entries) if count is not None)
    return value


def _options(kind: Any, known: Declared, character: str) -> list[Any]:
    if kind is str:
        # Clipped, it ends in an ellipsis, which saves less than the report of the clip costs.
        return [character * (known.limit.max_chars + 1 if known.limit.max_chars else known.max_length or 0)]
    if kind in _LARGEST:
        return [_LARGEST[kind]]
    return list(kind) if isinstance(kind, type) and issubclass(kind, Enum) else list(get_args(kind))
