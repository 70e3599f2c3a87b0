"""How writes become rows and views, in the cases that the bundled specs do not reach."""

from datetime import UTC, datetime, timedelta
from itertools import permutations
from typing import Annotated

import pytest
from pydantic import Field

from daypack import (
    EVERY,
    BadEvents,
    Bucket,
    Clip,
    Collection,
    Count,
    Delete,
    DropField,
    EventTime,
    FloorError,
    Id,
    Is,
    Item,
    Last,
    Latest,
    Mean,
    Patch,
    Pin,
    Put,
    Record,
    Spec,
    Sum,
    Totals,
    Views,
    Withhold,
    buckets,
    derived,
)
from daypack.projections.sections import days
from daypack.testing import event, packet_from

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


class Task(Item):
    id: Id
    title: Annotated[str, Clip(100_000)]
    stars: int | None = None
    done: bool = False


class Figure(Item):
    value: int


def spec_of(*sections, budget=100_000, **options):
    return Spec("s", budget=budget, sections=sections, **options)


def tasks(**options):
    return Collection("tasks", Task, key="id", put_on="put", patch_on="patch", delete_on="delete", **options)


def dated(*events):
    return [one | {"time": NOW + timedelta(seconds=second - len(events))} for second, one in enumerate(events)]


def shown(spec, events, **options):
    return packet_from(spec, events, now=NOW, **options).data[spec.sections[-1].name]


def ids(spec, events):
    return [task["id"] for task in shown(spec, events)]


PUT, DELETE = event("put", id="a", title="Put", stars=1), event("delete", id="a")
STARRED, RENAMED = event("patch", id="a", stars=5), event("patch", id="a", title="Patched")


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([STARRED, PUT, RENAMED], {"title": "Patched", "stars": 1}),
        ([PUT, STARRED, DELETE, RENAMED], {"title": "Patched"}),
        ([PUT, DELETE, STARRED], None),
        ([RENAMED, DELETE], None),
    ],
    ids=["a put undoes older patches", "so does a delete", "a row with no title is hidden", "deleted"],
)
def test_puts_patches_and_deletes_of_one_row_count_by_their_times_in_any_order(history, expected):
    spec = spec_of(tasks(show=3))
    for events in permutations(dated(*history)):
        assert shown(spec, events) == ([{"id": "a", "done": False} | expected] if expected else [])


def test_a_row_is_as_new_as_its_newest_patch():
    history = dated(PUT, STARRED, event("put", id="b", title="B"), RENAMED)
    assert ids(spec_of(tasks(show=3)), history) == ["a", "b"]
    assert ids(spec_of(tasks(show=3, order="oldest")), history) == ["b", "a"]


@pytest.mark.parametrize(("order", "expected"), [("stars", "bca"), ("-stars", "cba")])
def test_rows_without_the_field_of_the_order_come_last_in_either_direction(order, expected):
    events = [event("put", id=name, title="T", stars=stars) for name, stars in zip("abc", (None, -1, 2), strict=True)]
    assert ids(spec_of(tasks(show=3, order=order)), events) == list(expected)


def put(title, **options):
    return Put(Task(id="a", title=title), **options)


def patch(title, **options):
    return Patch({"id": "a", "title": title}, **options)


@pytest.mark.parametrize(
    ("changes", "titles"),
    [
        ([put("1"), put("2")], ["2"]),
        ([put("1"), patch("2")], ["2"]),
        ([patch("1"), put("2")], ["2"]),
        ([patch("1"), patch("2")], ["2"]),
        ([put("1"), Delete({"id": "a"})], []),
        (None, []),
        ([patch("1", layer=7), put("2"), Delete({"id": "a"}, layer=6)], ["1"]),
    ],
)
def test_of_one_events_writes_to_a_row_the_later_wins_within_its_layer(changes, titles):
    section = tasks(show=3)

    @section.on("changed")
    def change(data: Figure):
        return changes

    assert [task["title"] for task in shown(spec_of(section), [event("changed", value=0)])] == titles


class SecretTask(Task):
    secret: str = "no bound"


@pytest.mark.parametrize(
    ("change", "key"),
    [
        (Put(SecretTask(id="a", title="T")), "id"),
        (put("T", layer=8), "id"),
        (patch("T"), None),
        (Delete({"id": "a"}), None),
    ],
    ids=["another class", "no such layer", "patch with no key", "delete with no key"],
)
def test_a_change_that_its_section_cannot_take_makes_a_dead_letter(change, key):
    section = Collection("tasks", Task, key=key, show=3)

    @section.on("changed")
    def changed(data: Figure):
        return change

    with pytest.raises(AssertionError, match="is a dead letter"):
        shown(spec_of(section), [event("changed", value=0)])


class Loose(Item):
    id: Id | None = None
    value: int


@pytest.mark.parametrize(("key", "values"), [(None, [0, 1, 2, 3]), ("id", [0, 1, 3])])
def test_each_put_without_a_key_adds_a_row_even_from_one_event(key, values):
    section = Collection("rows", Loose, key=key, order="value", show=9)

    @section.on("split")
    def split(data: Figure):
        return [Put(Loose(id=name, value=value)) for value, name in enumerate((None, None, "a", "a"))]

    assert [row["value"] for row in shown(spec_of(section), [event("split", value=0)])] == values


def test_a_derived_section_sees_the_rows_that_are_kept_and_the_packet_only_those_that_are_shown():
    section = tasks(show=2, keep=4, pins=[Pin("done", done=True)])

    @derived("seen", needs=[section])
    def seen(views: Views) -> Figure:
        return Figure(value=len(views[section]))

    events = [event("put", id=str(number), title="T", done=number == 0) for number in range(6)]
    data = packet_from(spec_of(section, seen), events).data
    assert ([task["id"] for task in data["tasks"]], data["seen"]) == (["0", "5"], {"value": 4})


