"""What sections do at their edges: protected rows, failing functions, versions, groups and privacy."""

from datetime import UTC, date, datetime, timedelta
from itertools import permutations
from typing import Annotated

import pytest

from daypack import (
    BadEvents,
    BadRequest,
    Bucket,
    Clip,
    Collection,
    DropField,
    DropItems,
    EventTime,
    First,
    FloorError,
    Groups,
    Hidden,
    Id,
    Input,
    Is,
    Item,
    Last,
    Pin,
    Put,
    Record,
    SectionFailed,
    Spec,
    SpecError,
    TimeZone,
    Views,
    Withhold,
    buckets,
    derived,
)
from daypack.testing import event, packet_from
from tests.support.histories import SUPPORT

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


class Note(Item):
    id: Id
    kind: Id | None = None
    text: Annotated[str, Clip(100)] = "x" * 60


class Sample(Item):
    id: Id
    at: EventTime | None = None
    value: int = 1


class Figure(Item):
    value: int


class Owner(Item):
    timezone: TimeZone | None = None
    private: bool = False
    salary: int | None = None


def pinned_notes(pins=None):
    pins = pins or [Pin("firm", kind="firm"), Pin("loose", kind="loose")]
    notes = Collection("notes", Note, key="id", put_on="note.saved", show=3, pins=pins)
    ladder = [DropItems(notes, why="unpinned"), DropItems(notes, pinned=pins[-1].name, why="last of all")]
    return Spec("notes", budget=1000, sections=[notes], ladder=ladder, protected_chars=1000)


def notes(kind, count):
    return [event("note.saved", id=f"{kind}{number}", kind=kind) for number in range(count)]


def test_pinned_rows_past_protected_chars_are_reported_as_cut_if_a_step_could_drop_them():
    data = packet_from(pinned_notes(), [*notes("firm", 2), *notes("loose", 50), *notes("other", 5)]).data
    assert [note["id"] for note in data["notes"][:4]] == ["firm1", "firm0", "loose49", "loose48"]
    assert data["truncated"] == [{"field": "notes", "shown": len(data["notes"]), "total": 57}]


def test_rows_past_protected_chars_that_no_step_can_drop_give_the_floor_error():
    with pytest.raises(FloorError, match="the protected items of notes pass the spec's protected_chars"):
        packet_from(pinned_notes(), notes("firm", 50))


def test_a_budget_above_protected_chars_is_refused():
    with pytest.raises(BadRequest, match=r"at most 1,000 \(`protected_chars`\), got 1,001"):
        packet_from(pinned_notes(), [], budget=1001)


def test_a_limit_never_leaves_out_a_pinned_item():
    data = packet_from(pinned_notes(), [*notes("loose", 2), *notes("other", 1)], limit="notes:0").data
    assert data["truncated"] == [{"field": "notes", "shown": 2, "total": 3}]


def test_a_pin_on_the_word_none_does_not_hold_an_item_without_the_field():
    events = [event("note.saved", id="said", kind="None"), event("note.saved", id="unsaid")]
    data = packet_from(pinned_notes([Pin("none", kind="none")]), events, limit="notes:0").data
    assert [note["id"] for note in data["notes"]] == ["said"]


def test_a_pin_takes_a_single_flag():
    owners = Collection("owners", Owner, put_on="owner.added", show=1, pins=[Pin("private", private=True)])
    events = [event("owner.added", private=True), event("owner.added")]
    assert packet_from(Spec("owners", budget=1000, sections=[owners]), events).data["owners"] == [{"private": True}]


