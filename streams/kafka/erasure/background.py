"""A worker's share in erasure: finishing sweeps, and seeing that the broker gets round to compacting."""

import asyncio
from datetime import UTC, datetime, timedelta

from daypack.projections.events.sort_keys import EPOCH, microseconds
from daypack.streams.kafka.client.broker import DEADLINE_S, Sender
from daypack.streams.kafka.erasure.tombstones import compaction_lag, sweep
from daypack.streams.kafka.topics.admin import generations_in, partitions_of
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.names import TICK_KEY

_ROUND_S = 1.0
_ERASER_GOES_FIRST = timedelta(seconds=30)


class BackgroundErasure:
    """One worker of the namespace runs it: the one that owns the inbox's first partition."""

    def __init__(self, namespace: Connection) -> None:
        self._namespace = namespace
        self._ticked = self._swept = EPOCH

    async def run(self) -> None:
        registry = self._namespace.control.registry
        while True:
            await asyncio.sleep(_ROUND_S)
            if not registry.last_number():
                continue
            now, lag = datetime.now(UTC), await compaction_lag(self._namespace)
            if now - self._swept > _ERASER_GOES_FIRST:
                for erasure in registry.erasures(
                    "NOT done AND time_us < ?", microseconds(now - _ERASER_GOES_FIRST)
                ).values():
                    await sweep(self._namespace, erasure)
                self._swept = datetime.now(UTC)
            # A replay may write an erased user's views again, until the log is compacted: hence twice the deadline.
            since = max(now - max(4 * lag, timedelta(hours=1)), EPOCH)
            if now - self._ticked > lag / 4 and (
                recent := registry.erasures("time_us > ? OR NOT done", microseconds(since))
            ):
                await self._tick({erasure.partition for erasure in recent.values()})
                self._ticked = now

    async def _tick(self, partitions: set[int]) -> None:
        """A broker never cleans the segment that it is writing, and closes that only when a record comes."""
        topics, broker = self._namespace.topics, self._namespace.broker
        async with broker.admin() as admin, asyncio.timeout(DEADLINE_S):
            generations = await generations_in(admin, topics)
            inbox = range(await partitions_of(admin, topics.inbox))
        names = [topics.log, *(name(generation) for generation in generations for name in (topics.views, topics.dead))]
        async with broker.producer() as producer:
            for topic, numbers in [*((name, partitions) for name in names), (topics.inbox, inbox)]:
                sender = Sender(producer, topic)
                await sender.send((number, TICK_KEY, None) for number in numbers)
                await sender.flush()
