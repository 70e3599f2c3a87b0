"""A fitness coach's spec. The ladder never cuts a preset's or recipe's id, as the model would invent a missing one."""

from daypack import CapItems, CapList, DropField, DropItems, DropSection, Is, Spec, Withhold
from daypack.specs.coach.calendar import history, today
from daypack.specs.coach.food import fasting, food_entries, supplements, water
from daypack.specs.coach.identity import goals, presets, profile, recipes, routine
from daypack.specs.coach.logs import check_ins, measurements, progress_metrics, recent_actions
from daypack.specs.coach.memories import memories
from daypack.specs.coach.recovery import recovery
from daypack.specs.coach.sources import cronometer, fitbit, strong
from daypack.specs.coach.training import programming, recent_workouts

PERSONAL = (
    history,
    programming,
    recovery,
    recent_workouts,
    measurements,
    check_ins,
    progress_metrics,
    recent_actions,
    food_entries,
    water,
    fasting,
    supplements,
)

spec = Spec(
    "coach",
    budget=60_000,
    # The stable sections come first, for providers' prompt caches.
    sections=[profile, goals, routine, presets, recipes, memories, *PERSONAL, today],
    timezone="profile.timezone",
    sources=[fitbit, strong, cronometer],
    privacy=[
        Withhold(PERSONAL, profile.all_but("name", "timezone", "allergies"), when=Is(profile, personalized=False)),
    ],
    packets={
        "nutrition": Withhold(programming, recovery, recent_workouts),
        "training": Withhold(food_entries, water, fasting, supplements),
    },
    ladder=[
        CapList(recipes, "ingredients", to=4, why="a few ingredients tell recipes apart"),
        CapList(presets, "items", to=4, why="a few exercises tell presets apart"),
        CapItems(food_entries, to=20, why="today and history keep the totals"),
        CapItems(recent_actions, to=10, why="older actions are rarely referred to"),
        CapList(progress_metrics, "entries", to=5, why="five entries still show a trend"),
        CapItems(measurements, to=10, why="history keeps each month's weights"),
        CapItems(memories, to=20, why="older notes are the likeliest to be stale"),
        CapList(programming, "lifts", to=4, why="the verdict and the weekly sets stay"),
        DropField(recovery, "signals", why="the notes say what the signals mean"),
        CapItems(recent_workouts, to=10, why="programming sums up the older ones"),
        CapItems(check_ins, to=7, why="a week shows how things are going"),
        DropSection(water, fasting, supplements, why="they seldom change the advice"),
        DropField(recipes, "ingredients", why="the id and name are enough to act on"),
        DropField(presets, "items", why="the id and name are enough to act on"),
        DropSection(recent_actions, why="the conversation holds the latest ones"),
        DropSection(progress_metrics, why="they are the least tied to today's advice"),
        DropSection(measurements, why="history still has the trend"),
        DropSection(check_ins, why="the user can say how they feel"),
        DropSection(food_entries, why="today still has the totals"),
        DropSection(history, why="the present matters more than past months"),
        DropSection(recent_workouts, why="programming still has the verdict"),
        DropSection(programming, why="recovery bears more on safety"),
        DropSection(recovery, why="it is the last of the logs"),
        DropSection(memories, why="the coach's own notes go before anything that the user typed"),
        DropItems(memories, pinned="typed", why="last of all, and never the safety facts"),
    ],
)
