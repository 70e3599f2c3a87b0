"""How a worker's partitions share its one thread, so that a backlog in one does not hold up the others."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from daypack.streams.kafka.worker.fetch_buffer import FetchBuffer

_MAX_BATCH_BYTES = 192 << 20
"""In memory. The more events of a user that one batch holds, the less each of them costs."""
_SMALL_BATCH_RECORDS = 2000
_LOOP_ITERATIONS = 20
"""A fetch takes many turns of the loop to reach its partition, and must not wait for a chunk at each."""


class Scheduler:
    def __init__(self) -> None:
        self._large = asyncio.Lock()
        self._small: set[int] = set()
        self._resumed_at = 0.0
        self._batch_bytes = _MAX_BATCH_BYTES

    @contextmanager
    def prioritizing(self, partition: int, records: int) -> Iterator[None]:
        """Until a small batch is committed, it gets up to half of the time."""
        if records <= _SMALL_BATCH_RECORDS:
            self._small.add(partition)
        try:
            yield
        finally:
            self._small.discard(partition)

    @asynccontextmanager
    async def folding(self, partition: int, buffer: FetchBuffer) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Gives what to await between chunks. Partitions that are behind take turns at one large batch."""
        if buffer.waiting(partition) <= _SMALL_BATCH_RECORDS:
            yield partial(asyncio.sleep, 0)
            return
        self._small.discard(partition)
        async with self._large:
            # A rebalance throws away the batch in hand, so batches shrink until one gets through.
            room_bytes = self._batch_bytes
            self._batch_bytes //= 4
            await buffer.fill(partition, room_bytes)
            self._resumed_at = time.monotonic()
            yield self._give_way
            self._batch_bytes = min(2 * room_bytes + (1 << 20), _MAX_BATCH_BYTES)

    async def _give_way(self) -> None:
        until = 2 * time.monotonic() - self._resumed_at
        for _ in range(_LOOP_ITERATIONS):
            await asyncio.sleep(0)
        while self._small and time.monotonic() < until:
            await asyncio.sleep(0.001)
        self._resumed_at = time.monotonic()
