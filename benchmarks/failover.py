"""How long after losing a worker new events show again, in every partition."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.report import Line
from benchmarks.workload import study_events
from daypack import Daypack
from tests.support.deployment import Deployment, Process

SESSION_TIMEOUT_S = 3
_USERS_IN_EVERY_PARTITION = [f"probe-{number}" for number in range(40)]


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    history, users = int(100_000 * scale), int(10_000 * scale)
    with Deployment(folder, kafka) as cluster, cluster.open(data=folder / "builder", wait_s=3600) as pack:
        cluster.settings["session_timeout_s"] = SESSION_TIMEOUT_S
        worker, published = cluster.worker(), 0
        for events in (history, 10 * history) if scale >= 0.05 else (history,):
            pack.publish(study_events(events - published, users, seed=events))
            published = events
            _until_visible(pack)

            _kill(worker)
            worker = cluster.worker()
            yield f"Restart with the disk, {events:,} events", _until_visible(pack)

            _kill(worker)
            shutil.rmtree(cluster.settings["data"])
            time.sleep(SESSION_TIMEOUT_S + 1)  # The group forgets the worker, so that is not in the figure.
            worker = cluster.worker()
            yield f"Take over with no disk, {events:,} events", _until_visible(pack)

        second = cluster.worker(data=folder / "second")
        second.wait_for_log("Took over")
        _until_visible(pack)
        _kill(second)
        yield f"Fail over after kill -9, session time-out {SESSION_TIMEOUT_S} s", _until_visible(pack)


def _kill(worker: Process) -> None:
    worker.kill()
    worker.wait()


def _until_visible(pack: Daypack) -> str:
    started = time.perf_counter()
    events = [{"type": "state.updated", "subject": user, "data": {}} for user in _USERS_IN_EVERY_PARTITION]
    pack.packet("probe-0", after=pack.publish(events).position)
    return f"{time.perf_counter() - started:.1f} s"
