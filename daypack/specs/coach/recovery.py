"""How recovered the user is, from 28 days of health readings."""

import datetime
from statistics import fmean, median
from typing import Annotated, Literal, get_args

from pydantic import Field

from daypack import Bucket, Collection, Item, Views, buckets, derived
from daypack.specs.coach.values import Amount, Label

READINGS_FOR_A_BASELINE = 7
RECENT_READINGS = 3

SignalName = Literal["sleep_minutes", "resting_hr", "hrv", "steps"]
Status = Literal["ready", "steady", "compromised", "unknown"]


class Readings(Item):
    steps: Amount | None = None
    sleep_minutes: Amount | None = None
    resting_hr: Amount | None = None
    hrv: Amount | None = None


class Health(Readings):
    date: datetime.date


class Signal(Item):
    name: SignalName
    readings: int
    recent: float
    baseline: float | None = None


class Recovery(Item):
    status: Status
    notes: Annotated[list[Label], Field(max_length=3)]
    signals: Annotated[list[Signal], Field(max_length=4)]


health = Collection("health", Health, key="date", patch_on="health.recorded", show=1)


@buckets("health_days", per="day", last=28, of=[health])
def health_days(day: Bucket) -> Readings | None:
    readings = day[health][0].model_dump(include=set(Readings.model_fields), exclude_none=True)
    return Readings(**readings) if readings else None


@derived("recovery", needs=[health_days])
def recovery(views: Views) -> Recovery | None:
    days = views.days(health_days).values()
    if not days:
        return None
    signals, verdicts = [], []
    for name in get_args(SignalName):
        if values := [value for day in days if (value := getattr(day, name)) is not None]:
            recent = fmean(values[-RECENT_READINGS:])
            baseline = median(values) if len(values) >= READINGS_FOR_A_BASELINE else None
            shown = None if baseline is None else round(baseline, 1)
            signals.append(Signal(name=name, readings=len(values), recent=round(recent, 1), baseline=shown))
            if baseline is not None and name != "steps":
                verdicts.append(note_on(name, recent, baseline))
    notes = [note for note in verdicts if note]
    statuses: tuple[Status, ...] = ("ready", "steady", "compromised", "compromised")
    return Recovery(status=statuses[len(notes)] if verdicts else "unknown", notes=notes, signals=signals)


def note_on(name: str, recent: float, baseline: float) -> str | None:
    # Rounded, so that a figure exactly on a threshold is not decided by floating point.
    change = round(recent - baseline, 9)
    percent = round(100 * change / baseline, 6) if baseline else 0
    if name == "sleep_minutes" and change <= -45:
        return f"Sleep is down {-change:.0f} minutes."
    if name == "sleep_minutes" and round(recent, 9) < 6 * 60:
        return "Sleep is under 6 hours."
    if name == "resting_hr" and percent >= 5:
        return f"Resting heart rate is up {percent:.0f}%."
    if name == "hrv" and percent <= -10:
        return f"HRV is down {-percent:.0f}%."
    return None
