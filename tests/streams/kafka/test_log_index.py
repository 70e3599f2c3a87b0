"""The local index, by which a reading of one user's records on Kafka skips most of their partition."""

import io
import json
from contextlib import closing

import pytest

from daypack.projections.storage.sqlite import connect
from daypack.streams.kafka.topics import scan as scanning
from tests.support.events import answer


@pytest.fixture
def pack(cluster):
    with cluster.open(partitions=1) as opened:
        yield opened


def publish_among_others(pack, *ids):
    """Each of ada's events is followed by 3 MB of other users'."""
    for event_id in ids:
        pack.publish(answer("ada") | {"id": event_id})
        pack.publish({"type": "noted", "subject": f"other-{at}", "data": {"text": "x" * 10_000}} for at in range(300))


def exported_ids(pack):
    pack.export(file := io.BytesIO(), "ada")
    return [json.loads(line)["id"] for line in file.getvalue().splitlines()]


def index_of(cluster):
    [path] = cluster.settings["data"].rglob("log-index.sqlite")
    return path


def test_a_second_reading_skips_other_users_spans_and_still_finds_new_events(pack, monkeypatch):
    fetches, fetch = [], scanning._fetch
    monkeypatch.setattr(scanning, "_fetch", lambda *arguments: fetches.append(arguments) or fetch(*arguments))
    publish_among_others(pack, "a", "b", "c")
    assert exported_ids(pack) == ["a", "b", "c"]
    first = len(fetches)

    assert exported_ids(pack) == ["a", "b", "c"]
    assert len(fetches) - first < first / 2

    publish_among_others(pack, "d")
    pack.publish(answer("ada") | {"id": "e"})
    assert exported_ids(pack) == exported_ids(pack) == ["a", "b", "c", "d", "e"]
    assert pack.erase("ada").records == 5


def test_an_index_of_records_that_the_broker_no_longer_has_is_not_trusted(pack, cluster):
    publish_among_others(pack, "a", "b")
    exported_ids(pack)
    with closing(connect(index_of(cluster))) as db:
        db.execute("UPDATE spans SET users = x'', last_key = randomblob(28) WHERE start > 0")

    assert exported_ids(pack) == exported_ids(pack) == ["a", "b"]


def test_a_damaged_index_is_made_anew(pack, cluster):
    publish_among_others(pack, "a", "b")
    exported_ids(pack)
    index_of(cluster).write_bytes(b"damage" * 10_000)

    assert exported_ids(pack) == exported_ids(pack) == ["a", "b"]
    with closing(connect(index_of(cluster))) as db:
        assert db.execute("SELECT count(*) FROM spans").get > 5
