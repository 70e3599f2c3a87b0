"""A million `study` users on Kafka: memory, time and disk."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median

import psutil
from confluent_kafka.admin import AdminClient, ConfigResource

from benchmarks import histories
from benchmarks.contest import rounds_at
from benchmarks.flat import MEASURES, ROUNDS, costs, later_study, seconds
from benchmarks.histories import fill, settle
from benchmarks.report import Line, columns, microseconds, milliseconds
from daypack import Daypack
from daypack.projections.storage.sqlite import connect
from tests.support.deployment import Deployment
from tests.support.inbox import last_values
from tests.support.waiting import wait_until

GOAL_MB = 500
PLACES = ("log topic", "views topic", "worker", "builder")


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    users = int(1_000_000 * scale)
    with Deployment(folder / "million", kafka, partitions=8) as cluster:
        yield f"{users:,} users with 2 events each, 8 partitions, one worker and one builder", ""
        yield from _many(cluster, users, rounds_at(scale, ROUNDS))
    with Deployment(folder / "settled", kafka) as cluster:
        yield from _settled(cluster.with_workers(), max(int(500 * scale), 1))


def _many(cluster: Deployment, users: int, rounds: int) -> Iterator[Line]:
    events, local = 2 * users, cluster.folder / "builder"
    with cluster.open(data=cluster.folder / "operator") as operator:
        fill(operator, histories.study(events, users))
        worker = cluster.worker()
        with _peak_mb(worker.pid) as worker_mb:
            worker.wait_for_log("Took over")
            yield "  Fold", f"{events / seconds(partial(_until_folded, operator)):,.0f} events/s"

            started, builder = time.perf_counter(), cluster.builder(data=local)
            with _peak_mb(builder.process.pid) as builder_mb:
                wait_until(lambda: builder.status_of("/readyz") == 200, "the builder", 3600)
                took = time.perf_counter() - started
                for number in Random(1).sample(range(users), users // 500):
                    builder.packet(f"user-{number}")
            builder.process.terminate()
            builder.process.wait()
            sizes = _disk(cluster)
            yield (
                "  A new builder, from launch until ready",
                f"{users / took:,.0f} users/s, {sizes[1] / took / 1e6:,.1f} MB/s",
            )

            with cluster.open(data=local, wait_s=3600) as pack:
                later = later_study(users)
                turns = [costs(pack, later, min(users // 100, 1000)) for _ in range(1 + rounds)][1:]
                for measure, figures in zip(MEASURES, zip(*turns, strict=True), strict=True):
                    yield f"  {measure}", microseconds(median(figures))
                yield from _one_user(pack, operator)
    for who, [peak] in (("worker", worker_mb), ("builder", builder_mb)):
        yield f"  The {who}'s peak memory of its own (goal: under {GOAL_MB} MB)", f"{peak:,.0f} MB"
    yield "  Disk, in bytes", columns(*PLACES)
    yield "    For each user, with the 2 events", columns(*(f"{size / users:,.0f}" for size in sizes))


def _one_user(pack: Daypack, operator: Daypack) -> Iterator[Line]:
    receipt = pack.packet("user-0").receipt
    for what, work in {
        "Export one user, the first time, which indexes the partition": lambda: operator.export(io.BytesIO(), "user-0"),
        "Export one user": lambda: operator.export(io.BytesIO(), "user-0"),
        "Rebuild a packet from its receipt": lambda: operator.packet("user-0", receipt=receipt),
        "Erase one user, from a command that has the index and no views": lambda: operator.erase("user-0"),
        "Erase one user, from a builder with no index, which rewrites its store": lambda: pack.erase("user-1"),
    }.items():
        yield f"  {what}", milliseconds(seconds(work))


def _settled(cluster: Deployment, users: int) -> Iterator[Line]:
    """Views are full after 200 events, so what the next 200 add is the cost of events, and the rest that of users."""
    each, sizes = 200, []
    events = histories.study(2 * each * users, users)
    with cluster.open(data=cluster.folder / "builder") as pack:
        for _ in range(2):
            settle(pack, fill(pack, islice(events, each * users)))
            sizes.append(_disk(cluster))
        views = [last_values(cluster, f"views.{pack.backend.generation}", at) for at in range(4)]
        later = later_study(users)
        for event in islice(later, alone := min(users * 10, 300)):
            settle(pack, pack.publish(event).position)
        grown = [now - before for now, before in zip(_disk(cluster)[:2], sizes[1], strict=False)]
    # The views topic grows with every write until it is compacted, and then holds one record for each view.
    sizes[0][1] = sizes[1][1] = sum(len(key) + len(value or b"") for part in views for key, value in part.items())
    pairs = list(zip(*sizes, strict=True))
    yield f"{users:,} users with full views: disk, in bytes, once compacted", columns(*PLACES)
    yield "  For each user", columns(*(f"{max(2 * a - b, 0) / users:,.0f}" for a, b in pairs))
    yield "  For each event", columns(*(f"{max(b - a, 0) / (each * users):,.0f}" for a, b in pairs))
    yield "  Written for an event that comes alone", columns(*(f"{size / alone:,.0f}" for size in grown))


def _until_folded(operator: Daypack) -> None:
    while [generation.lag for generation in operator.operations.status().generations] != [0]:
        time.sleep(0.5)


def _disk(cluster: Deployment) -> list[int]:
    """Returns the bytes in each of PLACES. The broker must be on this machine."""
    client = AdminClient({"bootstrap.servers": cluster.kafka, "log_level": 0})
    node = ConfigResource("broker", str(min(client.list_topics(timeout=60).brokers)))
    broker = Path(client.describe_configs([node])[node].result()["log.dirs"].value)
    topics = [broker.glob(f"{cluster.namespace}.{name}*/*.log") for name in ("log", "views")]
    stores = [_stored(cluster.folder / name) for name in ("data", "builder")]
    return [*(sum(path.stat().st_size for path in files) for files in topics), *stores]


def _stored(folder: Path) -> int:
    """Counts pages, since some may still be in the write-ahead file."""
    total = 0
    for path in folder.glob("*/*/generations/**/*.sqlite"):
        with closing(connect(path)) as db:
            total += db.pragma("page_count") * db.pragma("page_size")
    return total


@contextmanager
def _peak_mb(pid: int) -> Iterator[list[float]]:
    """Its own memory leaves out the pages of files, which the system can take back. Its children count."""
    process, peak, ended = psutil.Process(pid), [0.0], threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                found = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak[0] = max(peak[0], sum(info.rss - info.shared for info in found) / 1e6)
            if ended.wait(0.1):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        ended.set()
        watcher.join()
