"""A row's time comes from its event, and a default is the same in every run or is refused."""

import random
import time
import uuid
from datetime import UTC, date, datetime, timedelta
from itertools import permutations

import pytest
from pydantic import (
    Field,
    create_model,
)

from daypack import (
    Id,
    Item,
    Put,
    SpecError,
    TimeZone,
)
from daypack.testing import event
from tests.support.one_section import NOW, ByConfig, Euros, Meal, data_of, in_utc, on_day, rows_of


@pytest.mark.parametrize(
    ("writes", "day"),
    [(["put", "patch", "patch"], 1), (["patch", "patch"], 1), (["patch", "delete", "patch", "patch"], 3)],
)
def test_a_patch_leaves_the_rows_time_alone_in_any_order(writes, day):
    events = [event(kind, f"2026-02-0{at}T10:00:00Z", id="a", kcal=at, at=NOW) for at, kind in enumerate(writes, 1)]
    for arrived in permutations(events):
        expected = {"id": "a", "at": f"2026-02-0{day}T10:00:00Z", "kcal": len(writes)}
        assert data_of([rows_of(Meal)], *arrived)["rows"] == [expected]


def test_a_row_that_is_patched_for_ever_keeps_its_first_time():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    events = [event("patch", start + timedelta(minutes=at), id="a", kcal=at) for at in range(200)]
    random.Random(1).shuffle(events)
    assert data_of([rows_of(Meal)], *events)["rows"] == [{"id": "a", "at": "2026-01-01T00:00:00Z", "kcal": 199}]


@pytest.mark.parametrize(("factory", "zone"), [(datetime.now, ""), (in_utc, "Z"), (lambda: in_utc(), "Z")])
def test_a_default_of_the_present_time_is_the_events_time(factory, zone):
    class Note(Item):
        id: Id
        created: datetime = Field(default_factory=factory)

    rows = rows_of(Note)

    @rows.on("made")
    def make(meal: ByConfig) -> Put:
        return Put(Note(id=meal.id))

    events = [event("put", on_day(1), id="a"), event("patch", on_day(2), id="b"), event("made", on_day(3), ID="c")]
    events.append(event("patch", on_day(3), id="a"))
    created = {row["id"]: row["created"] for row in data_of([rows], *events)["rows"]}
    assert created == {key: f"2026-03-0{day}T10:00:00{zone}" for day, key in enumerate("abc", 1)}
    assert Note(id="outside").created.year >= 2027


@pytest.mark.parametrize(
    ("kind", "default"),
    [
        (uuid.UUID, Field(default_factory=uuid.uuid4)),
        (date, Field(default_factory=date.today)),
        (int, Field(default_factory=lambda: int(time.time()) // 3600)),
        (int, Field(default_factory=lambda: random.randrange(1))),
        (datetime, Field(default_factory=lambda: in_utc() + timedelta(30))),
        (datetime, "at import"),
    ],
)
def test_any_other_default_that_varies_is_refused(kind, default):
    default = in_utc().replace(microsecond=1) if default == "at import" else default
    inner = create_model("Inner", __base__=Item, value=(kind, default))
    with pytest.raises(SpecError, match=r"the default of Inner\.value differs from run to run"):
        rows_of(create_model("Row", __base__=Item, id=Id, inner=inner))


def test_a_default_is_checked_against_its_field_and_validated_if_the_class_says_so():
    with pytest.raises(SpecError, match=r"a default does not suit its field\. zone: .*IANA"):
        rows_of(create_model("Row", __base__=Item, id=Id, zone=(TimeZone, "Mars")))
    item = create_model("Row", __base__=Item, id=Id, eur=(Euros, Field(50, validate_default=True)))
    assert data_of([rows_of(item)], event("patch", id="a"))["rows"] == [{"id": "a", "eur": 0.5}]
