"""`fit`, beside a reference that edits a copy of the data and serialises all of it after every step."""

import json
import random
import subprocess
import sys
from copy import deepcopy
from dataclasses import dataclass
from datetime import date

import pytest

from daypack import (
    BadRequest,
    CapItems,
    CapList,
    ClipText,
    DropField,
    DropItems,
    DropSection,
    FloorError,
    SpecError,
    fit,
)
from tests.reference.packer import clipped, fitted, floor, size
from tests.support.events import CHARACTERS

NAMES = ["notes", "é語", "", "7", 'a"b', "withheld"]
FIELDS = ["id", "text", "tags", "語"]
EMPTY = (None, "", [], {})
LONG = "Twenty characters.. " * 5


@dataclass
class Point:
    x: object


def random_value(rng, depth):
    kind = rng.randrange(6 if depth else 3)
    if kind == 0:
        return deepcopy(rng.choice([*EMPTY, 0, False, 1.5]))
    if kind < 3:
        return "".join(rng.choices(CHARACTERS, k=rng.randrange(60)))
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return {name: random_value(rng, depth - 1) for name in FIELDS if rng.random() < 0.7}


def random_step(rng):
    name, field = rng.choice(NAMES), ".".join(rng.choices(FIELDS, k=rng.choice([1, 1, 2])))
    return rng.choice(
        [
            DropItems(name, down_to=rng.randrange(3), why="-"),
            CapItems(name, to=rng.randrange(4), why="-"),
            DropSection(name, rng.choice(NAMES), why="-"),
            CapList(name, field, to=rng.randint(1, 2), why="-"),
            ClipText(name, rng.choice([field, ""]), to=rng.randint(1, 20), why="-"),
            DropField(name, field, why="-"),
        ]
    )


def random_case(rng):
    data = {
        name: [random_value(rng, 2) for _ in range(rng.randrange(6))] if rng.random() < 0.5 else random_value(rng, 3)
        for name in rng.sample(NAMES, rng.randrange(5))
    }
    keep = rng.sample([*NAMES[:2], *(f"{name}.{field}" for name in NAMES for field in ("id", "text.id"))], 3)
    ladder = []
    for step in (random_step(rng) for _ in range(25)):
        try:
            fit(data, 10**6, [*ladder, step], keep=keep)
        except SpecError:
            continue
        ladder.append(step)
    return data, ladder, keep


def cut(value, path, rules, lost):
    """`rules` and `lost` have, for each path, the members of its entry in `truncated`."""
    rule = rules.get(path, {})
    if isinstance(value, list):
        return [cut(inner, path, rules, lost) for inner in value]
    if isinstance(value, dict):
        kept = {}
        for name, inner in value.items():
            inner_rule = rules.get(at := (*path, name), {})
            if "dropped" in inner_rule:
                if inner not in EMPTY:
                    lost.setdefault(at, {})["dropped"] = True
                continue
            if isinstance(inner, list) and len(inner) > inner_rule.get("max_items", len(inner)):
                inner = inner[: inner_rule["max_items"]]
                lost.setdefault(at, {})["max_items"] = inner_rule["max_items"]
            kept[name] = cut(inner, at, rules, lost)
        value = kept
    if "max_chars" in rule and (shorter := all_clipped(value, rule["max_chars"])) != value:
        lost.setdefault(path, {})["max_chars"] = rule["max_chars"]
        return shorter
    return value


def all_clipped(value, max_chars):
    if isinstance(value, dict):
        return {name: all_clipped(inner, max_chars) for name, inner in value.items()}
    if isinstance(value, list):
        return [all_clipped(inner, max_chars) for inner in value]
    return clipped(value, max_chars) if isinstance(value, str) else value


