"""A worker: the intake agent, which all generations share, and the project agent of its spec's generation."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from daypack.projections.spec.spec import Spec
from daypack.projections.storage.sqlite import private_folder
from daypack.projections.user_functions.watchdog import Watchdog
from daypack.streams.generations import generation_of, new_id
from daypack.streams.kafka.client.patches import require_private_names
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import keep_trying, run_each, until_one_ends
from daypack.streams.kafka.topics.admin import open_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.scan import fetch_ends
from daypack.streams.kafka.worker.faust_app import GroupMember, Owner, consume
from daypack.streams.kafka.worker.inbox import Intake
from daypack.streams.kafka.worker.projector import Projector, WorkerStats
from daypack.streams.kafka.worker.source_topics import Convert, SourceTopic

logger = logging.getLogger("daypack")


class Worker:
    def __init__(self, spec: Spec, settings: KafkaSettings, sources: Mapping[str, Convert]) -> None:
        """`sources` maps each outside topic to be read to the function that turns its records into events."""
        require_private_names("faust-streaming")
        self._spec = spec
        self._settings = settings
        self._sources = sources
        self._log_ends: dict[int, int] = {}
        self.stats = WorkerStats()
        self.is_connected = False

    def lag(self) -> int:
        """Returns the number of log records that this worker has yet to fold, in the partitions that it owns."""
        return sum(max(self._log_ends.get(at, 0) - offset, 0) for (_, at), offset in self.stats.reached.copy().items())

    async def run(self) -> None:
        """Runs until cancelled, retrying broker failures. Raises `StoreError` if the log is lost or could lose data."""
        connection = await keep_trying("connection to Kafka", partial(Connection.open, self._settings))
        topics, self.is_connected, watchdog = connection.topics, True, Watchdog()
        try:
            with _lock_worker_folder(topics.folder / "intake") as (folder, instance):
                intake = Intake(connection)

                async def agent(name: str, topic: str, owner: Owner) -> None:
                    member = GroupMember(topics.settings, f"{topics.settings.namespace}.{name}", instance, folder)
                    await keep_trying(f"agent for '{topic}'", partial(consume, member, topic, owner))

                sources = {topic: SourceTopic(connection, topic, convert) for topic, convert in self._sources.items()}
                await until_one_ends(
                    connection.run(),
                    self._project_generations(connection),
                    keep_trying("clean-up of the inbox", intake.delete_forwarded),
                    keep_trying("probe of the log's end", partial(self._probe, topics)),
                    agent("intake", topics.inbox, intake.own),
                    *(agent(f"source.{topic}", topic, source.own) for topic, source in sources.items()),
                )
        finally:
            watchdog.close()
            connection.control.close()

    async def _project_generations(self, connection: Connection) -> None:
        """Folds the log into the current generation, and at the same time into any that a replay is building."""
        base = generation_of(self._spec, connection.topics.log_id)

        async def wanted() -> set[str]:
            return (await connection.read_generation_state(base)).generations

        await run_each(wanted, lambda generation: project(self._spec, connection, generation, self.stats))

    async def _probe(self, topics: Topics) -> None:
        async with topics.settings.broker.reader() as reader:
            while True:
                self._log_ends = await fetch_ends(reader, topics.all_of(topics.log))
                await asyncio.sleep(1)


async def project(
    spec: Spec, connection: Connection, generation: str, stats: WorkerStats, *, is_static: bool = True
) -> None:
    """Folds the log into a generation until cancelled. With `is_static`, a restarted worker regains its partitions."""
    topics = connection.topics
    with _lock_worker_folder(topics.stores / generation) as (folder, instance):
        logger.info("Working on generation %s, with rows in %s.", generation, folder)
        member = GroupMember(topics.settings, topics.workers(generation), instance if is_static else None, folder)
        projector = Projector(spec, connection, generation, folder, stats)

        async def join() -> None:
            await open_generation(topics, generation)
            await until_one_ends(consume(member, topics.log, projector.own), projector.watch())

        await keep_trying("project agent", join)


@contextmanager
def _lock_worker_folder(parent: Path) -> Iterator[tuple[Path, str]]:
    """Locks the first free `worker-N` folder, so that workers can share a data folder and reuse their rows.

    Yields the folder and its instance id, by which the consumer group recognizes a restarted worker.
    """
    for number in count():
        folder = private_folder(parent / f"worker-{number}")
        try:
            held = FileLock(folder / "worker.lock", mode=0o600).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            # The id is a file's name, which neither a full disk nor a crash can leave half written.
            named = min(folder.glob("*.id"), default=folder / f"{new_id()}.id")
            named.touch(mode=0o600)
            yield folder, named.stem
        return
