"""Appends to the log on Kafka."""

import asyncio
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import apsw
from aiokafka import AIOKafkaProducer

from daypack.projections.backend import Appended
from daypack.projections.errors import Unacknowledged
from daypack.projections.events.envelope import Entry
from daypack.projections.events.positions import position
from daypack.projections.storage.erased_users import LateFilter
from daypack.streams.kafka.client.broker import FAILURES, Sender, describe
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.names import Topics

_UNIQUE_BYTES = 12
_GATHER_STEPS, _GATHER_STEP_S = 5, 0.002
_ENOUGH_REQUESTS = 64


async def append(
    producer: AIOKafkaProducer, topics: Topics, entries: Iterable[Entry], ends: dict[int, int]
) -> dict[int, int]:
    """Appends the entries durably, and returns the offset after them in each partition. For `ends`, see `Sender`.

    Every key is unique, so compaction removes only what is tombstoned on purpose.
    """
    sender = Sender(producer, topics.log, ends)
    await sender.send((topics.partition_of(user), user + os.urandom(_UNIQUE_BYTES), event) for user, event in entries)
    return await sender.flush()


@dataclass
class _Request:
    entries: Iterable[Entry]
    done: Future[Appended] = field(default_factory=Future)
    partitions: set[int] = field(default_factory=set)
    erased: int = 0


class KafkaLog:
    """Writes to the log topic. It sends all waiting appends together, and starts a new producer after a failure."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Request] = deque()
        self._woken = asyncio.Event()
        self._is_woken = self._has_stopped = False

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        """Queues the entries, from any thread. It creates no asyncio task, which would cost more than the send."""
        self._waiting.append(request := _Request(entries))
        if self._has_stopped:
            request.done.cancel()
        elif not self._is_woken:
            self._is_woken = True
            self._loop.call_soon_threadsafe(self._woken.set)
        return request.done

    async def run(self) -> None:
        connection, topics, requests = self._connection, self._connection.topics, []
        producer: AIOKafkaProducer | None = None
        try:
            async with AsyncExitStack() as running:
                while True:
                    await self._woken.wait()
                    self._woken.clear()
                    self._is_woken = False
                    if not (requests := self._take()):
                        continue
                    try:
                        producer = producer or await running.enter_async_context(connection.broker.producer())
                        offsets = await append(producer, topics, self._entries(requests), connection.log_ends)
                    except Exception as error:
                        # Requests that were queued meanwhile fail too, so that none waits for two timeouts.
                        self._fail(requests + self._take(), error)
                        producer = None
                        await running.aclose()
                    else:
                        others_wait = bool(self._waiting)
                        self._acknowledge(requests, offsets)
                        if others_wait:
                            await self._gather()
        finally:
            self._has_stopped = True
            for request in requests + self._take():
                request.done.cancel()

    async def _gather(self) -> None:
        """Waits up to 10 ms while more requests arrive, since each send costs workers and builders many commits.

        With a few publishers that each wait for their answer, the queue stops growing as soon as all are in it.
        """
        before = 0
        for _ in range(_GATHER_STEPS):
            if not before < len(self._waiting) < _ENOUGH_REQUESTS:
                return
            before = len(self._waiting)
            await asyncio.sleep(_GATHER_STEP_S)

    def _take(self) -> list[_Request]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _entries(self, requests: list[_Request]) -> Iterator[Entry]:
        topics, late = self._connection.topics, LateFilter(self._connection.control.registry.erased)
        for number, request in enumerate(requests):
            for entry in late.admitted(request.entries, number):
                if request.done.cancelled():
                    break
                request.partitions.add(topics.partition_of(entry[0]))
                yield entry
            request.erased = late.dropped[number]

    def _acknowledge(self, requests: list[_Request], offsets: dict[int, int]) -> None:
        for request in requests:
            if request.done.set_running_or_notify_cancel():
                own = {partition: offsets[partition] for partition in request.partitions}
                request.done.set_result(Appended(position(self._connection.topics.log_id, own), request.erased))

    def _fail(self, requests: list[_Request], error: Exception) -> None:
        if isinstance(error, (*FAILURES, apsw.Error)):
            servers = self._connection.broker.servers
            error = Unacknowledged(f"The events were not acknowledged by Kafka at {servers}: {describe(error)}.")
        for request in requests:
            if request.done.set_running_or_notify_cancel():
                request.done.set_exception(error)
