"""Segment, Debezium and CloudEvents as other software writes them."""

import io
import json
from base64 import b64encode

import pytest

from daypack import BadEvents, BadRequest, Collection, Debezium, Id, Item, Spec, source
from tests.support.data import shared
from tests.support.events import json_lines
from tests.support.tickets import IN_CHARS, SUPPORT, change, postgres


@pytest.fixture
def support(embedded):
    with embedded.open(spec=SUPPORT) as pack:
        yield pack


def load(pack, source, *records):
    return pack.publish_file(io.BytesIO(json_lines(records)), source=source)


def titles(pack, user="7"):
    return [ticket["title"] for ticket in pack.packet(user, **IN_CHARS).data["open_tickets"]]


def test_each_of_segments_files_loads_and_its_repeats_count_once(embedded):
    paths = sorted(shared("segment").glob("*.json"))
    assert len(paths) == 8
    for path in paths:
        calls = json.loads(path.read_bytes())["batch"]
        with embedded.open(spec=SUPPORT, namespace=path.stem) as pack:
            assert pack.publish_file(path, source="segment").accepted == len(calls)
            activity = pack.packet(calls[0]["userId"], **IN_CHARS).data["activity"]
        tracked = [(call["timestamp"], call["event"]) for call in calls[:1] if call["type"] == "track"]
        assert [(one["at"], one["event"]) for one in activity] == tracked


def test_single_calls_patch_the_account_and_other_kinds_are_reported(support):
    calls = [
        {"userId": 7, "traits": {"name": "Ada", "plan": "free", "company": {"id": 1, "name": "Acme"}}},
        {"type": "identify", "userId": "7", "anonymousId": "x", "traits": {"plan": "pro"}},
        {"userId": None, "anonymousId": "x", "event": "Paid", "timestamp": "2026-01-01T00:00:00Z"},
        {"type": "page", "userId": "7"},
    ]
    assert load(support, "segment", *calls, calls[2]).unhandled == {"segment.page": 1}
    assert support.packet("7", **IN_CHARS).data["account"] == {"name": "Ada", "company": "Acme", "plan": "pro"}
    assert support.packet("x", **IN_CHARS).data["activity"] == [{"at": "2026-01-01T00:00:00Z", "event": "Paid"}]


@pytest.mark.parametrize("order", [1, -1])
def test_debeziums_changes_give_the_tables_last_state_in_any_order(support, order):
    lines = shared("debezium/mysql-no-schema.jsonl").read_bytes().splitlines()
    table = {}
    for one in map(json.loads, lines):
        table[str((one["after"] or one["before"])["id"])] = one["after"]
    with pytest.raises(BadRequest, match="--user"):
        support.publish_file(io.BytesIO(lines[0]), source="debezium")
    for line in lines[::order] * 2:
        support.publish_file(io.BytesIO(line), source="debezium", user="ada")
    tickets = support.packet("ada", **IN_CHARS).data["open_tickets"]
    assert {one["id"]: (one["title"], one["description"]) for one in tickets} == {
        key: (row["name"], row["description"]) for key, row in table.items() if row
    }


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"lsn": 9}, {"lsn": 10**12}),
        ({"file": "bin.999999", "pos": 900, "row": 0}, {"file": "bin.1000000", "pos": 4, "row": 0}),
        ({"file": "bin.000001", "pos": 4, "row": 9}, {"file": "bin.000001", "pos": 4, "row": 10}),
    ],
)
def test_the_databases_log_orders_changes_wrapped_or_not(support, earlier, later):
    wrapped = {"schema": {"type": "struct"}, "payload": change("u", later | {"ts_ms": 1}, title="New")}
    assert (
        load(support, "debezium", None, wrapped, {"schema": None, "payload": None}, change("c", earlier)).accepted == 2
    )
    assert titles(support) == ["New"]


def test_a_ticket_follows_its_customer_until_it_is_deleted(support):
    load(support, "debezium", change("r", {"lsn": 1}), change("u", {"lsn": 2}, customer_id=8))
    assert (titles(support), titles(support, "8")) == ([], ["Down"])
    load(support, "debezium", change("d", {"lsn": 3}, {"customer_id": 8}))
    assert titles(support, "8") == []


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (change("u", {"lsn": 5}), change("r", {"sequence": '["7","9"]', "snapshot": "incremental"}, title="New")),
        (change("r", {"sequence": '[null,"9"]'}), change("u", {"lsn": 10}, title="New")),
        (change("r", {"file": "", "pos": 0}), change("u", {"file": "bin.000001", "pos": 4}, title="New")),
        (change("r", {"lsn": 5}), change("u", {"lsn": 5, "ts_ms": 1}, title="New")),
        (change("d", {"lsn": 5}), change("c", {"lsn": 5}, title="New")),
    ],
    ids=["incremental snapshot", "after one", "after a snapshot with no position", "at a snapshot's own", "new key"],
)
def test_snapshots_and_changes_of_key_take_their_place_in_the_log(support, earlier, later):
    for record in (later, {"op": "m", "source": {"lsn": 6}, "message": {"prefix": "p"}}, earlier):
        load(support, "debezium", record)
    assert titles(support) == ["New"]


