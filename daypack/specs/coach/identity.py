"""The user's profile and goals, and the workout presets, recipes and weekly routine that the model refers to by id."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from daypack import EVERY, Collection, First, Hidden, Id, Item, Name, Record, TimeZone, Views, derived
from daypack.specs.coach.values import Amount, Label, Note, Whole

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS = get_args(Weekday)


class Profile(Item):
    name: Name | None = None
    timezone: TimeZone | None = None
    allergies: Annotated[list[Label], Field(max_length=50)] | None = None
    personalized: Annotated[bool, Hidden()] = True
    age: Whole | None = None
    sex: Label | None = None
    height_cm: Amount | None = None
    weight_kg: Amount | None = None
    diet: Note | None = None
    target_kcal: Amount | None = None
    target_protein: Amount | None = None
    target_carbs: Amount | None = None
    target_fat: Amount | None = None


class Goal(Item):
    id: Id
    title: Name
    detail: Note | None = None
    tasks: Annotated[list[Label], Field(max_length=50)] | None = None


class PresetItem(Item):
    name: Label
    sets: Whole | None = None
    reps: Whole | None = None


class Preset(Item):
    id: Id
    name: Name
    items: Annotated[list[PresetItem], First(12)] | None = None


class Ingredient(Item):
    name: Label
    grams: Amount | None = None


class Recipe(Item):
    id: Id
    name: Name
    ingredients: Annotated[list[Ingredient], First(12)] | None = None


class PlannedDay(Item):
    day: Weekday
    preset_id: Id


class RoutineDay(PlannedDay):
    name: Name | None = None


profile = Record("profile", Profile, patch_on="profile.updated", structural=True)
goals = Collection("goals", Goal, key="id", put_on="goal.saved", delete_on="goal.deleted", order="id", structural=True)
presets = Collection(
    "presets", Preset, key="id", put_on="preset.saved", delete_on="preset.deleted", order="id", show=EVERY
)
recipes = Collection(
    "recipes", Recipe, key="id", put_on="recipe.saved", delete_on="recipe.deleted", order="id", show=EVERY
)
planned_days = Collection("planned_days", PlannedDay, key="day", put_on="routine.set", show=7)


@derived("routine", needs=[planned_days, presets], show=7, structural=True)
def routine(views: Views) -> list[RoutineDay]:
    """Lists each planned weekday with its workout preset's current name, which is None if the preset was deleted."""
    days = []
    for planned in sorted(views[planned_days], key=lambda planned: WEEKDAYS.index(planned.day)):
        preset = views.get(presets, planned.preset_id)
        days.append(RoutineDay(day=planned.day, preset_id=planned.preset_id, name=preset.name if preset else None))
    return days
