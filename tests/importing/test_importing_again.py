"""A later export corrects and deletes the rows of earlier ones, and a cut one loses or doubles none."""

import re

import pytest

from daypack import BadEvents, BadRequest
from tests.support.fitness import CRONOMETER, SET, STEPS, STRONG, WEIGHTS, ZONE, load


@pytest.mark.parametrize(
    ("source", "file", "figures"),
    [
        ("strong", STRONG + SET.replace(b"75.0", b"%d"), lambda p: p["recent_workouts"][0]["exercises"][0]["sets"]),
        ("cronometer", CRONOMETER + b"2021-02-10,,Lunch,Egg,%d", lambda p: p["food_entries"]),
        ("fitbit", WEIGHTS + b"ada,2/10/2021 7:00:00 AM,%d", lambda p: p["measurements"]),
        ("fitbit", STEPS + b"ada,2/10/2021,%d", lambda p: p["recovery"]["signals"]),
    ],
)
def test_the_last_import_of_a_row_counts_even_if_it_goes_back_to_an_earlier_value(coach, source, file, figures):
    for value in (70, 90, 60, 80, 75, 65, 70):
        load(coach, source, file % value)
        [row] = figures(coach.packet("ada", now="2021-02-10T20:00:00Z").data)
        assert value in row.values()


EGG = b"2021-02-10,12:00,Lunch,Egg,70\n"
WEIGHT = b"ada,2/10/2021 7:00:00 AM,70\n"


def times(pack, section, user="ada"):
    return [row["at"][8:16] for row in pack.packet(user, now="2021-02-14T20:00:00Z").data[section]]


@pytest.mark.parametrize(
    ("source", "section", "file", "edit", "at"),
    [
        ("cronometer", "food_entries", CRONOMETER + EGG, (b"12:00", b"09:00"), ["10T11:00", "10T08:00"]),
        ("cronometer", "food_entries", CRONOMETER + EGG, (b"Lunch", b"Snacks"), ["10T11:00"] * 2),
        ("cronometer", "food_entries", CRONOMETER + EGG, (b"Egg", b"Tofu"), ["10T11:00"] * 2),
        ("strong", "recent_workouts", STRONG + SET, (b"16:46", b"15:00"), ["10T15:46", "10T14:00"]),
        ("fitbit", "measurements", WEIGHTS + WEIGHT, (b"7:00:00", b"6:00:00"), ["10T06:00", "10T05:00"]),
    ],
)
def test_a_row_whose_identity_is_corrected_counts_once_and_can_go_back(coach, source, section, file, edit, at):
    for version, shown in zip([file, file.replace(*edit)] * 2, at * 2, strict=True):
        load(coach, source, version, whole_days="2021-02-10..2021-02-10")
        assert times(coach, section) == [shown]


@pytest.mark.parametrize(
    ("source", "section", "file", "at"),
    [
        ("cronometer", "food_entries", CRONOMETER + EGG, ["10T12:00", "10T03:00", "10T17:00"]),
        ("strong", "recent_workouts", STRONG + SET, ["10T16:46", "10T07:46", "10T21:46"]),
        ("fitbit", "measurements", WEIGHTS + WEIGHT, ["10T07:00", "09T22:00", "10T12:00"]),
    ],
)
def test_another_time_zone_moves_rows_either_way(coach, source, section, file, at):
    for zone, shown in zip(["UTC", "Asia/Tokyo", "America/New_York"] * 2, at * 2, strict=True):
        load(coach, source, file, timezone=zone)
        assert times(coach, section) == [shown]


def eggs(*days):
    return CRONOMETER + b"".join(EGG.replace(b"02-10", b"02-%d" % day) for day in days)


