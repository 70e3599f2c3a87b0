"""The coach's rules, one at a time. Figures are worked out in the comments."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from daypack import BadEvents, BadRequest, FloorError
from daypack.specs.coach import spec
from daypack.testing import event, packet_from

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)  # A Tuesday.


def packet(events, now=NOW, **options):
    return packet_from(spec, events, now=now, **options).data


def ago(days=0, seconds=0):
    return NOW - timedelta(days, seconds)


def zone(name, time="2025-01-01T00:00:00Z"):
    return event("profile.updated", time, timezone=name)


def food(time, kcal):
    return event("food.logged", time, id=f"f{kcal}", name="Rice", kcal=kcal)


def lifted(days_ago, name="Squat", weight=100, reps=5, **done):
    exercises = [{"name": name, "sets": [{"reps": reps, "weight": weight, **done}]}]
    return event("workout.logged", ago(days_ago), id=f"{name}{days_ago}-{weight}", exercises=exercises)


def health(**signals):
    """Each signal's last reading is today's."""
    return [
        event("health.recorded", date=str(ago(age).date()), **{name: value})
        for name, values in signals.items()
        for age, value in enumerate(reversed(values))
    ]


def saved(value, key="knee", **data):
    return event("memory.saved", key=key, value=value, **data)


def remembered(*events):
    return [note["value"] for note in packet(events)["memories"]]


def test_an_injury_saved_before_500_newer_notes_is_still_first():
    notes = [saved("Likes rice", f"note {number}") for number in range(500)]
    data = packet([saved("Torn", category="INJURY"), *notes, saved("Mornings only", "time", source="user")])
    assert [note["key"] for note in data["memories"][:3]] == ["knee", "time", "note 499"]
    assert data["truncated"] == [{"field": "memories", "shown": 40, "total": 502}]


def test_more_than_forty_memories_are_shown_if_more_are_pinned():
    data = packet([saved("Typed", f"key {number}", source="manual") for number in range(45)] + [saved("A note")])
    assert data["truncated"] == [{"field": "memories", "shown": 45, "total": 46}]


def test_what_the_user_typed_hides_a_safety_fact_which_hides_a_note():
    typed, fact, note = saved("typed", source="User"), saved("fact", " KNEE ", category="injury"), saved("note")
    assert remembered(typed, fact, note) == ["typed"]
    assert remembered(fact, note) == ["fact"]


def test_the_coachs_deletes_reach_only_its_notes_and_the_users_clear_every_layer():
    typed, fact, note = saved("typed", source="user"), saved("fact", category="injury"), saved("note")
    by_coach, by_user = event("memory.deleted", key="Knee"), event("memory.deleted", key="knee ", source="user")
    assert remembered(note, by_coach) == []
    assert remembered(fact, note, by_coach) == ["fact"]
    assert remembered(typed, by_coach) == ["typed"]
    assert remembered(typed, fact, note, by_user) == []
    assert remembered(typed, fact, by_user, note) == ["note"]


USERS_FACT, COACHS_FACT = {"source": "user", "category": "injury"}, {"category": "injury"}
TYPED, DELETED = {"source": "manual"}, None


@pytest.mark.parametrize(
    ("history", "value", "category"),
    [
        ([USERS_FACT, TYPED], "1", "injury"),
        ([USERS_FACT, TYPED | {"category": None}, TYPED | {"category": " "}], "2", "injury"),
        ([USERS_FACT, TYPED | {"category": "plans"}, TYPED], "2", "plans"),
        ([USERS_FACT, DELETED, TYPED], "2", None),
        ([COACHS_FACT, TYPED], "1", "injury"),
        ([TYPED, COACHS_FACT], "0", "injury"),
        ([COACHS_FACT, TYPED | {"category": "plans"}, COACHS_FACT], "1", "plans"),
        ([COACHS_FACT, DELETED, TYPED], "2", None),
        ([{"category": "plans"}, TYPED], "1", None),
    ],
)
def test_a_safety_fact_stays_one_until_the_user_gives_another_category_or_deletes_it(history, value, category):
    events = [
        event("memory.deleted", ago(9 - day), key="knee", source="user")
        if data is DELETED
        else event("memory.saved", ago(9 - day), key="knee", value=str(day) * 200, **data)
        for day, data in enumerate(history)
    ]
    expected = {"key": "knee", "value": value * 200} | ({"category": category} if category else {})
    for arrival in permutations(events):
        assert packet(arrival)["memories"] == [expected]
    tight = packet_from(spec, events, now=NOW).size - 1
    if category == "injury":
        with pytest.raises(FloorError):
            packet(events, budget=tight)
    else:
        assert packet(events, budget=tight)["truncated"] == [{"field": "memories", "shown": 0, "total": 1}]


def test_a_memorys_key_is_held_to_its_bound_after_it_is_lower_cased():
    longest = "İ" * 64  # Each becomes two characters.
    assert remembered(saved("note", longest), event("memory.deleted", key=longest)) == []
    with pytest.raises(BadEvents, match=r"data\.key"):
        remembered(saved("note", longest + "İ"))


@pytest.mark.parametrize("name", ["default", "nutrition", "training"])
@pytest.mark.parametrize("personalized", [True, False])
def test_a_section_that_was_always_empty_is_never_named(name, personalized):
    events = [event("profile.updated", personalized=personalized), saved("x" * 400)]
    whole = packet_from(spec, events, now=NOW, name=name)
    assert "withheld" not in whole.data and whole.cuts == []
    least = packet(events, name=name, budget=whole.size - 1)
    assert "withheld" not in least
    assert least["truncated"] == [{"field": "memories", "shown": 0, "total": 1}]


def test_the_routine_follows_a_presets_name_and_outlives_it():
    events = [event("routine.set", day="tue", preset_id="p"), event("preset.saved", id="p", name="Legs")]
    renamed = packet([*events, event("preset.saved", id="p", name="Lower body")])
    assert renamed["routine"] == [{"day": "tue", "preset_id": "p", "name": "Lower body"}]
    assert renamed["today"] == {"date": "2026-03-10", "preset": {"id": "p", "name": "Lower body"}}
    assert packet([*events, event("preset.deleted", id="p")])["routine"] == [{"day": "tue", "preset_id": "p"}]


@pytest.mark.parametrize(
    ("name", "day", "starts", "hours"),
    [
        (None, "2026-03-08", "2026-03-08T00:00:00Z", 24),
        ("Asia/Tokyo", "2026-03-08", "2026-03-07T15:00:00Z", 24),
        ("Asia/Kathmandu", "2026-03-08", "2026-03-07T18:15:00Z", 24),
        ("America/Los_Angeles", "2026-03-08", "2026-03-08T08:00:00Z", 23),
        ("America/Los_Angeles", "2025-11-02", "2025-11-02T07:00:00Z", 25),
        ("America/Havana", "2026-03-08", "2026-03-08T05:00:00Z", 23),  # This day has no midnight.
        ("America/Havana", "2025-11-02", "2025-11-02T04:00:00Z", 25),  # This one has two.
    ],
)
def test_today_runs_from_one_local_midnight_to_the_next(name, day, starts, hours):
    start, tick = datetime.fromisoformat(starts), timedelta(microseconds=1)
    end = start + timedelta(hours=hours)
    events = [zone(name), food(start - tick, 1), food(start, 20), food(end - tick, 300), food(end, 4000)]
    assert packet(events, end - tick)["today"] == {"date": day, "kcal": 320}
    assert packet(events, end)["today"]["kcal"] == 4000


def test_a_new_zone_moves_entries_to_other_days_and_months(embedded):
    late = "2026-02-28T20:00:00Z"  # In Tokyo it is March.
    with embedded.open(spec="coach") as pack:
        pack.publish([food(late, 500), event("water.logged", late, ml=300)])
        for age, name, day in ((3, "Asia/Tokyo", "2026-03-01"), (2, "America/Los_Angeles", "2026-02-28")):
            pack.publish(zone(name, ago(age)))
            data = pack.packet("user", now=NOW).data
            assert data["water"] == [{"date": day, "ml": 300}]
            assert data["history"] == [{"month": day[:7], "sessions": 0, "sets": 0, "mean_daily_kcal": 500}]


def test_a_backdated_or_deleted_entry_changes_its_own_day(embedded):
    with embedded.open(spec="coach") as pack:

        def kcal_after(one):
            pack.publish(one)
            data = pack.packet("user", now=NOW).data
            return data["today"].get("kcal"), [month["mean_daily_kcal"] for month in data["history"]]

        assert kcal_after(food(ago(0, 60), 600)) == (600, [600])
        assert kcal_after(food(ago(1), 200)) == (600, [400])
        assert kcal_after(food(ago(20), 100)) == (600, [400, 100])
        assert kcal_after(event("food.deleted", NOW, id="f600")) == (None, [200, 100])
        assert kcal_after(event("food.deleted", NOW, id="f100")) == (None, [200])


def test_each_window_ends_on_its_last_day_when_nothing_more_is_logged():
    events = [lifted(0), *health(hrv=[60]), event("water.logged", NOW, ml=300), food(NOW, 500)]
    events = [one | {"time": NOW} for one in events]
    for name, days in {"water": 14, "recovery": 28, "programming": 84, "history": 175}.items():  # To 1 September.
        assert packet(events, ago(1 - days))[name]
        assert not packet(events, ago(-days)).get(name)
    later = packet(events, ago(-31))
    assert (later["today"], len(later["food_entries"]), later["truncated"]) == ({"date": "2026-04-10"}, 1, [])


def test_days_after_now_are_outside_every_window_and_a_now_too_early_is_an_error(embedded):
    with embedded.open(spec="coach") as pack:
        pack.publish([event("water.logged", ago(age), ml=age) for age in range(30)])
        assert [day["ml"] for day in pack.packet("user", now=ago(3)).data["water"]] == list(range(3, 17))
        with pytest.raises(BadRequest, match="now: 2026-03-06 is too early"):
            pack.packet("user", now=ago(4))


def test_a_days_best_lift_comes_from_loaded_working_sets_counting_at_most_12_reps():
    sets = [lifted(1, weight=90, reps=20), lifted(1, weight=200, warmup=True), lifted(1, "Dip", weight=None)]
    programming = packet([*sets, lifted(0, " squat")])["programming"]
    # 90 for 12: Epley 126, Brzycki 129.6. 100 for 5: Epley 116.67, Brzycki 112.5.
    assert programming["lifts"] == [
        {"name": "squat", "trend": "new", "sessions": 2, "best_1rm": 127.8, "latest_1rm": 114.6}
    ]
    assert programming["weekly_sets"] == [{"start": "2026-03-09", "sets": 3}]


@pytest.mark.parametrize(
    ("weights", "trend"),
    [  # At the same reps, the estimate is in proportion to the weight.
        ((100, 200), "new"),
        ((100, 100, 101.5), "stalled"),
        ((100, 100, 101.6), "progressing"),
        ((100, 101.5, 100, 100), "stalled"),
        ((100, 101.6, 90, 90), "progressing"),
        ((90, 101.6, 101, 101, 101), "stalled"),
        ((100, 100, 100, 98.5), "stalled"),
        ((100, 100, 100, 98.4), "regressing"),
    ],
)
def test_a_lifts_trend_changes_just_past_one_and_a_half_percent(weights, trend):
    events = [lifted(len(weights) - at, weight=weight) for at, weight in enumerate(weights)]
    assert packet(events)["programming"]["lifts"][0]["trend"] == trend


@pytest.mark.parametrize(
    ("days_ago", "stuck", "compromised", "recommended"),
    [
        ((14, 7, 0), 2, False, True),
        ((8, 7, 0), 2, True, False),
        ((14, 7, 0), 1, False, False),
        ((14, 7, 0), 1, True, True),
        ((14, 7, 0), 0, True, False),
    ],
)
def test_a_deload_takes_three_weeks_and_two_stuck_lifts_or_one_if_compromised(
    days_ago, stuck, compromised, recommended
):
    events = [lifted(age, f"Stuck {number}") for age in days_ago for number in range(stuck)]
    events += [lifted(age, weight=100 - age) for age in days_ago]
    events += health(sleep_minutes=[300] * 7, hrv=[60] * 4 + [40] * 3) if compromised else []
    assert packet(events)["programming"]["deload"]["recommended"] is recommended


@pytest.mark.parametrize(
    ("signals", "status"),
    [  # The median is the first figure, and the recent mean the second.
        ({"sleep_minutes": (480, 436)}, "ready"),
        ({"sleep_minutes": (480, 435)}, "steady"),
        ({"sleep_minutes": (370, 360)}, "ready"),
        ({"sleep_minutes": (370, 359)}, "steady"),
        ({"sleep_minutes": (480, 300)}, "steady"),
        ({"resting_hr": (60, 62.9)}, "ready"),
        ({"resting_hr": (62, 65.1)}, "steady"),
        ({"hrv": (50, 45.1)}, "ready"),
        ({"hrv": (57, 51.3)}, "steady"),
        ({"hrv": (50, 45), "resting_hr": (60, 63)}, "compromised"),
        ({"hrv": (50, 45), "resting_hr": (60, 63), "sleep_minutes": (480, 300)}, "compromised"),
        ({"steps": (9000, 100)}, "unknown"),
    ],
)
def test_recovery_gains_a_note_at_each_threshold(signals, status):
    readings = {name: [usual] * 4 + [recent] * 3 for name, (usual, recent) in signals.items()}
    assert packet(health(**readings))["recovery"]["status"] == status


def test_six_readings_are_no_baseline():
    assert packet(health(sleep_minutes=[200] * 6))["recovery"] == {
        "status": "unknown",
        "notes": [],
        "signals": [{"name": "sleep_minutes", "readings": 6, "recent": 200}],
    }


def test_privacy_withholds_the_logs_and_all_that_comes_of_them_even_after_an_open_read():
    profile = event("profile.updated", ago(1), name="Ada", allergies=["nuts"], weight_kg=61)
    events = [profile, food(NOW, 777), lifted(0), *health(hrv=[60])]
    whole = packet(events)
    private = packet([*events, event("profile.updated", personalized=False)])
    assert private["profile"] == {"name": "Ada", "allergies": ["nuts"]}
    assert (private["today"], whole["today"]["kcal"]) == ({"date": "2026-03-10"}, 777)
    assert list(private) == [*list(whole)[:6], "today", "withheld", "truncated"]
    sections = ["history", "programming", "recovery", "recent_workouts", "food_entries"]
    assert private["withheld"] == ["profile.weight_kg", *sections, "today.kcal"]
    assert packet(events) == whole


def test_a_named_packet_withholds_the_other_topic_and_an_unknown_name_is_refused():
    events = [food(NOW, 777), lifted(0)]
    assert packet(events, name="nutrition")["withheld"] == ["programming", "recent_workouts"]
    training = packet(events, name="training")
    assert (training["withheld"], training["today"]["kcal"]) == (["food_entries"], 777)
    with pytest.raises(BadRequest, match="Choose from: default, nutrition, training"):
        packet(events, name="sleep")


def test_too_many_presets_for_the_budget_are_a_floor_error_that_names_them():
    with pytest.raises(FloorError) as raised:
        packet([event("preset.saved", id=f"p{number}", name="n" * 200) for number in range(300)])
    assert raised.value.parts["presets"] > 60_000
