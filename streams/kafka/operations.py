"""The Kafka back end's `Operations`: reading the log, erasure, status, replay and retire."""

import asyncio
import shutil
import threading
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec
from aiokafka import TopicPartition

from daypack.projections.backend import Erased, Generation, Loss, Progress, Status
from daypack.projections.events.commands import COMMAND_PREFIX, Relayable
from daypack.projections.events.envelope import USER_KEY_BYTES, LogRecord
from daypack.projections.fold.dead_letters import DeadLetter
from daypack.projections.fold.losses import lost_type, total_losses
from daypack.streams.kafka.backend import KafkaBackend
from daypack.streams.kafka.client.broker import DEADLINE_S, FAILURES
from daypack.streams.kafka.client.diagnosis import first_contact, unavailable
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.erasure import tombstones
from daypack.streams.kafka.topics.admin import fetch_generations, fetch_member_count, fetch_settings, open_generation
from daypack.streams.kafka.topics.log_index import scan_user
from daypack.streams.kafka.topics.names import HOUSEKEEPING_KEY, Topics
from daypack.streams.kafka.topics.scan import fetch_ends, fetch_log_ends, lag_of, scan
from daypack.streams.kafka.topics.views_format import fetch_checkpoints
from daypack.streams.registry import GenerationState, Registry
from daypack.streams.replay import GenerationOperations, StateChange

R = TypeVar("R")


def fetch_namespaces(settings: KafkaSettings) -> list[str]:
    """Returns `[settings.namespace]` if it has a log topic, or else every namespace that has one. Creates no topics."""

    async def ask() -> list[str]:
        async with first_contact(settings.broker) as admin:
            if await fetch_settings(admin, Topics(settings, "", 0).log) is not None:
                return [settings.namespace]
            names = set(await admin.list_topics())
        return sorted(name[:-4] for name in names if name.endswith(".log") and f"{name[:-4]}.inbox" in names)

    try:
        return asyncio.run(ask())
    except FAILURES as error:
        raise unavailable(settings.broker, error) from error


