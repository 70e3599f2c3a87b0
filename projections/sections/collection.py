"""A section that holds a sorted list of rows, of which a packet shows the first few."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from enum import Enum
from typing import Any

from daypack.projections.errors import SpecError, bad_event
from daypack.projections.events import sort_keys
from daypack.projections.events.envelope import MAX_EVENT_BYTES, Envelope
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.bounds import Limit
from daypack.projections.schema.comparing import ABSENT, Encode
from daypack.projections.schema.handlers import Types, as_tuple
from daypack.projections.schema.items import Fields, First, Last
from daypack.projections.schema.merge import Row, Write
from daypack.projections.schema.reader import time_fields_of
from daypack.projections.sections.base import Rows, T, decode_piece, first_rows, joined
from daypack.projections.sections.changes import MAX_LAYER
from daypack.projections.sections.keyed import Keyed
from daypack.projections.sections.sort_by import SortBy
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import View

_PAGE = 512
_BEFORE_EVERY_WINDOW = "0001-01-01"
"""The date given to a row that has no time, so that the row falls in no day section's window."""
_STORED_BYTES_PER_CHAR = 64
"""The stored bytes that a view may read per `protected_chars`. This limits rows that are small cut but huge uncut."""


class Every(Enum):
    EVERY = "every"


EVERY = Every.EVERY
"""With `show=EVERY`, no item is ever left out, though steps may cut the fields that are not structural."""


