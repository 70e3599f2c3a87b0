"""The commit of one batch to Kafka."""

import asyncio
import logging
from typing import Any

import msgspec

from daypack.projections.fold import Output
from daypack.streams.clients import DEADLINE_S, Sender
from daypack.streams.topics import Topics
from daypack.streams.view_records import CHECKPOINT_KEY, Mark, records_of

logger = logging.getLogger("daypack")


class Transaction:
    """One batch's views and dead letters, and last its checkpoint."""

    def __init__(self, producer: Any, topics: Topics, partition: int) -> None:
        self._producer = producer
        self._partition = partition
        self._views = Sender(producer, topics.views)
        self._dead = Sender(producer, topics.dead)

    async def begin(self) -> None:
        async with asyncio.timeout(DEADLINE_S):
            await self._producer.begin_transaction()

    async def send(self, output: Output) -> None:
        await self._views.send((self._partition, key, value) for key, value in records_of(output.views))
        for user, origin, letter in output.dead:
            logger.warning("The record at %s is a dead letter.", origin)
            await self._dead.send([(self._partition, user + origin.encode(), letter)])

    async def commit(self, mark: Mark) -> None:
        await self._views.send([(self._partition, CHECKPOINT_KEY, msgspec.json.encode(mark))])
        # aiokafka commits even if sends have failed, so every delivery is awaited first.
        await self._dead.flush()
        await self._views.flush()
        async with asyncio.timeout(DEADLINE_S):
            await self._producer.commit_transaction()
