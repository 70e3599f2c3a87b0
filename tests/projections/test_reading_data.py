"""Puts, patches, deletes, groups and derived sections all see what the item class says, and it is applied once."""

import warnings
from datetime import date, datetime
from enum import Enum
from typing import Annotated

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    AwareDatetime,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from daypack import (
    BadEvents,
    Bucket,
    Collection,
    Count,
    Delete,
    EventTime,
    First,
    Groups,
    Id,
    Input,
    Is,
    Item,
    Latest,
    Name,
    Patch,
    Put,
    Record,
    Spec,
    TimeZone,
    Totals,
    Views,
    Withhold,
    buckets,
    derived,
)
from daypack.testing import event, packet_from
from tests.support.one_section import (
    NOW,
    ByConfig,
    ByModelValidator,
    Euros,
    Meal,
    data_of,
    on_day,
    rows_of,
    seen_by_derived,
)

Prefixed = Annotated[Id, AfterValidator(lambda key: f"k-{key}")]


@pytest.mark.parametrize(
    ("field", "config", "data"),
    [
        (Field(True, alias="isOn"), {}, {"isOn": False}),
        (Field(True, validation_alias=AliasChoices("a", "b")), {}, {"b": False}),
        (Field(True, validation_alias=AliasPath("settings", "on")), {}, {"settings": {"on": False}}),
        (True, {"alias_generator": to_camel}, {"isPersonalized": False}),
        (Field(True, alias="isOn"), {"validate_by_name": True}, {"is_personalized": False}),
    ],
)
@pytest.mark.parametrize("write", ["put", "patch"])
def test_an_opt_out_is_read_by_its_alias_in_a_patch_as_in_a_put(field, config, data, write):
    item = create_model("Profile", __base__=Item, __cls_kwargs__=config, is_personalized=(bool, field))
    profile = Record("profile", item, put_on="put", patch_on="patch")
    notes = Collection("notes", create_model("Note", __base__=Item, text=Name), put_on="note", show=1)
    privacy = [Withhold(notes, when=Is(profile, is_personalized=False))]
    spec = Spec("s", budget=999, sections=[profile, notes], privacy=privacy)
    assert packet_from(spec, [event("note", text="secret"), event(write, **data)]).data["withheld"] == ["notes"]


def test_a_patch_that_the_first_release_logged_is_still_read_by_its_fields_names():
    class Profile(Item):
        personalized: bool = Field(True, alias="isOn")

    profile, patch = Record("profile", Profile, patch_on="patch"), event("patch", on_day(1), personalized=False)
    assert data_of([profile], patch | {"daypackfirstrelease": True})["profile"] == {"personalized": False}
    assert data_of([profile], patch)["profile"] == {"personalized": True}


def test_derived_and_day_sections_see_the_values_that_the_packet_shows():
    class Pay(Item):
        at: EventTime
        eur: Euros

    class Figure(Item):
        eur: float

    pay = Collection("pay", Pay, put_on="paid", show=3)

    @buckets("day", per="day", last=3, of=[pay])
    def day(bucket: Bucket) -> Figure:
        return Figure(eur=sum(each.eur for each in bucket[pay]))

    @derived("total", needs=[pay])
    def total(views: Views) -> Figure:
        return Figure(eur=sum(each.eur for each in views[pay]))

    data = data_of([pay, day, total], event("paid", eur=1250))
    assert data["pay"][0]["eur"] == data["day"][0]["eur"] == data["total"]["eur"] == 12.5


class Colour(Enum):
    RED = "red"


class Part(Item):
    eur: Euros = Field(alias="cents")


class Whole(Item):
    model_config = ConfigDict(strict=True)
    id: Prefixed
    at: EventTime = Field(alias="when")
    due: date
    colour: Colour
    parts: Annotated[list[Part], First(2)]
    note: Name | None = "unset"
    stars: int = 3
    secret: Name = Field(exclude=True)
    _label: str = PrivateAttr("label")


