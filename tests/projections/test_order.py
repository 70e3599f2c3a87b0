"""Which of two writes wins, on every way in: time capped at arrival, then `sequence`, then the place in the log."""

import io
import json
import logging
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from daypack import BadEvents, Client
from daypack.projections.events.envelope import MAX_EVENT_BYTES, decode_envelope, stamp_of, user_key
from daypack.projections.ingest.validate import Arrival, Clock, complete
from daypack.testing import packet_from
from tests.support.events import START, json_lines
from tests.support.inbox import TIMEOUT_S, Inbox, admin
from tests.support.tickets import IN_CHARS, SUPPORT
from tests.support.waiting import wait_until

PAST = START.isoformat()
HOURS_9 = timedelta(hours=9)


def ahead():
    return (datetime.now(UTC) + HOURS_9).isoformat()


def goal(text, time=None, user="ada", **attributes):
    return {"type": "state.updated", "subject": user, "time": time, "data": {"goal": text}} | attributes


def goal_of(pack, user="ada"):
    return pack.packet(user, after=pack.backend.end()).data["current_state"]["goal"]


def logged_by_the_first_release(pack, *events):
    filled = [event | {"specversion": "1.0", "source": "daypack"} for event in events]
    entries = [(user_key(one["subject"]), json.dumps(one, separators=(",", ":")).encode()) for one in filled]
    pack.backend.append(entries).result()


def exported(pack):
    file = io.BytesIO()
    pack.export(file)
    return io.BytesIO(file.getvalue())


def in_binary_mode(event, prefix):
    return {f"{prefix}{name}": str(value) for name, value in event.items() if name != "data" and value is not None}


def contests(user):
    """Yields pairs of events, each for a user of its own. Sent in order, the one that says "wins" must."""
    pairs = {
        "a tie": (goal("loses", PAST, id="z"), goal("wins", PAST, id="a")),
        "a later time": (goal("wins", "2026-01-01T00:00:01Z"), goal("loses", PAST, sequence=1)),
        "a sequence": (goal("wins", PAST, sequence=10), goal("loses", PAST, sequence=9)),
        "no sequence": (goal("wins", PAST, sequence=-1), goal("loses", PAST)),
        "a fast clock": (goal("loses", ahead()), goal("wins")),
        "a claimed arrival": (goal("loses", ahead(), daypackreceived=ahead()), goal("wins")),
        "a claimed release": (goal("loses", ahead(), daypackfirstrelease="true"), goal("wins")),
        "a claimed import": (goal("loses", PAST, daypackrevision="9" * 18), goal("wins", PAST)),
    }
    for name, pair in pairs.items():
        yield [{"id": f"e{at}", **one, "subject": f"{user}: {name}"} for at, one in enumerate(pair)]


def losers(pack, pairs):
    return [first["subject"] for first, _ in pairs if goal_of(pack, first["subject"]) != "wins"]


@pytest.mark.parametrize("way", ["one by one", "together", "file", "http", "binary mode", "client"])
def test_every_way_in_gives_the_same_order(running, user, way):
    pairs = list(contests(user))
    events = [one for pair in pairs for one in pair]
    with running.open() as pack:
        match way:
            case "one by one":
                for one in events:
                    pack.publish(one)
            case "together":
                pack.publish(events)
            case "file":
                pack.publish_file(io.BytesIO(json_lines(events)))
            case "http":
                running.api.publish(events)
            case "binary mode":
                for one in events:
                    headers = in_binary_mode(one | {"specversion": "1.0"}, "ce-")
                    running.api.http.post("/v1/events", json=one["data"], headers=headers).raise_for_status()
            case "client":
                with Client(str(running.api.http.base_url)) as client:
                    client.publish(events)
        assert losers(pack, pairs) == []


def test_a_specs_own_tests_see_the_same_order():
    for pair in contests("ada"):
        assert packet_from("study", pair, pair[0]["subject"]).data["current_state"]["goal"] == "wins", pair