@pytest.mark.parametrize(
    ("later", "left"),
    [
        (eggs(10, 12, 12), [12, 12, 10]),
        (eggs(12, 12, 10), [12, 12, 10]),
        (eggs(12, 12, 13), [13, 12, 12, 11, 10]),
        (eggs(11, 12, 12, 13), [13, 12, 12, 11, 10]),
        (eggs(13), [13, 12, 12, 11, 10]),
        (eggs(10) + eggs(12, 12), [12, 12, 11, 10]),
        (b'{"Day": "2021-02-11", "Food Name": "Tea", "Energy (kcal)": 1}', [12, 12, 11, 11, 10]),
    ],
    ids=[
        "a deleted row",
        "newest first",
        "the same meal again",
        "a rolling export",
        "other days",
        "two exports joined",
        "a JSON feed",
    ],
)
def test_an_export_deletes_only_what_it_shows_to_be_gone(coach, later, left):
    load(coach, "cronometer", eggs(10, 11, 12, 12))
    load(coach, "cronometer", later)
    assert [int(at[:2]) for at in times(coach, "food_entries")] == left


TEA = b"2021-02-10,16:00,Snacks,Tea,1\n"


@pytest.mark.parametrize(
    ("earlier", "later", "kept", "whole"),
    [
        (CRONOMETER + EGG, CRONOMETER + TEA, [10, 10], [10]),
        (eggs(9, 10), CRONOMETER + TEA + eggs(11).removeprefix(CRONOMETER), [11, 10, 10, 9], [11, 10, 9]),
        (eggs(10, 12, 13), eggs(11, 12, 13), [13, 12, 11, 10], [13, 12, 11]),
        (eggs(10, 11, 13), eggs(10, 11, 12), [13, 12, 11, 10], [12, 11, 10]),
    ],
    ids=["split", "split between two long files", "first row moved", "last row moved"],
)
def test_an_export_that_cannot_show_whether_a_row_is_gone_is_refused_until_told(coach, earlier, later, kept, whole):
    def days():
        return [int(at[:2]) for at in times(coach, "food_entries")]

    load(coach, "cronometer", earlier)
    end = coach.backend.end()
    with pytest.raises(BadRequest, match="--whole-days none") as refusal:
        load(coach, "cronometer", later)
    assert coach.backend.end() == end
    load(coach, "cronometer", later, whole_days="none")
    assert days() == kept
    for told in (re.search(r"--whole-days ([\d.-]+)", str(refusal.value))[1], None):
        load(coach, "cronometer", later, whole_days=told)
        assert days() == whole


@pytest.mark.parametrize(
    ("earlier", "later", "kept", "whole"),
    [
        (eggs(10, 11, 12, 12), eggs(10, 11, 12), [12, 12, 11, 10], [12, 11, 10]),
        (eggs(10, 10, 11), eggs(10, 11, 12), [12, 11, 10, 10], [12, 11, 10]),
        (eggs(10, 11, 11, 12), eggs(10, 11) + eggs(12), [12, 11, 11, 10], [12, 11, 10]),
        (eggs(10, 11, 12) + TEA, eggs(10, 12) + TEA, [12, 11, 10, 10], [12, 10, 10]),
    ],
    ids=["cut short", "starts in mid-day", "joined", "out of order"],
)
def test_an_overlapping_export_that_may_be_cut_loads_and_loses_nothing(coach, caplog, earlier, later, kept, whole):
    load(coach, "cronometer", earlier)
    load(coach, "cronometer", later)
    assert [int(at[:2]) for at in times(coach, "food_entries")] == kept
    load(coach, "cronometer", later, whole_days=re.search(r"--whole-days ([\d.-]+\d)", caplog.text)[1])
    assert [int(at[:2]) for at in times(coach, "food_entries")] == whole


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "the later one first"])
def test_two_pieces_that_overlap_within_a_day_count_each_row_once(coach, step):
    rows = [EGG.replace(b"Egg", b"Food %d" % number) for number in range(5)]
    for piece in [rows[:3], rows[2:]][::step]:
        load(coach, "cronometer", CRONOMETER + b"".join(piece))
    names = sorted(entry["name"] for entry in coach.packet("ada").data["food_entries"])
    assert names == [f"Food {number}" for number in range(5)]


