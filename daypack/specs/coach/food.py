"""Food, water, fasts and supplements."""

import datetime
from math import fsum
from typing import Annotated

from daypack import Bucket, Collection, EventTime, First, Id, Item, buckets
from daypack.specs.coach.values import HISTORY_DAYS, Amount, Label


class Food(Item):
    id: Id
    at: EventTime
    name: Label
    kcal: Amount | None = None
    protein: Amount | None = None
    carbs: Amount | None = None
    fat: Amount | None = None


class Nutrients(Item):
    kcal: float | None = None
    protein: float | None = None
    carbs: float | None = None
    fat: float | None = None


class Drink(Item):
    at: EventTime
    ml: Amount


class Fast(Item):
    at: EventTime
    hours: Amount


class Supplement(Item):
    at: EventTime
    name: Label
    dose: Label | None = None


class WaterDay(Item):
    date: datetime.date
    ml: int


class FastingDay(Item):
    date: datetime.date
    hours: float


class SupplementDay(Item):
    date: datetime.date
    taken: Annotated[list[Label], First(12)]


food_entries = Collection("food_entries", Food, key="id", put_on="food.logged", delete_on="food.deleted", show=60)
drinks = Collection("drinks", Drink, put_on="water.logged", show=1)
fasts = Collection("fasts", Fast, put_on="fast.logged", show=1)
doses = Collection("doses", Supplement, put_on="supplement.logged", show=1)


@buckets("food_days", per="day", last=HISTORY_DAYS, of=[food_entries])
def food_days(day: Bucket) -> Nutrients:
    def total(nutrient: str) -> float | None:
        amounts = [amount for food in day[food_entries] if (amount := getattr(food, nutrient)) is not None]
        return round(fsum(amounts), 2) if amounts else None

    return Nutrients(kcal=total("kcal"), protein=total("protein"), carbs=total("carbs"), fat=total("fat"))


@buckets("water", per="day", last=14, of=[drinks])
def water(day: Bucket) -> WaterDay:
    return WaterDay(date=day.start, ml=round(fsum(drink.ml for drink in day[drinks])))


@buckets("fasting", per="day", last=14, of=[fasts])
def fasting(day: Bucket) -> FastingDay:
    return FastingDay(date=day.start, hours=round(fsum(fast.hours for fast in day[fasts]), 1))


@buckets("supplements", per="day", last=14, of=[doses])
def supplements(day: Bucket) -> SupplementDay:
    taken = [f"{dose.name}, {dose.dose}" if dose.dose else dose.name for dose in day[doses]]
    return SupplementDay(date=day.start, taken=taken)
