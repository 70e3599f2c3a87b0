"""The figures of `daypack check`: a spec's largest packet and floor, found by packing the largest items it allows."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from enum import Enum
from typing import Any, get_args
from uuid import UUID

import orjson

from daypack.builder.fitting.meters import METERS, Meter
from daypack.builder.fitting.packer import Draft
from daypack.builder.fitting.parts import Part
from daypack.projections.schema.bounds import Declared, Limit, Path
from daypack.projections.schema.items import MAX_INT
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record
from daypack.projections.spec.ladder import Rung
from daypack.projections.spec.spec import Spec
from daypack.projections.views.clipping import ELLIPSIS
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import Piece

PLAIN = "x"
ESCAPED = "\0"
"""The most costly character: JSON writes it as a six-character escape."""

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
    """A spec's largest possible sizes. They omit protected items (pinned, or kept by `EVERY`), which have no limit."""

    unit: str
    sections: dict[str, int]
    packet: int
    floor: int
    items_to_pass: dict[str, int]
    """For each section with protected items, how many such items, at their largest, put the floor over the budget."""


def worst_case(spec: Spec, character: str) -> WorstCase:
    """Returns the spec's largest sizes, with all text made of `character`. Tokens are counted as bytes, never fewer."""
    meter = METERS["chars" if spec.unit == "chars" else "bytes"]
    parts, item_sizes = [], {}
    for section in spec.sections:
        layout = spec.layouts[section.name]
        piece = _largest_piece(layout, _counts_of(section), character, meter)
        parts.append(_full_part(layout, piece, _pinned_that_stay(layout, spec.rungs)))
        parts[-1].view.is_partial = section.can_be_partial
        if layout.firm_tiers:
            item_sizes[layout.name] = meter.count(piece[3 * len(layout.shapes) - 3]) + 1
    draft = Draft(parts, meter, _all_that_can_be_withheld(spec))
    sections, packet = draft.shares(draft.sizes, draft.size()), draft.size()

    # Look for the floor only after the last step that drops pinned items. Before it, their number has no bound.
    bounded_from = max((at for at, (_, moves) in enumerate(spec.rungs, 1) if moves[0].tier >= 0), default=0)
    deque(draft.states(spec.rungs[:bounded_from]), maxlen=0)
    floor = min(draft.size() for _ in draft.states(spec.rungs[bounded_from:]))
    room = max(spec.budget - draft.size(), 0 if floor <= spec.budget else -1)
    return WorstCase(meter.unit, sections, packet, floor, {name: room // size + 1 for name, size in item_sizes.items()})


def _counts_of(section: Section[Any]) -> dict[str, int]:
    return dict.fromkeys(section.counts, _MANY) if isinstance(section, Record) else {}


def _pinned_that_stay(layout: Layout, rungs: Sequence[Rung]) -> list[int]:
    """Returns, for each of the section's pins, the largest `down_to` (items to keep) of any step that names the pin."""
    moves = [move for _, moves in rungs for move in moves if move.section == layout.name]
    return [max((move.down_to for move in moves if move.tier == tier), default=0) for tier in range(len(layout.pins))]


def _largest_piece(layout: Layout, counts: dict[str, int], character: str, meter: Meter) -> Piece:
    """Returns an item that is exactly at every limit, rendered in each shape, but marked as cut as if it were over.

    That is the worst case: unclipped text can take more bytes, yet one clipped item is enough to add to `truncated`.
    """
    piece: list[Any] = []
    for shape in layout.shapes:
        largest = _Largest(layout.fields, shape.limits, character, meter)
        text = orjson.dumps(largest.item() | counts)
        piece += text, len(text.decode()), shape.render(replace(largest, over=1).item())[2]
    return [*piece, ()]


class _WorstPart(Part):
    def lengths(self) -> dict[Path, int | None]:
        """Returns a huge length for each capped list field, as `truncated` gives such lengths if one item is shown."""
        fields = self.layout.fields
        return {
            path: _MANY
            for path in self.layout.capped_lists
            if not any(fields[path[:end]].container for end in range(1, len(path)))
        }


def _full_part(layout: Layout, piece: Piece, pinned: list[int]) -> Part:
    if not layout.is_list:
        return _WorstPart(layout, layout.join([piece], [1]))
    count = layout.cap.max_items or 0
    # With `in_steps_of`, the number of items shown depends on the total. This total shows the most.
    total = _MANY * layout.cap.in_steps_of + count - sum(pinned)
    if layout.structural or layout.keeps_every_item:
        total = count
    view = layout.join([piece] * max(count, sum(pinned)), [*pinned, total])
    if layout.firm_tiers:  # Protected items are left out here, but their cuts would still be reported.
        for at, shaped in enumerate(view.shapes):
            shaped.lost[0] = piece[3 * at + 2]
    return _WorstPart(layout, view)


def _all_that_can_be_withheld(spec: Spec) -> list[str]:
    masks = [*spec.privacy, *spec.packets.values()]
    names = []
    for section in spec.sections:
        if any(section.name in mask.sections for mask in masks):
            names.append(section.name)
        elif any(section.name in mask.fields for mask in masks) or (spec.privacy and section.needs):
            names += [f"{section.name}.{field}" for field in (*section.item.model_fields, *_counts_of(section))]
    return names


@dataclass(frozen=True)
class _Largest:
    """Makes the largest item within `limits`. With `over=1`, it makes one that exceeds every limit that it can."""

    fields: Mapping[Path, Declared]
    limits: Mapping[Path, Limit]
    character: str
    meter: Meter
    over: int = 0

    def item(self, under: Path = ()) -> dict[str, Any]:
        return {
            path[-1]: self._field(path)
            for path, limit in self.limits.items()
            if path[:-1] == under and not limit.hidden and (self.over or not limit.dropped)
        }

    def _field(self, path: Path) -> Any:
        known, limit = self.fields[path], self.limits[path]
        options = [option for kind in known.types for option in self._options(kind, path)]
        value = max(options, key=lambda option: self.meter.count(orjson.dumps(option)))
        if self.over and str in known.types:
            value = self._options(str, path)[0]
        if known.container is dict:
            key = self.character * (known.max_key_length or 0)
            return {f"{key}{number}": value for number in range(known.max_entries or 0)}
        if known.container is list:
            return [value] * self._most(limit.max_items, known.max_entries)
        return value

    def _options(self, kind: Any, path: Path) -> list[Any]:
        if kind is str:
            max_chars = self.limits[path].max_chars
            text = self.character * self._most(max_chars, self.fields[path].max_length)
            return [text, text[1:] + ELLIPSIS] if max_chars else [text]
        if kind in _LARGEST:
            return [_LARGEST[kind]]
        if isinstance(kind, type):
            return list(kind) if issubclass(kind, Enum) else [self.item(path)]
        return list(get_args(kind))

    def _most(self, shown: int | None, accepted: int | None) -> int:
        return min(count for count in (shown and shown + self.over, accepted) if count is not None)
