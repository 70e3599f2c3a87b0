"""A generated athlete with forty presets, thirty recipes and daily logs."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

USER = "demo-athlete"

TypeAndData = tuple[str, dict[str, Any]]

_LIFTS = ("Squat", "Bench press", "Deadlift", "Overhead press", "Row", "Front squat", "Curl", "Dip", "Lunge", "Shrug")
_FOODS = ("Oats", "Eggs", "Chicken", "Rice", "Lentils", "Salmon", "Yoghurt", "Banana", "Tofu", "Spinach", "Bread")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def events(now: datetime, user: str = USER, days: int = 365, seed: int = 1) -> Iterator[dict[str, Any]]:
    random = Random(seed)
    for age in range(days, -1, -1):
        start = now - timedelta(days=age, minutes=200)
        logged = _set_up(random) if age == days else one_day(random, start)
        for number, (event_type, data) in enumerate(logged):
            time = start + timedelta(minutes=number)
            yield {"id": f"{time:%F}-{age}-{number}", "type": event_type, "subject": user, "time": time, "data": data}


def inputs() -> dict[str, Any]:
    return {}


def _set_up(random: Random) -> Iterator[TypeAndData]:
    body = {"height_cm": 172, "weight_kg": 70, "target_kcal": 2400}
    yield "profile.updated", {"name": "Demo athlete", "timezone": "Europe/Lisbon", "allergies": ["peanuts"], **body}
    yield "goal.saved", {"id": "goal-1", "title": "Squat 120 kg", "tasks": ["Train four days a week", "Sleep more"]}
    yield "memory.saved", {"key": "left knee", "value": "No deep lunges since an operation", "category": "injury"}
    yield "memory.saved", {"key": "mornings", "value": "I can only train before work", "source": "user"}
    for number in range(40):
        items = [{"name": lift, "sets": 3, "reps": 8} for lift in random.sample(_LIFTS, 7)]
        yield "preset.saved", {"id": f"preset-{number:02}", "name": f"{items[0]['name']} day {number}", "items": items}
    for number in range(30):
        foods = [{"name": food, "grams": random.randrange(20, 200)} for food in random.sample(_FOODS, 9)]
        name = f"{foods[0]['name']} bowl {number}"
        yield "recipe.saved", {"id": f"recipe-{number:02}", "name": name, "ingredients": foods}
    for number, day in enumerate(_WEEKDAYS):
        yield "routine.set", {"day": day, "preset_id": f"preset-{number:02}"}


def one_day(random: Random, start: datetime) -> Iterator[TypeAndData]:
    day, number = f"{start:%F}", start.toordinal()
    sleep, pulse = random.randrange(380, 500), random.randrange(52, 58)
    yield "health.recorded", {"date": day, "sleep_minutes": sleep, "resting_hr": pulse, "hrv": random.randrange(55, 70)}
    for meal in range(4):
        macros = {name: random.randrange(10, 70) for name in ("protein", "carbs", "fat")}
        food = {"id": f"{day}-{meal}", "name": random.choice(_FOODS), "kcal": random.randrange(400, 800)}
        yield "food.logged", food | macros
    yield "water.logged", {"ml": random.randrange(1500, 3000)}
    yield "supplement.logged", {"name": "Creatine", "dose": "5 g"}
    yield "checkin.logged", {"mood": random.randint(5, 9), "energy": random.randint(4, 9), "note": "Felt steady today."}
    yield "action.recorded", {"action": "Logged a meal", "detail": f"Added {random.choice(_FOODS).lower()} to lunch."}
    if number % 2:
        exercises = [
            {"name": lift, "sets": [{"reps": random.randint(5, 8), "weight": random.randrange(60, 80)}] * 4}
            for lift in random.sample(_LIFTS, 5)
        ]
        yield "workout.logged", {"id": day, "minutes": random.randrange(40, 80), "exercises": exercises}
    if number % 3 == 0:
        yield "measurement.logged", {"weight_kg": round(random.uniform(69, 72), 1)}
        yield "metric.recorded", {"name": random.choice(("Plank", "Hang", "Wall sit")), "value": 60, "unit": "s"}
        yield "memory.saved", {"key": f"note {day}", "value": f"Asked for more ways to cook {random.choice(_FOODS)}."}
    if number % 7 == 0:
        yield "fast.logged", {"hours": 16}
