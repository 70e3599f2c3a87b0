import base64
import json
import resource
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from daypack import BadEvents
from daypack.builder.http.limits import MAX_BODY_BYTES, MAX_EVENTS, MAX_HELD_BYTES, MAX_OPTIONS_BYTES, MAX_WAITING
from daypack.projections.events.envelope import MAX_EVENT_BYTES
from daypack.projections.ingest.validate import MAX_DEPTH, complete
from tests.support.connections import begin, metric, reply
from tests.support.deployment import Deployment
from tests.support.events import answer, event, json_lines
from tests.support.problems import problem
from tests.support.waiting import wait_until

MEMORY_BYTES = 1 << 30


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A builder that would die of a large allocation."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can cap another process's memory")
    with Deployment(tmp_path_factory.mktemp("capped")) as deployment:
        # Each of glibc's arenas reserves 64 MiB that it may never use.
        api = deployment.builder(env={"MALLOC_ARENA_MAX": "2"}).wait_until_ready()
        resource.prlimit(api.process.pid, resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        yield api
        assert "traceback" not in api.process.log


def nested(depth):
    return "[" * depth + "]" * depth


def with_data(data):
    return f'{{"type":"page.viewed","subject":"ada","data":{data}}}'.encode()


def filled(start, unit, end, size=MAX_BODY_BYTES):
    return start + unit * ((size - len(start + end)) // len(unit)) + end


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("/v1/events", MAX_BODY_BYTES),
        ("/v1/sources/forget-se", MAX_BODY_BYTES),
        ("/v1/users/a/packet", MAX_OPTIONS_BYTES),
    ],
)
def test_a_body_that_is_too_large_is_refused_before_it_is_sent(capped, path, limit):
    status, text = reply(begin(capped, f"POST {path}", length=limit + 1))
    assert status == 413 and f"{limit >> 20} MiB" in text
    problem(capped.http.post(path, content=iter([b" " * limit, b" "])), 413)


@pytest.mark.slow
def test_a_request_has_a_limit_on_its_events(capped, user):
    line = json_lines([event(user, "page.viewed")])
    first = json_lines([answer(user)])
    assert (
        f"{MAX_EVENTS:,} events"
        in problem(capped.http.post("/v1/events", content=first + line * MAX_EVENTS), 413)["detail"]
    )
    assert capped.get(user).json()["progress"] == []
    assert capped.http.post("/v1/events", content=line * MAX_EVENTS).json()["accepted"] == MAX_EVENTS


@pytest.mark.parametrize(
    "parts",
    [
        (b"[", b"1,", b"1]"),
        (b"[", b"{},", b"{}]"),
        (b"", b"[", b""),
        (b'{"data":[', b"[],", b"[]]}"),
        (b"{", b"\n", b"\n{"),
    ],
    ids=str,
)
def test_a_body_that_would_swell_when_parsed_is_refused(capped, parts):
    assert problem(capped.http.post("/v1/events", content=filled(*parts)), 422)["errors"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (filled(b'{"inputs":{"citations":[', b"{},", b"{}]}}", MAX_OPTIONS_BYTES), "the limit is 10,000"),
        (b'{"inputs":{"citations":[{"x":%b}]}}' % nested(900).encode(), "nested over 64 deep"),
        (nested(100_000).encode(), "not valid UTF-8 JSON"),
        (b'{"inputs":{"citations":[{"title":"\\ud800","excerpt":""}]}}', "not valid UTF-8 JSON"),
        (b'{"budget":NaN}', "not valid UTF-8 JSON"),
        (b'{"budget":1e999}', "not valid UTF-8 JSON"),
        (b'{"budget":%b}' % (b"9" * 40), "budget:"),
    ],
    ids=range(7),
)
def test_options_past_a_limit_are_refused(capped, body, cause):
    assert cause in problem(capped.http.post("/v1/users/ada/packet", content=body), 422)["detail"]


@pytest.mark.parametrize("data", ['"\\ud800"', "NaN", "-Infinity", "1e999", "9" * 5000], ids=range(5))
def test_a_value_that_json_cannot_hold_is_refused(capped, data):
    [error] = problem(capped.http.post("/v1/events", content=with_data(data)), 422)["errors"]
    assert "not valid UTF-8 JSON" in error["cause"]


@pytest.mark.parametrize("spelling", ["a%FF", "a%ED%A0%80", "a%C0%AF", "a%zz", "a%"])
def test_a_badly_encoded_id_reaches_no_user(capped, spelling):
    for line in (
        f"GET /v1/users/{spelling}/packet",
        f"DELETE /v1/users/{spelling}",
        f"POST /v1/sources/forget-se?user={spelling}",
    ):
        status, text = reply(begin(capped, line))
        assert status == 422 and "user: must be percent-encoded UTF-8" in text


