"""Appends to the log on Kafka."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from itertools import chain
from typing import Any

from daypack.projections.events import Entry
from daypack.streams.clients import Broker, Sender
from daypack.streams.topics import Topics

_UNIQUE_BYTES = 12


async def append(producer: Any, topics: Topics, entries: Iterable[Entry]) -> dict[int, int]:
    """Returns the offsets after the entries, once they are durable.

    Every key is unique, so compaction removes only what is tombstoned on purpose.
    """
    sender = Sender(producer, topics.log)
    await sender.send((topics.partition_of(user), user + os.urandom(_UNIQUE_BYTES), event) for user, event in entries)
    return await sender.flush()


class KafkaLog:
    """Sends the requests that are waiting together. After any failure it takes a new producer."""

    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker = broker
        self._topics = topics
        self._requests: asyncio.Queue[tuple[Iterable[Entry], asyncio.Future[dict[int, int]]]] = asyncio.Queue()

    async def append(self, entries: Iterable[Entry]) -> dict[int, int]:
        done: asyncio.Future[dict[int, int]] = asyncio.get_running_loop().create_future()
        self._requests.put_nowait((entries, done))
        return await done

    async def run(self) -> None:
        producer = None
        async with AsyncExitStack() as running:
            while True:
                requests = [await self._requests.get(), *self._waiting()]
                try:
                    producer = producer or await running.enter_async_context(self._broker.producer())
                    entries = chain.from_iterable(entries for entries, _ in requests)
                    offsets = await append(producer, self._topics, entries)
                except Exception as error:
                    # Those that queued meanwhile fail too, so that none waits for two deadlines.
                    for _, done in requests + self._waiting():
                        if not done.done():
                            done.set_exception(error)
                    producer = None
                    await running.aclose()
                else:
                    for _, done in requests:
                        if not done.done():
                            done.set_result(offsets)

    def _waiting(self) -> list[tuple[Iterable[Entry], asyncio.Future[dict[int, int]]]]:
        return [self._requests.get_nowait() for _ in range(self._requests.qsize())]
