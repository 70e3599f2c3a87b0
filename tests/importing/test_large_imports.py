"""A large file is stored a part at a time, and any file can be published again if that is interrupted."""

import json
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO
from itertools import count
from unittest.mock import patch

import pytest

from daypack import BadEvents, Unavailable
from daypack.projections.backend import PART_BYTES
from daypack.projections.events.commands import Lift
from daypack.projections.events.envelope import user_key
from daypack.streams.kafka.client.broker import Sender
from tests.support.events import answer, event, json_lines
from tests.support.tickets import SUPPORT

EVENTS = 4000
WITHOUT_IDS = json_lines(
    {"type": "page.viewed", "subject": "ada", "data": {"number": number, "text": "x" * (PART_BYTES // 700)}}
    for number in range(EVENTS)
)


def numbers(pack):
    """Of the events that count: the first of each id."""
    logged = (json.loads(raw) for _, _, raw in pack.operations.records() if raw.startswith(b"{"))
    return list({found["id"]: found["data"]["number"] for found in logged if found["subject"] == "ada"}.values())


def at(wanted, action):
    return lambda done, _: action() if done == wanted else None


def interrupt():
    raise KeyboardInterrupt


def test_others_publish_and_read_while_a_file_is_stored(embedded, pack):
    api, stored = embedded.serve(), []

    def meanwhile():
        api.publish(event("bob", "state.updated", goal="mine"))
        pack.publish(event("bob", "state.updated", 1, focus="too"))
        assert {"goal": "mine", "focus": "too"}.items() <= api.get("bob").json()["current_state"].items()
        stored.extend(numbers(pack))

    assert pack.publish_file(BytesIO(WITHOUT_IDS), progress=at(3000, meanwhile)).accepted == EVENTS
    assert 0 < len(stored) < EVENTS
    assert numbers(pack) == list(range(EVENTS))


def test_a_bad_last_line_stores_nothing(pack):
    with pytest.raises(BadEvents, match=f"line {EVENTS + 1}"):
        pack.publish_file(BytesIO(WITHOUT_IDS.rstrip() + b"\n{}"))
    assert numbers(pack) == []


@pytest.mark.slow
def test_an_interrupted_import_goes_on_and_a_finished_one_starts_afresh(pack):
    for done in (2000, 3000):
        with pytest.raises(KeyboardInterrupt):
            pack.publish_file(BytesIO(WITHOUT_IDS), progress=at(done, interrupt))
    assert 0 < len(numbers(pack)) < EVENTS
    assert pack.publish_file(BytesIO(WITHOUT_IDS)).accepted == EVENTS
    assert numbers(pack) == list(range(EVENTS))
    pack.publish_file(BytesIO(WITHOUT_IDS))
    assert numbers(pack) == 2 * list(range(EVENTS))


def test_what_an_interrupted_import_stored_is_stored_again_once_its_erasure_is_lifted(pack):
    with pytest.raises(KeyboardInterrupt):
        pack.publish_file(BytesIO(WITHOUT_IDS), progress=at(3000, interrupt))
    assert pack.erase("ada").records > 0
    pack.operations.relay([(user_key("ada"), Lift())])
    assert pack.publish_file(BytesIO(WITHOUT_IDS)).accepted == EVENTS
    assert numbers(pack) == list(range(EVENTS))


def answers(events):
    one = {"type": "answer.recorded", "subject": "ada", "data": answer("ada")["data"] | {"text": "x" * 4000}}
    return json_lines([one] * events)


def answered(pack):
    return pack.packet("ada", after=pack.backend.end()).data["progress"][0]["answers"]


def test_an_import_that_is_interrupted_again_after_a_lifted_erasure_counts_once(deployment):
    deployment.settings["partitions"] = 1
    stop, error = (fail, Unavailable) if deployment.settings.get("kafka") else (interrupt, KeyboardInterrupt)
    with deployment.with_workers().open() as pack:
        with pytest.raises(error):
            pack.publish_file(BytesIO(answers(EVENTS)), progress=at(3000, stop))
        assert pack.erase("ada").records > 0
        pack.operations.relay([(user_key("ada"), Lift())])
        with pytest.raises(error):
            pack.publish_file(BytesIO(answers(EVENTS)), progress=at(2000, stop))
        pack.publish_file(BytesIO(answers(EVENTS)))
        assert answered(pack) == EVENTS


def test_another_file_is_not_taken_for_the_interrupted_one(pack):
    with pytest.raises(KeyboardInterrupt):
        pack.publish_file(BytesIO(WITHOUT_IDS), progress=at(3000, interrupt))
    before = numbers(pack)
    pack.publish_file(BytesIO(WITHOUT_IDS.replace(b"xx", b"xy", 1)))
    assert numbers(pack) == before + list(range(EVENTS))


def test_of_two_imports_of_one_file_the_later_takes_over(pack):
    with pytest.raises(Unavailable, match="finished first"):
        pack.publish_file(BytesIO(WITHOUT_IDS), progress=at(3000, lambda: pack.publish_file(BytesIO(WITHOUT_IDS))))
    assert numbers(pack) == list(range(EVENTS))


KILLED = """
import os, sys
from daypack import Daypack
with Daypack("study", data=sys.argv[2], namespace=sys.argv[3]) as pack:
    pack.publish_file(sys.argv[1], progress=lambda done, _: done == 3000 and os.kill(os.getpid(), 9))
"""


def test_a_killed_import_can_be_run_again(embedded, pack, tmp_path):
    (file := tmp_path / "events.jsonl").write_bytes(WITHOUT_IDS)
    subprocess.run([sys.executable, "-c", KILLED, file, embedded.settings["data"], embedded.namespace], timeout=120)
    assert 0 < len(numbers(pack)) < EVENTS
    assert json.loads(embedded.run("publish", file).stdout)["accepted"] == EVENTS
    assert numbers(pack) == list(range(EVENTS))


def fail():
    raise OSError("the network is down")


KILLED_AT_THE_COMMIT = """
import os
from daypack.cli import main
from daypack.streams.embedded.backend import EmbeddedBackend
EmbeddedBackend._check_log_file = lambda _: os._exit(9)
main()
"""


def test_a_small_file_that_was_stored_but_never_acknowledged_counts_once(embedded, pack, tmp_path):
    (file := tmp_path / "events.jsonl").write_bytes(answers(2))
    killed = embedded.start("publish", file, program=(sys.executable, "-c", KILLED_AT_THE_COMMIT))
    assert (killed.wait(60), answered(pack)) == (9, 2)
    for total in (2, 4):
        pack.publish_file(file)
        assert answered(pack) == total


@pytest.mark.slow
def test_on_kafka_an_interrupted_import_counts_once_from_any_machine_and_a_finished_one_starts_afresh(cluster):
    cluster.settings["partitions"] = 1
    file = answers(EVENTS)
    with cluster.with_workers().open() as pack:
        with pytest.raises(Unavailable):
            pack.publish_file(BytesIO(file), progress=at(3000, fail))
        assert 0 < pack.packet("ada", after=pack.backend.end()).data["progress"][0]["answers"] < EVENTS
    with cluster.open(data=cluster.folder / "another machine") as pack:
        for times in (1, 2):
            pack.publish_file(BytesIO(file))
            assert pack.packet("ada").data["progress"][0]["answers"] == times * EVENTS


@contextmanager
def losing_acknowledgement(number):
    """The broker stores that send, counted from 1, and its sender hears nothing."""
    flush, sends = Sender.flush, count(1)

    async def unanswered(sender):
        ends = await flush(sender)
        if next(sends) == number:
            raise TimeoutError
        return ends

    with patch.object(Sender, "flush", unanswered):
        yield


def test_on_kafka_a_small_file_counts_once_whichever_acknowledgement_is_lost(cluster, caplog):
    cluster.settings["partitions"] = 1
    with cluster.with_workers().open() as pack:
        for send, message in enumerate(["could not be noted", "again, unchanged: each then counts once.$"], 1):
            with losing_acknowledgement(send), pytest.raises(Unavailable, match=message):
                pack.publish_file(BytesIO(answers(1)))
        with losing_acknowledgement(3):
            pack.publish_file(BytesIO(answers(1)))
        assert "All events are stored" in caplog.text
        assert answered(pack) == 1
        pack.publish_file(BytesIO(answers(1)))
        assert answered(pack) == 2
        with losing_acknowledgement(1), pytest.raises(Unavailable, match="twice, unless they came with an 'id'"):
            pack.publish(json.loads(answers(1)))


def test_an_interrupted_import_through_a_source_goes_on_too(embedded):
    file = json_lines(
        {"type": "page", "userId": "ada", "properties": json.loads(line)["data"]} for line in WITHOUT_IDS.splitlines()
    )
    with embedded.open(spec=SUPPORT) as pack:
        with pytest.raises(KeyboardInterrupt):
            pack.publish_file(BytesIO(file), source="segment", progress=at(3000, interrupt))
        pack.publish_file(BytesIO(file), source="segment")
        assert numbers(pack) == list(range(EVENTS))
