"""The time zone that a user's days are counted in."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from daypack.projections.errors import SpecError
from daypack.projections.fields import marks_of
from daypack.projections.items import TimeZone
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record


class ZoneField:
    def __init__(self, path: str | None, sections: Mapping[str, Section[Any]]) -> None:
        name, _, self.field = (path or "").partition(".")
        self.record = sections.get(name)
        if path is None:
            return
        info = self.record.item.model_fields.get(self.field) if isinstance(self.record, Record) else None
        if info is None or TimeZone.__metadata__[1] not in marks_of(info):  # type: ignore[attr-defined]
            raise SpecError(f"timezone={path!r} must name a TimeZone field of a Record, such as 'profile.timezone'.")

    def zone_in(self, row: bytes | None) -> ZoneInfo:
        """Takes the record's JSON. The zone is UTC until the user has one."""
        return ZoneInfo((orjson.loads(row).get(self.field) if row else None) or "UTC")