class KafkaOperations(GenerationOperations):
    _has_remote_copies = True

    def __init__(self, backend: KafkaBackend) -> None:
        self._backend = backend
        linger_s = backend.settings.session_timeout_s
        self._how_to_stop_use = f"Stop its workers and builders first. They count for {linger_s:g} s after that."

    def _wait(self, work: Awaitable[R]) -> R:
        ended = threading.Event()

        async def signal_when_ended() -> R:
            try:
                return await work
            finally:
                ended.set()

        running = self._backend.submit(signal_when_ended())
        try:
            return running.result()
        finally:
            # After an interrupt, wait for the work to clean up, or closing the back end would cancel its clean-up.
            if running.cancel():
                ended.wait(DEADLINE_S)

    def _iterate(self, chunks: AsyncGenerator[list[R], None]) -> Iterator[R]:
        async def step() -> list[R] | None:
            return await anext(chunks, None)

        try:
            while (chunk := self._wait(step())) is not None:
                yield from chunk
        finally:
            with suppress(RuntimeError):  # Raised if the generator was interrupted, or the back end is closed.
                self._wait(chunks.aclose())

    def records(self, user: bytes | None = None, progress: Progress | None = None) -> Iterator[LogRecord]:
        return self._iterate(self._scan_log(user, progress))

    async def _scan_log(self, user: bytes | None, progress: Progress | None) -> AsyncGenerator[list[LogRecord], None]:
        connection = self._backend.connection
        topics, registry = connection.topics, connection.control.registry
        await connection.control.catch_up()
        erased_at = {erasure.user: erasure.offset for erasure in registry.erasures().values()}
        partitions = (
            topics.all_of(topics.log) if user is None else [TopicPartition(topics.log, topics.partition_of(user))]
        )

        def is_kept(offset: int, owner: bytes, raw: bytes) -> bool:
            """Whether no erasure covers the record. Erased records stay in the log until the broker compacts it."""
            if owner not in erased_at or raw.startswith(COMMAND_PREFIX):
                return True
            return offset > erased_at[owner] and not registry.erased.covers(owner, raw)

        async with connection.broker.reader() as reader:
            ends, done = await fetch_ends(reader, partitions), 0

            def report(offset: int) -> None:
                if progress:
                    progress(done + offset, sum(ends.values()))

            for partition in partitions:
                end = ends[partition.partition]
                async for records in (
                    scan_user(reader, topics, user, end, report)
                    if user
                    else scan(reader, partition, 0, end, on_offset=report)
                ):
                    found = (
                        (record.offset, record.key[:USER_KEY_BYTES], record.value)
                        for record in records
                        if record.key and record.value is not None
                    )
                    yield [record for record in found if record[1] != HOUSEKEEPING_KEY and is_kept(*record)]
                done += end

    def _ask_registry(self, question: Callable[[Registry], R]) -> R:
        """Returns `question(registry)` once the registry is up to date. It runs on the one thread that may use it."""

        async def ask() -> R:
            await self._backend.connection.control.catch_up()
            return question(self._backend.connection.control.registry)

        return self._wait(ask())

    def erased_at(self, user: bytes) -> int:
        return self._ask_registry(lambda registry: registry.erased_at(user))

    def erase(self, user: bytes) -> Erased:
        return self._wait(tombstones.erase(self._backend.connection, user))

    def relay(self, commands: Sequence[tuple[bytes, Relayable]]) -> None:
        self._wait(tombstones.relay(self._backend.connection, commands))

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        return self._iterate(self._scan_dead_letters())

    async def _scan_dead_letters(self) -> AsyncGenerator[list[tuple[bytes, bytes]], None]:
        connection = self._backend.connection
        topics, state = connection.topics, connection.control.registry.read_generation_state(self._backend.base)
        await open_generation(topics, state.current)
        async with connection.broker.reader() as reader:
            for partition in topics.all_of(topics.dead(state.current)):
                # Read twice, to hold only keys in memory. The first pass finds the last record of each key.
                last: dict[bytes, int] = {}
                async for records in scan(reader, partition):
                    last |= {record.key: record.offset for record in records if record.key}
                async for records in scan(reader, partition):
                    yield [
                        (record.key[:USER_KEY_BYTES], record.value)
                        for record in records
                        if record.key and record.value and last.get(record.key) == record.offset
                    ]

    def status(self) -> Status:
        return self._wait(self._fetch_status())

    async def _fetch_status(self) -> Status:
        connection = self._backend.connection
        topics, registry = connection.topics, connection.control.registry
        await connection.control.catch_up()
        current, generations = registry.read_generation_state(self._backend.base).current, []
        async with connection.broker.admin() as admin, connection.broker.reader() as reader:
            ends = await fetch_log_ends(reader, topics)
            async with asyncio.timeout(DEADLINE_S):
                names = await fetch_generations(admin, topics)
            for name in names:
                checkpoints = await fetch_checkpoints(reader, topics.all_of(topics.views(name)))
                lag = lag_of(ends, {partition: checkpoint.log_offset for partition, checkpoint in checkpoints.items()})
                groups = topics.workers(name), topics.builders(name)
                in_use = any([await fetch_member_count(admin, group) for group in groups])
                generations.append(Generation(name, lag, in_use, name == current))
        records = sum(ends.values()) - (0 in ends)
        losses = await self._fetch_losses() if current in names else []
        unfinished = len(registry.erasures("NOT done"))
        return Status(topics.log_id, topics.partitions, records, generations, unfinished, losses)

    async def _fetch_losses(self) -> list[Loss]:
        """Counts the events that the fold lost, for `status`, from the dead letters: the views take longer to scan."""
        spec, counts = self._backend.spec, Counter[tuple[bytes, str]]()
        async for letters in self._scan_dead_letters():
            for user, raw in letters:
                if event_type := lost_type(spec, user, msgspec.json.decode(raw, type=DeadLetter)):
                    counts[user, event_type] += 1
        return total_losses(spec, sorted((*key, count) for key, count in counts.items()))

    def _update_state(self, change: StateChange, base: str | None = None) -> GenerationState:
        """Applies `change` to a spec's `GenerationState`, and saves and returns it. With no lock, the last one wins."""
        before = self._ask_registry(lambda registry: registry.read_generation_state(base or self._backend.base))
        if (state := change(before)) != before:
            self._wait(self._backend.connection.control.announce([state]))
        return state

    def _is_built(self, generation: str) -> bool:
        topics, broker = self._backend.connection.topics, self._backend.settings.broker

        async def ask() -> bool:
            async with broker.admin() as admin, asyncio.timeout(DEADLINE_S):
                if generation not in await fetch_generations(admin, topics):
                    return False
            async with broker.reader() as reader:
                checkpoints = await fetch_checkpoints(reader, topics.all_of(topics.views(generation)))
            return all(checkpoint.built for checkpoint in checkpoints.values())

        return self._wait(ask())

    def _build(self, state: GenerationState, progress: Progress | None) -> None:
        from daypack.streams.kafka.worker.replay import build  # Imported late, because it loads Faust.

        self._wait(build(self._backend.spec, self._backend.connection, state, progress))

    def _delete(self, generation: str) -> None:
        self._wait(self._delete_topics(generation))
        shutil.rmtree(self._backend.connection.topics.stores / generation, ignore_errors=True)

    async def _delete_topics(self, generation: str) -> None:
        connection, topics = self._backend.connection, self._backend.connection.topics
        async with connection.broker.admin() as admin, asyncio.timeout(DEADLINE_S):
            await admin.delete_topics([topics.views(generation), topics.dead(generation)])
            while generation in await fetch_generations(admin, topics):
                await asyncio.sleep(0.05)
