"""What only the cluster has: the inbox, dead letters, topics and the views topic."""

import asyncio
import json
import re
import subprocess
import sys
import threading

import pytest
from confluent_kafka.admin import NewPartitions, NewTopic

from daypack import StoreError
from daypack.importing.importer import from_values
from daypack.projections.ingest.validate import EventValidator
from daypack.streams.kafka.topics import log_writer as kafka_log
from tests.support.deployment import ENVIRONMENT
from tests.support.events import answer, event, gaps
from tests.support.inbox import TIMEOUT_S, Inbox, admin, dead_letters
from tests.support.waiting import wait_until

DIARY = """
from typing import Annotated
from daypack import Clip, Collection, Id, Item, Spec

class Page(Item):
    id: Id
    text: Annotated[str, Clip(200_000)]

pages = Collection("pages", Page, key="id", put_on="page.saved", delete_on="page.deleted", show=12)
spec = Spec("diary", budget=3_000_000, sections=[pages])
"""


@pytest.mark.slow
def test_poison_in_the_inbox_becomes_dead_letters_and_stops_nobody(running_cluster, user):
    poison = [
        (b"\xff\xfe not JSON", "not valid UTF-8 JSON"),
        (None, "not valid UTF-8 JSON"),
        (b"[" * 100_000, "nested over 64 deep"),
        (b"[1]", "an event must be a JSON object"),
        (b"\0" * 900_000, "256 KiB"),
        ({"type": "gap.opened"}, "subject: is required"),
        (answer(user) | {"time": "2026-01-01T00:00:00"}, "time: has no time zone"),
    ]
    records = [*(record for record, _ in poison), answer(user, score=7), answer(user), *gaps(f"{user}-2", 2)]
    inbox = Inbox(running_cluster)
    ends = inbox.send(records, partition=0)
    position = inbox.position_after(ends)

    api = running_cluster.api
    assert api.get(user, after=position).json()["progress"] == [{"topic": "DNS", "answers": 1, "mean_score": 1}]
    assert api.get(f"{user}-2").json()["current_state"] == {"open_gap_count": 2}
    with running_cluster.open() as pack:
        letters = {letter["origin"]: letter for letter in dead_letters(running_cluster, pack.backend.generation)}
    for offset, (_, cause) in enumerate(poison, ends[0] - len(records)):
        assert cause in letters.pop(f"{inbox.topic}/0/{offset}")["cause"]
    [letter] = [letter for letter in letters.values() if user in letter["record"]]
    assert letter["cause"] == "data.score: Input should be less than or equal to 1, got 7"


def test_an_aborted_transaction_in_the_inbox_never_counts(running_cluster, user):
    inbox = Inbox(running_cluster, **{"transactional.id": user})
    producer = inbox.producer
    producer.init_transactions(TIMEOUT_S)
    for second, end in enumerate([producer.abort_transaction, producer.commit_transaction] * 2):
        producer.begin_transaction()
        ends = inbox.send([answer(user, second, score=second % 2)], partition=1)
        end(TIMEOUT_S)
    packet = running_cluster.api.get(user, after=inbox.position_after(ends)).json()
    assert packet["progress"] == [{"topic": "DNS", "answers": 2, "mean_score": 1}]


def test_records_in_every_compression_are_read_and_need_no_id_or_time(running_cluster, user):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        inbox = Inbox(running_cluster, **{"compression.type": codec})
        data = {"gap_id": codec, "topic": "DNS", "padding": "compressible " * 200}
        ends = inbox.send([{"type": "gap.opened", "subject": user, "data": data}], partition=2)
    packet = running_cluster.api.get(user, after=inbox.position_after(ends)).json()
    assert [gap["gap_id"] for gap in packet["open_gaps"]] == codecs[::-1]


