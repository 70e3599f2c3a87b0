"""Kafka clients with Daypack's settings. aiokafka's own defaults can lose events, and its calls can hang."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.structs import RecordMetadata

from daypack.streams.kafka.client.patches import require_private_names, stop_without_flush, use_plain_records
from daypack.streams.kafka.client.security import KafkaSecurity

DEADLINE_S = 10.0
"""The time limit of one request to the broker."""
FAILURES = (KafkaError, OSError, TimeoutError)

_STOP_S = 1.0
_BATCH_BYTES = 512 << 10
_TRANSACTION_TIMEOUT_MS = 600_000  # The next owner aborts an abandoned transaction long before this.

Client = TypeVar("Client", AIOKafkaAdminClient, AIOKafkaConsumer, AIOKafkaProducer)


@dataclass(frozen=True)
class Broker:
    """A cluster's address and credentials. Its methods give started clients, as context managers."""

    servers: str
    security: KafkaSecurity

    def __post_init__(self) -> None:
        require_private_names("aiokafka")

    def _common(self) -> dict[str, Any]:
        servers = {"bootstrap_servers": self.servers.split(","), "request_timeout_ms": int(DEADLINE_S * 1000)}
        return servers | self.security.client_options()

    def admin(self) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
        client = AIOKafkaAdminClient(**self._common())
        return _running(client, client.close)

    def producer(self, transactional_id: str | None = None) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        """Returns a producer's context manager. Entering it shuts out earlier producers of `transactional_id`."""
        client = AIOKafkaProducer(
            **self._common(),
            acks="all",
            enable_idempotence=True,
            transactional_id=transactional_id,
            transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
            max_batch_size=_BATCH_BYTES,
        )
        return _running(client, partial(stop_without_flush, client))

    @asynccontextmanager
    async def reader(
        self, *, group: str | None = None, fetch_bytes: int = _BATCH_BYTES, isolation: str = "read_committed"
    ) -> AsyncIterator[AIOKafkaConsumer]:
        """Yields a started consumer, which by default reads only committed records."""
        client = AIOKafkaConsumer(
            **self._common(),
            group_id=group,
            session_timeout_ms=6000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=6000,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level=isolation,
            fetch_max_wait_ms=100,
            fetch_max_bytes=16 << 20,
            max_partition_fetch_bytes=fetch_bytes,
        )
        async with _running(client, client.stop):
            use_plain_records(client)
            yield client

    async def send(self, topic: str, records: Iterable[tuple[int, bytes, bytes | None]]) -> None:
        """Sends (partition, key, value) records with a new producer, and returns once they are acknowledged."""
        async with self.producer() as producer:
            sender = Sender(producer, topic)
            await sender.send(records)
            await sender.flush()


@asynccontextmanager
async def _running(client: Client, stop: Callable[[], Awaitable[None]]) -> AsyncIterator[Client]:
    try:
        async with asyncio.timeout(DEADLINE_S):
            await client.start()
        yield client
    finally:
        # Stop the client in a separate task, because stopping a consumer may raise CancelledError.
        stopping = asyncio.ensure_future(stop())
        await asyncio.wait([stopping], timeout=_STOP_S)
        stopping.cancel()
        with suppress(BaseException):
            stopping.result()


class Sender:
    """Sends records to one topic in whole batches, which is many times faster than one by one."""

    def __init__(self, producer: AIOKafkaProducer, topic: str, ends: dict[int, int] | None = None) -> None:
        """`ends` has the known end offset of each partition, and the sender updates it.

        A record that gets a lower offset shows that the topic was recreated, so `flush` raises.
        """
        self._ends = {} if ends is None else ends
        self._producer = producer
        self._topic = topic
        self._open: dict[int, BatchBuilder] = {}
        self._sent: list[tuple[int, int, int, asyncio.Future[RecordMetadata]]] = []

    async def send(self, records: Iterable[tuple[int, bytes, bytes | None]]) -> None:
        """Queues (partition, key, value) records, waiting if the producer's queue is full. Call `flush` afterwards."""
        batches = self._open
        for partition, key, value in records:
            while True:
                if partition not in batches:
                    batches[partition] = self._producer.create_batch()
                if batches[partition].append(key=key, value=value, timestamp=None):
                    break
                await self._submit(partition)

    async def _submit(self, partition: int) -> None:
        batch = self._open.pop(partition)
        count, least = batch.record_count(), self._ends.get(partition, 0)
        async with asyncio.timeout(DEADLINE_S):
            delivery = await self._producer.send_batch(batch, self._topic, partition=partition)
        delivery.add_done_callback(lambda done: done.cancelled() or done.exception())  # `flush` raises the error.
        self._sent.append((partition, least, count, delivery))

    async def flush(self) -> dict[int, int]:
        """Waits until every record is acknowledged. Returns the offset after the last one in each partition."""
        for partition in list(self._open):
            await self._submit(partition)
        sent, self._sent = self._sent, []
        ends = {}
        async with asyncio.timeout(DEADLINE_S):
            for partition, least, count, delivery in sent:
                if (offset := (await delivery).offset) < least:
                    raise ConnectionError(f"topic '{self._topic}' has been recreated, or has lost records")
                ends[partition] = offset + count
                self._ends[partition] = max(self._ends.get(partition, 0), offset + count)
        return ends


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    return "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
