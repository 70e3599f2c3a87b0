"""Values compare as their type: as keys, versions, orders, pins, amounts and in privacy rules."""

import random
from datetime import UTC, date, datetime, time
from enum import Enum
from fractions import Fraction
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import Field, create_model

from daypack import (
    Collection,
    Count,
    First,
    Groups,
    Id,
    Input,
    Item,
    Mean,
    Name,
    Pin,
    Spec,
    SpecError,
    Sum,
    Totals,
    Views,
    derived,
)
from daypack.testing import event, packet_from


class Size(Enum):
    SMALL = 2
    LARGE = 10


RISING = [
    (
        datetime,
        ["2026-01-01T10:00:00Z", "2026-01-01T10:00:00.500000Z", "2026-01-01T10:30:00", "2026-01-01T09:45:00-01:00"],
    ),
    (time, ["11:00:00+02:00", "10:00:00", "10:00:00.500000"]),
    (date | datetime, ["2025-12-31T23:00:00Z", "2026-01-01", "2025-12-31T23:30:00-01:00"]),
    (int | float, [-1.5, -1, 0.5, 2**53, 2**53 + 1, 1e17]),
    (Annotated[int, Field(le=2**64 - 1)], [-5, 9, 10, 2**63 - 1, 2**63, 2**64 - 1]),
    (Size, [2, 10]),
    (Name, ["B", "a", "a\0", "ab", "é"]),
]
EQUAL = [
    (datetime, "2026-01-01T10:00:00Z", "2026-01-01T11:00:00+01:00", datetime(2026, 1, 1, 10, tzinfo=UTC)),
    (int | float, 1, 1.0, 1),
    (float, 0, -0.0, 0),
    (date, "2026-01-01", "2026-01-01", date(2026, 1, 1)),
    (UUID, "AB" * 16, "ab" * 16, UUID("ab" * 16)),
    (Size, 2, 2, Size.SMALL),
    (Id, 7, "7", 7),
]


def row_with(kind, **more):
    return create_model("Row", __base__=Item, value=kind, id=(Id, "a"), **more)


def listed(section, *events, **options):
    return packet_from(Spec("s", budget=9999, sections=[section]), events, **options).data[section.name]


def values(section, *events, **options):
    return [row["value"] for row in listed(section, *events, **options)]


@pytest.mark.parametrize(("kind", "rising"), RISING)
def test_a_version_and_an_order_compare_as_their_type(kind, rising):
    item, falling = create_model("Row", __base__=Item, id=Id, value=kind), rising[::-1]
    for count in range(1, len(rising) + 1):
        puts = [event("put", id="a", value=value) for value in rising[:count][::-1]]
        assert values(Collection("c", item, key="id", version="value", put_on="put", show=9), *puts) == [
            rising[count - 1]
        ]
    rows = [{"id": str(random.Random(at).random()), "value": value} for at, value in enumerate(rising)]
    for order, expected in (("value", rising), ("-value", falling)):
        puts = [event("put", **row) for row in rows]
        assert values(Collection("c", item, key="id", order=order, put_on="put", show=9), *puts) == expected
        assert values(Input("c", item, order=order, show=9), inputs={"c": rows}) == expected


def test_numbers_come_before_text_and_items_with_no_value_last_in_either_direction():
    item = row_with((float | Literal["n/a"] | None, None))
    puts = [event("put", value=value) for value in (None, "n/a", 1.0, 2.0)]
    for order, numbers in (("value", [1, 2]), ("-value", [2, 1])):
        rows = listed(Collection("c", item, order=order, put_on="put", show=9), *puts)
        assert [row.get("value") for row in rows] == [*numbers, "n/a", None]


def test_an_order_of_several_fields_goes_by_each_in_turn():
    puts = [event("put", id=key, value=value) for key, value in [("a", 1), ("c", 2), ("ab", 1), ("b", 2)]]
    rows = listed(Collection("c", row_with(int), order=("value", "-id"), put_on="put", show=9), *puts)
    assert [row["id"] for row in rows] == ["ab", "a", "c", "b"]


