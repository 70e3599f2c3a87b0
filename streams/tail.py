"""A builder's tail of the views topic, into its local store."""

import asyncio
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from aiokafka import TopicPartition

from daypack.projections import view_store
from daypack.projections.database import connect, writing
from daypack.projections.spool import Spool
from daypack.projections.view_store import Checkpoint, ViewStore
from daypack.streams.clients import DEADLINE_S, Broker
from daypack.streams.topics import Topics
from daypack.streams.view_records import CHECKPOINT_KEY, Mark, views_in


class Tail:
    """Applies each checkpoint's records at once. Several processes may tail into one store."""

    def __init__(self, broker: Broker, topics: Topics, path: Path) -> None:
        self._broker = broker
        self._topics = topics
        self._folder = path.parent
        self.store = ViewStore(connect(path, view_store.SCHEMA))
        self.checkpoints = [self.store.checkpoint(partition) for partition in range(topics.partitions)]
        self.ready = False
        """Whether the tail has caught up once, with views that the workers had built."""
        self.moved = asyncio.Condition()

    async def run(self) -> None:
        """Runs until it is cancelled or the broker fails."""
        views = [TopicPartition(self._topics.views, number) for number in range(self._topics.partitions)]
        pending = {partition: Spool(self._folder) for partition in views}
        try:
            async with self._broker.reader() as reader:
                async with asyncio.timeout(DEADLINE_S):
                    log_ends = await log_ends_of(reader, self._topics)
                    ends = await reader.end_offsets(views)
                reader.assign(views)
                for partition in views:
                    reader.seek(partition, self.checkpoints[partition.partition].views_offset)
                while True:
                    fetched = await reader.getmany(timeout_ms=500 if self.ready else 10)
                    for partition, records in fetched.items():
                        pending[partition] = self._take(partition.partition, records, pending[partition])
                    if not self.ready:
                        reached = [await reader.position(partition) >= ends[partition] for partition in views]
                        self.ready = all(reached) and self._is_built(log_ends)
                    async with self.moved:
                        self.moved.notify_all()
        finally:
            for spool in pending.values():
                spool.close()

    def _is_built(self, log_ends: dict[int, int]) -> bool:
        checkpoints = self.checkpoints
        return all(checkpoints[at].built or checkpoints[at].log_offset >= end for at, end in log_ends.items())

    def _take(self, partition: int, records: list[Any], pending: Spool) -> Spool:
        """Applies all up to the last checkpoint, and returns what has to wait for the next."""
        last = next((at for at in reversed(range(len(records))) if records[at].key == CHECKPOINT_KEY), -1)
        pairs = [(record.key, record.value) for record in records]
        if last >= 0:
            mark = msgspec.json.decode(records[last].value, type=Mark)
            checkpoint = Checkpoint(mark.log_offset, records[last].offset + 1, mark.built)
            with writing(self.store.db):
                if self.store.checkpoint(partition).views_offset < checkpoint.views_offset:
                    self.store.put(views_in(chain(pending, pairs[:last])))
                    self.store.advance(partition, checkpoint)
            self.checkpoints[partition] = checkpoint
            pending.close()
            pending = Spool(self._folder)
        pending.extend(pairs[last + 1 :])
        return pending


async def log_ends_of(reader: Any, topics: Topics) -> dict[int, int]:
    """Returns the end of each partition of the log that holds an event."""
    ends = await reader.end_offsets([TopicPartition(topics.log, number) for number in range(topics.partitions)])
    # The first record of partition 0 is the log's identity.
    return {found.partition: end for found, end in ends.items() if end > (found.partition == 0)}
