"""Counts, sums and means for each group of events, kept exactly."""

from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from functools import reduce
from itertools import repeat
from typing import NamedTuple

import msgspec
import orjson

from daypack.projections.errors import bad_event
from daypack.projections.events.envelope import Envelope
from daypack.projections.schema.arguments import checked_dataclass
from daypack.projections.schema.bounds import declared_fields, field_validators_of, marks_of
from daypack.projections.schema.handlers import Handler, Types, as_tuple
from daypack.projections.schema.items import MAX_INT, Fields, First, Item, Last
from daypack.projections.schema.merge import Row, Write
from daypack.projections.schema.reader import Reader
from daypack.projections.schema.stored_form import stored_form
from daypack.projections.sections.base import Folded, T
from daypack.projections.sections.sort_by import SortBy

MAX_AMOUNT = 10**12
MAX_DECIMALS = 15

_add_exactly = Context(prec=400).add
"""Adds two decimals without rounding: 400 digits can hold the sum of the largest amounts and the smallest float."""


class _Sums(msgspec.Struct, array_like=True, gc=False):
    count: int
    amounts: list[tuple[int, Decimal]]
    """For each event field that is summed or averaged: how many events had it, and the sum of its values."""
    key: bytes
    """The group's key as JSON. Of equal spellings, such as one time in two zones, the one that sorts first is kept."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Sums).decode


@checked_dataclass
class Count:
    """Marks a field of a `Totals` item that holds the number of events in the group."""


@checked_dataclass
class Sum:
    """Marks a field that holds the sum of the events' field `of`, rounded half up to `decimals` places."""

    of: str
    decimals: int = 6


@checked_dataclass
class Mean:
    """Marks a field that holds the mean of `of` over the events that have it, rounded half up to `decimals` places."""

    of: str
    decimals: int = 6


class _Figure(NamedTuple):
    name: str
    amount: int | None
    """The index in `_Sums.amounts` of the field that is summed or averaged, or None for a count."""
    is_mean: bool = False
    scale: int = 1


class Totals(Folded[T]):
    """A section with one item per `key`, whose other fields are each a Count, Sum or Mean. `of` is the events' class.

    Amounts are added as the decimal numbers that they are written as, so nothing is lost, and the order of events
    cannot change a digit. Items are sorted by their exact values, not by the rounded ones.
    """

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        of: type[Item],
        add_on: Types,
        key: str | Iterable[str],
        order: str | Iterable[str],
        show: int | First | Last | None = None,
    ) -> None:
        super().__init__(name, item)
        self.use_key(key := as_tuple(key))
        self.require_naming(key, of)
        self.cap = self.cap_from(show)
        self.order = SortBy(self, order)
        marks = {field: self._mark_of(field) for field in item.model_fields if field not in key}
        self._amounts = tuple(dict.fromkeys(mark.of for mark in marks.values() if not isinstance(mark, Count)))
        self.require_fields("a Sum or Mean", self._amounts, of)
        source = declared_fields(name, of)
        for field in self._amounts:
            if not {*source[field,].types} <= {int, float, bool}:
                raise self.mistake(f"'{field}' is not a number, so it has no Sum or Mean. Name another field.")
        for field in key:
            if source[field,] != self.fields[field,]:
                raise self.mistake(f"the key '{field}' differs between {item.__name__} and {of.__name__}. Match them.")
        read = {field for field in key if {*field_validators_of(item, field)} <= {*field_validators_of(of, field)}}
        self.require_no_validators(item.model_fields.keys() - read)
        self._figures = [self._figure(field, mark) for field, mark in marks.items()]
        self._of = of
        self.declaration |= {"kind": "totals", "of": of, "key": key, "order": self.order.written}
        self.handle(add_on, Handler(Reader(name, of), self._add), "add")

    def _mark_of(self, field: str) -> Count | Sum | Mean:
        known = self.fields[field,]
        for mark in marks_of(self.item.model_fields[field]) if {*known.types} <= {int, float} else ():
            if not known.container and (
                isinstance(mark, Count) or (isinstance(mark, Sum | Mean) and 0 <= mark.decimals <= MAX_DECIMALS)
            ):
                return mark
        raise self.mistake(
            f"field '{field}' is neither the key nor a figure. Make it an int or a float, and annotate it with "
            f"Count(), Sum('field') or Mean('field'), with 0 to {MAX_DECIMALS} decimals."
        )

    def _figure(self, field: str, mark: Count | Sum | Mean) -> _Figure:
        if isinstance(mark, Count):
            return _Figure(field, None)
        scale = 1 if self.fields[field,].types == (int,) else 10**mark.decimals
        return _Figure(field, self._amounts.index(mark.of), isinstance(mark, Mean), scale)

    def _add(self, data: list[Item], _: Sequence[Envelope], __: Iterable[bytes]) -> Iterable[tuple[Write]]:
        rows = stored_form(self._of).dump_whole(data)
        for name in self._amounts:
            if abs(most := max([row.get(name, 0) for row in rows], key=abs)) > MAX_AMOUNT:
                raise bad_event(f"must be within ±{MAX_AMOUNT:,}, got {most!r}", field=f"data.{name}")
        return zip(map(Write, self.encode_keys(rows), repeat(b""), rows))

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row:
        rows, names = [write.fields for write in writes], self.key or ()
        spelling = min([orjson.dumps([row[name] for name in names]) for row in rows])
        new = _decode(state) if state else _Sums(0, [(0, Decimal())] * len(self._amounts), spelling)
        new.count, new.key = new.count + len(rows), min(new.key, spelling)
        for at, name in enumerate(self._amounts):
            amounts = [Decimal(repr(+row[name])) for row in rows if name in row]  # The plus makes a bool a number.
            count, total = new.amounts[at]
            new.amounts[at] = count + len(amounts), reduce(_add_exactly, amounts, total)
        shown: Fields = dict(zip(names, orjson.loads(new.key), strict=True))
        exact: Fields = {}
        for name, amount, is_mean, scale in self._figures:
            count, total = (1, Decimal(new.count)) if amount is None else new.amounts[amount]
            if count or not is_mean:
                above, below = total.as_integer_ratio()
                below *= count if is_mean else 1
                rounded = (2 * above * scale + below) // (2 * below)
                shown[name] = rounded if scale == 1 and abs(rounded) <= MAX_INT else rounded / scale
                if name in self.order.fields:
                    exact[name] = Fraction(above, below)
        fields = {name: shown[name] for name in self.item.model_fields if name in shown}
        return Row(_encode(new), fields, b"", self.order.sort(shown | exact))