def test_an_id_may_hold_the_replacement_character(capped):
    capped.publish(event("a\ufffd", "state.updated", goal="mine"))
    assert capped.get("a\ufffd").json()["current_state"]["goal"] == "mine"


def test_large_bodies_share_a_bound_and_small_requests_go_on(capped, user):
    part = b" " * (MAX_BODY_BYTES - 1)
    with ExitStack() as stalled:
        for _ in range(MAX_HELD_BYTES // MAX_BODY_BYTES):
            stalled.enter_context(begin(capped, "POST /v1/events", part, MAX_BODY_BYTES))
        wait_until(lambda: metric(capped, "held_body_bytes") > MAX_HELD_BYTES - 10, "the bodies to be held")
        large = [answer(user, second) for second in range(1000)]
        refused = capped.http.post("/v1/events", json=large)
        assert "too many large requests" in problem(refused, 503)["detail"] and refused.headers["retry-after"]
        capped.packet(user, after=capped.publish(answer(user)))
    wait_until(lambda: metric(capped, "held_body_bytes") == 0, "the bodies to be let go")
    capped.publish(large)


@pytest.mark.slow
def test_a_body_that_stalls_trickles_or_is_cut_short_stores_nothing(capped, user):
    line = json_lines([answer(user)])
    stalled, trickling, cut = (begin(capped, "POST /v1/events", line, 100_000) for _ in range(3))
    cut.close()
    for _ in range(60):
        if select.select([trickling], [], [], 0.7)[0]:
            break
        trickling.sendall(b" ")
    else:
        pytest.fail("the trickle was never refused")
    assert [reply(connection)[0] for connection in (stalled, trickling)] == [408, 408]
    assert capped.get(user).json()["progress"] == []


@pytest.mark.slow
def test_a_reader_past_the_limit_is_refused_and_stopping_answers_the_rest(running_cluster):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * MAX_WAITING), hard))
    api = running_cluster.builder(wait_s=600).wait_until_ready()
    never = api.publish([]).partition(".")[0] + ".0-999999999"
    readers = [begin(api, f"GET /v1/users/ada/packet?after={never}") for _ in range(MAX_WAITING)]
    wait_until(lambda: metric(api, "waiting_requests") == MAX_WAITING, "the readers to wait")
    assert "already waiting" in problem(api.get("ada", after=never), 503)["detail"]
    api.packet("ada")
    api.process.terminate()
    [(status, text)] = set(map(reply, readers))
    assert status == 503 and "stopping" in text
    assert api.process.wait(60) == 0


def test_reads_go_on_while_a_large_body_is_checked(capped, user):
    body = json_lines([answer(user)]) * 50_000 + b"{}"
    with ThreadPoolExecutor(1) as thread:
        publishing = thread.submit(capped.http.post, "/v1/events", content=body)
        wait_until(lambda: metric(capped, "held_body_bytes") == len(body), "an answer while the whole body is in hand")
        problem(publishing.result(), 422)


@pytest.mark.parametrize("depth", [MAX_DEPTH, 990, 100_000])
def test_an_event_that_is_nested_too_deeply_is_refused(depth):
    hidden = {"type": "t", "subject": "ada", "data_base64": base64.b64encode(nested(MAX_DEPTH).encode()).decode()}
    for raw in (with_data(nested(depth)), json.dumps(hidden).encode()):
        with pytest.raises(BadEvents, match="nested over 64 deep"):
            complete(raw)


def test_depth_is_not_the_number_of_brackets(pack):
    fine = [nested(MAX_DEPTH - 1), json.dumps([[]] * 500), json.dumps("[" * 500)]
    assert pack.publish([json.loads(with_data(data)) for data in fine]).accepted == 3
    with pytest.raises(BadEvents, match="nested over 64 deep"):
        pack.publish(json.loads(with_data(nested(MAX_DEPTH))))


def test_the_largest_event_can_be_published_again_as_the_log_holds_it(pack, capped):
    largest = with_data(json.dumps("x" * (MAX_EVENT_BYTES - len(with_data('""')))))
    pack.publish(json.loads(largest))
    [(_, _, logged)] = pack.operations.records()
    assert len(logged) > len(largest) == MAX_EVENT_BYTES
    assert complete(logged)[1] == logged
    assert capped.http.post("/v1/events", content=logged + b"\n").status_code == 202
    for larger in (
        largest.replace(b"xx", b"xxx", 1),
        logged.replace(b"xx", b"x" * 1024, 1),
        with_data("[" + "1e15," * 40_000 + "1]"),
    ):
        with pytest.raises(BadEvents, match="256 KiB"):
            complete(larger)
