"""Erasure, sources, binary mode and stopping, over HTTP."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.connections import begin, metric, reply
from tests.support.events import answer, gaps, json_lines
from tests.support.problems import problem
from tests.support.waiting import is_listening, wait_until

HEADER = "user_id,qid,sequence_id,log_id,correct\n"


def test_deleting_a_user_erases_them_alone_and_turns_late_retries_away(api, user):
    erased = f"{user}/packet"
    api.packet(user, after=api.publish([*gaps(erased, 3), *gaps(user, 2)]))
    path = f"/v1/users/{quote(erased, safe='')}"
    assert "dry_run: is not an option" in problem(api.http.delete(f"{path}?dry_run=1"), 422)["detail"]
    problem(api.http.delete(f"/v1/users/{user}/packet"), 405)
    done = api.http.delete(path).json()
    assert done["records"] == 3
    assert datetime.fromisoformat(done["deadline"]) > datetime.now(UTC) - timedelta(hours=1)
    wait_until(lambda: api.get(erased).json()["open_gaps"] == [], "the views to be emptied")
    assert len(api.get(user).json()["open_gaps"]) == 2
    assert api.http.post("/v1/events", json=gaps(erased, 3)).json()["erased"] == 3


def test_a_source_reads_a_posted_file_and_a_second_import_changes_nothing(api):
    packets = []
    for _ in range(2):
        response = api.http.post("/v1/sources/forget-se", content=HEADER + "70431,1,1,1,0\n70431,2,1,2,1\n")
        assert (response.status_code, response.json()["accepted"]) == (202, 4)
        packets.append(api.get("70431", after=response.json()["position"]).json())
    assert packets[0] == packets[1]
    assert packets[0]["progress"] == [{"topic": "Git", "answers": 2, "mean_score": 0.5}]


def test_a_sources_mistakes_are_named(running_embedded):
    post = running_embedded.api.http.post
    assert "Choose from: forget-se" in problem(post("/v1/sources/forget", content=HEADER), 404)["detail"]
    assert "empty" in problem(post("/v1/sources/forget-se"), 422)["detail"]
    assert "zone: is not an option" in problem(post("/v1/sources/forget-se?zone=UTC", content=HEADER), 422)["detail"]
    assert "Mars" in problem(post("/v1/sources/forget-se?timezone=Mars", content=HEADER), 422)["detail"]
    [error] = problem(post("/v1/sources/forget-se", content=HEADER + "1,1,1,1,7\n"), 422)["errors"]
    assert (error["where"], error["field"]) == ("line 2", "correct")


def test_a_worker_reads_a_topic_through_a_source(cluster):
    topic, settings = f"rows-{cluster.namespace}", {"bootstrap.servers": cluster.kafka}
    admin, producer = AdminClient(settings), Producer(settings)
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    producer.produce(topic, json.dumps({"user_id": 7, "qid": 1, "sequence_id": 1, "log_id": 1, "correct": 0}))
    assert producer.flush(60) == 0
    cluster.worker(source_topic=f"{topic}=forget-se")
    with cluster.open() as pack:
        wait_until(lambda: pack.packet("7").data["open_gaps"], "the row to open a gap")


@pytest.mark.parametrize(("flag", "cause"), [("rows", b"a topic and a source"), ("rows=nope", b"no 'nope'")])
def test_a_wrong_source_topic_is_refused_at_start(embedded, flag, cause):
    done = embedded.run("worker", source_topic=flag, kafka="127.0.0.1:1")
    assert done.returncode and cause in done.stderr


def test_an_event_in_binary_mode_is_the_same_event(api, user):
    user = f'{user} Zoë 100% "a+b"'
    structured = answer(user) | {"source": "/app", "specversion": "1.0"}
    body = json.dumps(structured["data"], indent=1)
    headers = {f"ce-{name}": quote(value, safe="+/:") for name, value in structured.items() if name != "data"}
    response = api.http.post("/v1/events", content=body, headers=headers | {"ce-source": '"/app"'})
    assert api.get(user, after=response.json()["position"]).json()["progress"][0]["answers"] == 1
    assert api.get(user, after=api.publish(structured)).json()["progress"][0]["answers"] == 1


def test_binary_modes_mistakes_are_named(running_embedded, user):
    def post(body, *more):
        headers = [("ce-type", "state.updated"), ("ce-subject", user), *more]
        return running_embedded.api.http.post("/v1/events", content=body, headers=headers)

    assert "ce-id: must be percent-encoded" in problem(post("{}", ("ce-id", "%FF")), 422)["detail"]
    assert "ce-subject: is given more than once" in problem(post("{}", ("ce-subject", "bob")), 422)["detail"]
    assert problem(post("{"), 422)["errors"][0]["field"] == "data"
    problem(post('{"goal": "x"}', ("content-type", "application/x-www-form-urlencoded")), 415)
    assert post("").status_code == 202


def test_sigterm_lets_a_request_in_hand_finish(running, user):
    api, body = running.builder().wait_until_ready(), json_lines(gaps(user, 2))
    unfinished = begin(api, "POST /v1/events", body[:10], len(body))
    wait_until(lambda: metric(api, "held_body_bytes"), "the request to be in hand")
    api.process.terminate()
    api.process.wait_for_log("Stopping")
    wait_until(lambda: not is_listening(api.http.base_url.port), "the port to close")
    unfinished.sendall(body[10:])
    status, text = reply(unfinished)
    assert (status, api.process.wait(60)) == (202, 0)
    assert len(running.api.get(user, after=json.loads(text)["position"]).json()["open_gaps"]) == 2