@pytest.mark.parametrize("day", [10, 11, 12])
def test_a_row_that_is_renamed_on_any_day_of_an_export_is_replaced(coach, day):
    load(coach, "cronometer", eggs(10, 11, 12))
    row = eggs(day).removeprefix(CRONOMETER)
    load(coach, "cronometer", eggs(10, 11, 12).replace(row, row.replace(b"Egg", b"Tofu")))
    names = [entry["name"] for entry in coach.packet("ada").data["food_entries"]]
    assert names == ["Tofu" if at == day else "Egg" for at in (12, 11, 10)]


@pytest.mark.parametrize("stored", [1, 2, 3])
def test_an_import_that_stops_at_any_event_and_is_run_again_replaces_a_renamed_row(coach, monkeypatch, stored):
    def stop(entries):
        coach.backend.append(list(entries)[:stored]).result()
        raise KeyboardInterrupt

    load(coach, "cronometer", eggs(10, 11, 12))
    renamed = eggs(10, 11, 12).replace(b"Egg", b"Tofu", 1)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(coach.backend, "append_many", stop)
        load(coach, "cronometer", renamed)
    load(coach, "cronometer", renamed)
    assert [entry["name"] for entry in coach.packet("ada").data["food_entries"]] == ["Egg", "Egg", "Tofu"]


def test_an_export_that_starts_in_mid_day_and_has_a_new_row_there_loses_none(coach):
    later = eggs(11).removeprefix(CRONOMETER)
    load(coach, "cronometer", CRONOMETER + EGG + TEA + later)
    load(coach, "cronometer", CRONOMETER + TEA + TEA.replace(b"16:00,Snacks,Tea", b"17:00,Snacks,Fig") + later)
    assert [entry["name"] for entry in coach.packet("ada").data["food_entries"]] == ["Egg", "Fig", "Tea", "Egg"]


SMALL_EGG = EGG.replace(b",70", b",5")


@pytest.mark.parametrize("told", [None, "none"])
@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (EGG + TEA + SMALL_EGG, SMALL_EGG),
        (EGG + EGG + SMALL_EGG, EGG + SMALL_EGG),
        (EGG + TEA, SMALL_EGG),
        (EGG + TEA, TEA + SMALL_EGG),
        (TEA + SMALL_EGG, EGG + TEA),
    ],
    ids=["starts between them", "three of them", "split", "overlapping", "the later piece first"],
)
def test_a_cut_between_two_servings_of_one_food_overwrites_neither(coach, earlier, later, told):
    load(coach, "cronometer", CRONOMETER + earlier)
    end = coach.backend.end()
    with pytest.raises(BadRequest, match="would overwrite a row of 2021-02-10"):
        load(coach, "cronometer", CRONOMETER + later, whole_days=told)
    assert coach.backend.end() == end
    load(coach, "cronometer", CRONOMETER + EGG + TEA + SMALL_EGG, whole_days="2021-02-10..2021-02-10")
    assert coach.packet("ada", now="2021-02-10T20:00:00Z").data["today"]["kcal"] == 76


def test_servings_of_one_food_can_be_reordered_and_corrected(coach):
    for rows, kcal in [(EGG + TEA + SMALL_EGG, 76), (TEA + SMALL_EGG + EGG, 76), (TEA + EGG + EGG, 141)]:
        load(coach, "cronometer", CRONOMETER + rows)
        assert coach.packet("ada", now="2021-02-10T20:00:00Z").data["today"]["kcal"] == kcal


def test_a_file_that_stops_inside_a_number_is_refused_and_a_row_that_is_only_short_is_not(coach):
    file = STRONG.replace(b"\n", b",Notes\n") + SET.replace(b",8\n", b",12\n")
    load(coach, "strong", file)
    for cut in (1, 2, 3):
        with pytest.raises(BadEvents, match="has 7 cells, but the header has 8"):
            load(coach, "strong", file[:-cut])
    assert coach.packet("ada").data["recent_workouts"][0]["exercises"][0]["sets"] == [{"reps": 12, "weight": 75}]