@pytest.mark.slow
def test_a_new_generation_is_not_served_until_it_is_built_and_views_may_pass_a_megabyte(cluster):
    cluster.settings["spec"] = path = cluster.folder / "diary.py"
    path.write_text(DIARY)
    pages = [{"id": str(number), "text": str(number) * 150_000} for number in range(10)]
    with cluster.open() as pack:
        pack.publish([event("ada", "page.saved", second, **page) for second, page in enumerate(pages)])
    api = cluster.builder(wait_s=0.1)
    assert (api.status_of("/readyz"), api.get("ada").status_code) == (503, 503)
    assert re.search("a worker running|no worker is running", api.get("ada").json()["detail"])

    worker = cluster.worker()
    assert json.loads(api.wait_until_ready().packet("ada"))["pages"] == pages[::-1]
    position = api.publish([event("ada", "page.deleted", 20 + number, id=str(number)) for number in range(9)])
    wait_until(lambda: api.get("ada", after=position).status_code == 200, "the deletions")
    with cluster.open(data=cluster.folder / "another machine") as fresh:
        assert fresh.packet("ada").data["pages"] == api.get("ada").json()["pages"] == pages[9:]
    worker.terminate()
    assert worker.wait(TIMEOUT_S) == 0


@pytest.mark.parametrize(
    ("topic", "settings", "complaint"),
    [
        ("log", {}, "cleanup.policy=delete, and must have compact"),
        ("log", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact,delete, and must have compact"),
        ("log", {"cleanup.policy": "compact", "unclean.leader.election.enable": "true"}, "unclean.*must have false"),
        ("inbox", {"retention.ms": "1000"}, "retention.ms=1000, and must have -1"),
    ],
)
def test_a_topic_that_could_lose_data_is_refused(cluster, topic, settings, complaint):
    name, client = f"{cluster.namespace}.{topic}", admin(cluster)
    client.create_topics([NewTopic(name, 4, 1, config=settings)])[name].result(TIMEOUT_S)
    with pytest.raises(StoreError, match=f"Topic '{name}' has {complaint}"):
        cluster.open()


def test_a_log_whose_partitions_were_added_to_is_refused(cluster):
    cluster.open().close()
    name, client = f"{cluster.namespace}.log", admin(cluster)
    client.create_partitions([NewPartitions(name, 6)])[name].result(TIMEOUT_S)
    wait_until(lambda: len(client.list_topics(name, TIMEOUT_S).topics[name].partitions) == 6, "the new partitions")
    with pytest.raises(StoreError, match="has 6 partitions, but the log was made with 4"):
        cluster.open()


def test_a_lone_publisher_never_waits_for_others(cluster, monkeypatch):
    monkeypatch.setattr(kafka_log, "_GATHER_STEP_S", 3600)
    with cluster.open() as pack:
        entries = list(EventValidator(pack.spec).admit(from_values(gaps("ada", 50))))
        positions = {pack.backend.append([entry]).result(60).position for entry in entries}
    assert len(positions) == 50


FORKING = """
import os, signal, sys
from daypack import Daypack, StoreError

with Daypack("study", data=sys.argv[1], kafka=sys.argv[2], namespace=sys.argv[3], partitions=1) as pack:
    if os.fork() == 0:
        signal.alarm(20)
        try:
            pack.erase("ada")
        except StoreError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
"""


def test_an_erasure_in_a_forked_process_is_refused_and_does_not_hang(cluster):
    command = [sys.executable, "-c", FORKING, cluster.folder, cluster.kafka, cluster.namespace]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert "after the fork" in done.stdout, done.stderr


@pytest.mark.slow
def test_a_steady_stream_of_publishes_shares_its_sends(cluster, monkeypatch):
    sizes, append, sending, queued = [], kafka_log.append, threading.Event(), threading.Event()

    async def counting(producer, topics, entries, ends):
        sizes.append(len(entries := list(entries)))
        sending.set()
        await asyncio.to_thread(queued.wait, 60)
        return await append(producer, topics, entries, ends)

    monkeypatch.setattr(kafka_log, "_GATHER_STEP_S", 2)
    monkeypatch.setattr(kafka_log, "append", counting)
    with cluster.open() as pack:
        first, second, *rest = EventValidator(pack.spec).admit(from_values(gaps("ada", 10)))
        alone = pack.backend.append([first])
        assert sending.wait(60)
        waiting = [pack.backend.append([second])]
        queued.set()
        alone.result(60)
        for appending in waiting + [pack.backend.append([entry]) for entry in rest]:
            appending.result(60)
    assert sizes == [1, 9]
