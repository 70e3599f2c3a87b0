"""Real quiz answers, end to end."""

import csv
import json
from collections import defaultdict
from decimal import ROUND_HALF_UP, Decimal
from random import Random

import pytest

from daypack import Daypack
from daypack.importing.importer import from_file
from daypack.spec_loader import load_spec
from tests.support.data import shared
from tests.support.inbox import Inbox

TOPICS = (
    "Git|Design Patterns|Software Testing|Data Structures|Android|Tokeniser & Parser|Persistent Data|Refactoring|"
    "Design by Contract|Intellectual Property"
)


@pytest.fixture(scope="session")
def path():
    return shared("forget-se/forget_se.csv")


@pytest.fixture(scope="session")
def events(path):
    with open(path, "rb") as file:
        return [json.loads(raw) for _, raw in from_file(load_spec("study"), file, "forget-se", None)]


@pytest.fixture(scope="session")
def packets(path, events, tmp_path_factory):
    """Each student's bytes, embedded."""
    with Daypack("study", data=tmp_path_factory.mktemp("forget-se"), wait_s=60) as pack:
        pack.publish_file(path, source="forget-se")
        return {student: pack.packet(student).body for student in {one["subject"] for one in events}}


def recomputed(path):
    scores, gaps = defaultdict(lambda: defaultdict(list)), defaultdict(dict)
    with open(path, encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (int(row["log_id"]), int(row["qid"])))
    for row in rows:
        student, topic = row["user_id"], TOPICS.split("|")[int(row["sequence_id"]) - 1]
        score = Decimal(row["correct"])  # Float noise counts too, such as 0.30000000000000004.
        scores[student][topic].append(score)
        gaps[student].pop(row["qid"], None)
        if score < 0.5:
            gaps[student][row["qid"]] = {"gap_id": row["qid"], "topic": topic}
    for student, by_topic in scores.items():
        means = sorted((sum(found) / len(found), topic, len(found)) for topic, found in by_topic.items())
        count = len(gaps[student])
        packet = {
            "current_state": {"open_gap_count": count},
            "progress": [
                {"topic": topic, "answers": answers, "mean_score": float(mean.quantize(Decimal(".01"), ROUND_HALF_UP))}
                for mean, topic, answers in means
            ],
            "curriculum": [],
            "open_gaps": list(gaps[student].values())[::-1][:6],
            "citations": [],
            "truncated": [{"field": "open_gaps", "shown": 6, "total": count}] if count > 6 else [],
        }
        yield student, packet


def served(api, students, position, prefix=""):
    return {student: api.packet(prefix + student, after=position) for student in students}


def test_every_students_packet_equals_a_recomputation_from_the_csv(path, packets):
    found = {student: json.loads(body) for student, body in packets.items()}
    assert len(found) == 186
    assert sum(topic["answers"] for packet in found.values() for topic in packet["progress"]) == 10_873
    assert found == dict(recomputed(path))


@pytest.mark.slow
def test_the_cli_loads_the_same_bytes_on_each_back_end_and_a_second_import_changes_nothing(running, path, packets):
    for _ in range(2):
        done = running.run("publish", "--source", "forget-se", path)
        assert (done.returncode, done.stderr) == (0, b"")
        published = json.loads(done.stdout)
        assert published["accepted"] == 2 * 10_873
        assert served(running.api, packets, published["position"]) == packets


@pytest.mark.slow
@pytest.mark.parametrize("keyed", [True, False], ids=["default partitioner", "no key"])
def test_events_that_come_shuffled_and_doubled_through_the_inbox_give_the_same_bytes(
    running_cluster, events, packets, user, keyed
):
    doubled = [one | {"subject": user + one["subject"]} for one in events] * 2
    Random(keyed).shuffle(doubled)
    inbox = Inbox(running_cluster)
    position = inbox.position_after(inbox.send(doubled, keyed))
    assert served(running_cluster.api, packets, position, prefix=user) == packets


@pytest.mark.slow
def test_killing_one_of_two_workers_half_way_gives_the_same_bytes(cluster, events, packets):
    victim, survivor = cluster.worker(), cluster.worker(data=cluster.folder / "another machine")
    api = cluster.serve()
    for worker in (victim, survivor):
        worker.wait_for_log("Took over partition")
    quarter = len(events) // 4
    api.packet("nobody", after=api.publish(events[:quarter]))
    api.publish(events[quarter : 2 * quarter])
    victim.kill()
    api.publish(events[2 * quarter :])
    # A position names only the partitions that its request wrote to.
    with cluster.open() as pack:
        assert served(api, packets, pack.backend.end()) == packets
    assert survivor.poll() is None
