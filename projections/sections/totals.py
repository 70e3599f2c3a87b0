"""Counts, sums and means for each group of events, kept exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from daypack.projections import ordering
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.fields import declared_fields, marks_of
from daypack.projections.handlers import Handler, Types, as_tuple
from daypack.projections.items import Fields, Item, plain
from daypack.projections.layout import Layout
from daypack.projections.rows import Row, Write
from daypack.projections.sections.base import Rows, Stored, T, first_rows, joined
from daypack.projections.sections.order import Order
from daypack.projections.views import View

MILLION = 10**6
MAX_AMOUNT = 10**12

_encode = msgspec.json.Encoder().encode  # JSON, because a sum may outgrow 64 bits.
_decode = msgspec.json.Decoder(list[int]).decode


@dataclass(frozen=True)
class Count:
    """The number of events in the group."""


@dataclass(frozen=True)
class Sum:
    """The sum of the events' field `of`, rounded to `decimals` with halves up."""

    of: str
    decimals: int = 6


@dataclass(frozen=True)
class Mean:
    """The mean of the events' field `of`, where they have it, rounded to `decimals` with halves up."""

    of: str
    decimals: int = 6


class Totals(Stored[T]):
    """One item for each `key` among events whose data is `of`. Its other fields are a Count, Sum or Mean.

    Amounts are added in millionths, so the order of events cannot change a digit. Items are in the
    order of the exact figures, not of the rounded ones.
    """

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        of: type[Item],
        add_on: Types,
        key: str | Iterable[str],
        order: str,
        show: int | None = None,
    ) -> None:
        super().__init__(name, item)
        self.key = as_tuple(key)
        self.require_fields("key", self.key)
        self.require_fields("key", self.key, of)
        source = declared_fields(name, of)
        for field in self.key:
            if source[field,].limit.max_chars or source[field,] != self.fields[field,]:
                raise self.mistake(f"the key '{field}' must be the same Id or Name in both of its classes.")
        self.cap = self.cap_from(show)
        self.order = Order(self, order, as_float=order.removeprefix("-") not in self.key)
        self._figures = {field: None if field in self.key else self._figure(field) for field in item.model_fields}
        summed = [figure.of for figure in self._figures.values() if isinstance(figure, Sum | Mean)]
        self._amounts = tuple(dict.fromkeys(summed))
        self.require_fields("a Sum or Mean", self._amounts, of)
        if wrong := [field for field in self._amounts if not {*source[field,].types} <= {int, float, bool}]:
            raise self.mistake(f"'{wrong[0]}' is not a number, so it has no Sum or Mean. Name another field.")
        self._whole = {field for field in self._figures if self.fields[field,].types == (int,)}
        self.handle(add_on, Handler(of, self._add))

    def _figure(self, field: str) -> Count | Sum | Mean:
        for mark in marks_of(self.item.model_fields[field]):
            if isinstance(mark, Count) or (isinstance(mark, Sum | Mean) and 0 <= mark.decimals <= 6):
                return mark
        raise self.mistake(
            f"field '{field}' is neither the key nor a figure. "
            "Annotate it with Count(), Sum('field') or Mean('field'), with 0 to 6 decimals."
        )

    def _add(self, data: Item, stamp: bytes) -> tuple[Write]:
        fields = plain(data)
        added = [1]  # Then, for each amount: whether it is given, and its millionths.
        for name in self._amounts:
            amount = fields.get(name)
            if amount is not None and abs(amount) > MAX_AMOUNT:
                raise BadEvents([Problem(f"data.{name}", f"must be within ±{MAX_AMOUNT:,}, got {amount!r}")])
            added += (0, 0) if amount is None else (1, round(amount * MILLION))
        key = b"".join([ordering.scalar(fields.get(name, "")) for name in self.key])
        return (Write(key, stamp, (fields, added)),)

    def layout(self) -> Layout:
        keys = {(name,): replace(self.fields[name,], structural=True) for name in self.key}
        return Layout(self.name, self.fields | keys, is_list=True, cap=self.cap)

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row:
        columns = [write.fields[1] for write in writes]
        if state:
            columns.append(_decode(state))
        sums = list(map(sum, zip(*columns, strict=True)))
        named = writes[0].fields[0]
        shown: Fields = {}
        exact: Fields = {}
        for name, figure in self._figures.items():
            if figure is None:
                if name in named:
                    shown[name] = exact[name] = named[name]
            elif isinstance(figure, Count):
                shown[name] = exact[name] = sums[0]
            else:
                at = 1 + 2 * self._amounts.index(figure.of)
                if divisor := MILLION * (sums[at] if isinstance(figure, Mean) else 1):
                    exact[name] = sums[at + 1] / divisor
                    shown[name] = _rounded(sums[at + 1], divisor, figure.decimals)
                    if name in self._whole and abs(exact[name]) < 2**62:
                        shown[name] = int(_rounded(sums[at + 1], divisor, 0))
        return Row(_encode(sums), shown, b"", self.order.sort(exact))

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        pieces, total = first_rows(rows, b"", self.cap.max_items or 0)
        return joined(pieces, [total], layout)


def _rounded(numerator: int, divisor: int, decimals: int) -> float:
    scale: int = 10**decimals
    return (2 * numerator * scale + divisor) // (2 * divisor) / scale
