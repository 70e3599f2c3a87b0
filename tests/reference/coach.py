"""The `coach` spec as its description reads: sort the events, apply them to dicts, and scan those for each figure."""

from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from math import fsum
from statistics import mean, median
from zoneinfo import ZoneInfo

from tests.reference import packer
from tests.reference.packer import Section, cap_items, drop_field, drop_items, drop_section, tighten
from tests.reference.study import _chars, _in_order, _only

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
NUTRIENTS = ("kcal", "protein", "carbs", "fat")
SIGNALS = ("sleep_minutes", "resting_hr", "hrv", "steps")
PRIVATE_PROFILE = ("age", "weight_kg", "diet", "target_kcal")
PERSONAL = (
    *("history", "programming", "recovery", "recent_workouts", "measurements", "check_ins", "progress_metrics"),
    *("recent_actions", "food_entries", "water", "fasting", "supplements"),
)
TOPICS = {
    "default": (),
    "nutrition": ("programming", "recovery", "recent_workouts"),
    "training": ("food_entries", "water", "fasting", "supplements"),
}
LADDER = [
    tighten("recipes", "ingredients", max_items=4),
    tighten("presets", "items", max_items=4),
    cap_items("food_entries", 20),
    cap_items("recent_actions", 10),
    tighten("progress_metrics", "entries", max_items=5),
    cap_items("measurements", 10),
    cap_items("memories", 20),
    tighten("programming", "lifts", max_items=4),
    drop_field("recovery", "signals"),
    cap_items("recent_workouts", 10),
    cap_items("check_ins", 7),
    drop_section("water", "fasting", "supplements"),
    drop_field("recipes", "ingredients"),
    drop_field("presets", "items"),
    *map(drop_section, ("recent_actions", "progress_metrics", "measurements", "check_ins", "food_entries", "history")),
    *map(drop_section, ("recent_workouts", "programming", "recovery", "memories")),
    drop_items("memories", tier=1),
]


def states(events, now, name="default"):
    """Returns every body that the ladder passes through, for one user's events."""
    user = _User(events, now)
    sections, names = user.sections(), TOPICS[name]
    if user.profile.get("personalized") is False:
        names = [*(f"profile.{field}" for field in PRIVATE_PROFILE), *PERSONAL, *(f"today.{n}" for n in NUTRIENTS)]
    return packer.states(sections, LADDER, packer.withhold(sections, names))


def _is_typed(data):
    return data.get("source", "coach").lower() in ("user", "manual", "onboarding")


def _is_safety(data):
    return data.get("category", "").lower() in ("injury", "safety", "medical", "allergy", "constraint")


def _visible(layers):
    """What the user typed, if they never gave it a category, takes that of the safety fact that it hides."""
    note, fact = layers[max(layers)], layers.get(1)
    if fact and "category" not in note:
        return note | {"category": fact["category"], "number": max(note["number"], fact["number"])}
    return note


def _time(entry):
    return datetime.fromisoformat(entry["at"])


