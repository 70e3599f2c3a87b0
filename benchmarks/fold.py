"""Events folded per second, from a log that is already full."""

import asyncio
import time
from dataclasses import dataclass

import psutil

from daypack.importing.importer import from_values
from daypack.projections.ingest.validate import EventValidator
from daypack.projections.storage.sqlite import writing
from daypack.spec_loader import load_spec
from daypack.streams.embedded.log import SqliteLog
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.scan import fetch_ends
from daypack.streams.kafka.topics.views_format import fetch_checkpoint
from tests.support.deployment import Deployment, Process

POLL_S = 0.05


@dataclass
class WorkerRun:
    seconds: float
    peak_mb: float


def fold_embedded(deployment: Deployment, events: list[dict[str, object]]) -> float:
    """Returns the seconds until every user's views have caught up with a full log."""
    log = SqliteLog(deployment.settings["data"] / deployment.namespace / "log.sqlite")
    with writing(log.db):
        log.insert(EventValidator(load_spec(deployment.settings["spec"])).admit(from_values(events)))
    log.db.close()
    with deployment.open(wait_s=3600) as pack:
        started = time.perf_counter()
        waiting = pack.backend.visible(None, 3600)
        assert waiting, "the log was folded before the clock started"
        waiting.result()
        return time.perf_counter() - started


def fold_on_kafka(deployment: Deployment, events: int) -> WorkerRun:
    """Times one worker, from taking over its first partition to committing its last event."""
    with deployment.open() as pack:
        topics, generation = pack.backend.connection.topics, pack.backend.generation
    worker = deployment.worker()
    run = asyncio.run(_watch(worker, topics, generation, events))
    worker.terminate()
    worker.wait()
    return run


async def _watch(worker: Process, topics: Topics, generation: str, events: int) -> WorkerRun:
    """Reads a checkpoint only when a commit has moved the end of the views, so it takes little from the worker."""
    views = topics.all_of(topics.views(generation))
    process, peak = psutil.Process(worker.pid), 0
    seen, folded = dict.fromkeys(views, 0), dict.fromkeys(views, 0)
    worker.wait_for_log("Took over")
    started = time.perf_counter()
    async with topics.settings.broker.reader(fetch_bytes=1) as reader:
        while sum(folded.values()) <= events:  # The log also holds its identity.
            await asyncio.sleep(POLL_S)
            assert worker.poll() is None, worker.log
            peak = max(peak, process.memory_info().rss)
            reader.assign(views)
            reader.pause(*views)
            ends, now = await fetch_ends(reader, views), time.perf_counter()
            for partition in views:
                if ends[partition.partition] > seen[partition]:
                    mark, seen[partition] = await fetch_checkpoint(reader, partition)
                    folded[partition] = mark.log_offset
    return WorkerRun(now - started, peak / 1e6)
