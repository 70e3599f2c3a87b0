"""A crash at each step of the commit and the take-over, and proof that the checks notice a broken protocol."""

import signal

import pytest

from tests.faults import disks, launcher
from tests.faults.traffic import Violation


def crash_at(scene, step):
    """Some users get no later event, which would write their views again and hide a loss."""
    started = len(scene.fleet.processes)
    scene.fleet.arm(step)
    scene.publish()
    scene.wait_for(lambda: len(scene.fleet.processes) > started, f"a crash {step}")
    scene.settle(scene.publish(scene.traffic.users[:1]))


def wake_a_former_owner(scene):
    [former] = scene.fleet.workers
    scene.fleet.arm(launcher.FREEZE)
    scene.publish()
    scene.wait_for(lambda: former.is_frozen, "the worker to freeze")
    scene.fleet.add("worker")
    scene.settle(scene.publish())
    former.process.send_signal(signal.SIGCONT)
    former.process.wait_for_log(launcher.THAWED)
    scene.settle(scene.publish(scene.traffic.users[:1]))


@pytest.mark.slow
def test_a_crash_at_each_step_of_the_commit_loses_and_doubles_nothing(stage, broker):
    scene = stage(broker.address, partitions=1).start()
    for step in [*launcher.COMMIT_STEPS, *launcher.BUILDER_STEPS]:
        crash_at(scene, step)
        scene.compare()
    scene.judge()


@pytest.mark.slow
def test_a_crash_at_each_step_of_the_take_over_loses_and_doubles_nothing(stage, broker):
    scene = stage(broker.address, partitions=1).start()
    [worker], steps = scene.fleet.workers, [*launcher.TAKE_OVER_STEPS, launcher.CATCHING_UP]
    worker.kill()
    disks.delete(worker.data)
    for step in steps:
        scene.fleet.arm(step)
    scene.settle(scene.publish())
    assert not any(map(scene.fleet.is_armed, steps))
    scene.judge()


@pytest.mark.slow
def test_a_former_owner_that_wakes_with_a_batch_in_hand_changes_nothing(stage, broker):
    scene = stage(broker.address, partitions=1).start()
    wake_a_former_owner(scene)
    scene.judge()


@pytest.mark.slow
def test_the_suite_fails_without_fencing(stage, broker):
    scene = stage(broker.address, partitions=1, breakage="no-fencing").start()
    with pytest.raises(Violation, match=r"back in time|lost or doubled"):
        wake_a_former_owner(scene)
        scene.judge()


@pytest.mark.slow
def test_the_suite_fails_if_sqlite_is_committed_first_and_trusted(stage, broker):
    scene = stage(broker.address, partitions=1, breakage="sqlite-first").start()
    crash_at(scene, "before Kafka commits")
    with pytest.raises(Violation, match="lost or doubled"):
        scene.judge()
