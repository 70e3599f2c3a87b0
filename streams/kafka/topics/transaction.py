"""The Kafka transactions in which a worker commits a partition's batches."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import msgspec
from aiokafka import AIOKafkaProducer

from daypack.projections.fold.output import Output
from daypack.streams.kafka.client.broker import DEADLINE_S, Sender
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.views_format import CHECKPOINT_KEY, CheckpointRecord, records_of

logger = logging.getLogger("daypack")


class Transactions:
    """Commits each batch's views, dead letters and checkpoint together. After a failure, use a new producer."""

    def __init__(
        self,
        producer: AIOKafkaProducer,
        topics: Topics,
        generation: str,
        partition: int,
        checkpoint: CheckpointRecord,
        end: int,
    ) -> None:
        """`checkpoint` is the partition's last committed one, and `end` is the views partition's end offset."""
        self.checkpoint = checkpoint
        self.committed_end = end
        self._producer = producer
        self._partition = partition
        self.views = Sender(producer, topics.views(generation), {partition: end})
        self.dead = Sender(producer, topics.dead(generation))

    async def begin(self) -> None:
        async with asyncio.timeout(DEADLINE_S):
            await self._producer.begin_transaction()

    async def send(self, output: Output) -> None:
        await self.views.send((self._partition, key, value) for key, value in records_of(output.views, self.checkpoint))
        for _, origin, _ in output.dead:
            logger.warning("The record at %s is a dead letter.", origin)
        letters = [*output.dead, *((user, origin, None) for user, origin in output.resolved)]
        await self.dead.send((self._partition, user + origin.encode(), letter) for user, origin, letter in letters)

    async def commit(self, log_offset: int, built: bool, *checks: Callable[[], Awaitable[None]]) -> None:
        """Writes a checkpoint at `log_offset` and commits, unless one of `checks`, run during the send, raises."""
        self.checkpoint.log_offset, self.checkpoint.built = log_offset, built
        await self.views.send([(self._partition, CHECKPOINT_KEY, msgspec.json.encode(self.checkpoint))])
        # aiokafka commits even if sends have failed, so every delivery is awaited first.
        await self.dead.flush()
        ends, _ = await asyncio.gather(self.views.flush(), asyncio.gather(*(check() for check in checks)))
        async with asyncio.timeout(DEADLINE_S):
            await self._producer.commit_transaction()
        self.committed_end = ends[self._partition]
