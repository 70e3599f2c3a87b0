"""The time from publishing an event until a reader outside the worker has its view, beside Kafka Streams.

Each side has its own publisher and its own reader of committed views, both in this process. Its worker first folds
a history, and then takes a steady load. Events are sent when they are due, whatever became of the ones before, and
are timed from then, so a stall counts against every event that it holds up. One in ten is timed: it is the only
event of its user, so the reader knows its view on sight.
"""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median, quantiles
from tempfile import mkdtemp
from typing import Any

from benchmarks.contest import Peer, contest, rounds_at
from benchmarks.peers.stream_peers import for_latency, kafka_streams
from benchmarks.peers.study_job import FIRST_RECORD, SECTION_OF
from benchmarks.report import Line
from benchmarks.topics import Log
from benchmarks.workload import study_events
from daypack.importing.importer import from_values
from daypack.projections.backend import Appended, Snapshot
from daypack.projections.events.envelope import user_key
from daypack.projections.ingest.validate import EventValidator
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until

RATE = 2000
TIMED_EVERY = 10
COMMIT_INTERVALS_MS = (10, 1, 30, 100)
DEADLINE_S = 120

Event = dict[str, Any]


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    folder.mkdir(parents=True)
    load, rounds = Load(folder, kafka, scale), rounds_at(scale)
    interval = COMMIT_INTERVALS_MS[0]
    if rounds > 1:
        trials = {ms: _p99(load.on_kafka_streams(ms)) for ms in sorted(COMMIT_INTERVALS_MS)}
        interval = min(trials, key=trials.__getitem__)
        for ms, p99 in trials.items():
            yield f"Trial of Kafka Streams, committing every {ms} ms, p99", f"{p99:,.1f} ms"
    name = f"Kafka Streams, exactly-once, committing every {interval} ms"
    medians: dict[str, list[float]] = {"Daypack": [], name: []}

    def p99_of(side: str, measure: Callable[[], list[float]]) -> float:
        medians[side].append(median(times_ms := measure()))
        return _p99(times_ms)

    peer = Peer(name, partial(p99_of, name, partial(load.on_kafka_streams, interval)), goal=2)
    work = f"Publish to readable at {RATE:,} events/s"
    yield from contest(f"{work}, p99", "ms", partial(p99_of, "Daypack", load.on_daypack), [peer], rounds)
    yield f"{work}, median", ""
    for side, figures in medians.items():
        yield f"  {side}", f"{median(figures):,.1f} ms ({min(figures):,.1f} to {max(figures):,.1f})"


def _p99(times_ms: list[float]) -> float:
    return quantiles(times_ms, n=100, method="inclusive")[-1]


class Load:
    """Each side's run starts from a new log, and returns the milliseconds of the events that are timed."""

    def __init__(self, folder: Path, kafka: str, scale: float) -> None:
        self._folder, self._kafka = folder, kafka
        history, steady = int(100_000 * scale), max(int(20 * RATE * scale), 400)
        events = study_events(history + steady, int(10_000 * scale))
        self._history, self._steady = list(islice(events, history)), list(events)
        self._timed = {f"timed-{number}": number for number in range(steady // 2, steady, TIMED_EVERY)}
        """The first half of the steady load is the warm-up."""
        for user, number in self._timed.items():
            self._steady[number]["subject"] = user

    def on_daypack(self) -> list[float]:
        readable: dict[str, float] = {}
        with Deployment(mkdtemp(dir=self._folder), self._kafka) as cluster, cluster.open(wait_s=DEADLINE_S) as pack:
            position = pack.publish(self._history).position
            cluster.worker()
            pack.packet("user-0", after=position)

            def publish(event: Event) -> None:
                """What `Daypack.publish` does, but for waiting."""
                appending = pack.backend.append(list(EventValidator(pack.spec).admit(from_values([event]))))
                appending.add_done_callback(partial(read, event["subject"]))

            def read(user: str, appending: Future[Appended]) -> None:
                position = appending.result().position
                if user not in self._timed:
                    return
                found = pack.backend.read(user_key(user), position, DEADLINE_S)
                if isinstance(found, Snapshot):
                    readable[user] = time.perf_counter()
                else:
                    found.add_done_callback(lambda done: done.result() and readable.update({user: time.perf_counter()}))

            return self._offer(publish, readable)

    def on_kafka_streams(self, commit_interval_ms: int) -> list[float]:
        readable: dict[str, float] = {}
        cluster = Deployment(mkdtemp(dir=self._folder), self._kafka)
        log = Log.filled(cluster, self._history)
        with kafka_streams(log, cluster.folder, for_latency(commit_interval_ms)) as peer:
            peer.process.wait_for_log(FIRST_RECORD, timeout_s=DEADLINE_S)
            with log.committed_by(peer.group) as caught_up:
                wait_until(caught_up, "Kafka Streams to fold the history", DEADLINE_S)
            users = {peer.key_of(user, SECTION_OF[self._steady[at]["type"]]): user for user, at in self._timed.items()}
            ended = threading.Event()

            def read() -> None:
                with closing(log.reader(peer.changelog)) as reader:
                    while not ended.is_set():
                        if (record := reader.poll(0.1)) is not None and record.key() in users:
                            readable[users[record.key()]] = time.perf_counter()

            (reading := threading.Thread(target=read)).start()
            try:
                with log.publisher(linger_ms=0) as publish:
                    return self._offer(publish, readable)
            finally:
                ended.set()
                reading.join()

    def _offer(self, publish: Callable[[Event], None], readable: dict[str, float]) -> list[float]:
        gc.freeze()  # Collections would pause for the benchmark's own events.
        started = time.perf_counter()
        for number, event in enumerate(self._steady):
            if (early_s := started + number / RATE - time.perf_counter()) > 0:
                time.sleep(early_s)
            publish(event)
        wait_until(lambda: len(readable) == len(self._timed), "every view to be readable", DEADLINE_S)
        gc.unfreeze()
        return [(readable[user] - started - number / RATE) * 1e3 for user, number in self._timed.items()]