class Pin:
    """Makes a `Collection` show an item first if any given field has one of the given values, in any letter case."""

    @checked
    def __init__(self, name: str, /, **values: object) -> None:
        if not values:
            raise SpecError(f"Pin {name!r}: it names no field. Write Pin('safety', category=['injury']).")
        self.name = name
        self.values = {
            field: frozenset(given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
            for field, given in values.items()
        }


class Collection(Keyed[T]):
    """A section that sorts its rows by `order` and shows the first `show`. Pinned rows come first, even past `show`.

    Without a `key`, or where an optional one is absent, every event adds a row. `order` is "newest",
    "oldest", or fields. `keep`, if more than `show`, is how many rows derived sections can see.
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
        order: str | Iterable[str] = "newest",
        version: str | Iterable[str] | None = None,
        show: int | First | Last | Every | None = None,
        keep: int | None = None,
        pins: Sequence[Pin] = (),
        user_layer: int = 1,
        structural: bool = False,
    ) -> None:
        super().__init__(name, item, as_tuple(key) or None, as_tuple(version), structural=structural)
        self.write_on(put_on, patch_on, delete_on)
        if structural and show not in (None, EVERY):
            raise self.mistake("a structural section shows every item. Remove show.")
        self.cap = Limit() if structural or show is EVERY else self.cap_from(show)
        self.keep = self.cap.max_items if keep is None else keep
        if keep is not None and (self.cap.max_items is None or keep < self.cap.max_items):
            raise self.mistake(f"keep={keep} is less than it shows. Raise keep, or remove it.")
        self.order = str(order) if order in ("newest", "oldest") else SortBy(self, order)
        self.pins = tuple(pins)
        self.pin_names = tuple(pin.name for pin in self.pins)
        written = self.order.written if isinstance(self.order, SortBy) else self.order
        pinned = [[pin.name, pin.values] for pin in self.pins]
        self.declaration |= {"kind": "collection", "order": written, "keep": self.keep, "pins": pinned}
        self.user_layer = user_layer
        if not 0 <= user_layer <= MAX_LAYER + 1:
            raise self.mistake(f"user_layer is {user_layer}, and layers are from 0 to {MAX_LAYER}.")
        self._pinned = [
            (tier, field, *self._pinned_values(pin, field))
            for tier, pin in enumerate(self.pins)
            for field in pin.values
        ]
        if len({*self.pin_names}) < len(self.pins):
            raise self.mistake("two pins have one name. Rename one.")
        always = (field for field in self.key or () if field != self._optional_key)
        dates = (field for field in always if self.fields[field,].types == (date,))
        self.time_field = next(iter(time_fields_of(item)), None)
        self.date_field = next(dates, None)
        self._tiers = [bytes([tier]) for tier in range(len(self.pins) + 1)]

    def _pinned_values(self, pin: Pin, field: str) -> tuple[Encode, frozenset[bytes]]:
        """Returns the function that encodes `field` for comparing, and the encoded values that `pin` matches in it."""
        option = f"the pin '{pin.name}'"
        self.require_fields(option, [field])
        encode, known = self.encoder(option, field, caseless=True), self.fields[field,]
        listed = {str(value).casefold(): value for value in known.listed_values}

        def encoded(given: object) -> bytes:
            value = given.value if isinstance(given, Enum) else given
            try:
                spelt = listed.get(value.casefold(), value) if isinstance(value, str) else value
                return ABSENT if value is None else encode(self.form.value_of(field, spelt))
            except ValueError:
                remedy = (
                    f"Choose from: {', '.join(map(str, known.choices))}" if known.choices else "Give one of its type"
                )
                raise self.mistake(f"{option} wants '{value}', which '{field}' never is. {remedy}.") from None

        return encode, frozenset(map(encoded, pin.values[field]))

    def place(self, state: bytes, fields: Fields, stamp: bytes) -> Row:
        tier = -1
        for at, field, encode, values in self._pinned:
            if (encode(fields[field]) if field in fields else ABSENT) in values:
                tier = at
                break
        if isinstance(self.order, SortBy):
            sort = self.order.sort(fields)
        else:
            sort = sort_keys.descending(stamp) if self.order == "newest" else stamp
        return Row(state, fields, self._tiers[tier], sort)

    def moment(self, fields: Fields) -> bytes:
        if self.date_field:
            return sort_keys.integer(date.fromisoformat(fields[self.date_field]).toordinal())
        return sort_keys.instant_in(fields.get(self.time_field or "", _BEFORE_EVERY_WINDOW))

    def refuse_the_future(self, write: Write, event: Envelope) -> None:
        """Raises for a row dated over a day after its event, as future days would push real ones out of a day view."""
        field = self.date_field or self.time_field
        dated = (write.fields or {}).get(field)
        if dated and sort_keys.instant_in(dated) > sort_keys.instant(event.time + timedelta(1)):
            cause = f"must be at most a day after the event's time, as '{self.name}' is counted in days, got {dated}"
            raise bad_event(cause, field=f"data.{field}")

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        protected = self._tiers[: len(self.pins) + layout.keeps_every_item]
        totals = [rows.count(tier) for tier in protected]
        pieces = list(_within(_all_rows(rows, protected, totals), protected_chars, layout)) if protected else []
        if self.keep is None:
            return joined(pieces, totals, layout)
        shown = max(len(pieces), layout.cap.max_items or 0)
        cap = layout.cap.max_items or 0  # Not `self.cap`, because `margins` tries other caps.
        keep = cap if self.keep == self.cap.max_items else max(self.keep, cap)
        wanted = max(keep - len(pieces), 0) if len(pieces) == sum(totals) else 0
        unpinned, total = first_rows(rows, self._tiers[-1], wanted)
        return joined(pieces + unpinned, [*totals, total], layout, shown)


def _all_rows(rows: Rows, tiers: list[bytes], totals: list[int]) -> Iterator[bytes]:
    for tier, total in zip(tiers, totals, strict=True):
        for skip in range(0, total, _PAGE):
            yield from rows.pieces(tier, _PAGE, skip)


def _within(encoded: Iterator[bytes], protected_chars: int, layout: Layout) -> Iterator[Any]:
    """Decodes and yields the pinned or `show=EVERY` rows, until even fully cut they exceed `protected_chars`."""
    smallest = 3 * len(layout.shapes) - 2
    chars, stored_bytes = protected_chars, _STORED_BYTES_PER_CHAR * protected_chars + MAX_EVENT_BYTES
    for raw in encoded:
        if chars < 0 or stored_bytes < 0:
            return
        yield (piece := decode_piece(raw))
        chars -= piece[smallest] + 1
        stored_bytes -= len(raw)