def inverses(structural=False):
    owner = Record("owner", Owner, patch_on="owner.updated")
    samples = Collection("samples", Sample, key="id", put_on="sample.taken", delete_on="sample.deleted", show=5)

    class Imported(Item):
        id: Id
        taken: datetime | None = None

    @samples.on("sample.imported")
    def imported(sample: Imported) -> Put:
        return Put(Sample(id=sample.id, at=sample.taken))

    @buckets("days", per="day", last=7, of=[samples])
    def days(day: Bucket) -> Figure:
        return Figure(value=sum(60 // sample.value for sample in day[samples]))

    @buckets("weeks", per="week", last=1, of=[days])
    def weeks(week: Bucket) -> Figure:
        return Figure(value=sum(day.value for day in week[days]))

    @derived("newest", needs=[samples], structural=structural)
    def newest(views: Views) -> Figure:
        return Figure(value=60 // views[samples][0].value)

    return Spec("inverses", budget=1000, sections=[owner, days, weeks, newest], timezone="owner.timezone")


def test_a_bucket_that_raises_is_reported_as_dropped_until_its_day_is_mended_or_has_left_the_window(embedded):
    with embedded.open(spec=inverses()) as pack:
        pack.publish([event("sample.taken", NOW, id="zero", value=0), event("sample.taken", NOW, id="two", value=2)])
        data = pack.packet("user", now=NOW).data
        assert data["truncated"] == [{"field": "days", "dropped": True}, {"field": "weeks", "dropped": True}]
        assert list(data) == ["owner", "newest", "truncated"]
        assert pack.packet("user", now=NOW + timedelta(7)).cuts == []
        pack.publish(event("sample.deleted", NOW, id="zero"))
        data = pack.packet("user", now=NOW).data
        assert (data["days"], data["weeks"], data["truncated"]) == ([{"value": 30}], [{"value": 30}], [])


def test_a_derived_function_that_raises_is_reported_as_dropped_or_is_an_error_if_structural():
    assert packet_from(inverses(), []).cuts == [{"field": "newest", "dropped": True}]
    with pytest.raises(SectionFailed, match=r"'newest' could not be computed: IndexError at test_sections\.py"):
        packet_from(inverses(structural=True), [])


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize("taken", ["0001-01-01T00:00:00Z", None])
def test_a_row_with_no_time_or_one_at_the_calendars_edge_is_in_no_window_and_does_not_stop_the_fold(zone, taken):
    events = [event("owner.updated", timezone=zone), event("sample.imported", id="odd", taken=taken)]
    data = packet_from(inverses(), [*events, event("sample.taken", id="two", value=2)], now=NOW).data
    assert (data["days"], data["truncated"]) == ([{"value": 30}], [])


@pytest.mark.parametrize("taken", ["2026-03-11T12:00:01Z", "2062-03-10T00:00:00+02:00", "9999-12-31T23:59:59Z"])
def test_a_handlers_time_that_would_push_real_days_out_is_refused(taken):
    with pytest.raises(BadEvents, match=r"data\.at.*at most a day after the event's time"):
        packet_from(inverses(), [event("sample.imported", NOW, id="odd", taken=taken)], now=NOW)


def test_a_date_is_refused_only_where_it_is_put_or_patched_past_tomorrow_and_counted_in_days():
    class Night(Item):
        day: date
        value: int = 1

    nights = Collection("nights", Night, key="day", put_on="put", patch_on="patch", delete_on="delete", show=5)

    @buckets("days", per="day", last=2, of=[nights])
    def days(day: Bucket) -> Figure:
        return Figure(value=day[nights][0].value)

    counted, listed = (Spec("nights", budget=1000, sections=[section]) for section in (days, nights))
    for event_type in ("put", "patch"):
        late = event(event_type, NOW, day="2026-03-12")
        with pytest.raises(BadEvents, match=r"data\.day.*'nights' is counted in days, got 2026-03-12"):
            packet_from(counted, [late], now=NOW)
        assert packet_from(listed, [late], now=NOW).data["nights"] == [{"day": "2026-03-12", "value": 1}]
    events = [event("put", NOW, day="2026-03-11", value=7), event("delete", NOW, day="2062-03-10")]
    assert packet_from(counted, events, now=NOW + timedelta(1)).data["days"] == [{"value": 7}]


def test_a_derived_section_is_computed_anew_for_another_clock_input_or_privacy_setting():
    owner = Record("owner", Owner, patch_on="owner.updated")
    given = Input("given", Figure, show=3)

    @derived("hour")
    def hour(views: Views) -> Figure:
        return Figure(value=views.now.hour)

    @derived("pay", needs=[owner])
    def pay(views: Views) -> Figure | None:
        found = views.one(owner)
        return Figure(value=found.salary) if found and found.salary else None

    @derived("all", needs=[hour, given, pay])
    def everything(views: Views) -> Figure:
        return Figure(value=sum(figure.value for section in (hour, given, pay) for figure in views[section]))

    privacy = [Withhold("owner.salary", when=Is(owner, private=True))]
    spec = Spec("sums", budget=1000, sections=[owner, pay, everything], privacy=privacy)

    def packet(private=False, hours=0, value=0):
        events = [event("owner.updated", salary=5000, private=private)]
        return packet_from(spec, events, now=NOW + timedelta(hours=hours), inputs={"given": [{"value": value}]}).data

    packets = [packet(), packet(hours=1), packet(value=100), packet(private=True), packet()]
    assert [data["all"]["value"] for data in packets] == [5012, 5013, 5112, 12, 5012]
    assert packets[3]["withheld"] == ["owner.salary", "pay"]


class NamedOwner(Owner):
    name: Id


def test_a_privacy_condition_that_a_half_filled_record_would_hide_is_refused():
    def declare(**events):
        owner = Record("owner", NamedOwner, **events)
        saved = Collection("notes", Note, put_on="note.saved", show=3)
        return Spec("s", budget=1000, sections=[owner, saved], privacy=[Withhold(saved, when=Is(owner, private=True))])

    declare(put_on="owner.saved")
    with pytest.raises(SpecError, match="while 'owner' lacks the required field 'name'"):
        declare(patch_on="owner.updated")


def test_withholding_a_required_field_from_a_derived_section_is_refused():
    owner = Record("owner", NamedOwner, put_on="owner.saved")

    @derived("pay", needs=[owner])
    def pay(views: Views) -> Figure:
        return Figure(value=views[owner][0].salary)

    with pytest.raises(SpecError, match="'pay' reads 'owner', whose items would lack the required field 'name'"):
        Spec("s", budget=1000, sections=[owner, pay], privacy=[Withhold("owner.name", when=Is(owner, private=True))])


def test_a_record_that_is_not_there_yet_has_no_items_for_a_derived_section():
    owner = Record("owner", NamedOwner, put_on="owner.saved")

    @derived("owners", needs=[owner])
    def owners(views: Views) -> Figure:
        return Figure(value=len(views[owner]))

    assert packet_from(Spec("s", budget=1000, sections=[owners]), []).data["owners"] == {"value": 0}


def supported(events, **options):
    return packet_from(SUPPORT, events, **{"budget": 100_000, "unit": "chars", "now": NOW} | options)


def change(event_type, file, position, **data):
    return event(event_type, id="t1", log_file=f"bin.{file:06}", log_position=position, log_row=0, **data)


def test_the_databases_log_position_orders_a_tickets_changes_whatever_their_times():
    opened, renamed = change("ticket.changed", 1, 900, title="Old"), change("ticket.changed", 2, 10, title="New")
    for events in permutations([opened, change("ticket.deleted", 2, 9), renamed]):
        assert supported(events).data["open_tickets"] == [{"id": "t1", "title": "New", "status": "open"}]
    for last in (change("ticket.deleted", 2, 11), change("ticket.changed", 2, 11, title="New", status="Solved")):
        assert supported([last, renamed, opened]).data["open_tickets"] == []


def test_old_turns_leave_in_steps_so_the_start_of_the_packet_rarely_changes():
    turns = [event("turn.added", conversation_id="c", role="agent", text=str(number)) for number in range(22)]
    for count, first in [(12, 0), (13, 4), (16, 4), (17, 8), (20, 8), (21, 12)]:
        packet = supported(turns[:count])
        assert [int(turn["text"]) for turn in packet.data["conversations"][0]["turns"]] == list(range(first, count))
        assert packet.cuts == ([{"field": "conversations.turns", "max_items": 12, "total": count}] if first else [])


def test_the_last_three_conversations_are_printed_oldest_first_and_a_new_turn_brings_one_back():
    turns = [event("turn.added", conversation_id=name, role="customer", text="Hello") for name in "abcda"]
    data = supported(turns).data
    assert [(one["conversation_id"], len(one["turns"])) for one in data["conversations"]] == [
        ("c", 1),
        ("d", 1),
        ("a", 2),
    ]
    assert data["truncated"] == [{"field": "conversations", "shown": 3, "total": 4}]


def test_deleting_an_entry_brings_an_older_one_back_and_a_group_goes_with_its_last_entry(embedded):
    class Thread(Item):
        thread: Id
        notes: Annotated[list[Note], First(1)]

    threads = Groups("threads", Thread, key="thread", entry_key="id", put_on="saved", delete_on="deleted", show=2)
    with embedded.open(spec=Spec("threads", budget=1000, sections=[threads])) as pack:

        def shown_after(event_type, thread, note):
            pack.publish(event(event_type, thread=thread, id=note))
            return [(one["thread"], one["notes"][0]["id"]) for one in pack.packet("user").data["threads"]]

        shown_after("saved", "a", "1")
        shown_after("saved", "b", "2")
        assert shown_after("saved", "a", "3") == [("a", "3"), ("b", "2")]
        assert shown_after("deleted", "a", "3") == [("b", "2"), ("a", "1")]
        assert shown_after("deleted", "b", "2") == [("a", "1")]
        assert pack.packet("user").cuts == []


def test_last_prints_the_same_items_of_an_ordered_input_in_reverse():
    given = Input("given", Figure, order="-value", show=Last(2))
    inputs = {"given": [{"value": value} for value in (2, 3, 1)]}
    packet = packet_from(Spec("s", budget=1000, sections=[given]), [], inputs=inputs)
    assert packet.data["given"] == [{"value": 2}, {"value": 3}]


def test_the_total_of_a_record_is_zero_until_it_is_there():
    owner = Record("owner", NamedOwner, put_on="owner.saved")

    @derived("owners", needs=[owner])
    def owners(views: Views) -> Figure:
        return Figure(value=views.total(owner))

    spec = Spec("s", budget=1000, sections=[owners])
    assert packet_from(spec, []).data["owners"] == {"value": 0}
    assert packet_from(spec, [event("owner.saved", name="Ada")]).data["owners"] == {"value": 1}


def test_dropping_an_object_that_holds_only_hidden_fields_is_not_reported():
    class Secret(Item):
        value: Annotated[int, Hidden()]

    class Holder(Item):
        secret: Secret

    holder = Record("holder", Holder, put_on="saved")
    spec = Spec("s", budget=30, sections=[holder], ladder=[DropField(holder, "secret", why="-")])
    assert packet_from(spec, [event("saved", secret={"value": 1})]).data == {"holder": {}, "truncated": []}
