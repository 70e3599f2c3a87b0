"""The project agent's work on one partition: take it over, then fold and commit batch after batch."""

import asyncio
import logging
from bisect import bisect_left
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw
from aiokafka import TopicPartition

from daypack.projections import row_store
from daypack.projections.database import connect, delete_file
from daypack.projections.events import USER_KEY_BYTES, LogRecord
from daypack.projections.fold import Fold
from daypack.projections.row_store import RowStore
from daypack.projections.spec import Spec
from daypack.streams.clients import DEADLINE_S, Broker
from daypack.streams.feed import Feed, Record
from daypack.streams.topics import IDENTITY_KEY, Topics
from daypack.streams.transaction import Transaction
from daypack.streams.view_records import Mark, last_mark

logger = logging.getLogger("daypack")


class Projector:
    def __init__(self, spec: Spec, broker: Broker, topics: Topics, folder: Path) -> None:
        self._spec = spec
        self._broker = broker
        self._topics = topics
        self._folder = folder
        # One batch is folded at a time, while the others grow and earlier ones commit.
        self._turn = asyncio.Lock()

    async def own(self, partition: int, feed: Feed) -> None:
        """Safe to cancel or kill at any point: the checkpoint in Kafka says what has counted."""
        topics = self._topics
        async with self._broker.producer(f"{topics.group}.{partition}") as producer:
            mark, log_end = await self._read_marks(partition)
            rows = self._open_rows(partition, mark.log_offset)
            logger.info("Took over partition %d at offset %d.", partition, mark.log_offset)
            with closing(rows.db):
                fold = Fold(self._spec, rows, f"{topics.log}/{partition}")
                feed.open(partition, rows.offset)
                if not mark.built and mark.log_offset >= log_end:
                    mark = Mark(mark.log_offset, built=True)
                    transaction = Transaction(producer, topics, partition)
                    await transaction.begin()
                    await transaction.commit(mark)
                while True:
                    await feed.wait(partition)
                    rows.db.execute("BEGIN IMMEDIATE")
                    mark = await self._batch(producer, partition, feed, fold, mark, log_end)
                    await _commit_aside(rows.db)  # After Kafka has, so the rows are never ahead.

    async def _read_marks(self, partition: int) -> tuple[Mark, int]:
        log = TopicPartition(self._topics.log, partition)
        async with self._broker.reader() as reader:
            async with asyncio.timeout(DEADLINE_S):
                log_end = (await reader.end_offsets([log]))[log]
            return await last_mark(reader, TopicPartition(self._topics.views, partition)) or Mark(), log_end

    def _open_rows(self, partition: int, checkpoint: int) -> RowStore:
        path = self._folder / f"{partition}.sqlite"
        rows = RowStore(connect(path, row_store.SCHEMA))
        if rows.offset > checkpoint:
            logger.warning("Partition %d: the local rows are ahead of the checkpoint. Rebuilding them.", partition)
            rows.db.close()
            delete_file(path)
            rows = RowStore(connect(path, row_store.SCHEMA))
        return rows

    async def _batch(self, producer: Any, partition: int, feed: Feed, fold: Fold, mark: Mark, log_end: int) -> Mark:
        transaction = Transaction(producer, self._topics, partition)
        async with self._turn:
            taken = feed.take(partition)
            end, records = taken[-1][0] + 1, _log_records(taken)
            del taken
            # Below the checkpoint the views are in Kafka already, and only the local rows are behind.
            known = bisect_left(records, (mark.log_offset,))
            for _ in fold.fold(records[:known], min(end, mark.log_offset), views=False):
                await asyncio.sleep(0)
            if end <= mark.log_offset:
                return mark
            await transaction.begin()
            for output in fold.fold(records[known:], end):
                await transaction.send(output)
                await asyncio.sleep(0)
            del records
        mark = Mark(end, mark.built or end >= log_end)
        await transaction.commit(mark)
        return mark


async def _commit_aside(db: apsw.Connection) -> None:
    """Commits on another thread, so that the next partition's fold does not wait for the disk."""
    committing = asyncio.get_running_loop().run_in_executor(None, db.execute, "COMMIT")
    try:
        await asyncio.shield(committing)
    finally:
        await asyncio.wait([committing])  # Even if cancelled: the connection must not be closed under it.


def _log_records(records: list[Record]) -> list[LogRecord]:
    return [
        (offset, user, value)
        for offset, key, value, _ in records
        if value is not None and (user := (key or b"")[:USER_KEY_BYTES]) != IDENTITY_KEY
    ]
