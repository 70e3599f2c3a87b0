"""Every use of a private name of aiokafka or Faust. Read this file before upgrading either.

Importing this file patches neither package, and does not import Faust, which only workers need.
"""

import asyncio
import inspect
import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Protocol

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from daypack.projections.errors import DaypackError

if TYPE_CHECKING:
    import faust

PRIVATE_NAMES = {
    "aiokafka": {
        "aiokafka:AIOKafkaConsumer": "_client _coordinator _fetcher _fetch_max_bytes _fetch_max_wait_ms "
        "_isolation_level _partition_assignment_strategy",
        "aiokafka:AIOKafkaProducer": "_closed _sender",
        "aiokafka.consumer.fetcher:Fetcher": "_records",
        "aiokafka.consumer.fetcher:FetchResult": "_partition_records",
        "aiokafka.consumer.fetcher:PartitionRecords": "_consumer_record",
        "aiokafka.consumer.group_coordinator:GroupCoordinator": "_pending_exception",
        "aiokafka.producer.sender": "BACKOFF_OVERRIDE",
        "aiokafka.producer.sender:Sender": "sender_task",
    },
    "faust-streaming": {
        "faust.transport.drivers.aiokafka:AIOKafkaConsumerThread": "_create_worker_consumer _fetch_records",
        "faust.transport.drivers.aiokafka:Consumer": "_new_consumer_thread perform_seek verify_event_path",
        "mode:Service": "_crashed",
    },
}
"""For each package, the classes and modules that this file reaches into, and the names that it uses in each."""


def require_private_names(package: str) -> None:
    """Raises if the installed package lacks any of its `PRIVATE_NAMES`. Patching a missing name would fail silently."""
    names = [(owner, name) for owner, names in PRIVATE_NAMES[package].items() for name in names.split()]
    if missing := [f"{owner}.{name}" for owner, name in names if not _exists(owner, name)]:
        raise DaypackError(
            f"Daypack cannot use {package} {version(package)}, which lacks {', '.join(missing)}. "
            f"Upgrade Daypack, or install an earlier version of {package} that it allows."
        )


def _exists(owner: str, name: str) -> bool:
    try:
        found = pkgutil.resolve_name(owner)
        # An instance's attribute is not on its class, but the constructor's code names it.
        return hasattr(found, name) or name in inspect.unwrap(found.__init__).__code__.co_names
    except (ImportError, AttributeError):
        return False


class KafkaRecord(Protocol):
    """A record as aiokafka's parser makes it. Unlike a `ConsumerRecord`, it has no topic or partition."""

    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    """The record's time, in milliseconds since 1970."""
    headers: Sequence[tuple[str, bytes]]


class _PlainResults(dict[TopicPartition, object]):
    def __setitem__(self, partition: TopicPartition, result: object) -> None:
        if records := getattr(result, "_partition_records", None):
            records._consumer_record = lambda _, record: record
        super().__setitem__(partition, result)


def use_plain_records(consumer: AIOKafkaConsumer) -> None:
    """Makes a started consumer return `KafkaRecord`s. Making a `ConsumerRecord` costs several times the parsing."""
    if (fetcher := consumer._fetcher) and not isinstance(fetcher._records, _PlainResults):
        fetcher._records = _PlainResults(fetcher._records)


async def load_metadata(consumer: AIOKafkaConsumer, topics: set[str]) -> None:
    """Loads the topics' metadata now, to save the 100 ms that the consumer would sleep on first using a topic."""
    await asyncio.gather(*map(consumer._client.add_topic, topics))


def group_error(consumer: AIOKafkaConsumer) -> BaseException | None:
    """Returns the error after which the consumer gave up on its group, if any."""
    return getattr(consumer._coordinator, "_pending_exception", None)


async def stop_without_flush(producer: AIOKafkaProducer) -> None:
    """Stops the producer and drops unsent records. aiokafka's `stop` would send them after we reported a failure."""
    producer._closed = True
    try:
        while (sending := producer._sender.sender_task) and not sending.done():
            sending.cancel()  # After the first cancellation it still waits for its deliveries.
            await asyncio.wait([sending], timeout=0.01)
    finally:
        await producer.client.close()


def shorten_transaction_backoff() -> None:
    """Makes aiokafka wait 2 ms, not 20, to retry a transaction refused because the previous one is still closing."""
    pkgutil.resolve_name("aiokafka.producer.sender").BACKOFF_OVERRIDE = 0.002


FetchFrom = Callable[[set[TopicPartition]], Awaitable[dict[TopicPartition, list[KafkaRecord]]]]
"""Faust's own fetch function: it takes a set of partitions, and returns the records fetched from each."""


class FaustHooks(Protocol):
    def on_consumer(self, consumer: AIOKafkaConsumer) -> None: ...

    async def fetch(self, consumer: AIOKafkaConsumer, active: set[TopicPartition], fetch_from: FetchFrom) -> object: ...


def hook_into_faust(app: "faust.App", hooks: FaustHooks, assignor: type, fetch_bytes: int) -> None:
    """Makes the Faust app read only committed records, and lets `hooks` choose the partitions and offsets to fetch."""
    require_private_names("faust-streaming")
    from faust.transport.drivers import aiokafka as driver

    class ConsumerThread(driver.AIOKafkaConsumerThread):
        def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
            consumer = super()._create_worker_consumer(transport)
            # Faust has no setting for these. Without the first, other producers' aborted events would count.
            consumer._isolation_level = "read_committed"
            consumer._partition_assignment_strategy = [assignor]
            consumer._fetch_max_wait_ms = 100
            consumer._fetch_max_bytes = fetch_bytes
            hooks.on_consumer(consumer)
            return consumer

        async def _fetch_records(
            self, consumer: AIOKafkaConsumer, active_partitions: Any, *_: Any, **options: Any
        ) -> Any:
            use_plain_records(consumer)
            fetch: Any = partial(super()._fetch_records, consumer, timeout=0.05, max_records=options["max_records"])
            return await hooks.fetch(consumer, set(active_partitions), fetch)

    class HookedConsumer(driver.Consumer):
        def _new_consumer_thread(self) -> ConsumerThread:
            return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

        async def perform_seek(self) -> None:
            """Does nothing, so that Faust does not seek to committed offsets. `hooks.fetch` chooses where to read."""

        def verify_event_path(self, now: float, tp: object) -> None:
            """Does nothing: there are no acknowledgements for Faust to monitor."""

    class Transport(driver.Transport):
        Consumer = HookedConsumer

    app.transport = Transport(app.conf.broker_consumer, app)


async def wait_for_crash(app: "faust.App") -> None:
    await app._crashed.wait()
