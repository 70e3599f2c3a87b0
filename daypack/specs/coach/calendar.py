"""Today and the last months, in the user's time zone."""

import datetime
from statistics import fmean

from daypack import Bucket, Id, Item, Name, Views, buckets, derived
from daypack.specs.coach.food import Nutrients, food_days
from daypack.specs.coach.identity import WEEKDAYS, routine
from daypack.specs.coach.logs import weight_days
from daypack.specs.coach.training import training_days
from daypack.specs.coach.values import HISTORY_MONTHS


class Month(Item):
    month: Id
    sessions: int
    sets: int
    mean_daily_kcal: int | None = None
    first_weight_kg: float | None = None
    last_weight_kg: float | None = None


class PlannedPreset(Item):
    id: Id
    name: Name | None = None


class Plan(Item):
    date: datetime.date
    preset: PlannedPreset | None = None


class Today(Nutrients, Plan):
    pass


@buckets("history", per="month", last=HISTORY_MONTHS, of=[training_days, food_days, weight_days])
def history(month: Bucket) -> Month:
    """Summarises one month. `mean_daily_kcal` counts only the days on which calories were logged."""
    kcal = [day.kcal for day in month[food_days] if day.kcal is not None]
    weights = month[weight_days]
    return Month(
        month=f"{month.start:%Y-%m}",
        sessions=sum(day.sessions for day in month[training_days]),
        sets=sum(day.sets for day in month[training_days]),
        mean_daily_kcal=round(fmean(kcal)) if kcal else None,
        first_weight_kg=weights[0].first_kg if weights else None,
        last_weight_kg=weights[-1].last_kg if weights else None,
    )


@derived("today", needs=[routine, food_days], structural=True)
def today(views: Views) -> Today:
    planned = next((day for day in views[routine] if day.day == WEEKDAYS[views.today.weekday()]), None)
    eaten = views.days(food_days, 1).get(views.today, Nutrients())
    preset = PlannedPreset(id=planned.preset_id, name=planned.name) if planned else None
    return Today(date=views.today, preset=preset, **eaten.model_dump())
