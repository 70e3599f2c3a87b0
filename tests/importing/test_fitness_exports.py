"""The sources of `coach`, on real exports, against figures computed straight from the files."""

import csv
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean, median
from zoneinfo import ZoneInfo

import pytest

from daypack import BadEvents, BadRequest
from daypack.importing.importer import converter
from tests.support.data import shared
from tests.support.fitness import CRONOMETER, SET, STEPS, STRONG, ZONE, load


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


def test_deleting_a_measurement_needs_its_id(coach):
    with pytest.raises(BadEvents, match=r"data\.id: is required"):
        coach.publish({"type": "measurement.deleted", "subject": "ada"})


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
        ("strong", STRONG + SET.replace(b"Bench", b"x" * 100_000) * 30, "line 2: the rows that share this row's key"),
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
