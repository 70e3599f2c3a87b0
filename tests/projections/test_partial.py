"""A section that was computed from only part of its input says so."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest

from daypack import (
    Bucket,
    CapList,
    Collection,
    EventTime,
    First,
    Groups,
    Id,
    Input,
    Item,
    Latest,
    Record,
    Spec,
    TimeZone,
    Views,
    buckets,
    derived,
)
from daypack.projections.sections.days import MAX_DAY_ROWS
from daypack.testing import event, packet_from

NOW = datetime(2026, 3, 1, 20, tzinfo=UTC)


class Card(Item):
    id: Id


class Figure(Item):
    count: int


def cards_of(count):
    return [event("card", id=f"c{number}") for number in range(count)]


def partial_in(sections, events, **options):
    cuts = packet_from(Spec("s", budget=9999, sections=sections), events, now=NOW, **options).cuts
    return [cut["field"] for cut in cuts if cut.get("partial")]


def reading(section, read):
    @derived("figure", needs=[section])
    def figure(views: Views) -> Figure:
        read(views, section)
        return Figure(count=0)

    return figure


@pytest.mark.parametrize(
    ("read", "is_partial"),
    [
        (lambda views, cards: views[cards], True),
        (lambda views, cards: views.get(cards, "c0"), True),
        (lambda views, cards: views.get(cards, "c2"), False),
        (Views.first, False),
        (Views.one, False),
        (Views.total, False),
    ],
)
def test_a_result_is_partial_only_if_the_function_wanted_rows_that_are_not_kept(read, is_partial):
    figure = reading(Collection("cards", Card, key="id", put_on="card", show=1, keep=2), read)
    assert partial_in([figure], cards_of(2)) == []
    assert partial_in([figure], cards_of(3)) == ["figure"] * is_partial


def test_an_empty_or_absent_result_is_reported_and_so_is_all_that_is_computed_from_it():
    cards = Collection("cards", Card, key="id", put_on="card", show=2)

    @derived("due", needs=[cards], show=1)
    def due(views: Views) -> list[Card]:
        return [card for card in views[cards] if card.id < "c2"]

    @derived("next", needs=[due])
    def upcoming(views: Views) -> Card | None:
        return views.one(due)

    state = Record("state", Item, put_on="state", counts={"due": due})
    spec = Spec("s", budget=999, sections=[state, due, upcoming])
    assert packet_from(spec, cards_of(4)).data == {
        "state": {"due": 0},
        "due": [],
        "truncated": [{"field": name, "partial": True} for name in ("state", "due", "next")],
    }
    cut = packet_from(spec, [*cards_of(4), *cards_of(2)]).cuts[1]
    assert cut == {"field": "due", "shown": 1, "total": 2, "partial": True}


class Deck(Item):
    name: Id
    cards: Annotated[list[Card], First(2)]


def test_a_cut_list_does_not_pass_through_unreported():
    decks = Groups("decks", Deck, key="name", put_on="card", show=5)
    latest, given = Latest("latest", Card, put_on="plan", show=2), Input("given", Card, show=2)
    for count in (2, 3):
        cards, expected = [{"id": str(number)} for number in range(count)], ["figure"] * (count > 2)
        events = [event("card", name="a", **card) for card in cards]
        assert partial_in([reading(decks, Views.__getitem__)], events) == expected
        assert partial_in([reading(decks, Views.one)], events) == expected
        assert partial_in([reading(latest, Views.__getitem__)], [event("plan", items=cards)]) == expected
        assert partial_in([reading(given, Views.__getitem__)], [], inputs={"given": cards}) == expected


def test_a_nested_cut_has_its_true_count_where_the_packet_has_one_such_list():
    decks = Groups("decks", Deck, key="name", put_on="card", show=5)
    spec = Spec("s", budget=999, sections=[decks], ladder=[CapList(decks, "cards", to=1, why="-")])
    events = [event("card", name="a", id="x" * 20)] * 30
    whole = packet_from(spec, events)
    assert whole.cuts == [{"field": "decks.cards", "max_items": 2, "total": 30}]
    assert packet_from(spec, events, budget=whole.size - 1).cuts == [
        {"field": "decks.cards", "max_items": 1, "total": 30}
    ]
    assert packet_from(spec, [*events, event("card", name="b", id="y")]).cuts == [
        {"field": "decks.cards", "max_items": 2}
    ]


class Step(Item):
    at: EventTime


def test_a_day_past_its_limit_is_figured_from_its_newest_rows_and_reported_in_all_that_is_made_of_it():
    steps = Collection("steps", Step, put_on="step", show=1)

    @buckets("days", per="day", last=7, of=[steps])
    def days(day: Bucket) -> Figure:
        assert day[steps][-1].at == NOW
        return Figure(count=len(day[steps]))

    @buckets("weeks", per="week", last=1, of=[days])
    def weeks(week: Bucket) -> Figure:
        return week[days][0]

    spec = Spec("s", budget=999, sections=[days, weeks])
    events = [event("step", NOW - timedelta(seconds=number)) for number in range(MAX_DAY_ROWS + 1)]
    figures = {name: [{"count": MAX_DAY_ROWS}] for name in ("days", "weeks")}
    assert packet_from(spec, events[:-1], now=NOW).data == figures | {"truncated": []}
    cuts = [{"field": name, "partial": True} for name in figures]
    assert packet_from(spec, events, now=NOW).data == figures | {"truncated": cuts}


def test_a_day_of_very_large_meals_does_not_fail_the_coachs_packet():
    meals = [event("food.logged", NOW, id=f"m{number}", name="x" * 200_000, kcal=1) for number in range(170)]
    packet = packet_from("coach", meals, now=NOW)
    assert 0 < packet.data["today"]["kcal"] < 170
    assert [cut["field"] for cut in packet.cuts if cut.get("partial")] == ["history", "today"]


def test_days_are_counted_in_the_default_zone_of_a_user_who_has_no_record():
    class Profile(Item):
        name: Id
        zone: TimeZone = "Asia/Tokyo"

    profile, steps = Record("profile", Profile, put_on="profile"), Collection("steps", Step, put_on="step", show=1)

    @buckets("days", per="day", last=1, of=[steps])
    def days(day: Bucket) -> Card:
        return Card(id=str(day.start))

    spec = Spec("s", budget=999, sections=[profile, days], timezone="profile.zone")
    assert packet_from(spec, [event("step", NOW)], now=NOW).data["days"] == [{"id": "2026-03-02"}]