def test_sequences_sort_as_numbers_and_then_as_text_and_no_stamp_starts_another():
    rising = [None, -(2**70), "-257", -256, "-0255", -1, "0", 1, "0002", "+9", 10, 255, "256", 1_790_000_000_000, 2**70]
    rising += ["", "1.5", "10a", "9a", "a", "a\0", "ab", True, "é"]
    logged = [complete(json.dumps(goal("", PAST, sequence=one)).encode())[1] for one in rising]
    stamps = [stamp_of(decode_envelope(raw), len(rising) - at) for at, raw in enumerate(logged)]
    assert all(lower < higher and not higher.startswith(lower) for lower, higher in pairwise(stamps))


@pytest.mark.parametrize("dated", [None, ahead()], ids=["no time", "a future time"])
def test_sequence_decides_within_a_request_whose_times_do_not(pack, dated):
    for number, events in enumerate(permutations(goal(str(at), dated, sequence=at) for at in range(3))):
        pack.publish([one | {"subject": f"u{number}"} for one in events])
        assert goal_of(pack, f"u{number}") == "2"


@pytest.mark.parametrize(
    "bad",
    [
        {"sequence": 1.5},
        {"sequence": "9" * 257},
        {"daypackreceived": "today"},
        {"daypackvaries": "data"},
        {"daypackfirstrelease": 1},
    ],
)
def test_a_bad_attribute_of_order_is_named(pack, bad):
    with pytest.raises(BadEvents) as raised:
        pack.publish(goal("", PAST, **bad))
    assert [problem.field for problem in raised.value.problems] == list(bad)


def test_received_times_never_go_back_with_the_systems_clock():
    now = START
    clock = Clock(lambda: now)
    received, (_, filled_in) = Arrival(clock).time, clock.next()
    now -= HOURS_9
    assert START == received == filled_in < Arrival(clock).time < Arrival(clock).time


def test_an_event_that_happens_while_a_stream_is_being_published_keeps_its_time(pack):
    def stream():
        pack.publish(goal("meanwhile"))
        yield goal("after that", datetime.now(UTC))

    pack.publish(stream())
    assert goal_of(pack) == "after that"


def test_an_event_from_a_fast_clock_still_shows_its_own_time():
    tracked = {"type": "activity.tracked", "subject": "user", "time": "2026-01-01T09:00:00Z", "data": {"event": "Paid"}}
    assert packet_from(SUPPORT, [tracked], now=START, **IN_CHARS).data["activity"][0]["at"] == tracked["time"]


def test_an_export_keeps_the_order_and_when_each_event_was_received(pack, embedded):
    pairs = list(contests("ada"))
    for pair in pairs:
        pack.publish(pair[0])
        pack.publish(pair[1])
    with embedded.open(namespace="copy") as copy:
        copy.publish_file(exported(pack))
        assert losers(copy, pairs) == []
        assert exported(copy).read() == exported(pack).read()


def test_the_first_releases_events_keep_their_order_and_lose_ties_to_newer_ones_also_after_exports(pack, embedded):
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    pack.publish(goal("wins", PAST, "tie", id="a"))
    logged_by_the_first_release(
        pack,
        goal("loses", PAST, "tie", id="z", daypackrevision="9", sequence=5),
        goal("wins", PAST, "id", id="b"),
        goal("loses", PAST, "id", id="a", sequence="9" * 300),
        goal("wins", PAST, "import", id="a", daypackrevision="2"),
        goal("loses", PAST, "import", id="b", daypackrevision="1"),
        goal("wins", ahead(), "future", id="a"),
        goal("loses", soon, "future", id="b"),
    )
    with embedded.open(namespace="copy") as copy, embedded.open(namespace="again") as again:
        copy.publish_file(exported(pack))
        again.publish_file(exported(copy))
        for log in (pack, copy, again):
            assert [goal_of(log, user) for user in ("tie", "id", "import", "future")] == ["wins"] * 4


