"""Gives one request the views of one user's sections. It decodes or computes each once, and applies privacy."""

from collections.abc import Callable, Hashable, Mapping, Set
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

import orjson

from daypack.projections.errors import SectionFailed
from daypack.projections.schema.items import Fields
from daypack.projections.sections.base import Rollup, Section
from daypack.projections.sections.days import Days
from daypack.projections.sections.record import Record
from daypack.projections.spec.withholding import Mask
from daypack.projections.views.view import View

if TYPE_CHECKING:
    from daypack.projections.spec.spec import Spec

R = TypeVar("R")

_NO_MASK = Mask()


@lru_cache(4096)
def _slot(spec: "Spec", key: Hashable) -> list[Any]:
    return []


class PacketContext:
    mask = _NO_MASK

    def __init__(self, spec: "Spec", stored: Mapping[str, bytes], inputs: Mapping[str, Any], now: datetime) -> None:
        self.spec = spec
        self.stored = stored
        self.inputs = inputs
        self.now = now
        self.clock_readers: set[str] = set()
        """The names of the derived sections that have read `views.now`, whose results must therefore not be cached."""
        self._views: dict[str, View | None] = {}
        self._kept: dict[str, View] = {}

    def opted_out(self) -> Mask:
        """Returns what the privacy rules withhold from this user's packets."""
        mask = _NO_MASK
        for rule in self.spec.privacy:
            if not rule.when or rule.when.holds(self._values_of(rule.when.record)):
                mask |= rule
        return mask

    def private(self) -> "PacketContext":
        """Returns a context in which withheld sections and fields are empty, so derived sections cannot leak them."""
        mask = self.opted_out()
        if mask is _NO_MASK:
            return self
        private = PacketContext(self.spec, {}, self.inputs, self.now)
        private.mask, private.zone, private.clock_readers = mask, self.zone, self.clock_readers
        masked = {section.name for section in self.spec.stored if private.masks(section)}
        private.stored = {name: view for name, view in self.stored.items() if name not in masked}
        return private

    @cached_property
    def zone(self) -> ZoneInfo:
        record = self.spec.zone.record
        return self.spec.zone.zone_in(self._values_of(record) if record else None)

    @cached_property
    def today(self) -> date:
        return self.now.astimezone(self.zone).date()

    def _values_of(self, record: Record[Any]) -> Fields:
        view = self.view(record)
        return record.values_in(view) if view else record.defaults

    def masks(self, section: Section[Any]) -> bool:
        """Whether privacy withholds the section. A rollup is stored already computed, so it is withheld whole if any
        section or field of its input is."""
        if self.mask is _NO_MASK:
            return False
        if section.name in self.mask.sections:
            return True
        return isinstance(section, Rollup) and any(
            need.name in self.mask.sections or need.name in self.mask.fields for need in section.needs
        )

    def view(self, section: Section[Any]) -> View | None:
        name = section.name
        if name in self._views:
            return self._views[name]
        mask = self.mask
        view = None if name in mask.sections else section.read(self, self.spec.layouts[name])
        if name in mask.fields:
            view = self.without(section, view, mask.fields[name])
        self._views[name] = view
        return view

    def kept_days(self, days: Days[Any]) -> View:
        if days.name not in self._kept:
            kept = days.kept(self, self.spec.layouts[days.name])
            if fields := self.mask.fields.get(days.name):
                kept = View(kept.totals, []).share(
                    [(key, orjson.dumps(_without(row, fields))) for key, row in kept.rows()]
                )
            self._kept[days.name] = kept
        return self._kept[days.name]

    def without(self, section: Section[Any], view: View | None, fields: Set[str] | None) -> View | None:
        """Returns a copy of `view` that is rendered and measured again without `fields` in its items."""
        if view is None or not fields:
            return view
        layout, rows = self.spec.layouts[section.name], [(key, _without(row, fields)) for key, row in view.rows()]
        shown = rows[: len(view.shapes[0].chars) - 1]
        stripped = layout.join([layout.render(item) for _, item in shown], view.totals, is_partial=view.is_partial)
        return stripped.share([(key, orjson.dumps(item)) for key, item in rows])

    def total(self, section: Section[Any]) -> int:
        view = self.view(section)
        return sum(view.totals) if view else 0

    def is_partial(self, section: Section[Any]) -> bool:
        view = self.view(section)
        return bool(view and view.is_partial)

    def version(self, section: Section[Any]) -> Hashable:
        """Returns a cache key for the section's contents: it changes whenever they do."""
        try:
            view = self.kept_days(section) if isinstance(section, Days) else self.view(section)
        except SectionFailed:
            return "failed"  # Any section that reads this one will fail too.
        return view and (view.digest, view.is_partial, *view.totals)

    def remembered(self, key: Hashable, compute: Callable[[], R], keep: Callable[[], bool] = lambda: True) -> R:
        """Returns the process's cached result for `key`. Otherwise calls `compute`, and caches that if `keep()`."""
        slot = _slot(self.spec, key)
        if not slot:
            result = compute()
            if not keep():
                return result
            slot.append(result)
        found: R = slot[0]
        return found


def _without(row: bytes, fields: Set[str]) -> dict[str, Any]:
    return {name: value for name, value in orjson.loads(row).items() if name not in fields}