def naive_states(data, ladder):
    shown = {name: len(value) if isinstance(value, list) else 1 for name, value in data.items()}
    rules = {}

    def body():
        packet, lost = {}, {}
        for name, value in data.items():
            if isinstance(value, list):
                if shown[name] < len(value):
                    lost[name,] = {"shown": shown[name], "total": len(value)}
                packet[name] = cut(value[: shown[name]], (name,), rules, lost)
            elif shown[name] or value in EMPTY:
                packet[name] = cut(value, (name,), rules, lost)
            else:
                lost[name,] = {"dropped": True}
        packet["truncated"] = [{"field": ".".join(path), **members} for path, members in lost.items()]
        return json.dumps(packet, ensure_ascii=False, separators=(",", ":")).encode()

    yield body()
    for step in ladder:
        match step:
            case DropItems(section=name):
                while shown.get(name, 0) > step.down_to and data[name] is not None:
                    shown[name] -= 1
                    yield body()
            case CapItems(section=name):
                shown[name] = min(shown.get(name, 0), step.to)
            case DropSection():
                shown |= dict.fromkeys(step.sections, 0)
            case _:
                member = {CapList: "max_items", ClipText: "max_chars", DropField: "dropped"}[type(step)]
                path = (step.section, *filter(None, step.field.split(".")))
                rules.setdefault(path, {})[member] = getattr(step, "to", True)
        yield body()


def comparable(body):
    """Items of plain data need not agree on an order of fields, so the order of cuts is left open."""
    packet = json.loads(body)
    cuts = packet.pop("truncated")
    return json.dumps(packet), sorted(cuts, key=lambda entry: entry["field"])


def values_at(value, path):
    if isinstance(value, list) and path:
        return [found for inner in value for found in values_at(inner, path)]
    if not path:
        return [value]
    return values_at(value[path[0]], path[1:]) if isinstance(value, dict) and path[0] in value else []


@pytest.mark.parametrize("unit", ["chars", "bytes"])
def test_any_data_gives_the_first_state_that_fits_and_keeps_what_is_named(unit):
    for seed in range(200):
        data, ladder, keep = random_case(random.Random(f"{unit}{seed}"))
        before, bodies = deepcopy(data), list(naive_states(data, ladder))
        least = floor(bodies, unit)
        for budget in {size(body, unit) + offset for body in bodies for offset in (-1, 0)} - {least - 1}:
            packet = fit(data, budget, ladder, keep=keep, unit=unit)
            assert comparable(packet.body) == comparable(fitted(bodies, budget, unit)), seed
            assert packet.size == size(packet.body, unit) <= budget
            for path in (name.split(".") for name in keep):
                assert values_at(packet.data, path) == values_at(data, path), seed
        with pytest.raises(FloorError) as raised:
            fit(data, least + 4, ladder, keep=keep, unit=unit, reserve=5)
        assert raised.value.floor == least
        assert data == before


def test_cuts_are_listed_in_the_order_of_the_packet():
    ladder = [ClipText("b", to=2, why="-"), ClipText("a", "y", to=2, why="-"), DropField("a", "x", why="-")]
    packet = fit({"a": {"x": LONG, "y": LONG}, "b": [LONG]}, 150, ladder)
    assert [entry["field"] for entry in packet.cuts] == ["a.x", "a.y", "b"]


def test_a_later_step_inside_a_clipped_object_does_not_undo_the_clip():
    ladder = [ClipText("a", to=5, why="-"), DropField("a", "numbers", why="-")]
    assert fit({"a": {"text": LONG, "numbers": [1] * 99}}, 120, ladder).data["a"] == {"text": "Twen…"}


def test_steps_cut_tuples_dataclasses_and_dates_as_they_cut_their_json():
    data = {"a": (Point((LONG, LONG)), {"x": (), 1: date(2026, 1, 2)}), "b": Point(LONG), "c": [{"x": ()}]}
    ladder = [
        CapList("a", "x", to=1, why="-"),
        ClipText("a", "1", to=3, why="-"),
        DropField("c", "x", why="-"),
        DropField("b", "x", why="-"),
        DropItems("a", why="-"),
    ]
    parsed = {name: value for name, value in fit(data, 1000).data.items() if name != "truncated"}
    assert len({fit(data, budget, ladder).body for budget in range(250, 450)}) > 2
    assert all(fit(data, budget, ladder) == fit(parsed, budget, ladder) for budget in range(250, 450))


