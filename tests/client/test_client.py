import json
import subprocess
import sys
import time
from dataclasses import make_dataclass
from email.utils import formatdate

import pytest

from daypack import (
    AsyncClient,
    AsyncDaypack,
    BadEvents,
    BadRequest,
    Client,
    DaypackError,
    Denied,
    FloorError,
    Unavailable,
)
from daypack.client import async_client
from tests.support.events import answer, gaps
from tests.support.recording import recording
from tests.support.waiting import free_port

PROBLEM = {"content-type": "application/problem+json"}
STORED = 202, {}, {"accepted": 1, "position": "0123456789ab.0-2"}


@pytest.fixture(params=["http", "in-process"])
def client(request, running):
    with Client(str(running.api.http.base_url)) if request.param == "http" else running.open() as opened:
        yield opened


def opened_gap(user, gap_id):
    return {"type": "gap.opened", "subject": user, "data": {"gap_id": gap_id, "topic": "t"}}


@pytest.mark.parametrize("odd", ["", "/../packet?x=%2F #"])
def test_it_reads_its_own_writes_pages_and_erases(client, user, odd):
    user += odd
    for number in range(1, 9):
        client.publish(opened_gap(user, f"g{number}"))
        assert client.packet(user).data["current_state"]["open_gap_count"] == number
    packet = client.packet(user, budget=900, unit="bytes", reserve=100, limit={"open_gaps": 2})
    assert (packet.size, packet.unit, packet.margin) == (len(packet.body), "bytes", 800 - len(packet.body))
    assert packet.cuts == [{"field": "open_gaps", "shown": 2, "total": 8}]
    assert packet.receipt
    assert [gap["gap_id"] for gap in client.section(user, "open_gaps").data["open_gaps"]] == ["g2", "g1"]
    assert client.erase(user).records == 8
    assert client.packet(user).data["open_gaps"] == []


def test_its_errors_have_types(client, user):
    with pytest.raises(BadEvents) as bad:
        client.publish([opened_gap(user, "g1"), opened_gap(user, "")])
    assert [(problem.where, problem.field) for problem in bad.value.problems] == [("event 2", "data.gap_id")]
    with pytest.raises(FloorError) as floor:
        client.packet(user, budget=5)
    assert client.packet(user, budget=floor.value.floor).data["open_gaps"] == []
    with pytest.raises(BadRequest, match="name: the spec has no packet"):
        client.packet(user, name="other")


async def test_the_async_interfaces_give_the_same_packets(running, user):
    async with AsyncClient(str(running.api.http.base_url)) as remote, AsyncDaypack(**running.settings) as local:
        position = (await remote.publish(gaps(user, 8))).position
        assert await remote.packet(user) == await local.packet(user, after=position)
        assert await remote.section(user, "open_gaps") == await local.section(user, "open_gaps")
        assert (await local.publish(gaps(f"{user}-2", 1))).accepted == (await remote.erase(f"{user}-2")).records == 1


def test_many_events_go_in_batches_and_a_bad_one_keeps_its_number(running, user, monkeypatch):
    monkeypatch.setattr(async_client, "BATCH_EVENTS", 4)
    with Client(str(running.api.http.base_url)) as client:
        published = client.publish([*gaps(user, 10), {"type": "other", "subject": user}])
        assert (published.accepted, published.unhandled) == (11, {"other": 1})
        assert client.packet(user).data["current_state"]["open_gap_count"] == 10
        with pytest.raises(BadEvents, match=r"event 6: data\.gap_id") as bad:
            client.publish([*gaps(user, 5), opened_gap(user, "")])
        assert bad.value.__notes__ == ["The first 4 events were stored, in earlier batches."]


def test_a_retry_after_a_lost_answer_counts_an_event_without_an_id_once(running, user):
    tries = []

    def proxy(_, body):
        tries.append(running.api.http.post("/v1/events", json=body))
        return None if len(tries) == 1 else (202, {}, tries[-1].json())

    with recording(proxy) as (address, _), Client(address) as client:
        published = client.publish({"type": "answer.recorded", "subject": user, "data": answer(user)["data"]})
    assert [reply.status_code for reply in tries] == [202, 202]
    assert running.api.get(user, after=published.position).json()["progress"][0]["answers"] == 1