@pytest.mark.parametrize(
    "earlier",
    [
        postgres("r", None, 100),
        change("r", {"sequence": '["90","100"]', "snapshot": "incremental"}),
        change("r", {"sequence": '["110","110"]', "snapshot": "incremental"}),
        postgres("u", 110, 70),
    ],
    ids=["first snapshot", "incremental snapshot", "one that was sent at a commit", "the same transaction"],
)
def test_a_postgres_transaction_counts_from_its_commit_although_it_wrote_before_a_snapshot(support, earlier):
    load(support, "debezium", postgres("u", 110, 80, title="New"), earlier)
    assert titles(support) == ["New"]
    load(support, "debezium", postgres("u", 120, 130, title="Newer"))
    assert titles(support) == ["Newer"]
    load(support, "debezium", postgres("r", None, 140, title="From a new slot"))
    assert titles(support) == ["From a new slot"]


class ClockedTicket(Item):
    id: Id
    title: Id
    ts_ms: int
    log_file: Id
    log_position: int
    log_row: int


@source("debezium")
def clocked(message: Debezium):
    for one in message.changes:
        yield one.to_event("ticket.changed", {**one.row, **one.position, "ts_ms": one.ts_ms}, "7")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (change("u", {"file": "bin.000900", "pos": 9}), change("u", {"file": "bin.000002", "pos": 4}, title="New")),
        (postgres("r", None, 100), postgres("u", None, 80, title="New")),
    ],
    ids=["a fail-over", "the first transaction after a snapshot"],
)
def test_the_connectors_clock_orders_changes_where_the_logs_position_goes_back(embedded, earlier, later):
    version = ("ts_ms", "log_file", "log_position", "log_row")
    tickets = Collection("open_tickets", ClockedTicket, key="id", version=version, put_on="ticket.changed", show=5)
    with embedded.open(spec=Spec("clocked", budget=20_000, sections=[tickets], sources=[clocked])) as pack:
        load(pack, "debezium", later | {"ts_ms": 2}, earlier | {"ts_ms": 1})
        assert titles(pack) == ["New"]


def test_a_change_that_is_sent_again_after_another_commit_is_a_repeat():
    once, again = (Debezium.model_validate(postgres("u", last, 80)).changes[0] for last in (110, 115))
    assert once.to_event("ticket.changed", {})["id"] == again.to_event("ticket.changed", {})["id"]


def test_a_call_is_dated_by_segments_clock_rather_than_by_when_the_device_sent_it(support):
    times = {"sentAt": "2031-01-01T00:00:00Z", "receivedAt": "2026-01-01T00:00:00Z"}
    load(support, "segment", {"event": "Paid", "userId": "7", **times})
    assert support.packet("7", **IN_CHARS).data["activity"][0]["at"] == times["receivedAt"]


def test_base64_data_is_json_by_its_media_type_and_a_handled_event_must_have_json(pack):
    goal = {"type": "state.updated", "subject": "ada", "data_base64": b64encode(b'{"goal": "x"}').decode()}
    with pytest.raises(BadEvents, match="data: the spec reads it as JSON"):
        pack.publish(goal | {"datacontenttype": "text/plain"})
    pack.publish(goal | {"datacontenttype": "Application/JSON; charset=utf-8"})
    assert pack.packet("ada").data["current_state"]["goal"] == "x"
    photo = {"type": "photo.taken", "subject": "ada", "data_base64": "/9j/"}
    assert pack.publish([photo, photo | {"datacontenttype": "application/json-seq"}]).unhandled == {"photo.taken": 2}


PLACEHOLDER = "__debezium_unavailable_value"
UNAVAILABLE = [[PLACEHOLDER], b64encode(PLACEHOLDER.encode()).decode(), list(PLACEHOLDER.encode())]


@pytest.mark.parametrize(
    ("source", "record", "message"),
    [
        ("debezium", change("u", {}), "no log position"),
        ("debezium", change("t", {"lsn": 1}), "a truncate names no rows"),
        ("debezium", change("d", {"lsn": 1}) | {"before": None}, "REPLICA IDENTITY FULL"),
        ("debezium", change("u", {"lsn": 1}, title="__debezium_unavailable_value"), "REPLICA IDENTITY FULL"),
        *(("debezium", change("u", {"lsn": 1}, tags=value), "REPLICA IDENTITY FULL") for value in UNAVAILABLE),
        ("debezium", change("u", {"lsn": 1}, customer_id=8) | {"before": None}, "REPLICA IDENTITY FULL"),
        ("debezium", change("d", {"lsn": 1}, {"customer_id": 0, "title": ""}), "REPLICA IDENTITY FULL"),
        ("segment", {"type": "track", "userId": "7"}, "needs an 'event'"),
        ("segment", {"event": "Paid", "userId": "7", "timestamp": "2026-01-01T00:00:00"}, "timezone"),
    ],
)
def test_a_record_that_cannot_be_applied_is_refused(support, source, record, message):
    with pytest.raises(BadEvents, match=f"line 1: .*{message}"):
        load(support, source, record)


def test_the_java_sdks_events_load_once_they_have_a_subject_unless_they_do_not_conform(pack):
    faults = {"fail_numeric_decimal": "decimal", "fail_numeric_long": "long"}
    faults |= {"json_data_with_ext_invalid": "a_invalid_name", "json_data_with_ext_upper_case": "aBoolean"}
    paths = list(shared("cloudevents/sdk-java").glob("*.json"))
    assert len(paths) == 17
    for path in paths:
        event = json.loads(path.read_bytes())
        if not event.get("subject"):
            with pytest.raises(BadEvents, match="line 1: subject: is required"):
                pack.publish_file(path)
        file = path if event.get("subject") else io.BytesIO(json.dumps(event | {"subject": "ada"}).encode())
        if path.stem in faults:
            with pytest.raises(BadEvents, match=f"line 1: {faults[path.stem]}: a CloudEvents attribute"):
                pack.publish_file(file)
        else:
            assert pack.publish_file(file).unhandled == {"mock.test": 1}