class _User:
    def __init__(self, events, now):
        self.profile, self.routine, self.health, self.notes, self.kept = {}, {}, {}, {}, {}
        for number, event in enumerate(_in_order(events)):
            at = datetime.fromisoformat(event["time"]).astimezone(UTC).isoformat().replace("+00:00", "Z")
            self._apply(*event["type"].split("."), event["data"], at, number)
        self.zone = ZoneInfo(self.profile.get("timezone") or "UTC")
        self.today = now.astimezone(self.zone).date()

    def _apply(self, noun, verb, data, at, number):
        if noun == "profile":
            self.profile |= data
        elif noun == "routine":
            self.routine[data["day"]] = data["preset_id"]
        elif noun == "health":
            self.health.setdefault(date.fromisoformat(data["date"]), {}).update(data)
        elif noun == "memory":
            key = data["key"].strip().lower()
            if verb == "saved":
                layer = 2 if _is_typed(data) else 1 if _is_safety(data) else 0
                layers = self.notes.setdefault(key, {})
                kept = _only(layers.get(2, {}), "category") if layer == 2 else {}
                layers[layer] = kept | data | {"key": key, "number": number}
            elif _is_typed(data):
                self.notes.pop(key, None)
            else:
                self.notes.get(key, {}).pop(0, None)
        else:
            rows, key = self.kept.setdefault(noun, {}), data.get("id", number)
            rows.pop(key, None)
            if verb != "deleted":
                rows[key] = data | {"at": at}

    def newest(self, noun, *fields):
        return [_only(row, *fields) for row in reversed(self.kept.get(noun, {}).values())]

    def by_id(self, noun, *fields):
        return sorted(self.newest(noun, "id", *fields), key=lambda row: row["id"])

    def days(self, noun, count):
        """Returns the rows of each of the last days that has any, oldest first."""
        days = {}
        for row in self.kept.get(noun, {}).values():
            day = _time(row).astimezone(self.zone).date()
            if 0 <= (self.today - day).days < count:
                days.setdefault(day, []).append(row)
        return dict(sorted(days.items()))

    def daily(self, noun, figure):
        return [{"date": str(day), **figure(rows)} for day, rows in reversed(self.days(noun, 14).items())]

    def sections(self):
        profile = _only(self.profile, "name", "timezone", "allergies", *PRIVATE_PROFILE)
        workout_caps = {"exercises": {"max_items": 12}, "exercises.sets": {"max_items": 10}}
        metrics = {}
        for entry in self.newest("metric", "name", "at", "value"):
            metrics.setdefault(entry.pop("name"), []).append(entry)
        return {
            "profile": Section(profile, caps=_chars(diet=500)),
            "goals": Section(self.by_id("goal", "title", "detail"), caps=_chars(detail=500)),
            "routine": Section(
                [{"day": day, "preset_id": self.routine[day], **self.name_on(day)} for day in self.planned()]
            ),
            "presets": Section(
                self.by_id("preset", "name", "items"),
                caps={"items": {"max_items": 12}, **_chars(**{"items.name": 100})},
            ),
            "recipes": Section(self.by_id("recipe", "name", "ingredients"), caps={"ingredients": {"max_items": 12}}),
            "memories": self.memories(),
            "history": Section(self.history()),
            "programming": Section(self.programming(), caps={"lifts": {"max_items": 8}}),
            "recovery": Section(self.recovery(), caps={"signals": {}}),
            "recent_workouts": Section(self.newest("workout", "id", "at", "exercises"), 30, workout_caps),
            "measurements": Section(self.newest("measurement", "at", "weight_kg", "waist_cm"), 30),
            "check_ins": Section(self.newest("checkin", "at", "mood", "note"), 14, _chars(note=500)),
            "progress_metrics": Section(
                [{"name": name, "entries": entries} for name, entries in metrics.items()],
                20,
                {"entries": {"max_items": 14}},
            ),
            "recent_actions": Section(self.newest("action", "at", "action"), 30, _chars(action=100)),
            "food_entries": Section(self.newest("food", "id", "at", "name", *NUTRIENTS), 60, _chars(name=100)),
            "water": Section(self.daily("water", lambda rows: {"ml": sum(row["ml"] for row in rows)})),
            "fasting": Section(self.daily("fast", lambda rows: {"hours": sum(row["hours"] for row in rows)})),
            "supplements": Section(
                self.daily("supplement", lambda rows: {"taken": [row["name"] for row in rows]}),
                caps={"taken": {"max_items": 12, "max_chars": 100}},
            ),
            "today": Section(self.plan()),
        }

    def planned(self):
        return [day for day in WEEKDAYS if day in self.routine]

    def name_on(self, weekday):
        return _only(self.kept.get("preset", {}).get(self.routine[weekday], {}), "name")

    def plan(self):
        plan, weekday = {"date": str(self.today)}, WEEKDAYS[self.today.weekday()]
        if weekday in self.routine:
            plan["preset"] = {"id": self.routine[weekday], **self.name_on(weekday)}
        eaten = self.days("food", 1).get(self.today, [])
        return plan | _only({name: _total(eaten, name) for name in NUTRIENTS}, *NUTRIENTS)

    def memories(self):
        visible = [_visible(layers) for layers in self.notes.values() if layers]
        tiers = [0 if _is_safety(note) else 1 if _is_typed(note) else 2 for note in visible]
        ordered = sorted(zip(tiers, visible, strict=True), key=lambda pair: (pair[0], -pair[1]["number"]))
        pinned = (tiers.count(0), tiers.count(1))
        notes = [_only(note, "key", "value", "category") for _, note in ordered]
        return Section(notes, max(40, sum(pinned)), _chars(value=500), pinned)

    def history(self):
        months = []
        for back in range(6):
            year, month = divmod(self.today.year * 12 + self.today.month - 1 - back, 12)
            label = f"{year}-{month + 1:02}"
            trained, eaten, measured = (
                [rows for day, rows in self.days(noun, 999).items() if str(day).startswith(label)]
                for noun in ("workout", "food", "measurement")
            )
            weights = [row["weight_kg"] for rows in measured for row in rows if "weight_kg" in row]
            kcal = [total for rows in eaten if (total := _total(rows, "kcal")) is not None]
            figures = {"month": label, "sessions": sum(map(len, trained))}
            figures |= {"sets": sum(len(_working_sets(rows)) for rows in trained)}
            figures |= {"mean_daily_kcal": round(mean(kcal))} if kcal else {}
            figures |= {"first_weight_kg": weights[0], "last_weight_kg": weights[-1]} if weights else {}
            months += [figures] if trained or eaten or weights else []
        return months

    def programming(self):
        weeks, maxima = {}, {}
        for day, workouts in self.days("workout", 84).items():
            start = max(day - timedelta(day.weekday()), self.today - timedelta(83))
            weeks[start] = weeks.get(start, 0) + len(_working_sets(workouts))
            for name, done in _working_sets(workouts):
                if done.get("weight") and done.get("reps"):
                    weight, reps = done["weight"], min(done["reps"], 12)
                    estimate = (weight * (1 + reps / 30) + weight * 36 / (37 - reps)) / 2
                    maxima.setdefault(name, {})[day] = max(maxima.get(name, {}).get(day, 0), estimate)
        if not weeks:
            return None
        lifts = [_lift(name, list(by_day.values())) for name, by_day in sorted(maxima.items())]
        stuck = sum(lift["trend"] in ("stalled", "regressing") for lift in lifts)
        compromised = (self.recovery() or {}).get("status") == "compromised"
        reason = f"{stuck} of {len(lifts)} lifts stuck after {len(weeks)} trained weeks"
        reason += ", and recovery is compromised." if compromised else "."
        return {
            "weekly_sets": [{"start": str(start), "sets": sets} for start, sets in reversed(weeks.items())],
            "deload": {
                "recommended": len(weeks) >= 3 and stuck + compromised >= 2,
                "reason": reason if len(weeks) >= 3 else "Fewer than 3 trained weeks.",
            },
            "lifts": sorted(lifts, key=lambda lift: -lift["sessions"]),
        }

    def recovery(self):
        window = [self.health[day] for day in sorted(self.health) if 0 <= (self.today - day).days < 28]
        signals, notes = [], []
        for name in SIGNALS:
            if values := [Fraction(day[name]) for day in window if day.get(name) is not None]:
                recent, baseline = mean(values[-3:]), median(values)
                signals.append({"name": name, "readings": len(values), "recent": round(float(recent), 1)})
                if len(values) >= 7:
                    signals[-1]["baseline"] = round(float(baseline), 1)
                    notes += [] if name == "steps" else [_note(name, recent, baseline)]
        said = [note for note in notes if note]
        status = "unknown" if not notes else "ready" if not said else "steady" if len(said) == 1 else "compromised"
        return {"status": status, "notes": said, "signals": signals} if signals else None


