"""Background erasure: a worker finishes interrupted erasures, and makes sure that the broker compacts the topics."""

import asyncio
from datetime import UTC, datetime, timedelta

from daypack.projections.events.sort_keys import EPOCH, microseconds
from daypack.streams.kafka.client.broker import DEADLINE_S, Sender
from daypack.streams.kafka.erasure.tombstones import fetch_compaction_lag, finish_erasure
from daypack.streams.kafka.topics.admin import fetch_generations, fetch_partition_count
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.names import TICK_KEY

_ROUND_S = 1.0
_GRACE = timedelta(seconds=30)
"""How long a worker leaves an unfinished erasure to the process that started it, before finishing it itself."""


class BackgroundErasure:
    """Finishes interrupted erasures and prompts compaction. Only the worker that owns inbox partition 0 runs it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ticked_at = self._finished_at = EPOCH

    async def run(self) -> None:
        registry = self._connection.control.registry
        while True:
            await asyncio.sleep(_ROUND_S)
            if not registry.last_number():
                continue
            now, lag = datetime.now(UTC), await fetch_compaction_lag(self._connection)
            if now - self._finished_at > _GRACE:
                for erasure in registry.erasures("NOT done AND time_us < ?", microseconds(now - _GRACE)).values():
                    await finish_erasure(self._connection, erasure)
                self._finished_at = datetime.now(UTC)
            # A replay may write an erased user's views again, until the log is compacted: hence twice the deadline.
            since = max(now - max(4 * lag, timedelta(hours=1)), EPOCH)
            if now - self._ticked_at > lag / 4 and (
                recent := registry.erasures("time_us > ? OR NOT done", microseconds(since))
            ):
                await self._tick({erasure.partition for erasure in recent.values()})
                self._ticked_at = now

    async def _tick(self, partitions: set[int]) -> None:
        """Sends empty records so erased data is compacted: only a new record closes a segment for compaction."""
        topics, broker = self._connection.topics, self._connection.broker
        async with broker.admin() as admin, asyncio.timeout(DEADLINE_S):
            generations = await fetch_generations(admin, topics)
            inbox = range(await fetch_partition_count(admin, topics.inbox))
        names = [topics.log, *(name(generation) for generation in generations for name in (topics.views, topics.dead))]
        async with broker.producer() as producer:
            for topic, numbers in [*((name, partitions) for name in names), (topics.inbox, inbox)]:
                sender = Sender(producer, topic)
                await sender.send((number, TICK_KEY, None) for number in numbers)
                await sender.flush()
