"""The sources of `coach`, on real exports, against figures computed straight from the files."""

import csv
import io
import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean, median
from zoneinfo import ZoneInfo

import pytest

from daypack import BadEvents, BadRequest
from daypack.importing import converter
from tests.support.data import shared

ZONE = "Europe/Vienna"
STRONG = b"Date,Workout Name,Duration,Exercise Name,Set Order,Weight,Reps\n"
SET = b"2021-02-10 16:46:13,Push,1h 5m,Bench,1,75.0,8\n"
CRONOMETER = b"Day,Time,Group,Food Name,Energy (kcal)\n"
WEIGHTS = b"Id,Date,WeightKg\n"
STEPS = b"Id,ActivityDate,TotalSteps\n"


@pytest.fixture
def coach(embedded):
    with embedded.open(spec="coach") as pack:
        pack.publish({"type": "profile.updated", "subject": "ada", "data": {"timezone": ZONE}})
        yield pack


def load(pack, source, file, **options):
    file = io.BytesIO(file) if isinstance(file, bytes) else file
    return pack.publish_file(file, source=source, **{"user": "ada", "timezone": ZONE} | options)


def rows_of(name):
    with open(shared(name), encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_fitbits_three_files_give_each_person_their_signals_and_weights(coach):
    people = defaultdict(lambda: defaultdict(dict))
    for name, when, column, signal in [
        ("dailyActivity", "ActivityDate", "TotalSteps", "steps"),
        ("sleepDay", "SleepDay", "TotalMinutesAsleep", "sleep_minutes"),
        ("weightLogInfo", "Date", "WeightKg", "weight_kg"),
    ]:
        for row in rows_of(f"fitbit/{name}_merged.csv"):
            at = datetime.strptime(row[when], "%m/%d/%Y %I:%M:%S %p" if " " in row[when] else "%m/%d/%Y")
            people[row["Id"]][signal][at] = float(row[column])
        for _ in range(2):
            load(coach, "fitbit", shared(f"fitbit/{name}_merged.csv"), user=None)
    assert len(people) == 33
    last = datetime(2016, 5, 12)
    for person, series in people.items():
        packet = coach.packet(person, now="2016-05-12T23:00:00Z").data
        weights = [round(kg, 2) for _, kg in sorted(series.pop("weight_kg", {}).items(), reverse=True)]
        assert [entry["weight_kg"] for entry in packet["measurements"]] == weights
        expected = {}
        for signal, days in series.items():
            if values := [days[day] for day in sorted(days) if day > last - timedelta(28)]:
                expected[signal] = len(values), round(fmean(values[-3:]), 1), median(values) if values[6:] else None
        signals = packet.get("recovery", {"signals": []})["signals"]
        assert {one["name"]: (one["readings"], one["recent"], one.get("baseline")) for one in signals} == expected


def test_strongs_sets_become_workouts_even_from_exports_that_overlap(coach):
    header, *lines = shared("strong/strong.csv").read_bytes().splitlines(keepends=True)
    load(coach, "strong", header + b"".join(lines[:-5]))
    assert load(coach, "strong", shared("strong/strong.csv")).accepted == 129
    packet, rows = coach.packet("ada", now="2021-12-22T20:00:00Z").data, rows_of("strong/strong.csv")
    assert {"field": "recent_workouts", "shown": 30, "total": 129} in packet["truncated"]
    assert len(packet["history"]) == 6
    for month in packet["history"]:
        starts = [row["Date"] for row in rows if row["Date"].startswith(month["month"])]
        assert (month["sessions"], month["sets"]) == (len(set(starts)), len(starts))
    newest = packet["recent_workouts"][0]
    assert (newest["at"], newest["minutes"]) == ("2021-12-22T14:07:00Z", 104)
    assert [(one["name"], done["weight"], done["reps"]) for one in newest["exercises"] for done in one["sets"]] == [
        (row["Exercise Name"], float(row["Weight"]), int(row["Reps"]))
        for row in rows
        if row["Date"] == rows[-1]["Date"]
    ]


def test_cronometers_servings_add_up_to_each_days_totals_however_often_they_are_imported(coach):
    rows = rows_of("cronometer/servings.csv")
    for _ in range(2):
        load(coach, "cronometer", shared("cronometer/servings.csv"))
    for day in ("2020-07-15", "2020-07-16", "2020-07-17"):
        packet = coach.packet("ada", now=f"{day}T20:00:00Z").data
        assert {"field": "food_entries", "shown": 60, "total": 116} in packet["truncated"]
        for name, column in {"kcal": "Energy (kcal)", "protein": "Protein (g)", "carbs": "Carbs (g)"}.items():
            assert packet["today"][name] == round(sum(float(row[column] or 0) for row in rows if row["Day"] == day), 2)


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
    with pytest.raises(BadRequest, match="either a correction or the twin of a row of 2021-02-10"):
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
    with pytest.raises(BadRequest, match="either edited or cut off"):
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


def test_deleting_a_measurement_needs_its_id(coach):
    with pytest.raises(BadEvents, match=r"data\.id: is required"):
        coach.publish({"type": "measurement.deleted", "subject": "ada"})


def test_identical_servings_each_count_wherever_they_stand(coach):
    egg, tea = b"2021-02-10,,Lunch,Egg,70\n", b"2021-02-10,23:30,Drinks,Tea,1\n"
    for rows, kcal in [(egg + tea, 71), (egg + tea + egg, 141), (egg + egg + tea, 141)]:
        load(coach, "cronometer", CRONOMETER + rows)
        assert coach.packet("ada", now="2021-02-10T20:00:00Z").data["today"]["kcal"] == kcal


def test_a_workouts_sets_need_not_be_consecutive_and_rest_timers_are_not_sets(coach):
    file = """Date;Duration (sec);Exercise Name;Set Order;Weight;Weight Unit;Reps
        10.02.2021 16:46;3600;Bench;W;22,5;kg;10
        11.02.2021 16:46;60;Squat;1;100;kg;5
        10.02.2021 16:46;3600;Bench;Rest Timer;;;
        10.02.2021 16:46;3600;Bench;1;100;lbs;8"""
    assert load(coach, "strong", file.encode()).accepted == 2
    workout = coach.packet("ada", now="2021-02-11T20:00:00Z").data["recent_workouts"][1]
    assert workout["minutes"] == 60
    assert workout["exercises"][0]["sets"] == [
        {"reps": 10, "weight": 22.5, "warmup": True},
        {"reps": 8, "weight": 45.36},
    ]


def test_of_two_rows_for_one_day_the_later_in_the_file_counts(coach):
    for user in ("a", "b", "c", "d"):
        load(coach, "fitbit", STEPS + f"{user},2/10/2021,9\n{user},2/10/2021,5".encode(), timezone=None)
        assert coach.packet(user, now="2021-02-10T20:00:00Z").data["recovery"]["signals"][0]["recent"] == 5


def test_measurements_without_an_id_each_make_a_row(coach):
    at = datetime(2021, 2, 10, tzinfo=UTC)
    coach.publish([{"type": "measurement.logged", "subject": "ada", "time": at, "data": {"weight_kg": 70}}] * 2)
    assert coach.packet("ada", now=at).data["measurements"] == [{"at": "2021-02-10T00:00:00Z", "weight_kg": 70}] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user": None}, "--user"),
        ({"timezone": None}, "--timezone"),
        ({"timezone": "Vienna"}, "timezone: must be an IANA name"),
        ({"date_order": "dym"}, "date_order: must be"),
        ({"whole_days": "2021-02-11..2021-02-10"}, "whole_days: must be"),
        ({"whole_days": "all"}, "whole_days: must be"),
    ],
)
def test_an_option_that_is_missing_or_wrong_is_named(coach, options, message):
    with pytest.raises(BadRequest, match=message):
        load(coach, "strong", STRONG + SET, **options)


