"""Workers come back with their disks."""

import re
from contextlib import closing

import pytest

from daypack.projections.events.positions import offsets_in
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import connect
from tests.support.waiting import wait_until

_TAKE_OVER = re.compile(r"Took over partition (\d+) at offset (\d+), with rows up to (\d+)")


def take_overs(worker):
    return [tuple(map(int, found)) for found in _TAKE_OVER.findall(worker.process.log)]


def owned_by(worker, count):
    return {partition for partition, _, _ in take_overs(worker)[-count:]}


def wait_until_folded(worker, partitions, position):
    ends = offsets_in(position, position.partition(".")[0], 4)
    for partition in partitions:
        [path] = worker.data.rglob(f"{partition}.sqlite")
        with closing(connect(path)) as db:
            wait_until(lambda: RowStore(db).offset >= ends[partition], "the rows")  # noqa: B023


@pytest.mark.slow
def test_a_rolling_restart_moves_no_partition_and_refolds_nothing(stage, broker):
    scene = stage(broker.address)
    scene.fleet.settings["session_timeout_s"] = 120
    first = scene.start().fleet.workers[0]
    second = scene.fleet.add("worker")
    wait_until(lambda: len(take_overs(first)) >= 6 and len(take_overs(second)) >= 2, "the workers to share")
    scene.traffic.users = [f"user-{number}" for number in range(40)]  # Some in every partition.
    position = scene.publish()

    for worker, other in [(first, second), (second, first)]:
        before, others_before = owned_by(worker, 2), take_overs(other)
        wait_until_folded(worker, before, position)
        worker.wanted = False
        worker.leave()
        assert worker.process.wait(30) == 0
        position = scene.publish()
        worker.start()
        scene.settle(position)
        wait_until(lambda: len(take_overs(worker)) >= 2, "the worker to resume")  # noqa: B023
        assert {partition for partition, _, _ in take_overs(worker)} == before
        assert all(rows == checkpoint > 0 for _, checkpoint, rows in take_overs(worker))
        assert take_overs(other) == others_before
    scene.judge()
