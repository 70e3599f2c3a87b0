"""What earlier versions stored opens whole, and the present format of views cannot change unnoticed.

The `format-*` and `release-*` folders in `stored/` are never written again. Their views are of earlier generations, so
only their logs count. `stored/views.json` has the present views.
"""

import io
import json
import shutil
import zipfile
from ast import literal_eval
from pathlib import Path

import apsw
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from daypack import Daypack, StoreError
from tests.support import stored_views
from tests.support.deployment import Deployment
from tests.support.events import gaps
from tests.support.histories import NOW
from tests.support.inbox import Inbox, admin
from tests.support.releases import USERS, note, restore_topics

STORED = Path(__file__).parents[1] / "stored"
FOLDERS = sorted(STORED.glob("format-*"))
RAISE_THE_FORMAT = "Raise VIEWS_FORMAT if you have not, and then run: python -m tests.support.stored_views"


def test_rows_views_and_sheets_are_stored_in_another_way_only_under_another_views_format(tmp_path):
    found, stored = stored_views.recorded(tmp_path), json.loads(stored_views.FILE.read_text())
    assert found["views_format"] == stored["views_format"], RAISE_THE_FORMAT
    assert found["tables"] == stored["tables"], RAISE_THE_FORMAT
    names = {literal_eval(row)[1] for row in found["tables"]["views"][1:]}
    assert names == {"#", "profile", "notes", "tickets", "plan", "chats", "drinks", "drunk", "daily"}  # "#": the sheet


def test_stored_views_of_the_present_format_are_served(tmp_path):
    """The log is empty, so the packet can come from nothing else."""
    stored = json.loads(stored_views.FILE.read_text())
    views = [row for row in map(literal_eval, stored["tables"]["views"][1:]) if row[1] != "#"]
    with Daypack(stored_views.SPEC, data=tmp_path) as pack:
        assert pack.packet("ada", now=stored_views.NOW).text != stored["packet"]
    with stored_views.generation_in(tmp_path) as db:
        db.executemany("INSERT INTO views VALUES(?, ?, ?)", views)
    with Daypack(stored_views.SPEC, data=tmp_path) as pack:
        assert pack.packet("ada", now=stored_views.NOW).text == stored["packet"], RAISE_THE_FORMAT


@pytest.fixture(params=["study", "coach"])
def released(request, kafka, tmp_path):
    """A deployment on what the release stored, the spec's name, and what the release itself made of it."""
    spec = request.param
    with (
        zipfile.ZipFile(STORED / "release-0.1.0" / f"{spec}-{'kafka' if kafka else 'embedded'}.zip") as archive,
        Deployment(tmp_path, kafka, spec, partitions=2, namespace=f"released-{spec}") as deployment,
    ):
        archive.extractall(tmp_path)
        if kafka:
            topics, inbox = json.loads(archive.read("topics.json")), Inbox(deployment)
            restore_topics(deployment, topics)
            waiting = dict(enumerate(map(len, topics[inbox.topic]["partitions"])))
            assert sum(waiting.values()) >= 3
            deployment.with_workers()
            inbox.position_after(waiting)
        yield deployment, spec, json.loads(archive.read("expected.json"))


def packets(pack):
    return {user: pack.packet(user, now=NOW, after=pack.backend.end()).text for user in USERS}


def by_user(events):
    """Ids that intake gave name the place in the inbox, which restoring does not keep."""
    kept = [event | {"id": ""} if ".inbox-" in event["id"] else event for event in events]
    return sorted(kept, key=lambda event: event["subject"])


def test_what_the_release_stored_opens_whole(released, tmp_path):
    deployment, spec, expected = released
    with deployment.open() as pack:
        assert packets(pack) == expected["packets"]
        dead = [letter.event for letter in pack.dead()]
        assert expected["dead"] and all(letter in dead for letter in expected["dead"])

        pack.export(exported := io.BytesIO())
        events = by_user(map(json.loads, exported.getvalue().splitlines()))
        for now, then in zip(events, by_user(expected["export"]), strict=True):
            assert then.items() <= now.items()
        assert b"a secret" not in exported.getvalue()
        with Daypack(spec, data=tmp_path / "copy") as copy:
            copy.publish_file(io.BytesIO(exported.getvalue()))
            assert packets(copy) == expected["packets"]

        retry, repeat = note(spec, "erased", 0, "k", "a secret"), note(spec, "bob", 5, "tie", "from m") | {"id": "m"}
        assert pack.publish([retry, repeat]).erased == 1
        assert packets(pack) == expected["packets"]
        pack.publish(note(spec, "bob", 5, "tie", "newer in a tie") | {"id": "0"})
        assert packets(pack)["bob"].count("newer in a tie") == 1 and "from z" not in packets(pack)["bob"]
        assert pack.packet("ada", receipt=expected["receipt"]).text == expected["served"]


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
