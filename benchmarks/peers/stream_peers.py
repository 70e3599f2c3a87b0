"""Starts each stream peer on a log, from nothing, and removes its topics afterwards."""

import secrets
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from benchmarks.peers.environment import CACHE, python_with
from benchmarks.topics import Log
from daypack.projections.events.envelope import user_key
from tests.support import maven
from tests.support.broker import VERSION
from tests.support.deployment import Process

HERE = Path(__file__).parent

_EXACTLY_ONCE = {
    "processing.guarantee": "exactly_once_v2",
    "num.stream.threads": 1,
    "statestore.cache.max.bytes": 512 << 20,
    "enable.metrics.push": "false",
}
FOR_THROUGHPUT = {
    # Each changed value is written once in a commit, so longer is faster. Exactly-once has 100 ms by default.
    "commit.interval.ms": 20_000,
    "producer.transaction.timeout.ms": 120_000,
    "producer.batch.size": 512 << 10,
    "producer.linger.ms": 100,
    "consumer.max.partition.fetch.bytes": 4 << 20,
    "consumer.max.poll.records": 5000,
    "consumer.receive.buffer.bytes": -1,
    "producer.send.buffer.bytes": -1,
    "buffered.records.per.partition": 50_000,
}


def for_latency(commit_interval_ms: int) -> dict[str, object]:
    return {
        "commit.interval.ms": commit_interval_ms,
        "poll.ms": min(commit_interval_ms, 5),  # A commit that is due waits for the poll.
        "producer.batch.size": 512 << 10,
        "producer.linger.ms": 0,
        "producer.retry.backoff.ms": 1,  # A transaction is refused until the last one has its markers.
    }


@dataclass
class Running:
    process: Process
    group: str
    changelog: str
    key_of: Callable[[str, str], bytes]
    """Gives the changelog's key for a user and a section."""


def kafka_streams(
    log: Log, folder: Path, settings: Mapping[str, object], warm_up_events: int = 0
) -> AbstractContextManager[Running]:
    name = _new_name()
    own = {"bootstrap.servers": log.kafka, "application.id": name, "state.dir": folder / name}
    pairs = [f"{setting}={value}" for setting, value in {**own, **_EXACTLY_ONCE, **settings}.items()]
    # The throughput collector is the slower to pause, so it is only for a run that commits seldom.
    collector = "-XX:+UseParallelGC" if settings is FOR_THROUGHPUT else "-XX:+UseG1GC"
    folder.mkdir(parents=True, exist_ok=True)
    java = ["java", "-Xms2g", "-Xmx2g", collector, f"-Djava.io.tmpdir={folder}", "-cp", streams_classpath()]
    command = [*java, "StudyStreams", log.topic, log.events, warm_up_events, *pairs]
    return _running(log, folder, name, command, f"{name}-views-changelog", lambda *key: "/".join(key).encode())


def quix_streams(log: Log, folder: Path) -> AbstractContextManager[Running]:
    name = _new_name()
    program = [quix_python(), "-m", "benchmarks.peers.quix_streams"]
    command = [*program, log.kafka, log.topic, name, folder / name, log.events]
    changelog = f"changelog__{name}--{log.topic}--default"
    return _running(log, folder, name, command, changelog, lambda user, part: user_key(user) + f'|"{part}"'.encode())


def faust_table(log: Log, folder: Path) -> AbstractContextManager[Running]:
    name = _new_name()
    program = [faust_python(), "-m", "benchmarks.peers.faust_table"]
    command = [*program, log.kafka, log.topic, name, folder / name, log.partitions]
    return _running(log, folder, name, command, f"{name}-views-changelog", lambda *key: f'"{"/".join(key)}"'.encode())


def quix_python() -> Path:
    return python_with("quixstreams==3.28.1")


def faust_python() -> Path:
    return python_with("faust-streaming==0.15.3", "aiokafka<0.15", "orjson", "uvloop")


@cache
def streams_classpath() -> str:
    jars = maven.classpath(
        f"kafka-streams-{VERSION}",
        f"org.apache.kafka:kafka-streams:{VERSION}",
        "com.fasterxml.jackson.module:jackson-module-blackbird:2.21.7",
        "org.slf4j:slf4j-simple:1.7.36",
    )
    source = HERE / "StudyStreams.java"
    classes = CACHE.resolve() / sha256(source.read_bytes()).hexdigest()[:12]
    with FileLock(f"{classes}.lock"):
        if not (classes / "StudyStreams.class").exists():
            subprocess.run(["javac", "-cp", jars, "-d", classes, source], check=True)
    return f"{classes}:{jars}"


def _new_name() -> str:
    return f"peer-{secrets.token_hex(4)}"


@contextmanager
def _running(
    log: Log, folder: Path, name: str, command: list[object], changelog: str, key_of: Callable[[str, str], bytes]
) -> Iterator[Running]:
    folder.mkdir(parents=True, exist_ok=True)
    with Process([], folder / f"{name}.log", {"PYTHONPATH": str(HERE.parents[1])}, command) as process:
        try:
            yield Running(process, name, changelog, key_of)
        finally:
            process.kill()
    log.delete_topics_with(name)
