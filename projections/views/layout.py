"""A layout says how one section appears in a packet: how many items it shows, and each shape that the ladder uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from daypack.projections.schema.bounds import Declared, Limit, Path
from daypack.projections.views.shapes import Shape, length_at
from daypack.projections.views.view import Piece, View, join_pieces


@dataclass
class Layout:
    name: str
    fields: Mapping[Path, Declared]
    is_list: bool
    cap: Limit = field(default_factory=Limit)
    """The limit on the number of items, from the section's `show`. If its `max_items` is None, every item is shown."""
    structural: bool = False
    keeps_every_item: bool = False
    pins: tuple[str, ...] = ()
    shares_rows: bool = False
    """Whether its views also hold the uncut rows, for derived sections, privacy rules or pages."""
    on_timeline: bool = False
    """Whether a day section is computed from this section, whose rows are then also indexed by time."""

    def __post_init__(self) -> None:
        self.shapes = [Shape(self.name, {path: known.limit for path, known in self.fields.items()})]
        self.firm_tiers = len(self.pins) + self.keeps_every_item
        """How many tiers, from the first, no step may drop items from. A tier is one pin's rows, or the unpinned."""
        self.empty: View | None = None
        """The cached view for users who have nothing in the section. It is None until first needed."""
        self.quoted_name = orjson.dumps(self.name)
        # A section's text runs from inside its name's opening quote to inside the next name's.
        self.opening = self.quoted_name[1:] + (b":[" if self.is_list else b":")
        self.closing = b'],"' if self.is_list else b',"'
        self.frame_chars = len((self.opening + self.closing).decode())

    def declaration(self) -> dict[str, Any]:
        """Returns how the section's views are made, as plain values, for the fingerprint."""
        return {
            "show": _plain(self.cap),
            "shapes": [
                [[".".join(path), _plain(limit)] for path, limit in shape.limits.items() if limit != Limit()]
                for shape in self.shapes
            ],
            "shares_rows": self.shares_rows,
            "on_timeline": self.on_timeline,
        }

    def with_caps(self, caps: Mapping[Path, int]) -> "Layout":
        """Returns a copy in which each list in `caps`, by field path, shows that many items. `()` is the section."""
        fields = dict(self.fields)
        for path in filter(None, caps):
            fields[path] = replace(fields[path], limit=replace(fields[path].limit, max_items=caps[path]))
        return replace(self, fields=fields, cap=replace(self.cap, max_items=caps.get((), self.cap.max_items)))

    @cached_property
    def capped_lists(self) -> list[Path]:
        """The paths of an item's lists that may be cut. It is cached, so read it only after `rungs_of` adds shapes."""
        return [path for path, limit in self.shapes[-1].limits.items() if path and limit.max_items is not None]

    def render(self, item: Any) -> Piece:
        piece: tuple[Any, ...] = self.shapes[0].render(item)
        for shape in self.shapes[1:]:
            piece += shape.render(item)
        return (*piece, [length_at(item, path) for path in self.capped_lists]) if self.capped_lists else piece

    def join(self, pieces: Iterable[Piece], totals: list[int], *, is_partial: bool = False) -> View:
        pieces, shapes = list(pieces), len(self.shapes)
        lengths = pieces[0][3 * shapes] if pieces and self.capped_lists else ()
        return View(totals, join_pieces(pieces, shapes, self.cap.from_end), lengths=lengths, is_partial=is_partial)

    def view_of(self, items: list[Any], total: int | None = None, *, is_partial: bool = False) -> View:
        """Renders `items` into a view. If they are only the first of a longer list, `total` is that list's length."""
        shown = items[: self.cap.max_items]
        view = self.join(map(self.render, shown), [len(items) if total is None else total], is_partial=is_partial)
        return view.share([(b"", orjson.dumps(item)) for item in items]) if self.shares_rows else view


def _plain(limit: Limit) -> list[int | None]:
    return [limit.max_chars, limit.max_items, limit.from_end, limit.in_steps_of, limit.dropped, limit.hidden]