def test_a_derived_section_gets_items_of_the_declared_classes_with_their_nulls():
    given = {"id": "a", "due": "2026-04-01", "colour": "red", "parts": [{"cents": 50}], "secret": "s"}
    rows = rows_of(Whole)
    put = event("put", on_day(1), **given, note=None, stars=None)
    [seen] = seen_by_derived(rows, put)
    assert (type(seen), type(seen.parts[0]), seen._label) == (Whole, Part, "label")
    assert (seen.id, seen.due, seen.colour, seen.parts[0].eur) == ("k-a", date(2026, 4, 1), Colour.RED, 0.5)
    assert (seen.at, seen.note, seen.stars, seen.secret) == (datetime.fromisoformat(on_day(1)), None, 3, "s")
    assert list(data_of([rows], put)["rows"][0]) == ["id", "at", "due", "colour", "parts", "stars"]


def test_null_in_a_patch_gives_none_where_that_is_allowed_and_else_the_default():
    class Row(Item):
        id: Id
        title: Name | None
        note: Name | None = "unset"
        stars: Annotated[int, BeforeValidator(lambda given: int(given))] = 3

    def shown(*events):
        return data_of([rows_of(Row)], *events)["rows"]

    put = event("put", id="a", title=None, note=None, stars=5)
    assert shown(put, event("patch", id="a", stars=None)) == [{"id": "a", "stars": 3}]
    assert shown(put | {"data": {"id": "a", "title": None, "stars": None}}) == [
        {"id": "a", "note": "unset", "stars": 3}
    ]
    assert shown(event("patch", id="a", note=None)) == []
    assert shown(event("patch", id="a", note=None), event("patch", id="a", title=None)) == [{"id": "a", "stars": 3}]


class ByDecorator(Item):
    model_config = ConfigDict(extra="forbid")
    id: Id = Field(alias="ID")
    stars: int = 0

    @field_validator("id")
    @classmethod
    def lowered(cls, key):
        return key.lower()


@pytest.mark.parametrize("item", [ByDecorator, ByConfig, ByModelValidator])
def test_a_delete_reads_its_key_as_a_put_does(item):
    rows, puts = rows_of(item, patch_on=None), [event("put", ID="A"), event("put", ID="B")]
    assert [row["id"] for row in data_of([rows], *puts, event("delete", ID="A", why="-"))["rows"]] == ["b"]


def test_a_key_that_only_a_whole_item_can_give_is_a_dead_letter_where_a_delete_would_miss_it():
    class Span(Item):
        id: Id
        start: int
        end: int

        @model_validator(mode="after")
        def settled(self):
            assert self.start <= self.end
            self.id = self.id.lower()
            return self

    rows = rows_of(Span, patch_on=None)
    assert data_of([rows], event("put", id="a", start=1, end=2), event("delete", id="a"))["rows"] == []
    with pytest.raises(AssertionError, match="a delete would miss this row"):
        data_of([rows], event("put", id="A", start=1, end=2))


def test_a_handlers_dict_passes_a_validator_unless_its_parameter_has_run_it():
    class Pay(Item):
        id: Prefixed
        eur: Euros

    class Raw(Item):
        id: Id
        eur: float

    rows = Collection("rows", Pay, key="id", put_on="put", show=9)
    for kind, item in (("read", Pay), ("raw", Raw)):

        def change(data: item) -> Patch | Delete:
            return Patch(data.model_dump()) if data.eur else Delete({"id": data.id})

        rows.on(kind)(change)
    for kind in ("read", "raw"):
        puts = [event("put", id=key, eur=1) for key in "ab"]
        changes = [event(kind, id="a", eur=1250), event(kind, id="b", eur=0)]
        assert data_of([rows], *puts, *changes)["rows"] == [{"id": "k-a", "eur": 12.5}]


