"""Gives a rollup (a group or day section) one user's rows, and tells it which of them the batch has changed."""

from collections import defaultdict
from collections.abc import Set
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from daypack.projections.sections.base import Section, decode_piece
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import RowStore, SectionRows
from daypack.projections.views.layout import Layout

Touched = defaultdict[bytes, set[bytes]]
"""Which rows a batch changed, so that only their rollups and views are rebuilt. A key is a user's key and a section's
number. Its value has the rows' times if a day section reads them, or else their tiers (see `Row.tier`).
"""


class UserRows:
    def __init__(self, spec: Spec, store: RowStore, user: bytes, touched: Touched) -> None:
        self._spec = spec
        self._store = store
        self._user = user
        self._touched = touched

    def prefix(self, section: Section[Any]) -> bytes:
        return self._user + bytes([self._spec.stored.index(section)])  # type: ignore[arg-type]

    def layout(self, section: Section[Any]) -> Layout:
        return self._spec.layouts[section.name]

    def rows(self, section: Section[Any]) -> SectionRows:
        return SectionRows(self._store, self.prefix(section))

    def touched(self, section: Section[Any]) -> Set[bytes]:
        return self._touched.get(self.prefix(section), frozenset())

    @cached_property
    def zone(self) -> ZoneInfo:
        record = self._spec.zone.record
        found = self.rows(record).pieces(b"", 1) if record else []
        return self._spec.zone.zone_in(orjson.loads(decode_piece(found[0])[-1]) if found else None)

    @cached_property
    def zone_is_new(self) -> bool:
        return self._store.change_zone(self._user, self.zone.key)
