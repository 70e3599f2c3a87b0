"""Other teams' topics and CloudEvents' binary mode, against the real broker."""

import json

import pytest
import yaml
from confluent_kafka.admin import NewTopic

from tests.support.data import shared
from tests.support.inbox import TIMEOUT_S, Inbox, admin, dead_letters
from tests.support.tickets import IN_CHARS, SUPPORT
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_a_topic_is_read_through_its_source_once_across_a_restart(cluster):
    cluster.settings |= {"spec": SUPPORT, "partitions": 1}
    clicks, client = Inbox(cluster), admin(cluster)
    clicks.topic = f"clicks-{cluster.namespace}"
    client.create_topics([NewTopic(clicks.topic, 2, 1)])[clicks.topic].result(TIMEOUT_S)

    def track(*names):
        """They have no id and no time, so only their offsets keep them from counting twice."""
        return [{"event": name, "userId": "ada"} for name in names]

    with cluster.open() as pack:

        def activity():
            return sorted(one["event"] for one in pack.packet("ada", **IN_CHARS).data["activity"])

        clicks.send([*track("a"), None, {"type": "track", "userId": "secret"}, {"batch": track("b", "b")}], partition=0)
        clicks.send(track("c"), partition=1)
        worker = cluster.worker(source_topic=f"{clicks.topic}=segment")
        wait_until(lambda: len(activity()) >= 4, "the records from before the worker")
        worker.kill()
        worker.wait()
        clicks.send(track("d"), partition=0)
        clicks.send(track("e"), partition=1)
        cluster.worker(source_topic=f"{clicks.topic}=segment")
        wait_until(lambda: {"d", "e"} <= set(activity()), "the records from while it was down")
        assert activity() == list("abbcde")
        letters = dead_letters(cluster, pack.backend.generation)
    assert {letter["origin"] for letter in letters} == {f"{clicks.topic}/0/2"}
    assert "needs an 'event'" in letters[0]["cause"]
    assert "secret" not in json.dumps(letters)


@pytest.mark.slow
def test_a_group_does_not_settle_while_the_broker_knows_no_partition_of_its_topic(cluster):
    cluster.settings |= {"spec": SUPPORT, "partitions": 1}
    clicks, client = Inbox(cluster), admin(cluster)
    clicks.topic = f"clicks-{cluster.namespace}"
    cluster.worker(source_topic=f"{clicks.topic}=segment").wait_for_log("knows no partition")
    client.create_topics([NewTopic(clicks.topic, 1, 1)])[clicks.topic].result(TIMEOUT_S)
    clicks.send([{"event": "late", "userId": "ada"}])
    with cluster.open() as pack:
        wait_until(lambda: pack.packet("ada", **IN_CHARS).data["activity"], "the record in the new topic")


@pytest.mark.slow
def test_the_inbox_takes_binary_mode(running_cluster, user):
    inbox, data = Inbox(running_cluster), {"topic": "DNS", "question_id": "q", "score": 1}
    headers = {"ce_specversion": "1.0", "ce_id": "1", "ce_source": "quiz", "ce_type": "answer.recorded"}
    headers |= {"ce_subject": user, "content-type": "application/json; charset=utf-8"}
    whole = {"id": "2", "source": "quiz", "type": "answer.recorded", "subject": user, "data": data | {"score": 0}}
    inbox.send([data, data], headers=headers, partition=0)
    inbox.send([whole], headers=headers | {"content-type": "application/cloudevents+json"}, partition=0)
    ends = inbox.send([b"{"], headers=headers | {"ce_id": "3"}, partition=0)
    packet = running_cluster.api.get(user, after=inbox.position_after(ends)).json()
    assert packet["progress"] == [{"topic": "DNS", "answers": 2, "mean_score": 0.5}]
    assert causes(running_cluster, inbox)[ends[0] - 1].startswith("data: not valid UTF-8 JSON")


@pytest.mark.slow
def test_the_conformance_cases_are_refused_until_they_have_a_subject(running_cluster, user):
    inbox, offsets = Inbox(running_cluster), []
    for path in shared("cloudevents/conformance").glob("*.yaml"):
        for case in yaml.load_all(path.read_bytes(), yaml.BaseLoader):
            attributes = case["ContextAttributes"]
            attributes |= attributes.pop("Extensions", {})
            headers = {"content-type": attributes.pop("datacontenttype", "application/json")}
            headers |= {f"ce_{name}": value for name, value in attributes.items()}
            for more in ({}, {"ce_subject": user}):
                offsets.append(inbox.send([case["Data"].encode()], headers=headers | more, partition=0)[0] - 1)
    running_cluster.api.packet(user, after=inbox.position_after({0: offsets[-1] + 1}))
    found = causes(running_cluster, inbox)
    assert [found.get(offset) for offset in offsets] == ["subject: is required: it names the user", None] * 8


def causes(cluster, inbox):
    """Returns why records of the inbox's first partition were refused, by offset."""
    with cluster.open() as pack:
        letters = dead_letters(cluster, pack.backend.generation)
    start = f"{inbox.topic}/0/"
    return {int(one["origin"].removeprefix(start)): one["cause"] for one in letters if one["origin"].startswith(start)}


@pytest.mark.slow
def test_headers_that_are_not_utf8_and_data_that_is_not_json_are_dead_letters(running_cluster, user):
    inbox, headers = Inbox(running_cluster), {"ce_type": "state.updated", "ce_subject": user}
    first = inbox.send([{"goal": "a"}], headers=headers | {"ce_id": b"\xff"}, partition=0)[0] - 1
    ends = inbox.send([{"goal": "b"}], headers=headers | {"content-type": "text/plain"}, partition=0)
    assert "goal" not in running_cluster.api.get(user, after=inbox.position_after(ends)).json()["current_state"]
    assert causes(running_cluster, inbox)[first] == "ce_id: the header is not UTF-8"
    with running_cluster.open() as pack:
        assert sum("reads it as JSON" in one.cause and user in str(one.event) for one in pack.dead()) == 1


def test_a_record_that_is_cut_off_is_erased_with_the_user_that_it_names(running_cluster, user):
    inbox = Inbox(running_cluster)
    ends = inbox.send([b'{"subject": "%b", "data": {"goal": "sec' % user.encode()], partition=0)
    running_cluster.api.packet(user, after=inbox.position_after(ends))
    with running_cluster.open() as pack:
        assert pack.erase(user).records == 1
        wait_until(lambda: all(user not in str(letter.event) for letter in pack.dead()), "the letter to go")