@pytest.mark.parametrize(("given", "warns"), [({}, True), ({"id": "e1"}, False)])
def test_on_giving_up_it_says_whether_another_call_could_count_twice(given, warns):
    with (
        recording(lambda *_: None) as (address, _),
        Client(address, retry_s=0) as client,
        pytest.raises(Unavailable) as error,
    ):
        client.publish(opened_gap("ada", "g1") | given)
    assert ("count twice" in str(getattr(error.value, "__notes__", ""))) == warns


def test_a_retry_has_the_first_trys_ids_and_waits_as_it_is_asked(monkeypatch):
    answers, pauses = iter([None, (503, PROBLEM | {"retry-after": "7"}, {"detail": "Wait."}), STORED]), []
    monkeypatch.setattr(time, "sleep", pauses.append)
    event = opened_gap("ada", "g1")
    with recording(lambda *_: next(answers)) as (address, bodies), Client(address) as client:
        assert client.publish(event).accepted == 1
    assert bodies == [[event | {"id": bodies[0][0]["id"]}]] * 3
    assert "id" not in event
    assert pauses[0] < 1 < 7 <= pauses[1]


@pytest.mark.parametrize(
    ("answer", "error"),
    [((503, {"retry-after": "60"}, b"<html>"), Unavailable), ((401, PROBLEM, {"detail": "No token."}), Denied)],
)
def test_it_gives_up_at_once_where_waiting_cannot_help(answer, error):
    with recording(lambda *_: answer) as (address, bodies), Client(address) as client, pytest.raises(error):
        client.publish(opened_gap("ada", "g1"))
    assert len(bodies) == 1


def test_a_service_that_is_not_there_is_unavailable():
    with (
        Client(f"http://127.0.0.1:{free_port()}", retry_s=0.2) as client,
        pytest.raises(Unavailable, match="not answer"),
    ):
        client.packet("ada")


def test_a_packet_splits_after_any_section(pack):
    pack.publish(gaps("ada", 8, reason='é"],"curriculum":['))
    packet = pack.packet("ada")
    for at, name in enumerate(packet.data, 1):
        head, rest = packet.split_after(name)
        assert head + rest == packet.text
        assert list(json.loads(head + "}")) == list(packet.data)[:at]
    with pytest.raises(BadRequest, match="has no section 'gaps'"):
        packet.split_after("gaps")


def test_using_it_loads_no_kafka_or_server_code(running_embedded):
    code = f"""
import sys
from daypack import Client
with Client({str(running_embedded.api.http.base_url)!r}) as client:
    client.packet("ada")
print(sorted({{"faust", "aiokafka", "granian", "mcp", "httpx"}} & sys.modules.keys()))"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "['httpx']\n"


def test_events_that_are_not_dicts_get_their_ids_too():
    event = make_dataclass("Event", ["type", "subject", "data"])(**opened_gap("ada", "g1"))
    with recording(lambda *_: STORED) as (address, bodies), Client(address) as client:
        client.publish([event])
    assert bodies[0][0]["id"]


def test_it_waits_until_a_date_if_that_is_what_it_is_asked():
    answer = 503, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}, b""
    with (
        recording(lambda *_: answer) as (address, bodies),
        Client(address, retry_s=1) as client,
        pytest.raises(Unavailable),
    ):
        client.publish(opened_gap("ada", "g1"))
    assert len(bodies) == 1


def test_a_read_after_anothers_position_still_waits_for_its_own_writes():
    answers = iter([STORED, (422, PROBLEM, {"detail": "No."})])
    with recording(lambda *_: next(answers)) as (address, bodies), Client(address) as client:
        client.publish(opened_gap("ada", "g1"))
        with pytest.raises(BadRequest):
            client.packet("ada", after="0123456789ab.1-5")
    assert bodies[1] == {"after": "0123456789ab.0-2.1-5"}


@pytest.mark.parametrize("body", [b"<html>", {"ok": True}])
def test_an_answer_from_something_else_than_daypack_is_a_typed_error(body):
    with recording(lambda *_: (200, {}, body)) as (address, _), Client(address) as client:
        for call in (lambda: client.publish(opened_gap("ada", "g1")), lambda: client.packet("ada")):
            with pytest.raises(DaypackError, match="Check the URL"):
                call()


def test_a_bad_url_or_token_is_refused_at_once_and_the_token_is_not_shown():
    with pytest.raises(BadRequest, match="url:"):
        Client("http://127.0.0.1:port")
    with pytest.raises(BadRequest, match="token:") as refused:
        Client("http://127.0.0.1", token="hunter2\n")
    assert "hunter2" not in str(refused.value)
