"""Local stores are only copies, whatever happens to them while they are in use."""

import shutil
import time
from random import Random
from types import SimpleNamespace

import apsw
import msgspec
import pytest

from daypack.projections.storage import view_store
from daypack.projections.storage.temp_buffer import TempBuffer
from daypack.streams import registry
from daypack.streams.kafka.replica.partition import PartitionState
from daypack.streams.kafka.topics.views_format import CHECKPOINT_KEY, CheckpointRecord, records_of
from tests.faults import disks

ADA = b"a" * 16


@pytest.mark.slow
def test_processes_outlive_the_loss_of_their_stores_and_a_full_disk(stage, broker):
    scene = stage(broker.address, partitions=1).start()
    fleet, random = scene.fleet, Random(1)

    def recovers():
        scene.settle(scene.publish())
        scene.compare()

    for damage in (disks.spoil_headers, disks.flip_bytes, lambda folder, _: shutil.rmtree(folder)):
        for node in fleet.nodes:
            disks.settle(node.data)
            damage(node.data, random)
        recovers()
    for node in fleet.nodes:
        scene.wait_for(lambda: any(node.data.rglob("registry.sqlite")), "a new registry")  # noqa: B023
        disks.fill(node.process)
    position = scene.publish()
    assert not scene.traffic.get(fleet.builders[0], "nobody", position)
    for node in fleet.nodes:
        disks.make_room(node.process)
    recovers()
    scene.judge()
    assert len(fleet.processes) == 2


def test_an_old_checkpoint_that_compaction_may_have_torn_is_applied_only_with_the_rest():
    db = apsw.Connection(":memory:")
    db.execute(view_store.SCHEMA + registry.SCHEMA)
    topics = SimpleNamespace(settings=SimpleNamespace(erase_within_s=86_400))
    connection = SimpleNamespace(topics=topics, control=SimpleNamespace(registry=registry.Registry(db)))
    store = view_store.ViewStore(db)
    state = PartitionState(store, connection, 0, TempBuffer())

    def commit(number, sections, age_s):
        checkpoint = CheckpointRecord(number, series="one")
        views = [(ADA, section, b"%d" % number) for section in sections]
        return [
            SimpleNamespace(key=key, value=value, offset=10 * number + at, timestamp=(time.time() - age_s) * 1000)
            for at, (key, value) in enumerate(
                [*records_of(views, checkpoint), (CHECKPOINT_KEY, msgspec.json.encode(checkpoint))]
            )
        ]

    state.take(commit(1, ["debits", "credits"], age_s=0), may_be_torn=True)
    state.take(commit(2, ["credits"], age_s=3600), may_be_torn=True)  # Its debits gave way to the next ones.
    state.take(commit(3, ["debits"], age_s=3600), may_be_torn=True)
    assert store.read(ADA, 0) == ({"debits": b"1", "credits": b"1"}, 1)
    state.take([], may_be_torn=False)
    assert store.read(ADA, 0) == ({"debits": b"3", "credits": b"2"}, 3)