def _total(rows, name):
    amounts = [row[name] for row in rows if name in row]
    return round(fsum(amounts), 2) if amounts else None


def _working_sets(workouts):
    exercises = [exercise for workout in workouts for exercise in workout["exercises"]]
    return [(exercise["name"], done) for exercise in exercises for done in exercise["sets"] if not done.get("warmup")]


def _lift(name, maxima):
    trend = "stalled"
    if len(maxima) < 3:
        trend = "new"
    elif max(maxima[-3:]) > 1.015 * max(maxima[: max(len(maxima) - 3, 1)]):
        trend = "progressing"
    elif maxima[-1] < 0.985 * max(maxima):
        trend = "regressing"
    best, latest = round(max(maxima), 1), round(maxima[-1], 1)
    return {"name": name, "trend": trend, "sessions": len(maxima), "best_1rm": best, "latest_1rm": latest}


def _note(name, recent, baseline):
    percent = 100 * (recent - baseline) / baseline
    if name == "sleep_minutes" and baseline - recent >= 45:
        return f"Sleep is down {float(baseline - recent):.0f} minutes."
    if name == "sleep_minutes" and recent < 360:
        return "Sleep is under 6 hours."
    if name == "resting_hr" and percent >= 5:
        return f"Resting heart rate is up {float(percent):.0f}%."
    if name == "hrv" and percent <= -10:
        return f"HRV is down {float(-percent):.0f}%."
    return None
