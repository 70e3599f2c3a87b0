"""Operators' mistakes give a clear refusal or a rebuild, and never a wrong packet."""

import re
import sys

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.support.deployment import Builder
from tests.support.events import answer
from tests.support.inbox import TIMEOUT_S, admin
from tests.support.waiting import free_port, wait_until


def topics_of(client, prefix):
    return [name for name in client.list_topics(timeout=TIMEOUT_S).topics if name.startswith(prefix)]


def delete_topic(deployment, kind):
    client = admin(deployment)
    [name] = topics_of(client, f"{deployment.namespace}.{kind}")
    client.delete_topics([name])[name].result(TIMEOUT_S)


def add_partitions(cluster):
    name, client = f"{cluster.namespace}.log", admin(cluster)
    client.create_partitions([NewPartitions(name, 6)])[name].result(TIMEOUT_S)


def let_records_expire(cluster, kind="log"):
    client = admin(cluster)
    [name] = topics_of(client, f"{cluster.namespace}.{kind}")
    change = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    [done] = client.incremental_alter_configs([ConfigResource("topic", name, incremental_configs=[change])]).values()
    done.result(TIMEOUT_S)


def recreate_log(cluster):
    delete_topic(cluster, "log")
    client = admin(cluster)
    wait_until(lambda: not topics_of(client, f"{cluster.namespace}.log"), "the log to go")
    with cluster.open(data=cluster.folder / "another machine") as pack:
        pack.publish([answer("ada", second, score=0) for second in range(100, 110)])


def progress_of(builder, **options):
    [row] = builder.get("ada", **options).json()["progress"]
    return row["answers"], row["mean_score"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (add_partitions, "has 6 partitions, but the log was made with 4"),
        (let_records_expire, "cleanup.policy=delete, and must have compact"),
        (lambda cluster: let_records_expire(cluster, "views"), "cleanup.policy=delete, and must have compact"),
    ],
    ids=["partitions", "log settings", "views settings"],
)
def test_running_processes_stop_and_say_why_when_a_topic_becomes_unsafe(cluster, mistake, complaint):
    worker, api = cluster.worker(), cluster.serve()
    mistake(cluster)
    for process in (worker, api.process):
        assert process.wait(TIMEOUT_S) == 1
        assert complaint in process.log


@pytest.mark.slow
def test_a_recreated_log_stops_running_processes_and_is_never_mixed_with_the_old_one(cluster):
    worker, api = cluster.worker(), cluster.serve()
    old_position = api.publish([answer("ada", second) for second in range(3)])
    assert progress_of(api, after=old_position) == (3, 1)
    recreate_log(cluster)
    for process in (worker, api.process):
        assert process.wait(TIMEOUT_S) == 1
        assert re.search(r"\.log' (has been deleted|has been recreated|is not a whole Daypack log)", process.log)

    api = cluster.with_workers().serve()
    assert progress_of(api) == (10, 0)
    refusal = api.get("ada", after=old_position)
    assert refusal.status_code == 422
    assert "a position in another log" in refusal.json()["detail"]


@pytest.mark.slow
def test_a_worker_commits_nothing_of_a_recreated_log_even_before_the_next_check_of_the_topics(cluster):
    unwatched = (
        "import daypack.streams.kafka.topics.admin as a; a.VERIFY_EVERY_S = 3600; from daypack.cli import main; main()"
    )
    worker = cluster.start("worker", program=(sys.executable, "-c", unwatched))
    api = cluster.start("serve", f"--port={(port := free_port())}", program=(sys.executable, "-c", unwatched))
    api = Builder(api, port).wait_until_ready()
    assert progress_of(api, after=api.publish([answer("ada", second) for second in range(3)])) == (3, 1)
    recreate_log(cluster)
    wait_until(lambda: ".log' has been recreated" in worker.log or progress_of(api) != (3, 1), "the new log's records")
    assert progress_of(api) == (3, 1)


@pytest.mark.slow
def test_a_deleted_views_topic_is_rebuilt_though_no_event_comes(stage, broker):
    scene = stage(broker.address).start()
    delete_topic(scene.fleet, "views")
    scene.fleet.add("serve")
    scene.compare()
    scene.settle(scene.publish())
    scene.judge()


def test_a_position_from_another_log_is_refused(api, embedded):
    with embedded.open() as other:
        refusal = api.get("ada", after=other.publish(answer("ada")).position)
    assert refusal.status_code == 422
    assert "a position in another log" in refusal.json()["detail"]
