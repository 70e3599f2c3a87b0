"""`serve --processes`."""

import signal
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.connections import begin, metric, reply
from tests.support.events import answer, json_lines
from tests.support.waiting import free_port, is_listening, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spreads a port over processes")


def listeners(api):
    children = psutil.Process(api.process.pid).children()
    return [child for child in children if any(found.status == "LISTEN" for found in child.net_connections())]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def started(deployment):
    api = deployment.with_workers().builder(processes=2).wait_until_ready()
    wait_until(lambda: len(listeners(api)) == 2, "both to listen")
    return api


def test_every_process_serves_and_metrics_count_them_all_and_none_outlives_a_kill(deployment, user):
    api = started(deployment)
    api.http.headers["connection"] = "close"
    for number in range(40):
        position = api.publish({"type": "state.updated", "subject": user, "data": {"goal": str(number)}})
        found = api.get(user, after=position) if deployment.kafka else api.get(user)
        assert found.json()["current_state"]["goal"] == str(number)
    for _ in range(5):
        each = [metric(api, "requests_total", route="get_packet", process=number) for number in "12"]
        assert min(each) > 0 and sum(each) == metric(api, "packet_size_count") == 40
        assert metric(api, "published_events_total") == 40
    children = psutil.Process(api.process.pid).children(recursive=True)
    api.process.kill()
    wait_until(lambda: all(map(has_ended, children)), "every process to end")
    assert not is_listening(api.http.base_url.port)


@pytest.mark.slow
def test_the_service_is_not_ready_while_one_process_is_stuck(embedded):
    api = started(embedded)
    own_port = api.http.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
    [other] = [
        child
        for child in listeners(api)
        if not any(found.raddr and found.raddr.port == own_port for found in child.net_connections())
    ]
    other.suspend()
    try:
        wait_until(lambda: other.status() == psutil.STATUS_STOPPED, "the signal to have reached it")
        refused = api.http.get("/readyz")
        assert refused.status_code == 503 and "of 2 is starting, or does not answer" in refused.text
        assert api.status_of("/metrics") == 200
    finally:
        other.resume()
    api.wait_until_ready()
    assert metric(api, "requests_total", route="get_readiness", status="503") >= 1


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_if_one_process_ends_the_service_fails_and_says_so(embedded, sent, status):
    api = started(embedded)
    first, second = listeners(api)
    first.send_signal(sent)
    assert api.process.wait(60) == 1 and has_ended(second)
    assert f"Process {first.pid} ended with status {status}" in api.process.log


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_answers_the_requests_in_hand(embedded, user, stop):
    api, line = started(embedded), json_lines([answer(user)])
    unfinished = [begin(api, "POST /v1/events", line, len(line) + 1) for _ in range(10)]
    wait_until(lambda: metric(api, "held_body_bytes") == 10 * len(line), "the requests to be in hand")
    api.process.send_signal(stop)
    wait_until(lambda: api.process.log.count("Stopping") == 2, "both to be stopping")
    for connection in unfinished:
        connection.sendall(b" ")
    assert [reply(connection)[0] for connection in unfinished] == [202] * 10
    assert api.process.wait(60) == 0 and "raceback" not in api.process.log


def test_a_refusal_to_start_is_printed_once(embedded):
    done = embedded.run("serve", f"--port={free_port()}", processes=3, spec="missing.py")
    assert done.returncode == 1 and done.stderr.count(b"There is no spec 'missing.py'") == 1


def test_a_second_service_does_not_share_the_port_even_while_the_first_is_starting(embedded, tmp_path):
    (spec := tmp_path / "slow.py").write_text("import time\nprint('loading', flush=True)\ntime.sleep(600)")
    first = embedded.start("serve", f"--port={(port := free_port())}", processes=2, spec=spec)
    try:
        first.wait_for_log("loading")
        done = embedded.run("serve", f"--port={port}", processes=2)
        assert done.returncode == 1 and b"Cannot listen" in done.stderr
    finally:
        first.terminate()
    assert first.wait(60) == 0