def test_newest_goes_by_time_though_each_row_has_a_version_of_its_own():
    item = create_model("Row", __base__=Item, id=Id, rev=int)
    puts = [
        event("put", "2025-01-01T00:00:00Z", id="old", rev=7),
        event("put", "2026-06-01T00:00:00Z", id="new", rev=1),
    ]
    for order, first in (("newest", "new"), ("oldest", "old")):
        rows = Collection("c", item, key="id", version="rev", order=order, put_on="put", show=1)
        assert listed(rows, *puts)[0]["id"] == first


@pytest.mark.parametrize(("kind", "one", "other", "in_python"), EQUAL)
def test_equal_keys_are_one_row_in_every_keyed_kind_and_views_get_finds_it(kind, one, other, in_python):
    row, entry = row_with(kind), create_model("Entry", __base__=Item, id=(Id, "a"))
    group = create_model("Group", __base__=Item, value=kind, entries=Annotated[list[entry], First(2)])
    counted = create_model("Counted", __base__=Item, value=kind, count=Annotated[int, Count()])
    sections = [
        Collection("rows", row, key="value", put_on="put", show=9),
        Groups("groups", group, key="value", put_on="put", show=9),
        Totals("totals", counted, of=row, add_on="put", key="value", order="value", show=9),
    ]
    found = []

    @derived("spy", needs=sections)
    def spy(views: Views) -> Item | None:
        found.extend(views.get(section, in_python) for section in sections)
        assert [views.get(section, None) for section in sections] == [None] * 3

    puts = [event("put", value=one), event("put", value=other)]
    spec = Spec("s", budget=999, sections=[*sections, spy])
    data = packet_from(spec, puts).data
    assert [len(data[section.name]) for section in sections] == [1, 1, 1]
    assert (data["truncated"], found[0].id, len(found[1].entries), found[2].count) == ([], "a", 2, 2)
    assert repr(packet_from(spec, puts[::-1]).data["totals"]) == repr(data["totals"])


@pytest.mark.parametrize(("kind", "_", "other", "in_python"), EQUAL)
def test_a_pin_holds_for_an_equal_value(kind, _, other, in_python):
    rows = Collection("c", row_with((kind | None, None)), put_on="put", show=1, pins=[Pin("p", value=in_python)])
    assert listed(rows, event("put", id="pinned", value=other), event("put", id="newer"))[0]["id"] == "pinned"


def test_a_union_whose_types_look_alike_in_json_cannot_be_compared():
    with pytest.raises(SpecError, match="order names 'value', but its types cannot be told apart"):
        Collection("c", row_with(datetime | Name), order="value", put_on="put", show=1)


@pytest.mark.parametrize("seed", range(5))
def test_totals_are_exact_and_only_what_is_shown_is_rounded(seed):
    class Cost(Item):
        id: Id
        usd: float

    class Spent(Item):
        id: Id
        usd: Annotated[float, Sum("usd")]
        mean: Annotated[float, Mean("usd", decimals=12)]

    rng = random.Random(seed)
    costs = {"tiny": [4e-7] * 1000, "tinier": [5e-324], "none": [1e12, -1e12]}
    costs["mixed"] = [rng.uniform(-1, 9) * 10 ** rng.randint(-12, 2) for _ in range(100)]
    events = [event("cost", id=key, usd=usd) for key, amounts in costs.items() for usd in amounts]
    rng.shuffle(events)

    def rounded(exact, decimals):
        return int((exact * 10**decimals + Fraction(1, 2)) // 1) / 10**decimals

    sums = {key: sum(map(Fraction, map(repr, amounts))) for key, amounts in costs.items()}
    assert listed(Totals("t", Spent, of=Cost, add_on="cost", key="id", order="-usd", show=9), *events) == [
        {"id": key, "usd": rounded(sums[key], 6), "mean": rounded(sums[key] / len(costs[key]), 12)}
        for key in sorted(sums, key=sums.get, reverse=True)
    ]
    assert rounded(sums["tiny"], 6) == 0.0004


def test_views_get_takes_an_enums_member_though_the_class_keeps_only_its_value():
    class Row(Item, use_enum_values=True):
        size: Size

    member, rows = next(iter(Size)), Collection("rows", Row, key="size", put_on="put", show=3)

    @derived("found", needs=[rows])
    def found(views: Views) -> Row | None:
        return views.get(rows, member)

    packet = packet_from(Spec("s", budget=999, sections=[found]), [event("put", size=member.value)])
    assert packet.data["found"] == {"size": member.value}
