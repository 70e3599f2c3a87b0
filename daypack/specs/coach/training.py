"""Workouts, and what 84 days of them say about each lift."""

from collections import Counter
from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field

from daypack import Bucket, Collection, EventTime, First, Id, Item, Views, buckets, derived
from daypack.specs.coach.recovery import recovery
from daypack.specs.coach.values import HISTORY_DAYS, Amount, Label, Note, Whole

WINDOW_DAYS = 84
MAX_COUNTED_REPS = 12
MARGIN = 0.015
WEEKS_BEFORE_A_DELOAD = 3

Trend = Literal["new", "progressing", "regressing", "stalled"]


class Set(Item):
    reps: Whole | None = None
    weight: Amount | None = None
    warmup: bool | None = None


class Exercise(Item):
    name: Label
    sets: Annotated[list[Set], First(10)] = []


class Workout(Item):
    id: Id
    at: EventTime
    minutes: Amount | None = None
    exercises: Annotated[list[Exercise], First(12)]


class Best(Item):
    name: Label
    one_rep_max: float


class TrainingDay(Item):
    sessions: int
    sets: int
    bests: Annotated[list[Best], Field(max_length=1000)]


class Week(Item):
    start: date
    sets: int


class Deload(Item):
    recommended: bool
    reason: Note


class Lift(Item):
    name: Label
    trend: Trend
    sessions: int
    best_1rm: float
    latest_1rm: float


class Programming(Item):
    weekly_sets: Annotated[list[Week], Field(max_length=13)]
    deload: Deload
    lifts: Annotated[list[Lift], First(8)]


recent_workouts = Collection(
    "recent_workouts", Workout, key="id", put_on="workout.logged", delete_on="workout.deleted", show=30
)


def one_rep_max(weight: float, reps: int) -> float:
    """Estimates the most that could be lifted once, from one set, as the mean of Epley's and Brzycki's formulas."""
    reps = min(reps, MAX_COUNTED_REPS)
    return (weight * (1 + reps / 30) + weight * 36 / (37 - reps)) / 2


@buckets("training_days", per="day", last=HISTORY_DAYS, of=[recent_workouts])
def training_days(day: Bucket) -> TrainingDay:
    exercises = [exercise for workout in day[recent_workouts] for exercise in workout.exercises]
    working = [(exercise.name.strip(), done) for exercise in exercises for done in exercise.sets if not done.warmup]
    estimates = sorted(
        (one_rep_max(done.weight, done.reps), name) for name, done in working if done.weight and done.reps
    )
    bests = {name.casefold(): Best(name=name, one_rep_max=estimate) for estimate, name in estimates}
    return TrainingDay(sessions=len(day[recent_workouts]), sets=len(working), bests=list(bests.values()))


@derived("programming", needs=[training_days, recovery])
def programming(views: Views) -> Programming | None:
    days = views.days(training_days, WINDOW_DAYS)
    if not days:
        return None
    first_day = views.today - timedelta(WINDOW_DAYS - 1)
    weekly_sets: Counter[date] = Counter()
    by_lift: dict[str, list[Best]] = {}
    for day, trained in days.items():
        weekly_sets[max(day - timedelta(day.weekday()), first_day)] += trained.sets
        for best in trained.bests:
            by_lift.setdefault(best.name.casefold(), []).append(best)
    lifts = sorted(map(lift_from, by_lift.values()), key=lambda lift: (-lift.sessions, lift.name))
    recovered = views.one(recovery)
    return Programming(
        weekly_sets=[Week(start=start, sets=sets) for start, sets in reversed(weekly_sets.items())],
        deload=deload_for(len(weekly_sets), lifts, recovered is not None and recovered.status == "compromised"),
        lifts=lifts,
    )


def lift_from(sessions: list[Best]) -> Lift:
    estimates = [session.one_rep_max for session in sessions]
    best, latest = round(max(estimates), 1), round(estimates[-1], 1)
    return Lift(
        name=sessions[-1].name, trend=trend_of(estimates), sessions=len(sessions), best_1rm=best, latest_1rm=latest
    )


def trend_of(estimates: list[float]) -> Trend:
    if len(estimates) < 3:
        return "new"
    earlier = estimates[:-3] or estimates[:1]  # With just three sessions, the first is the one to beat.
    # Rounded, so that a figure exactly on a threshold is not decided by floating point.
    if round(max(estimates[-3:]) / max(earlier) - 1, 9) > MARGIN:
        return "progressing"
    return "regressing" if round(1 - estimates[-1] / max(estimates), 9) > MARGIN else "stalled"


def deload_for(trained_weeks: int, lifts: list[Lift], compromised: bool) -> Deload:
    if trained_weeks < WEEKS_BEFORE_A_DELOAD:
        return Deload(recommended=False, reason=f"Fewer than {WEEKS_BEFORE_A_DELOAD} trained weeks.")
    stuck = sum(lift.trend in ("stalled", "regressing") for lift in lifts)
    reason = f"{stuck} of {len(lifts)} lifts stuck after {trained_weeks} trained weeks"
    return Deload(
        recommended=stuck >= (1 if compromised else 2),
        reason=f"{reason}, and recovery is compromised." if compromised else f"{reason}.",
    )
