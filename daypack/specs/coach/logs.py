"""Sections that simply list what was recorded, newest first, such as measurements and check-ins."""

from typing import Annotated

from pydantic import Field

from daypack import Bucket, Collection, EventTime, First, Groups, Hidden, Id, Item, Name, buckets
from daypack.specs.coach.values import HISTORY_DAYS, Amount, Label, Note

Rating = Annotated[int, Field(ge=1, le=10)]


class Measurement(Item):
    id: Annotated[Id | None, Hidden()] = None
    at: EventTime
    weight_kg: Amount | None = None
    body_fat_pct: Annotated[float, Field(ge=0, le=100)] | None = None
    waist_cm: Amount | None = None


class CheckIn(Item):
    at: EventTime
    mood: Rating | None = None
    energy: Rating | None = None
    soreness: Rating | None = None
    note: Note | None = None


class MetricEntry(Item):
    at: EventTime
    value: float
    unit: Label | None = None


class Metric(Item):
    name: Name
    entries: Annotated[list[MetricEntry], First(14)]


class Action(Item):
    at: EventTime
    action: Label
    detail: Note | None = None


class WeightDay(Item):
    first_kg: float
    last_kg: float


measurements = Collection(
    "measurements", Measurement, key="id", put_on="measurement.logged", delete_on="measurement.deleted", show=30
)
check_ins = Collection("check_ins", CheckIn, put_on="checkin.logged", show=14)
progress_metrics = Groups("progress_metrics", Metric, key="name", put_on="metric.recorded", show=20)
recent_actions = Collection("recent_actions", Action, put_on="action.recorded", show=30)


@buckets("weight_days", per="day", last=HISTORY_DAYS, of=[measurements])
def weight_days(day: Bucket) -> WeightDay | None:
    weights = [entry.weight_kg for entry in day[measurements] if entry.weight_kg is not None]
    return WeightDay(first_kg=weights[0], last_kg=weights[-1]) if weights else None
