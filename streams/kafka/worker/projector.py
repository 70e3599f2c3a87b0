"""The project agent: takes over a partition of the log, then folds and commits it batch by batch."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import apsw
from aiokafka import TopicPartition

from daypack.projections.events.envelope import USER_KEY_BYTES, LogRecord
from daypack.projections.fold.fold import Fold
from daypack.projections.spec.spec import Spec
from daypack.projections.storage import row_store
from daypack.projections.storage.rebuildable import discard_on_damage, open_store
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.wal_checkpointer import WalCheckpointer
from daypack.streams.kafka.client.patches import KafkaRecord, shorten_transaction_backoff
from daypack.streams.kafka.client.tasks import keep_trying
from daypack.streams.kafka.topics.admin import VERIFY_EVERY_S, confirm_log, verify_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.names import HOUSEKEEPING_KEY
from daypack.streams.kafka.topics.scan import fetch_ends
from daypack.streams.kafka.topics.stuck_functions import PartitionThread, report_stuck_function
from daypack.streams.kafka.topics.transaction import Transactions
from daypack.streams.kafka.topics.views_format import CheckpointRecord, fetch_checkpoint
from daypack.streams.kafka.worker.fetch_buffer import FetchBuffer
from daypack.streams.kafka.worker.scheduler import Scheduler
from daypack.streams.registry import Erasure

logger = logging.getLogger("daypack")


@dataclass
class WorkerStats:
    counts: Counter[str] = field(default_factory=Counter)
    reached: dict[tuple[str, int], int] = field(default_factory=dict)
    """The log offset that the local rows are folded up to, for each (generation, partition) that the worker owns."""
    freshness_s: float = 0.0
    """How long the oldest event of the last batch had been in the log when the batch was committed."""


class Projector:
    def __init__(self, spec: Spec, connection: Connection, generation: str, folder: Path, stats: WorkerStats) -> None:
        self._spec = spec
        self._connection = connection
        self._topics = connection.topics
        self._generation = generation
        self._folder = folder
        self._stats = stats
        self._scheduler = Scheduler()
        self._owned: dict[int, Transactions] = {}
        shorten_transaction_backoff()

    async def watch(self) -> None:
        """Raises once the generation's topics are deleted or recreated, which an idle fold would never notice."""
        await keep_trying("check of the views", self._until_views_are_lost)
        raise ConnectionError(f"the topics of {self._generation} have been deleted or recreated")

    async def _until_views_are_lost(self) -> None:
        topics, broker = self._topics, self._topics.settings.broker
        async with broker.admin() as admin, broker.reader() as reader:
            while True:
                # A commit shows in the topic's end a moment after it is acknowledged.
                written = {partition: owned.committed_end for partition, owned in self._owned.items()}
                await asyncio.sleep(VERIFY_EVERY_S)
                if not await verify_generation(admin, topics, self._generation):
                    return
                ends = await fetch_ends(reader, topics.all_of(topics.views(self._generation)))
                if any(ends[partition] < end for partition, end in written.items()):
                    return

    async def own(self, partition: int, buffer: FetchBuffer) -> None:
        """Takes over a log partition and folds it until cancelled. The next owner resumes from the checkpoint."""
        path = self._folder / f"{partition}.sqlite"
        try:
            with discard_on_damage(path):
                await self._own(partition, buffer, path)
        finally:
            self._owned.pop(partition, None)
            self._stats.reached.pop((self._generation, partition), None)

    async def _own(self, partition: int, buffer: FetchBuffer, path: Path) -> None:
        topics, generation = self._topics, self._generation
        broker = topics.settings.broker
        async with (
            broker.producer(topics.transactional_id(generation, partition)) as producer,
            broker.reader() as reader,
        ):
            checkpoint, views_end, log_end = await self._fetch_checkpoint(partition)
            transactions = Transactions(producer, topics, generation, partition, checkpoint, views_end)
            self._owned[partition] = transactions
            rows, confirm = self._open_rows(path, checkpoint.log_offset), partial(confirm_log, reader, topics)
            thread = PartitionThread(partial(report_stuck_function, topics, generation, partition))
            with closing(rows.db), closing(WalCheckpointer(rows.db)), closing(thread):
                offsets = checkpoint.log_offset, rows.offset
                logger.info("Took over partition %d at offset %d, with rows up to %d.", partition, *offsets)
                fold = Fold(self._spec, rows, f"{topics.log}/{partition}", self._stats.counts)
                buffer.open(partition, rows.offset)
                if not checkpoint.built and checkpoint.log_offset >= log_end:
                    checkpoint.time_s = time.time()
                    await transactions.begin()
                    await transactions.commit(checkpoint.log_offset, built=True)
                while True:
                    self._stats.reached[generation, partition] = rows.offset
                    await buffer.wait(partition)
                    with self._scheduler.prioritizing(partition, buffer.waiting(partition)):
                        await _execute_in_thread(rows.db, "BEGIN IMMEDIATE")
                        await self._batch(partition, buffer, fold, thread, transactions, log_end, confirm)
                        await _execute_in_thread(rows.db, "COMMIT")  # After Kafka's commit, so rows are never ahead.

    async def _fetch_checkpoint(self, partition: int) -> tuple[CheckpointRecord, int, int]:
        """Returns (checkpoint, views' end offset, log's end offset). Call it only after fencing the former owner."""
        async with self._topics.settings.broker.reader() as reader:
            log_ends = await fetch_ends(reader, [TopicPartition(self._topics.log, partition)])
            views = TopicPartition(self._topics.views(self._generation), partition)
            return *await fetch_checkpoint(reader, views), log_ends[partition]

    def _open_rows(self, path: Path, log_offset: int) -> RowStore:
        return RowStore(open_store(path, row_store.SCHEMA, lambda db: RowStore(db).offset > log_offset))

    async def _batch(
        self,
        partition: int,
        buffer: FetchBuffer,
        fold: Fold,
        thread: PartitionThread,
        transactions: Transactions,
        log_end: int,
        confirm: Callable[[], Awaitable[None]],
    ) -> None:
        committed, late = transactions.checkpoint.log_offset, set[int]()
        async with self._scheduler.folding(partition, buffer) as pause:
            taken = buffer.take(partition)
            end, records = taken[-1].offset + 1, _log_records(taken)
            # Below the checkpoint the views are in Kafka already, and only the local rows are behind.
            known = bisect_left(records, (committed,))
            if taken[0].offset < committed:
                outputs = fold.fold(records[:known], min(end, committed), views=False)
                while await thread.call(next, outputs, None):
                    await pause()
            if end <= committed:
                return
            await transactions.begin()
            outputs = fold.fold(records[known:], end)
            while output := await thread.call(next, outputs, None):
                late.update(output.late)
                if output.erased:
                    await self._announce([Erasure(user, partition, at, time_us) for user, at, time_us in output.erased])
                await transactions.send(output)
                await pause()
            late_keys = [record.key for record in taken if record.offset in late and record.key] if late else []
            oldest_ms, transactions.checkpoint.time_s = taken[0].timestamp, taken[-1].timestamp / 1000
            del taken, records
        if late_keys:
            await confirm()
            # Outside the transaction, so that the log never ends in a transaction's marker.
            await self._connection.broker.send(self._topics.log, ((partition, key, None) for key in late_keys))
        await transactions.commit(end, transactions.checkpoint.built or end >= log_end, confirm)
        self._stats.freshness_s = max(time.time() - oldest_ms / 1000, 0)

    async def _announce(self, erasures: list[Erasure]) -> None:
        """Announces folded erasures that the registry lacks, as after a crash, so that a worker finishes them."""
        control = self._connection.control
        if unknown := [erasure for erasure in erasures if not control.registry.knows(erasure)]:
            await control.announce(unknown)


async def _execute_in_thread(db: apsw.Connection, sql: str) -> None:
    """Runs an SQL statement in a thread, so that other partitions do not wait for this one's disk or lock."""
    running = asyncio.get_running_loop().run_in_executor(None, db.execute, sql)
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])  # The connection must stay open until the statement ends.
        raise


def _log_records(records: list[KafkaRecord]) -> list[LogRecord]:
    return [
        (record.offset, user, record.value)
        for record in records
        if record.value is not None
        and (user := (record.key or b"")[:USER_KEY_BYTES].ljust(USER_KEY_BYTES)) != HOUSEKEEPING_KEY
    ]
