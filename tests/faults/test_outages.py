"""Kafka goes away, and comes back."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.broker import running_brokers
from tests.support.deployment import Deployment
from tests.support.events import answer
from tests.support.waiting import wait_until

PUBLISH_DEADLINE_S = 25
EXIT_DEADLINE_S = 15


@pytest.fixture
def own_broker(java, tmp_path):
    with running_brokers(tmp_path / "kafka", 1) as [started]:
        yield started


def answers_of(builder, **options):
    return builder.get("ada", **options).json()["progress"][0]["answers"]


def staleness_of(builder):
    return float(builder.get("ada").headers["daypack-staleness"])


def stop(*processes):
    for process in processes:
        process.terminate()
    for process in processes:
        assert process.wait(EXIT_DEADLINE_S) == 0, process.log


@pytest.mark.slow
def test_in_an_outage_publishing_fails_and_reads_go_on_and_then_everything_recovers(own_broker, tmp_path):
    with Deployment(tmp_path, own_broker.address) as cluster:
        cluster.settings["session_timeout_s"] = 2
        workers, api, leaving = [cluster.worker(), cluster.worker()], cluster.serve(), cluster.builder()
        assert answers_of(api, after=api.publish(answer("ada", 1))) == 1
        leaving.wait_until_ready().publish(answer("bob"))

        own_broker.kill()
        late_worker = cluster.worker(data=tmp_path / "late")
        with ThreadPoolExecutor() as threads:
            attempts = [
                threads.submit(builder.http.post, "/v1/events", json=answer("ada", 2), timeout=PUBLISH_DEADLINE_S)
                for builder in (api, leaving)
            ]
            late = cluster.builder(data=tmp_path / "late", wait_s=0.1)
            assert late.http.post("/v1/events", json=answer("ada", 2)).status_code == 503
            assert (late.status_of("/readyz"), late.get("ada").status_code) == (503, 503)
            stop(leaving.process, workers.pop())  # The builder still answers the request that it has.
            for refusal in (attempt.result() for attempt in attempts):
                assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
                assert "not acknowledged" in refusal.json()["detail"]
        assert (answers_of(api), api.status_of("/readyz")) == (1, 200)
        so_far = staleness_of(api)
        assert so_far > 1
        wait_until(lambda: staleness_of(api) > so_far + 0.2, "the staleness to grow")

        own_broker.start()
        late.wait_until_ready()
        wait_until(lambda: api.http.post("/v1/events", json=answer("bob", 1)).status_code == 202, "publishing")
        position = late.publish(answer("ada", 3))
        assert answers_of(api, after=position) == 2, "an event that was refused was sent later all the same"
        assert answers_of(api, after=api.publish(answer("ada", 2))) == 3
        wait_until(lambda: staleness_of(api) < so_far, "the views to be fresh again")
        late_worker.wait_for_log("Took over")
        stop(*workers, late_worker, api.process, late.process)