def test_a_packet_names_once_each_step_that_cut_something():
    ladder = [DropItems("a", why="a"), ClipText("short", to=9, why="no cut"), DropItems("b", why="b")]
    packet = fit({"a": [LONG] * 3, "short": "text", "b": [LONG] * 3}, 250, ladder)
    assert [step.why for step in packet.steps] == ["a", "b"]


@pytest.mark.parametrize(("reserve", "less"), [(0, ""), (5, ", less 5 in reserve,")])
def test_the_floor_error_names_the_budget_the_reserve_and_what_the_floor_is_made_of(reserve, less):
    with pytest.raises(FloorError) as raised:
        fit({"a": LONG, "b": LONG}, 50, [DropSection("b", why="-")], reserve=reserve)
    assert str(raised.value) == f"The budget of 50 chars{less} is below the floor of 151: a 107, truncated 44."


def test_items_can_leave_several_at_a_time():
    ladder = [DropItems("a", in_steps_of=4, why="-")]
    assert {len(fit({"a": [LONG] * 10}, budget, ladder).data["a"]) for budget in range(99, 1200, 50)} == {0, 2, 6, 10}


@pytest.mark.parametrize(
    ("keep", "step"),
    [
        ("a", DropItems("a", why="-")),
        ("a", ClipText("a", "text", to=5, why="-")),
        ("a.id", DropSection("a", why="-")),
        ("a.id", ClipText("a", to=5, why="-")),
        ("a.by.id", DropField("a", "by", why="-")),
        ("a.by", DropField("a", "by.id", why="-")),
        ((), DropField("a", "", why="-")),
        ((), DropItems(["a"], why="-")),
        ((), "drop a"),
    ],
)
@pytest.mark.parametrize("data", [{}, {"a": None}, {"a": [{"id": LONG}]}])
def test_a_step_that_is_wrong_or_could_cut_what_is_kept_is_refused_whatever_the_data(data, keep, step):
    with pytest.raises(SpecError):
        fit(data, 10**6, [step], keep=keep)


def test_values_that_json_has_a_form_for_are_written_in_it():
    packet = fit({1: (date(2026, 1, 2), None), "none": None}, 100)
    assert packet.text == '{"1":["2026-01-02",null],"none":null,"truncated":[]}'


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "data: must be a dict"),
        ({"truncated": []}, {}, "Rename it"),
        ({"a": {1, 2}}, {}, "cannot be written as JSON"),
        ({"a": "\ud800"}, {}, "cannot be written as JSON"),
        ({"a": [{"b": (None, float("nan"))}]}, {}, "'a' holds NaN or infinity"),
        ({"a": {1: Point(float("-inf"))}}, {}, "'a' holds NaN or infinity"),
        ({1: float("nan")}, {}, "'1' holds NaN or infinity"),
        ({}, {"budget": -1}, "budget"),
        ({}, {"budget": None}, "budget: is required"),
        ({}, {"unit": "words"}, "unit"),
        ({}, {"tokenizer": "cl100k_base"}, "only with unit='tokens'"),
    ],
)
def test_bad_data_and_options_are_named(data, options, message):
    with pytest.raises(BadRequest, match=message):
        fit(data, **{"budget": 100} | options)


def test_fit_loads_no_faust_kafka_or_web_code():
    script = (
        "import sys; from daypack import DropItems, fit\n"
        "fit({'a': ['x' * 99]}, 70, [DropItems('a', why='-')]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = (
        "faust",
        "mode.",
        "aiokafka",
        "granian",
        "aiohttp",
        "tiktoken",
        "daypack.streams",
        "daypack.builder.http.app",
    )
    assert [name for name in loaded if name.startswith(heavy)] == []