def test_a_groups_key_is_read_as_the_groups_class_says_and_its_entries_as_theirs_does():
    class Entry(Item):
        model_config = ConfigDict(extra="forbid")
        id: Id
        eur: Euros

    class Group(Item):
        model_config = ConfigDict(str_strip_whitespace=True)
        name: Name = Field(alias="groupName")
        entries: Annotated[list[Entry], First(3)]

        @field_validator("name")
        @classmethod
        def marked(cls, name):
            return f"#{name.lower()}"

    groups = Groups("groups", Group, key="name", entry_key="id", put_on="put", delete_on="delete", show=3)
    events = [event("put", groupName=" A ", id="X", eur=50), event("put", groupName="a", id="Y", eur=10)]
    events.append(event("delete", groupName="A", id="Y"))
    assert data_of([groups], *events)["groups"] == [{"name": "#a", "entries": [{"id": "X", "eur": 0.5}]}]
    assert [(group.name, group.entries[0].eur) for group in seen_by_derived(groups, *events)] == [("#a", 0.5)]


def test_a_latest_list_and_an_input_are_read_once_too():
    latest, given = Latest("latest", Part, put_on="put", show=3), Input("given", Part, show=3)
    assert [part.eur for part in seen_by_derived(latest, event("put", items=[{"cents": 50}]))] == [0.5]
    assert data_of([given], inputs={"given": [{"cents": 50}, Part(cents=50)]})["given"] == [{"eur": 0.5}] * 2


@pytest.mark.parametrize(
    ("kind", "given", "made"),
    [(Name, "a", "x" * 201), (int, 1, 2**64), (int, 1, "one"), (float, 1, float("inf")), (date, "2026-01-01", 5)],
)
def test_a_value_that_a_validator_or_a_handler_puts_out_of_bounds_is_refused(kind, given, made):
    validated = create_model("Row", __base__=Item, id=Id, value=Annotated[kind, AfterValidator(lambda _: made)])
    assigned = create_model("Row", __base__=Item, id=Id, value=kind)
    handled = Collection("rows", assigned, key="id", order="value", show=1)

    @handled.on("put")
    def save(row: assigned) -> Put:
        row.value = made
        return Put(row)

    for rows in (rows_of(validated, order="value"), handled):
        with pytest.raises(BadEvents, match=r"data\.value"):
            data_of([rows], event("put", id="a", value=given))


def test_a_required_field_that_a_model_validator_sets_to_none_is_refused():
    class Row(Item):
        id: Id
        title: Name

        @model_validator(mode="after")
        def emptied(self):
            self.title = None
            return self

    with pytest.raises(BadEvents, match=r"data\.title: is required"):
        data_of([rows_of(Row, patch_on=None)], event("put", id="a", title="A"))


def test_a_handlers_patch_writes_only_what_it_was_given_and_names_a_misspelt_field():
    class Row(Item):
        id: Id
        eur: Euros = 1.0
        ok: bool = True

    rows = rows_of(Row)

    @rows.on("priced")
    def price(meal: Meal) -> Patch:
        return Patch(Row(id=meal.id, eur=meal.kcal) if meal.kcal else {"id": meal.id, "euro": 5})

    put = event("put", id="a", ok=False)
    assert data_of([rows], put, event("priced", id="a", kcal=50))["rows"] == [{"id": "a", "eur": 0.5, "ok": False}]
    with pytest.raises(AssertionError, match="Patch has 'euro', which is no field of Row"):
        data_of([rows], put, event("priced", id="a", kcal=0))


def test_an_excluded_field_is_hidden_inside_an_optional_too_and_an_aware_time_is_a_time():
    with warnings.catch_warnings(action="ignore"):
        secret = (Annotated[Name, Field(exclude=True)] | None, None)
        rows = rows_of(create_model("Row", __base__=Item, id=Id, at=AwareDatetime, secret=secret), order="at")
        assert data_of([rows], event("put", id="a", at=NOW, secret="s"))["rows"] == [{"id": "a", "at": NOW}]


