"""Small item classes, and helpers that show what a packet holds of one section after some events."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    model_validator,
)

from daypack import (
    Collection,
    EventTime,
    Id,
    Item,
    Spec,
    Views,
    derived,
)
from daypack.testing import packet_from

NOW = "2026-03-03T12:00:00Z"


def rows_of(item, **options):
    on = {"put_on": "put", "patch_on": "patch", "delete_on": "delete"}
    return Collection("rows", item, **{"key": "id", "show": 9} | on | options)


def data_of(sections, *events, **options):
    return packet_from(Spec("s", budget=9999, sections=sections), events, now=NOW, **options).data


def seen_by_derived(section, *events):
    seen = []

    @derived("spy", needs=[section])
    def spy(views: Views) -> Item | None:
        seen.extend(views[section])

    assert data_of([spy], *events) == {"truncated": []}
    return seen


def on_day(day):
    return f"2026-03-{day:02}T10:00:00Z"


class Meal(Item):
    id: Id
    at: EventTime
    kcal: int


def in_utc():
    return datetime.now(UTC)


Euros = Annotated[float, AfterValidator(lambda cents: cents / 100)]


class ByConfig(Item):
    model_config = ConfigDict(str_to_lower=True)
    id: Id = Field(alias="ID")


class ByModelValidator(Item):
    id: Id = Field(alias="ID")

    @model_validator(mode="after")
    def lowered(self):
        self.id = self.id.lower()
        return self
