"""Counts, sums and means for each group of events, kept exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from operator import add
from typing import Any, NamedTuple

import msgspec

from daypack.projections import ordering
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.fields import declared_fields, marks_of
from daypack.projections.handlers import Handler, Types, as_tuple
from daypack.projections.items import MAX_INT, Fields, Item, plain
from daypack.projections.layout import Layout
from daypack.projections.rows import Row, Write
from daypack.projections.sections.base import Folded, T
from daypack.projections.sections.order import Order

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


class _Column(NamedTuple):
    name: str
    at: int | None
    """Where its sum stands in the row's state: 0 for the count, and None for a part of the key."""
    is_mean: bool = False
    scale: int = 1


class Totals(Folded[T]):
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
        self.require_naming(self.key, item)
        self.require_naming(self.key, of)
        self._encode_keys = ordering.key_encoder(self.key)
        self.cap = self.cap_from(show)
        self.order = Order(self, order, as_float=order.removeprefix("-") not in self.key)
        figures = {field: None if field in self.key else self._figure(field) for field in item.model_fields}
        self._amounts = tuple(dict.fromkeys(found.of for found in figures.values() if isinstance(found, Sum | Mean)))
        self.require_fields("a Sum or Mean", self._amounts, of)
        source = declared_fields(name, of)
        for field in self._amounts:
            if not {*source[field,].types} <= {int, float, bool}:
                raise self.mistake(f"'{field}' is not a number, so it has no Sum or Mean. Name another field.")
        for field in self.key:
            if source[field,] != self.fields[field,]:
                raise self.mistake(f"the key '{field}' differs between {item.__name__} and {of.__name__}. Match them.")
        self._columns = [self._column(field, figure) for field, figure in figures.items()]
        self._of = of
        self.handle(add_on, Handler(of, self._add), "add")

    def _figure(self, field: str) -> Count | Sum | Mean:
        for mark in marks_of(self.item.model_fields[field]):
            if isinstance(mark, Count) or (isinstance(mark, Sum | Mean) and 0 <= mark.decimals <= 6):
                return mark
        raise self.mistake(
            f"field '{field}' is neither the key nor a figure. "
            "Annotate it with Count(), Sum('field') or Mean('field'), with 0 to 6 decimals."
        )

    def _column(self, field: str, figure: Count | Sum | Mean | None) -> _Column:
        if figure is None or isinstance(figure, Count):
            return _Column(field, None if figure is None else 0)
        at = 2 + 2 * self._amounts.index(figure.of)
        scale = 1 if self.fields[field,].types == (int,) else 10**figure.decimals
        return _Column(field, at, isinstance(figure, Mean), scale)

    def _add(self, data: list[Item], stamps: Iterable[bytes]) -> Iterable[tuple[Write]]:
        rows = plain(data)
        for name in self._amounts:
            if abs(most := max([row.get(name, 0) for row in rows], key=abs)) > MAX_AMOUNT:
                raise BadEvents([Problem(f"data.{name}", f"must be within ±{MAX_AMOUNT:,}, got {most!r}")])
        return zip(map(Write, self._encode_keys(rows), repeat(b""), rows))

    def declaration(self) -> dict[str, Any]:
        return super().declaration() | {"kind": "totals", "of": self._of, "key": self.key, "order": self.order.written}

    def layout(self) -> Layout:
        keys = {(name,): replace(self.fields[name,], structural=True) for name in self.key}
        return Layout(self.name, self.fields | keys, is_list=True, cap=self.cap)

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row:
        named, rows = writes[0].fields, [write.fields for write in writes]
        sums = [len(rows)]  # Then, for each amount: how often it is given, and its millionths.
        for name in self._amounts:
            amounts = [round(row[name] * MILLION) for row in rows if name in row]
            sums += len(amounts), sum(amounts)
        if state:
            sums = list(map(add, sums, _decode(state)))
        shown: Fields = {}
        exact = shown
        for name, at, is_mean, scale in self._columns:
            if not at:
                shown[name] = named[name] if at is None else sums[0]
            elif divisor := MILLION * sums[at - 1] if is_mean else MILLION:
                rounded = (2 * sums[at] * scale + divisor) // (2 * divisor)
                shown[name] = rounded if scale == 1 and abs(rounded) <= MAX_INT else rounded / scale
                if name == self.order.field:
                    exact = {name: sums[at] / divisor}
        return Row(_encode(sums), shown, b"", self.order.sort(exact))
