"""The scheduler: shares a worker's time between partitions, so that a backlog in one does not hold up the others."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from daypack.streams.kafka.worker.fetch_buffer import FetchBuffer

_MAX_BATCH_BYTES = 192 << 20
"""The most memory that one batch may take. It is large, since a user's events cost less when folded together."""
_SMALL_BATCH_RECORDS = 2000
_LOOP_ITERATIONS = 20
"""How many times to yield to the event loop between chunks of a batch. A fetch needs many turns to reach the buffer."""


class Scheduler:
    def __init__(self) -> None:
        self._large = asyncio.Lock()
        self._small: set[int] = set()
        self._resumed_at = 0.0
        self._batch_bytes = _MAX_BATCH_BYTES

    @contextmanager
    def prioritizing(self, partition: int, records: int) -> Iterator[None]:
        """If a batch of `records` records is small, makes large batches pause up to half the time during the block."""
        if records <= _SMALL_BATCH_RECORDS:
            self._small.add(partition)
        try:
            yield
        finally:
            self._small.discard(partition)

    @asynccontextmanager
    async def folding(self, partition: int, buffer: FetchBuffer) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Yields a function to await between a batch's chunks. A large batch first waits its turn and fills up."""
        if buffer.waiting(partition) <= _SMALL_BATCH_RECORDS:
            yield partial(asyncio.sleep, 0)
            return
        self._small.discard(partition)
        async with self._large:
            # A rebalance throws away the unfinished batch, so batches shrink until one is completed.
            room_bytes = self._batch_bytes
            self._batch_bytes //= 4
            await buffer.fill(partition, room_bytes)
            self._resumed_at = time.monotonic()
            yield self._pause
            self._batch_bytes = min(2 * room_bytes + (1 << 20), _MAX_BATCH_BYTES)

    async def _pause(self) -> None:
        until = 2 * time.monotonic() - self._resumed_at
        for _ in range(_LOOP_ITERATIONS):
            await asyncio.sleep(0)
        while self._small and time.monotonic() < until:
            await asyncio.sleep(0.001)
        self._resumed_at = time.monotonic()