def test_a_list_that_shows_every_item_has_each_of_a_thousand_once():
    events = [event("put", id=str(number), title="") for number in range(1100)]
    assert ids(spec_of(tasks(show=EVERY, order="oldest")), events) == list(map(str, range(1100)))


def test_protected_rows_count_in_their_smallest_shape_but_their_view_stays_bounded():
    section = tasks(show=EVERY)
    spec = spec_of(section, budget=1000, protected_chars=1000, ladder=[DropField(section, "title", why="-")])

    def events(count, title):
        return [event("put", id=str(number), title=title) for number in range(count)]

    assert len(shown(spec, events(35, "x" * 5000))) == 35
    with pytest.raises(FloorError, match="protected_chars"):
        shown(spec, events(9, "x" * 100_000))


def test_the_latest_list_can_show_its_last_items():
    plan = Latest("plan", Figure, put_on="planned", show=Last(2))
    packet = packet_from(spec_of(plan), [event("planned", items=[{"value": value} for value in range(5)])])
    assert packet.data["plan"] == [{"value": 3}, {"value": 4}]
    assert packet.cuts == [{"field": "plan", "shown": 2, "total": 5}]


def test_a_list_of_the_last_items_loses_its_oldest_two_at_a_time():
    spec, events = spec_of(tasks(show=Last(4, in_steps_of=2))), [event("put", id=name, title="") for name in "abcdefg"]
    assert ["".join(ids(spec, events[:count])) for count in (4, 5, 6, 7)] == ["abcd", "cde", "cdef", "efg"]


class Owner(Item):
    private: bool = False


def test_a_record_starts_with_its_defaults_and_does_not_count_a_section_that_is_withheld():
    section = tasks(show=1)
    owner = Record("owner", Owner, patch_on="updated", counts={"task_count": section})
    spec = spec_of(section, owner, privacy=[Withhold(section, when=Is(owner, private=True))])
    assert shown(spec, [PUT]) == {"private": False, "task_count": 1}
    assert shown(spec, [PUT, event("updated", private=True)]) == {"private": True}


class Sale(Item):
    shop: Id
    units: int | None = None
    price: float | None = None


class Takings(Item):
    shop: Id
    sales: Annotated[int, Count()]
    units: Annotated[int, Sum("units")]
    takings: Annotated[float, Sum("price", decimals=1)]
    mean_price: Annotated[float | None, Mean("price", decimals=2)] = None


SHOPS = spec_of(Totals("shops", Takings, of=Sale, add_on="sold", key="shop", order="-takings", show=5))


def test_totals_skip_absent_amounts_keep_whole_numbers_whole_and_are_ordered_by_the_exact_figure():
    sales = [("a", 2, 0.1), ("a", 3, None), ("a", None, 0.15), ("b", None, 0.26), ("c", -1, None)]
    events = [event("sold", shop=shop, units=units, price=price) for shop, units, price in sales]
    assert packet_from(SHOPS, events).text == (
        '{"shops":[{"shop":"b","sales":1,"units":0,"takings":0.3,"mean_price":0.26},'
        '{"shop":"a","sales":3,"units":5,"takings":0.3,"mean_price":0.13},'
        '{"shop":"c","sales":1,"units":-1,"takings":0.0}],"truncated":[]}'
    )


def test_an_amount_too_large_to_add_exactly_is_refused():
    assert shown(SHOPS, [event("sold", shop="a", units=10**12)])[0]["units"] == 10**12
    with pytest.raises(BadEvents, match=r"data\.units"):
        shown(SHOPS, [event("sold", shop="a", units=1), event("sold", shop="a", units=-(10**12) - 1)])


class Entry(Item):
    at: EventTime
    text: Annotated[str, Clip(10), Field(alias="body")]


class Diary(Item):
    text: Annotated[str, Clip(10)]


def test_a_day_with_too_large_a_figure_is_left_out_and_reported(monkeypatch):
    monkeypatch.setattr(days, "MAX_EVENT_BYTES", 1000)
    entries = Collection("entries", Entry, put_on="written", show=1)

    @buckets("diary", per="day", last=1, of=[entries])
    def diary(day: Bucket) -> Diary:
        return Diary(text="".join(entry.text for entry in day[entries]))

    spec, written = spec_of(diary), event("written", body="x" * 300)
    assert shown(spec, [written] * 2) == [{"text": "x" * 9 + "…"}]
    packet = packet_from(spec, [written] * 4, now=NOW)
    assert packet.data == {"diary": [], "truncated": [{"field": "diary", "partial": True}]}
    assert packet.size == len(packet.text)


class Visit(Item):
    id: Id
    at: EventTime


def test_a_day_gains_its_figure_with_its_first_row_and_loses_it_with_its_last(embedded):
    visits = Collection("visits", Visit, key="id", put_on="put", delete_on="delete", show=1)

    @buckets("daily", per="day", last=2, of=[visits])
    def daily(day: Bucket) -> Figure:
        return Figure(value=len(day[visits]))

    with embedded.open(spec=spec_of(daily)) as pack:

        def figures_after(event_type, time, name):
            pack.publish(event(event_type, time, id=name))
            return [figure["value"] for figure in pack.packet("user", now=NOW).data["daily"]]

        assert figures_after("put", NOW - timedelta(1), "a") == [1]
        assert figures_after("put", NOW, "b") == [1, 1]
        assert figures_after("delete", NOW, "a") == [1]


def test_a_patch_that_gives_just_the_required_fields_makes_a_row():
    figures = Collection("figures", Figure, key="value", patch_on="patch", show=1)
    assert shown(spec_of(figures), [event("patch", value=1)]) == [{"value": 1}]