@pytest.mark.parametrize(("bound", "value"), [({"lt": 2**64}, 2**64 - 1), ({"gt": -(2**63) - 1}, -(2**63))])
def test_an_exclusive_bound_widens_an_integer_as_an_inclusive_one_does(bound, value):
    rows = rows_of(create_model("Row", __base__=Item, id=Annotated[int, Field(**bound)]))
    assert data_of([rows], event("put", id=value))["rows"] == [{"id": value}]


def test_a_time_that_the_sender_gives_under_another_of_its_names_is_not_an_extra_field():
    class Row(Item, extra="forbid", validate_by_name=True):
        id: Id
        at: EventTime = Field(alias="When")

    assert data_of([rows_of(Row)], event("put", NOW, id="a", at=on_day(1)))["rows"] == [{"id": "a", "at": NOW}]


@pytest.mark.parametrize("text", ["10", "2026-03-01t12:00:00z"])
def test_text_that_could_be_read_as_a_time_reaches_a_derived_section_as_text(text):
    rows = rows_of(
        create_model("Row", __base__=Item, id=Id, due=Annotated[datetime | Name, BeforeValidator(str.strip)])
    )
    assert [row.due for row in seen_by_derived(rows, event("put", id="a", due=text))] == [text]


def test_the_key_of_totals_may_have_fewer_validators_than_the_events_field():
    visit = create_model("Visit", __base__=Item, zone=Annotated[TimeZone, BeforeValidator(str.upper)])
    visits = create_model("Visits", __base__=Item, zone=TimeZone, count=Annotated[int, Count()])
    totals = Totals("totals", visits, of=visit, add_on="add", key="zone", order="count", show=3)
    assert data_of([totals], event("add", zone="utc"))["totals"] == [{"zone": "UTC", "count": 1}]


def test_a_delete_passes_a_before_validator_though_an_after_validator_needs_the_whole_item():
    class Row(Item):
        id: Id
        size: int

        @model_validator(mode="before")
        @classmethod
        def lowered(cls, data):
            return data | {"id": data["id"].lower()}

        @model_validator(mode="after")
        def positive(self):
            assert self.size > 0
            return self

    events = event("put", id="A", size=1), event("put", id="B", size=1), event("delete", id="A")
    assert data_of([rows_of(Row, patch_on=None)], *events)["rows"] == [{"id": "b", "size": 1}]


def test_a_strict_class_takes_back_from_a_handler_the_value_that_it_keeps_for_an_enum():
    class Row(Item, strict=True, use_enum_values=True):
        id: Colour

    rows, value = rows_of(Row), next(iter(Colour)).value

    @rows.on("touch")
    def touch(row: Row) -> Patch:
        return Patch({"id": row.id})

    assert data_of([rows], event("touch", id=value))["rows"] == [{"id": value}]


def test_a_patch_that_names_no_field_does_not_give_a_record_its_time():
    record = Record("record", create_model("Row", __base__=Item, at=EventTime, size=(int, 0)), patch_on="patch")
    events = event("patch", on_day(1)), event("patch", NOW, size=1)
    assert data_of([record], *events)["record"] == {"at": NOW, "size": 1}


@pytest.mark.parametrize(("change", "expected"), [(Delete, []), (Patch, [{"id": next(iter(Colour)).value}])])
def test_a_handler_may_pass_on_an_enum_member_that_a_validator_gave_despite_use_enum_values(change, expected):
    class Row(Item, use_enum_values=True):
        id: Annotated[Colour, PlainValidator(lambda value: Colour(value))]

    rows, value = rows_of(Row), next(iter(Colour)).value

    @rows.on("touch")
    def touch(row: Row):
        return change({"id": row.id})

    assert data_of([rows], event("put", id=value), event("touch", id=value))["rows"] == expected
