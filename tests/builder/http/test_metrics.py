import json
import subprocess
import sys

import pytest

from tests.support.connections import metric
from tests.support.deployment import Builder
from tests.support.events import answer, event, gaps
from tests.support.waiting import free_port, wait_until

FAILURES = """
import asyncio, logging, threading, warnings
from daypack.cli.settings import configure_process

def fail(secret):
    try:
        int(secret)
    except ValueError as error:
        raise RuntimeError(f"with {secret}") from error

async def forgotten():
    fail(secret)

async def main():
    asyncio.create_task(forgotten())
    await asyncio.sleep(0.01)

configure_process(logging.INFO, is_service=True)
secret = "pea" + "nuts"
try:
    fail(secret)
except RuntimeError as error:
    logging.getLogger("daypack").warning("The job failed: %s.", error, exc_info=True)
warnings.warn(secret)
thread = threading.Thread(target=fail, args=[secret])
thread.start()
thread.join()
asyncio.run(main())
fail(secret)
"""


def worker_with_probes(deployment, **changes):
    port = free_port()
    return Builder(deployment.worker(metrics_port=port, **changes), port)


def test_metrics_count_what_happened_and_neither_they_nor_logs_hold_data(deployment):
    api, user = deployment.builder(), "marked-user"
    folder = worker_with_probes(deployment).wait_until_ready() if deployment.kafka else api
    api.wait_until_ready()
    events = [*gaps(user, 6, reason="marked " * 40), event(user, "marked.type"), answer(user)]
    whole = api.packet(user, after=api.publish([*events, answer(user), answer(user, score=0)]))
    cut = api.packet(user, budget=len(whole) - 1)
    assert api.get(user, budget=1).status_code == 422
    assert api.http.get("/marked/path").status_code == 404

    assert (metric(api, "published_events_total"), metric(api, "unhandled_events_total")) == (10, 1)
    assert metric(api, "packet_size_sum", unit="chars") == len(whole) + len(cut)
    assert metric(api, "packet_margin_sum", unit="chars") == 32_000 - 1 - len(cut)
    assert metric(api, "ladder_steps_total") == metric(api, "ladder_steps_total", step="1", sections="open_gaps") == 1
    assert metric(api, "floor_errors_total") == metric(api, "requests_total", route="get_packet", status="422") == 1
    assert [metric(folder, f"{name}_total") for name in ("repeats", "differing_repeats")] == [1, 1]
    assert metric(folder, "events_total") >= 7
    assert (metric(folder, "freshness_seconds") > 0) == bool(deployment.kafka)
    for service in (api, folder):
        assert "marked" not in service.http.get("/metrics").text + service.process.log
        lines = [json.loads(line) for line in service.process.log.splitlines()]
        assert any(line["level"] == "INFO" and line["message"].startswith("Serving on") for line in lines)
    folder.process.terminate()
    assert folder.process.wait(60) == 0


def test_lag_and_staleness_grow_while_no_worker_runs(cluster):
    api = cluster.builder()
    wait_until(lambda: api.http.post("/v1/events", json=gaps("ada", 3)).status_code == 202, "Kafka to answer")
    wait_until(lambda: metric(api, "lag_records") >= 3 and metric(api, "staleness_seconds") > 0, "the lag to show")


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_without_kafka_a_service_is_alive_and_not_ready(embedded, command):
    down = {"kafka": f"127.0.0.1:{free_port()}"}
    service = embedded.builder(**down) if command == "serve" else worker_with_probes(embedded, **down)
    wait_until(lambda: service.status_of("/healthz") == 200, "it to listen")
    assert service.status_of("/metrics") == 200
    calls = [("GET", "/readyz")]
    if command == "serve":
        calls += [("POST", "/v1/events"), ("GET", "/v1/users/ada/packet"), ("DELETE", "/v1/users/ada")]
    for method, path in calls:
        response = service.http.request(method, path, json=answer("ada"))
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_a_failure_is_logged_with_its_place_and_without_its_message():
    log = subprocess.run([sys.executable, "-c", FAILURES], capture_output=True, text=True, timeout=60).stderr
    lines = [json.loads(line) for line in log.splitlines()]
    assert "peanuts" not in log
    assert [line["level"] for line in lines] == ["WARNING", "WARNING", "ERROR", "ERROR", "CRITICAL"]
    assert {"RuntimeError", "ValueError", "<string>:7 in fail"} <= set(lines[0]["traceback"])
