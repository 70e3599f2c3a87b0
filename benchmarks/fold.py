"""Events folded per second, from a log that is already full."""

import json
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import apsw
import psutil

from benchmarks.peers.faust_table import CHECKED_USER
from daypack.importing import from_values
from daypack.loading import load_spec
from daypack.projections.entry import Gate
from daypack.streams.sqlite_log import SqliteLog
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until


@dataclass
class WorkerRun:
    seconds: float
    peak_mb: float


def fold_embedded(deployment: Deployment, events: list[dict[str, object]]) -> float:
    """Returns the seconds until every user's views have caught up with a full log."""
    log = SqliteLog(deployment.settings["data"] / deployment.namespace / "log.sqlite")
    log.append(Gate(load_spec(deployment.settings["spec"])).admit(from_values(events)))
    log.db.close()
    with deployment.open(wait_s=3600) as pack:
        started = time.perf_counter()
        waiting = pack.backend.visible(None, 3600)
        assert waiting, "the log was folded before the clock started"
        waiting.result()
        return time.perf_counter() - started


def fold_on_kafka(deployment: Deployment, events: int) -> WorkerRun:
    """Times one worker, from taking over its first partition to committing its last event."""
    worker = deployment.worker()
    worker.wait_for_log("Took over")
    started, process, peak = time.perf_counter(), psutil.Process(worker.pid), 0
    # The log also holds its identity. A worker's SQLite commits after Kafka has.
    while _folded(deployment.settings["data"]) <= events:
        peak = max(peak, process.memory_info().rss)
        wait_until(lambda: worker.poll() is None, "the worker to be alive", timeout_s=0)
        time.sleep(0.05)
    run = WorkerRun(time.perf_counter() - started, peak / 1e6)
    worker.terminate()
    worker.wait()
    return run


def _folded(data: Path) -> int:
    total = 0
    for path in data.glob("*/*/generations/*/worker-*/*.sqlite"):
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as db:
            try:
                total += db.execute("SELECT offset FROM folded").get
            except apsw.Error:
                return 0  # It is still being created.
    return total


def fold_on_faust_table(deployment: Deployment, events: int) -> float:
    """Returns the peer's seconds, after checking its result against Daypack's."""
    arguments = [deployment.kafka, f"{deployment.namespace}.log", deployment.settings["partitions"], events]
    command = [sys.executable, "-m", "benchmarks.peers.faust_table", *map(str, arguments), deployment.folder / "faust"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=3600).stdout)
    with deployment.open() as pack:
        packet = pack.packet(CHECKED_USER).data
    ours = {row["topic"]: row["answers"] for row in packet["progress"]}, [gap["gap_id"] for gap in packet["open_gaps"]]
    state = result["state"]
    theirs = {topic: count for topic, (count, _) in state["progress"].items()}, list(state["gaps"])[::-1][:6]
    if ours != theirs:
        raise RuntimeError(f"The Faust Table has {theirs}, and Daypack has {ours}.")
    return float(result["seconds"])
