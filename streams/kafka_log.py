"""Appends to the log on Kafka."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from daypack.projections.events import Entry
from daypack.streams.clients import Sender
from daypack.streams.topics import Topics

_UNIQUE_BYTES = 12


async def append(producer: Any, topics: Topics, entries: Iterable[Entry], ends: dict[int, int]) -> dict[int, int]:
    """Returns the offsets after the entries, once they are durable. `ends` is as `Sender` takes it.

    Every key is unique, so compaction removes only what is tombstoned on purpose.
    """
    sender = Sender(producer, topics.log, ends)
    await sender.send((topics.partition_of(user), user + os.urandom(_UNIQUE_BYTES), event) for user, event in entries)
    return await sender.flush()


@dataclass
class _Request:
    entries: Iterable[Entry]
    done: asyncio.Future[dict[int, int]]
    partitions: set[int] = field(default_factory=set)


class KafkaLog:
    """Sends the requests that are waiting together. After any failure it takes a new producer."""

    def __init__(self, topics: Topics, ends: dict[int, int]) -> None:
        self._topics = topics
        self._ends = ends
        self._requests: asyncio.Queue[_Request] = asyncio.Queue()

    async def append(self, entries: Iterable[Entry]) -> dict[int, int]:
        request = _Request(entries, asyncio.get_running_loop().create_future())
        self._requests.put_nowait(request)
        return await request.done

    async def run(self) -> None:
        producer = None
        async with AsyncExitStack() as running:
            while True:
                requests = [await self._requests.get(), *self._waiting()]
                try:
                    producer = producer or await running.enter_async_context(self._topics.settings.broker.producer())
                    offsets = await append(producer, self._topics, self._entries(requests), self._ends)
                except Exception as error:
                    # Those that queued meanwhile fail too, so that none waits for two deadlines.
                    for request in requests + self._waiting():
                        if not request.done.done():
                            request.done.set_exception(error)
                    producer = None
                    await running.aclose()
                else:
                    for request in requests:
                        if not request.done.done():
                            request.done.set_result({partition: offsets[partition] for partition in request.partitions})

    def _entries(self, requests: list[_Request]) -> Iterator[Entry]:
        for request in requests:
            for entry in request.entries:
                if request.done.cancelled():
                    break
                request.partitions.add(self._topics.partition_of(entry[0]))
                yield entry

    def _waiting(self) -> list[_Request]:
        return [self._requests.get_nowait() for _ in range(self._requests.qsize())]