@pytest.mark.parametrize(
    ("source", "file", "message"),
    [
        ("fitbit", b"Id,ActivityDate\n", "line 1: TotalSteps: this column is missing"),
        ("fitbit", STEPS.strip() + b",Date,WeightKg\n", "line 1: has the columns of several kinds"),
        ("fitbit", STEPS + b"1.50396E+09,2/10/2021,5", "line 2: Id: a spreadsheet has rounded it"),
        ("strong", STRONG + SET + SET[:-3], "line 3: has 6 cells, but the header has 7"),
        ("strong", STRONG + SET.replace(b"1h 5m", b"65"), "line 2: Duration: Input should be a duration"),
        ("strong", STRONG + SET.replace(b"Bench", b"x" * 100_000) * 30, "line 2: the rows that go with this one"),
    ],
    ids=lambda value: value[:30],
)
def test_an_export_that_would_be_misread_is_refused(coach, source, file, message):
    with pytest.raises(BadEvents, match=message):
        load(coach, source, file)


def test_one_set_from_a_topic_cannot_replace_its_workout(coach):
    convert, row = (
        converter(coach.spec, "strong", "ada", ZONE),
        next(csv.DictReader((STRONG + SET).decode().split("\n"))),
    )
    with pytest.raises(BadEvents, match="needs whole groups"):
        convert(json.dumps(row).encode())
    [event] = convert(json.dumps([row, row]).encode())
    assert len(json.loads(event)["data"]["exercises"][0]["sets"]) == 2


def test_the_cli_takes_the_user_the_zone_and_the_order_of_dates(embedded):
    embedded.settings["spec"] = "coach"
    file, flags = (
        CRONOMETER + b"04/05/2021,08:00,Lunch,Egg,70",
        ["--source=cronometer", "--user=ada", f"--timezone={ZONE}"],
    )
    refused = embedded.run("publish", "-", *flags, stdin=file)
    assert refused.returncode and b"line 2: Day: '04/05/2021' could be" in refused.stderr
    assert embedded.run("publish", "-", *flags, "--date-order=dmy", "--whole-days=none", stdin=file).returncode == 0
    [entry] = json.loads(embedded.run("packet", "ada").stdout)["food_entries"]
    assert datetime.fromisoformat(entry["at"]) == datetime(2021, 5, 4, 8, tzinfo=ZoneInfo(ZONE))
