"""`stored/` has a data folder from each version of the format. They are never written again."""

import json
import shutil
from pathlib import Path

import apsw
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from daypack import Daypack, StoreError
from tests.support.events import gaps
from tests.support.inbox import admin

FOLDERS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda folder: folder.name)
def test_a_folder_of_an_earlier_version_opens_whole(stored, tmp_path):
    with Daypack("study", data=shutil.copytree(stored, tmp_path / "data")) as pack:
        assert pack.packet("ada").body == (stored / "ada.json").read_bytes()
        assert sum(b'"subject":"ada"' in raw for _, _, raw in pack.operations.records()) == 11
        published = pack.publish([*gaps("ada", 9), *gaps("erased", 2)])
        assert published.erased == 2
        assert pack.packet("ada").data["current_state"]["open_gap_count"] == 9


@pytest.mark.parametrize("file", ["log.sqlite", "generations/*.sqlite"])
def test_a_file_of_a_newer_format_is_refused_and_left_alone(embedded, file):
    with embedded.open() as pack:
        pack.publish(gaps("ada", 1))
    [path] = (embedded.settings["data"] / embedded.namespace).glob(file)
    db = apsw.Connection(str(path))
    db.pragma("user_version", 99)
    db.close()
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"has format 99.*Upgrade Daypack"):
        embedded.open()
    assert path.read_bytes() == before


def test_a_kafka_log_of_a_newer_format_is_refused(cluster):
    topic, client = f"{cluster.namespace}.log", admin(cluster)
    client.create_topics([NewTopic(topic, 1, 1, config={"cleanup.policy": "compact"})])[topic].result(60)
    producer = Producer({"bootstrap.servers": cluster.kafka})
    producer.produce(topic, json.dumps({"format": 99}), b"daypack-internal")
    assert producer.flush(60) == 0
    with pytest.raises(StoreError, match=r"has format 99.*Upgrade Daypack"):
        cluster.open()
