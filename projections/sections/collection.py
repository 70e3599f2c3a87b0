"""A list of keyed rows, of which a packet shows the first few."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from enum import Enum
from typing import Any

from daypack.projections import ordering
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.events import MAX_EVENT_BYTES
from daypack.projections.fields import Limit
from daypack.projections.handlers import Types, as_tuple, time_field_of
from daypack.projections.items import Fields, Last
from daypack.projections.layout import Layout
from daypack.projections.rows import Row, Write
from daypack.projections.sections.base import Rows, T, decode_piece, first_rows, joined
from daypack.projections.sections.keyed import Keyed
from daypack.projections.sections.order import Order
from daypack.projections.views import View

_PAGE = 512
_DAY_US = 86_400_000_000
_BEFORE_EVERY_WINDOW = "0001-01-01"
"""Stands in for the time of a row that has none."""
_STORED_BYTES_PER_CHAR = 64
"""Bounds a view whose rows are small in their smallest shape, and huge in the others."""


class Every(Enum):
    EVERY = "every"


EVERY = Every.EVERY
"""As `show`: no item is ever left out, though steps may cut the fields that are not structural."""


class Pin:
    """Pins the items in which any of the given fields has one of the given values, in any letter case."""

    def __init__(self, name: str, /, **values: Iterable[object] | int | None) -> None:
        self.name = name
        self.values = {
            field: frozenset(map(_caseless, [given] if isinstance(given, str | int | None) else given))
            for field, given in values.items()
        }

    def holds(self, fields: Fields) -> bool:
        return any(_caseless(fields.get(name)) in values for name, values in self.values.items())


def _caseless(value: object) -> str | None:
    return None if value is None else str(value).casefold()


class Collection(Keyed[T]):
    """Rows in `order`, of which the first `show` are shown. Pinned rows come first, and always.

    Without a `key`, or where an optional one is absent, every event adds a row. `order` is "newest",
    "oldest", or a field. `keep`, if more than `show`, is how many rows derived sections can see.
    `user_layer` and the layers above it hold what the user typed, so a model cannot write to them.
    """

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        key: str | Iterable[str] | None = None,
        put_on: Types | None = None,
        patch_on: Types | None = None,
        delete_on: Types | None = None,
        order: str = "newest",
        version: str | Iterable[str] | None = None,
        show: int | Last | Every | None = None,
        keep: int | None = None,
        pins: Sequence[Pin] = (),
        user_layer: int = 1,
        structural: bool = False,
    ) -> None:
        super().__init__(
            name,
            item,
            key=as_tuple(key) or None,
            version=version,
            put_on=put_on,
            patch_on=patch_on,
            delete_on=delete_on,
            structural=structural,
        )
        if structural and show not in (None, EVERY):
            raise self.mistake("a structural section shows every item. Remove show.")
        self.cap = Limit() if structural or show is EVERY else self.cap_from(show)
        self.keep = self.cap.max_items if keep is None else keep
        if keep is not None and (self.cap.max_items is None or keep < self.cap.max_items):
            raise self.mistake(f"keep={keep} is less than it shows. Raise keep, or remove it.")
        self.order = order if order in ("newest", "oldest") else Order(self, order)
        self.pins = tuple(pins)
        self.user_layer = user_layer
        for pin in pins:
            self._check_pin(pin)
        if len({pin.name for pin in pins}) < len(pins):
            raise self.mistake("two pins have one name. Rename one.")
        always = (field for field in self.key or () if field != self._optional_key)
        dates = (field for field in always if self.fields[field,].types == (date,))
        self.time_field = time_field_of(item)
        self.date_field = next(dates, None)
        self._tiers = [bytes([tier]) for tier in range(len(pins) + 1)]

    def _check_pin(self, pin: Pin) -> None:
        self.require_fields(f"the pin '{pin.name}'", pin.values)
        for field, values in pin.values.items():
            choices = self.fields[field,].choices
            if choices and (never := values - {None, *map(_caseless, choices)}):
                raise self.mistake(
                    f"the pin '{pin.name}' wants '{min(map(str, never))}', which '{field}' never is. "
                    f"Choose from: {', '.join(map(str, choices))}."
                )

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {
            "kind": "collection",
            "order": self.order.written if isinstance(self.order, Order) else self.order,
            "keep": self.keep,
            "pins": [[pin.name, pin.values] for pin in self.pins],
        }

    def layout(self) -> Layout:
        keys = {(name,): replace(self.fields[name,], structural=True) for name in self.key or ()}
        return Layout(
            self.name,
            self.fields | keys,
            is_list=True,
            cap=self.cap,
            structural=self.structural,
            keeps_every_item=self.keep is None,
            pins=tuple(pin.name for pin in self.pins),
        )

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        tier = next((at for at, pin in enumerate(self.pins) if pin.holds(fields)), -1) if self.pins else -1
        if isinstance(self.order, Order):
            sort = self.order.sort(fields)
        else:
            sort = ordering.descending(stamp) if self.order == "newest" else stamp
        return Row(state, fields, self._tiers[tier], sort)

    def moment(self, fields: Fields) -> bytes:
        if self.date_field:
            return ordering.integer(date.fromisoformat(fields[self.date_field]).toordinal())
        return ordering.instant_in(fields.get(self.time_field or "", _BEFORE_EVERY_WINDOW))

    def refuse_the_future(self, write: Write, time_us: int) -> None:
        """A day section keeps its newest days, so days that are yet to come would push real ones out."""
        field = self.date_field or self.time_field
        dated = (write.fields or {}).get(field)
        if dated and ordering.instant_in(dated) > ordering.integer(time_us + _DAY_US):
            cause = f"must be at most a day after the event's time, as '{self.name}' is counted in days, got {dated}"
            raise BadEvents([Problem(f"data.{field}", cause)])

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        protected = self._tiers[: len(self.pins) + layout.keeps_every_item]
        totals = [rows.count(tier) for tier in protected]
        pieces = list(_within(_all_rows(rows, protected, totals), protected_chars, layout)) if protected else []
        if self.keep is None:
            return joined(pieces, totals, layout)
        shown = max(len(pieces), layout.cap.max_items or 0)
        cap = layout.cap.max_items or 0  # `margins` tries others than the declared one.
        keep = cap if self.keep == self.cap.max_items else max(self.keep, cap)
        wanted = max(keep - len(pieces), 0) if len(pieces) == sum(totals) else 0
        unpinned, total = first_rows(rows, self._tiers[-1], wanted)
        return joined(pieces + unpinned, [*totals, total], layout, shown)


def _all_rows(rows: Rows, tiers: list[bytes], totals: list[int]) -> Iterator[bytes]:
    for tier, total in zip(tiers, totals, strict=True):
        for skip in range(0, total, _PAGE):
            yield from rows.pieces(tier, _PAGE, skip)


def _within(encoded: Iterator[bytes], protected_chars: int, layout: Layout) -> Iterator[Any]:
    """Yields protected rows until, in their smallest shape, they pass `protected_chars`."""
    smallest = 3 * len(layout.shapes) - 2
    chars, stored_bytes = protected_chars, _STORED_BYTES_PER_CHAR * protected_chars + MAX_EVENT_BYTES
    for raw in encoded:
        if chars < 0 or stored_bytes < 0:
            return
        yield (piece := decode_piece(raw))
        chars -= piece[smallest] + 1
        stored_bytes -= len(raw)
