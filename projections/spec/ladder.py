"""Defines the kinds of ladder step, and checks each step against the sections that it names."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol

from daypack.projections.errors import SpecError, quoted
from daypack.projections.schema.arguments import checked, checked_dataclass
from daypack.projections.schema.bounds import Limit, Path, is_structural
from daypack.projections.schema.items import require_count
from daypack.projections.views.layout import Layout
from daypack.projections.views.shapes import Shape


class Named(Protocol):
    @property
    def name(self) -> str: ...


def name_of(section: Named | str) -> str:
    name = section if isinstance(section, str) else getattr(section, "name", None)
    if not isinstance(name, str):
        raise SpecError(f"{quoted(section)} is not a section. Give the section itself, or its name.")
    return name


@dataclass(frozen=True, slots=True)
class Move:
    """What a step does to one section. It switches to `Layout.shapes[shape]`, or drops items if `shape` is 0."""

    section: str
    shape: int = 0
    down_to: int = 0
    tier: int = -1
    """Which items to cut to `down_to`: those of the pin with this index, or -1 for the unpinned. Earlier pins' stay."""
    in_steps_of: int = 0
    """How many items are dropped before the packet is measured again. With 0, they are all dropped at once."""


class Step(ABC):
    """One step of a ladder. `why` explains why the step has this position in the ladder."""

    why: str

    @abstractmethod
    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]: ...

    def targets(self) -> list[tuple[str, Path]]:
        """Returns the name of each section that the step cuts, with the path of the field if it names one."""
        given = vars(self)
        path = tuple(given["field"].split(".")) if given.get("field") else ()
        return [(name_of(section), path) for section in given.get("sections") or [given["section"]]]


@checked_dataclass
class DropItems(Step):
    """Leaves out a list's last items, `in_steps_of` at a time, until the packet fits or `down_to` are left.

    Pinned items stay, and are not counted, unless the step names their pin as `pinned`.
    """

    section: Named | str
    _: KW_ONLY
    down_to: int = 0
    in_steps_of: int = 1
    pinned: str | None = None
    why: str

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        require_count("down_to", self.down_to, least=0)
        require_count("in_steps_of", self.in_steps_of)
        layout = _list_layout(layouts, self.section)
        if self.pinned is not None and self.pinned not in layout.pins:
            raise SpecError(f"'{layout.name}' has no pin '{self.pinned}'. {_choices(layout.pins)}")
        tier = -1 if self.pinned is None else layout.pins.index(self.pinned)
        return [Move(layout.name, down_to=self.down_to, tier=tier, in_steps_of=self.in_steps_of)]


@checked_dataclass
class CapItems(Step):
    """Cuts a list to `to` unpinned items at once."""

    section: Named | str
    _: KW_ONLY
    to: int
    why: str

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        require_count("to", self.to, least=0)
        return [Move(_list_layout(layouts, self.section).name, down_to=self.to)]


@dataclass(frozen=True, init=False)
class DropSection(Step):
    """Leaves out whole sections, in one step. A list stays as `[]`, or with its pinned items."""

    sections: tuple[Named | str, ...]
    why: str

    @checked
    def __init__(self, section: Named | str, *more: Named | str, why: str) -> None:
        vars(self).update(sections=(section, *more), why=why)

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        return [Move(_droppable(_layout(layouts, section)).name) for section in self.sections]


@checked_dataclass
class CapList(Step):
    """Cuts the list `field` of every item to `to` entries."""

    section: Named | str
    field: str
    _: KW_ONLY
    to: int
    why: str

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        require_count("to", self.to)
        return _reshape(_layout(layouts, self.section), self.field, max_items=self.to)


@checked_dataclass
class ClipText(Step):
    """Clips the text `field` of every item to `to` characters, ellipsis included."""

    section: Named | str
    field: str = ""
    _: KW_ONLY
    to: int
    why: str

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        require_count("to", self.to)
        return _reshape(_layout(layouts, self.section), self.field, max_chars=self.to)


@checked_dataclass
class DropField(Step):
    """Leaves `field` out of every item."""

    section: Named | str
    field: str
    _: KW_ONLY
    why: str

    def moves(self, layouts: Mapping[str, Layout]) -> list[Move]:
        return _reshape(_layout(layouts, self.section), self.field, dropped=True)


Rung = tuple[Step, list[Move]]


