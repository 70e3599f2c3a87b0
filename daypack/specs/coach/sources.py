"""Sources that import the CSV exports of Fitbit, Strong and Cronometer.

A row's id is made from what identifies it, such as its time, zone and food. So a corrected row in a later export
overwrites the old one. If the correction changed the id, the import deletes the old row instead.
"""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, field_validator

from daypack import Id, Import, Item, source, stable_id
from daypack.specs.coach.values import Amount, Whole

KG_PER_POUND = 0.45359237
NOON = time(12)
NOT_SETS = ("rest timer", "note")

Events = Iterator[dict[str, Any]]
# A spreadsheet drops the seconds when it saves a file, and the row must still be the same one.
Minute = Annotated[datetime, AfterValidator(lambda at: at.replace(second=0, microsecond=0))]
Text = Annotated[str, AfterValidator(lambda text: " ".join(unicodedata.normalize("NFC", text).split()))]


def event(event_type: str, user: str, at: datetime, **data: object) -> dict[str, Any]:
    return {"id": stable_id(event_type, at, data), "type": event_type, "subject": user, "time": at, "data": data}


class FitbitRow(Item):
    user: Id = Field(alias="Id")

    @field_validator("user")
    @classmethod
    def as_fitbit_wrote_it(cls, user: str) -> str:
        if re.fullmatch(r"\d[.,]\d+E\+\d+", user, re.IGNORECASE):
            raise ValueError("a spreadsheet has rounded it. Save the column as text")
        return re.sub(r"^(\d+)[.,]0+$", r"\1", user)


class Activity(FitbitRow):
    when: date = Field(alias="ActivityDate")
    steps: Whole | None = Field(alias="TotalSteps")


class Sleep(FitbitRow):
    when: date = Field(alias="SleepDay")
    sleep_minutes: Whole | None = Field(alias="TotalMinutesAsleep")


class Weight(FitbitRow):
    when: Minute = Field(alias="Date")
    kg: Amount = Field(alias="WeightKg")
    fat: Amount | None = Field(None, alias="Fat")


@source(
    "fitbit",
    key=lambda row: (type(row).__name__, row.user, row.when),
    date_order="mdy",
    replaces={"measurement.logged": "measurement.deleted"},
)
def fitbit(row: Activity | Sleep | Weight, given: Import) -> Events:
    if isinstance(row, Weight):
        at = given.zoned(row.when)
        key = stable_id("fitbit", at)
        yield event("measurement.logged", row.user, at, id=key, weight_kg=round(row.kg, 2), body_fat_pct=row.fat)
    else:  # A day's figures belong to its date in any zone, so the event's time only orders them.
        figures = row.model_dump(exclude={"user", "when"})
        yield event("health.recorded", row.user, datetime.combine(row.when, time(), UTC), date=row.when, **figures)


def minutes_in(duration: object) -> float:
    """Reads "1h 5m", "45 min" or "1:05:00"."""
    text = str(duration).lower()
    found = re.fullmatch(r"(?:(\d+) ?h)? ?(?:(\d+) ?m(?:in)?)? ?(?:(\d+) ?s)?", text)
    if not (found := found or re.fullmatch(r"(\d+):(\d\d):(\d\d)", text)):
        raise ValueError("Input should be a duration such as 1h 5m")
    hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return round(60 * hours + minutes + seconds / 60, 2)


class StrongSet(Item):
    start: Minute = Field(alias="Date")
    minutes: Annotated[float, BeforeValidator(minutes_in)] | None = Field(
        None, validation_alias=AliasChoices("Duration", "Workout Duration")
    )
    seconds: Whole | None = Field(None, alias="Duration (sec)")
    exercise: Text = Field(alias="Exercise Name")
    order: str = Field(alias="Set Order", pattern=r"(?i)^(\d{1,4}(\.0+)?|[wdf]|rest timer|note)$")
    weight: Amount | None = Field(validation_alias=AliasChoices("Weight", "Weight (kg)"))
    unit: str = Field("kg", alias="Weight Unit", pattern=r"(?i)^(kg|lbs?)$")
    reps: Whole | None = Field(alias="Reps")

    def as_set(self) -> dict[str, object]:
        weight = round(self.weight * KG_PER_POUND, 2) if self.weight and self.unit.lower() != "kg" else self.weight
        return {"reps": self.reps, "weight": weight, "warmup": self.order.lower() == "w" or None}


@source("strong", key=lambda row: row.start, replaces={"workout.logged": "workout.deleted"})
def strong(rows: list[StrongSet], given: Import) -> Events:
    """Turns the rows of a Strong export that share a start time, one row for each set, into one workout event."""
    by_exercise: dict[str, list[StrongSet]] = {}
    for row in rows:
        if row.order.lower() not in NOT_SETS:
            by_exercise.setdefault(row.exercise, []).append(row)
    exercises = [{"name": name, "sets": [row.as_set() for row in sets]} for name, sets in by_exercise.items()]
    opening = [row.order for row in next(iter(by_exercise.values()), [])]
    if opening and all(order[0].isdigit() and float(order) > 1 for order in opening):
        raise ValueError("its workout's first set is unreadable or cut off. Mend the file, so that its sets start at 1")
    first = rows[0]
    minutes = first.minutes if first.seconds is None else round(first.seconds / 60, 2)
    at = given.zoned(first.start)
    yield event("workout.logged", given.user, at, id=f"strong-{at:%Y%m%d-%H%M%z}", minutes=minutes, exercises=exercises)


class Serving(Item):
    day: date = Field(alias="Day")
    clock: time | None = Field(None, alias="Time")
    meal: Text = Field("", alias="Group")
    name: Text = Field(alias="Food Name")
    kcal: Amount | None = Field(alias="Energy (kcal)")
    protein: Amount | None = Field(None, alias="Protein (g)")
    carbs: Amount | None = Field(None, alias="Carbs (g)")
    fat: Amount | None = Field(None, alias="Fat (g)")

    @property
    def at(self) -> datetime:
        return datetime.combine(self.day, self.clock or NOON).replace(second=0, microsecond=0)

    def identity(self) -> tuple[object, ...]:
        return self.at, self.meal.casefold(), self.name.casefold()


@source("cronometer", key=Serving.identity, replaces={"food.logged": "food.deleted"})
def cronometer(servings: list[Serving], given: Import) -> Events:
    """Logs the servings that share a time, meal and food. Each one's id has its number, as nothing else is unique."""
    for number, serving in enumerate(servings):
        at, food = given.zoned(serving.at), serving.model_dump(exclude={"day", "clock", "meal"})
        yield event("food.logged", given.user, at, id=stable_id(at, serving.identity(), number), **food)