def test_a_row_that_moves_to_the_end_of_its_day_is_never_doubled(coach):
    moved, later = TEA.replace(b"16:00", b"23:00"), eggs(11).removeprefix(CRONOMETER)
    load(coach, "cronometer", CRONOMETER + TEA + EGG + later)
    with pytest.raises(BadRequest, match="may have been edited, or the file cut off"):
        load(coach, "cronometer", CRONOMETER + EGG + moved)
    load(coach, "cronometer", CRONOMETER + EGG + moved + later)
    assert [entry["name"] for entry in coach.packet("ada").data["food_entries"]] == ["Egg", "Tea", "Egg"]


def test_an_exercise_that_is_renamed_in_the_last_workout_is_replaced(coach):
    last = SET.replace(b"2021-02-10", b"2021-02-11")
    for name in (b"Bench", b"Squat"):
        load(coach, "strong", STRONG + SET + last.replace(b"Bench", name))
    workouts = coach.packet("ada").data["recent_workouts"]
    assert [[exercise["name"] for exercise in each["exercises"]] for each in workouts] == [["Squat"], ["Bench"]]


def test_a_workout_that_is_cut_in_two_loses_no_set(coach):
    sets = [SET.replace(b",1,", b",%d," % order) for order in (1, 2, 3)]
    load(coach, "strong", STRONG + sets[0])
    with pytest.raises(BadEvents, match="first set is unreadable or cut off"):
        load(coach, "strong", STRONG + sets[1] + sets[2])
    load(coach, "strong", STRONG + b"".join(sets))
    for part in (sets[0] + sets[1], b"".join(sets).replace(b"Bench", b"Squat")):
        for told in (None, "none"):
            with pytest.raises(BadRequest, match="only part of a row of 2021-02-10"):
                load(coach, "strong", STRONG + part, whole_days=told)
    load(coach, "strong", STRONG + sets[0] + sets[1], whole_days="2021-02-10..2021-02-10")
    [workout] = coach.packet("ada").data["recent_workouts"]
    assert len(workout["exercises"][0]["sets"]) == 2


def test_an_export_leaves_alone_what_was_logged_or_deleted_in_the_product(coach):
    load(coach, "cronometer", eggs(10, 11, 12))
    newest = coach.packet("ada").data["food_entries"][0]["id"]
    own = {"type": "food.logged", "subject": "ada", "time": "2021-02-11T09:00:00Z", "data": {"id": "x", "name": "Tea"}}
    coach.publish([own, {"type": "food.deleted", "subject": "ada", "data": {"id": newest}}])
    load(coach, "cronometer", eggs(10, 12))
    assert times(coach, "food_entries") == ["11T09:00", "10T11:00"]


def test_a_corrected_export_replaces_the_old_one_over_http(deployment):
    deployment.settings |= {"spec": "coach", "partitions": 1}
    api = deployment.with_workers().serve()
    options = {"user": "ada", "timezone": ZONE, "whole_days": "2021-02-10..2021-02-10"}
    for file in (CRONOMETER + EGG, CRONOMETER + EGG.replace(b"Egg", b"Tofu")):
        reply = api.http.post("/v1/sources/cronometer", content=file, params=options)
    assert [row["name"] for row in api.get("ada", after=reply.json()["position"]).json()["food_entries"]] == ["Tofu"]


def test_identical_servings_each_count_wherever_they_stand(coach):
    egg, tea = b"2021-02-10,,Lunch,Egg,70\n", b"2021-02-10,23:30,Drinks,Tea,1\n"
    for rows, kcal in [(egg + tea, 71), (egg + tea + egg, 141), (egg + egg + tea, 141)]:
        load(coach, "cronometer", CRONOMETER + rows)
        assert coach.packet("ada", now="2021-02-10T20:00:00Z").data["today"]["kcal"] == kcal