def test_the_largest_event_of_the_first_release_loads_from_one_export_after_another(pack, embedded):
    event = goal("", "2026-01-01T00:00:00Z", id="e", padding="", specversion="1.0", source="daypack")
    room = MAX_EVENT_BYTES + 1024 - len(json.dumps(event, separators=(",", ":")))
    logged_by_the_first_release(pack, event | {"padding": "x" * room})
    with embedded.open(namespace="copy") as copy, embedded.open(namespace="again") as again:
        assert copy.publish_file(exported(pack)).accepted == again.publish_file(exported(copy)).accepted == 1


@pytest.mark.parametrize("binary", [False, True], ids=["structured", "binary"])
def test_the_kafka_inbox_gives_the_same_order_whatever_its_producers_clock_says(running_cluster, user, binary):
    inbox, pairs = Inbox(running_cluster), list(contests(user))
    for at, skew in enumerate((HOURS_9, -HOURS_9)):
        options = {"partition": 0, "timestamp": int((time.time() + skew.total_seconds()) * 1000)}
        for one in (pair[at] for pair in pairs):
            headers = in_binary_mode(one, "ce_") if binary else {}
            ends = inbox.send([one["data"] if binary else one], headers=headers, **options)
    inbox.position_after(ends)
    with running_cluster.open() as pack:
        assert losers(pack, pairs) == []


def inbox_settings(cluster, **changes):
    client, name = admin(cluster), f"{cluster.namespace}.inbox"
    if changes:
        entries = [ConfigEntry(*change, incremental_operation=AlterConfigOpType.SET) for change in changes.items()]
        [done] = client.incremental_alter_configs([ConfigResource("topic", name, incremental_configs=entries)]).values()
        done.result(TIMEOUT_S)
    [found] = client.describe_configs([ConfigResource("topic", name)]).values()
    return {setting: entry.value for setting, entry in found.result(TIMEOUT_S).items()}


@pytest.mark.slow
def test_an_older_kafka_inbox_is_upgraded_and_its_records_count_from_their_append_not_their_intake(cluster, caplog):
    cluster.settings |= {"partitions": 1}
    cluster.open().close()
    older = {"message.timestamp.type": "CreateTime", "max.message.bytes": "2000000"}
    wanted = inbox_settings(cluster, **older) | older | {"message.timestamp.type": "LogAppendTime"}
    wait_until(lambda: older.items() <= inbox_settings(cluster).items(), "the first release's settings")
    with caplog.at_level(logging.WARNING, "daypack"), cluster.open() as pack:
        wait_until(lambda: inbox_settings(cluster) == wanted, "the upgrade, with every other setting kept")
        assert "LogAppendTime" not in caplog.text
        inbox = Inbox(cluster)
        ends = inbox.send([goal("loses", ahead())], timestamp=int(time.time() + 3600) * 1000)
        pack.publish(goal("wins"))
        cluster.worker()
        inbox.position_after(ends)
        assert goal_of(pack) == "wins"


@pytest.mark.slow
def test_a_fast_clock_in_a_sources_kafka_topic_outranks_nothing_that_comes_later(cluster):
    cluster.settings |= {"spec": SUPPORT, "partitions": 1}
    calls, client = Inbox(cluster), admin(cluster)
    calls.topic = f"calls-{cluster.namespace}"
    client.create_topics([NewTopic(calls.topic, 1, 1)])[calls.topic].result(TIMEOUT_S)
    calls.send([{"userId": "ada", "timestamp": ahead(), "traits": {"name": "Old"}}])
    fast_ms = int(time.time() + 3600) * 1000
    calls.send([{"userId": "ada", "timestamp": ahead(), "traits": {"plan": "old"}}], timestamp=fast_ms)
    with cluster.open() as pack:

        def account():
            return pack.packet("ada", **IN_CHARS).data["account"]

        pack.publish({"type": "account.identified", "subject": "ada", "data": {"name": "New"}})
        cluster.worker(source_topic=f"{calls.topic}=segment")
        wait_until(lambda: "plan" in account(), "the topic's records")
        pack.publish({"type": "account.identified", "subject": "ada", "data": {"plan": "new"}})
        assert account() == {"name": "New", "plan": "new"}
