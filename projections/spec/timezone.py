"""Finds a user's time zone, which decides when their days start, in the record field that the spec names."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

from daypack.projections.errors import SpecError
from daypack.projections.schema.items import Fields
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record


class ZoneField:
    def __init__(self, path: str | None, sections: Mapping[str, Section[Any]]) -> None:
        name, _, self.field = (path or "").partition(".")
        record = sections.get(name)
        self.record = record if isinstance(record, Record) else None
        known = self.record and self.record.fields.get((self.field,))
        if path is not None and not (known and known.is_zone and known.types == (str,) and not known.container):
            raise SpecError(f"timezone={path!r} must name a TimeZone field of a Record, such as 'profile.timezone'.")

    def zone_in(self, fields: Fields | None) -> ZoneInfo:
        """Returns the zone in the record's `fields` (its defaults, if `fields` is None), or UTC if they have none."""
        values = self.record.defaults if self.record and fields is None else fields or {}
        return ZoneInfo(values.get(self.field) or "UTC")