def rungs_of(ladder: Iterable[Step], layouts: Mapping[str, Layout]) -> list[Rung]:
    """Checks each step and returns it with its moves. Also adds to `layouts` the shapes that the steps create."""
    rungs: list[Rung] = []
    emptied: set[tuple[str, int]] = set()
    for number, step in enumerate(ladder, 1):
        try:
            if not isinstance(step, Step):
                raise SpecError("this is not a step. Use DropItems, ClipText or one of their kind.")
            moves = step.moves(layouts)
            for move in moves:
                _open_tier(move, layouts[move.section], emptied)
        except SpecError as error:
            raise SpecError(f"Ladder step {number} ({type(step).__name__}): {error}") from None
        rungs.append((step, moves))
    return rungs


def _open_tier(move: Move, layout: Layout, emptied: set[tuple[str, int]]) -> None:
    if move.shape:
        return
    tier = move.tier % (len(layout.pins) + 1)
    if tier < len(layout.pins) and (layout.name, tier + 1) not in emptied:
        raise SpecError(
            f"the items of '{layout.name}' that are pinned as '{layout.pins[tier]}' would leave before less "
            "protected ones. Drop all of those in an earlier step."
        )
    layout.firm_tiers = min(layout.firm_tiers, tier)
    if move.down_to == 0:
        emptied.add((layout.name, tier))


def _choices(names: Iterable[str]) -> str:
    return f"Choose from: {', '.join(names) or 'none'}."


def _layout(layouts: Mapping[str, Layout], section: Named | str) -> Layout:
    name = name_of(section)
    if name not in layouts:
        raise SpecError(f"the packet has no section '{name}'. {_choices(layouts)}")
    if layouts[name].structural:
        raise SpecError(f"'{name}' is structural, so no step may cut it. Remove the step.")
    return layouts[name]


def _droppable(layout: Layout) -> Layout:
    if layout.keeps_every_item:
        raise SpecError(f"'{layout.name}' keeps every item. Cut its fields instead, or remove the step.")
    return layout


def _list_layout(layouts: Mapping[str, Layout], section: Named | str) -> Layout:
    layout = _droppable(_layout(layouts, section))
    if not layout.is_list:
        raise SpecError(f"'{layout.name}' is not a list. Use DropSection, or CapList for a list inside it.")
    return layout


def _reshape(layout: Layout, field: str, **change: Any) -> list[Move]:
    path = tuple(field.split(".")) if field else ()
    limits = layout.shapes[-1].limits
    where = f"field '{field}' of '{layout.name}'" if field else f"'{layout.name}'"
    hidden = [known for known, limit in limits.items() if limit.hidden]
    shown = [known for known in limits if not any(known[: len(outer)] == outer for outer in hidden)]
    if not path and "max_chars" not in change:
        raise SpecError(f"it names no field of '{layout.name}'. Name one, or use CapItems or DropSection.")
    if path not in shown:
        names = (".".join(known) for known in shown if known)
        raise SpecError(f"'{layout.name}' shows no field '{field}'. {_choices(names)}")
    if is_structural(layout.fields, path):
        raise SpecError(f"{where} is structural, so no step may cut it. Remove the step.")
    if layout.fields[path].holds_structural:
        raise SpecError(f"{where} holds a field that is kept. Cut its other fields instead, or remove the step.")
    if any(limit.dropped and path[: len(gone)] == gone for gone, limit in limits.items()):
        raise SpecError(f"an earlier step drops {where}. Move this step before it.")
    known = layout.fields[path]
    if "max_items" in change and known.container is not list:
        raise SpecError(f"{where} is not a list. Use ClipText or DropField.")
    if "max_chars" in change and (str not in known.types or (known.max_length and not known.limit.max_chars)):
        raise SpecError(f"{where} is not free text. Use CapList or DropField.")
    _check_smaller(where, limits[path], change)
    layout.shapes.append(Shape(layout.name, {**limits, path: replace(limits[path], **change)}))
    return [Move(layout.name, shape=len(layout.shapes) - 1)]


def _check_smaller(where: str, limit: Limit, change: Mapping[str, Any]) -> None:
    for bound in ("max_items", "max_chars"):
        before = getattr(limit, bound)
        if bound in change and before is not None and change[bound] >= before:
            raise SpecError(f"{where} is already cut to {before}. Choose a smaller number.")
    if change.get("max_items", limit.in_steps_of) < limit.in_steps_of:
        raise SpecError(f"{where} is cut in steps of {limit.in_steps_of}. Keep at least that many.")
