"""A Faust app that feeds one topic, a fetch at a time, to one task for each partition it is assigned.

Faust gives the group's membership, the life cycle and the agent. State and commits are Daypack's own,
because Faust's tables and acknowledgements count events twice or lose them when a worker is killed.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Coroutine
from itertools import count
from pathlib import Path
from typing import Any

import faust
import mode
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver

from daypack.projections.storage.sqlite import private_folder
from daypack.streams.kafka.client.plain_records import KafkaRecord, use_plain_records
from daypack.streams.kafka.client.security import KafkaSecurity
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import cancel
from daypack.streams.kafka.worker.fetch_buffer import Fetch, FetchBuffer

_FETCH_BYTES = 2 << 20
_STOP_S = 3.0

Owner = Callable[[int, FetchBuffer], Coroutine[Any, Any, None]]
"""Works on one partition until it is cancelled."""


@dataclasses.dataclass(frozen=True)
class GroupMember:
    settings: KafkaSettings
    group: str
    instance: str | None
    """With this id, a member that comes back within the session's time-out gets its partitions back."""
    folder: Path


class _Assignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
    @classmethod
    def assign(cls, cluster: Any, members: Any) -> Any:
        """A broker that has just started may not know the topic yet. The group would settle with nobody on it."""
        for topic in {topic for member in members.values() for topic in member.subscription}:
            if not cluster.partitions_for_topic(topic):
                raise ConnectionError(f"the broker knows no partition of topic '{topic}'")
        return super().assign(cluster, members)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Fetches only what the feed has room for, and hands on all that one fetch brought as one message."""

    def _create_worker_consumer(self, *args: Any, **options: Any) -> Any:
        consumer = super()._create_worker_consumer(*args, **options)
        # Faust has no setting for these. Without the first, other producers' aborted events would count.
        consumer._isolation_level = "read_committed"
        consumer._partition_assignment_strategy = [_Assignor]
        consumer._fetch_max_wait_ms = 100
        consumer._fetch_max_bytes = 8 * _FETCH_BYTES
        self._starts: dict[int, int] = {}
        self._numbers = count(1)
        self.app.kafka_consumer = consumer  # type: ignore[attr-defined]
        return consumer

    async def _fetch_records(self, consumer: Any, active_partitions: Any, *_: Any, **options: Any) -> Any:
        buffer: FetchBuffer = self.app.buffer  # type: ignore[attr-defined]
        self.app.silent_s = 0  # type: ignore[attr-defined]
        wanted = buffer.wanted()
        partitions = {found for found in consumer.assignment() if found.partition in wanted} & set(active_partitions)
        if not partitions:
            await asyncio.sleep(0.01)
            return {}
        for found in partitions:
            if (offset := buffer.seeks.pop(found.partition, None)) is not None:
                consumer.seek(found, offset)
                self._starts[found.partition] = offset
        use_plain_records(consumer)
        fetched = await super()._fetch_records(consumer, partitions, 0.05, options["max_records"])
        if not fetched:
            return {}
        fetches = [self._fetch_of(found, records, consumer.highwater(found)) for found, records in fetched.items()]
        # Faust drops a message whose offset is lower than the one before, as it is after a seek.
        carrier = next(iter(fetched))
        return {carrier: [ConsumerRecord(*carrier, next(self._numbers), 0, 0, None, fetches, None, 0, 0, ())]}

    def _fetch_of(self, found: TopicPartition, records: list[KafkaRecord], end: int | None) -> Fetch:
        # No offset is ever committed, so the only jumps that the feed did not ask for go to the topic's start.
        start = min(self._starts.get(found.partition, 0), records[0].offset)
        self._starts[found.partition] = records[-1].offset + 1
        return Fetch(found.partition, start, records, end or 0)


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """The feed says where to read."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's watch over acknowledgements has nothing to watch."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _App(faust.App):
    buffer: FetchBuffer
    kafka_consumer: Any = None
    silent_s = 0
    """How long it is since the last fetch."""
    is_idle = False
    """Whether the group has settled, and has given this member no partition."""

    async def watch(self, timeout_s: float) -> None:
        """Raises if the consumer has stopped without a word.

        aiokafka gives up on its group after an error that it does not know, and waits for the next read to
        collect it. Faust reads past that, and does not read at all in a rebalance.
        """
        while self.silent_s <= timeout_s:
            await asyncio.sleep(1)
            self.silent_s = 0 if self.is_idle else self.silent_s + 1
            coordinator = self.kafka_consumer and self.kafka_consumer._coordinator
            if error := getattr(coordinator, "_pending_exception", None):
                raise ConnectionError(f"it has lost its group ({error!r})")
        raise ConnectionError(f"its group has let it fetch nothing for {timeout_s:g} s")

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


class _Raw(faust.Schema[Any, Any]):
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


async def consume(member: GroupMember, topic: str, owner: Owner) -> None:
    """Stays in the group until it is cancelled, or raises when the app or one of the owners fails.

    After a failure the group must be joined afresh, or a former owner could fence the rightful one.
    """
    app = _new_app(member)
    app.buffer = buffer = FetchBuffer()
    owners: dict[int, asyncio.Task[None]] = {}
    failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @app.agent(app.topic(topic, schema=_Raw(), acks=False), name="collect")
    async def collect(stream: Any) -> None:
        async for fetches in stream:
            for fetch in fetches:
                buffer.collect(fetch)

    def report(task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) and not failed.done():
            failed.set_exception(error)

    async def release(*_: Any, **__: Any) -> None:
        app.is_idle = False
        for partition, task in owners.items():
            task.cancel()
            buffer.close(partition)
        if owners:
            await asyncio.wait(owners.values(), timeout=_STOP_S)
        await cancel(task for task in owners.values() if not task.done())
        owners.clear()

    async def take_over(_: Any, /, *assigned: Any, **__: Any) -> None:
        await release()
        app.is_idle = not assigned[0]
        for found in assigned[0] if not failed.done() else ():
            owners[found.partition] = asyncio.create_task(owner(found.partition, buffer))
            owners[found.partition].add_done_callback(report)

    async def run() -> None:
        await app.start()
        await app._crashed.wait()
        raise app.crash_reason or ConnectionError("the Faust app stopped")

    app.on_partitions_revoked.connect(release)
    app.on_partitions_assigned.connect(take_over)
    running = asyncio.create_task(run())
    # A rebalance may take a session to notice a lost member, and a session and ten seconds to wait for a slow one.
    watching = asyncio.create_task(app.watch(2 * member.settings.session_timeout_s + 15))
    for task in (running, watching):
        task.add_done_callback(report)
    try:
        await failed
    finally:
        failed.cancel()
        running.cancel()
        watching.cancel()
        await release()
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_S)


def _credentials(security: KafkaSecurity) -> Any:
    if security.username is None:
        return security.context and faust.SSLCredentials(security.context)
    # The context has to be inside the credentials. Beside them, Faust would send the password in the clear.
    return faust.SASLCredentials(
        username=security.username,
        password=security.password,
        ssl_context=security.context,
        mechanism=security.mechanism,
    )


def _new_app(member: GroupMember) -> _App:
    broker, session_timeout_s = member.settings.broker, member.settings.session_timeout_s
    return _App(
        member.group,
        env={},  # Or variables such as BROKER_URL, which other programs use too, would override these settings.
        broker_credentials=_credentials(broker.security),
        consumer_group_instance_id=member.instance,
        broker_request_timeout=session_timeout_s + 20,
        broker_rebalance_timeout=session_timeout_s + 10,
        broker=[f"kafka://{server}" for server in broker.servers.split(",")],
        broker_session_timeout=session_timeout_s,
        broker_heartbeat_interval=0.5,
        # Faust never fetches for a member without partitions, which aiokafka would then keep out of its group.
        broker_max_poll_interval=10**9,
        broker_max_poll_records=50_000,
        consumer_max_fetch_size=_FETCH_BYTES,
        key_serializer="raw",
        stream_buffer_maxsize=4096,
        stream_recovery_delay=0,
        stream_wait_empty=False,
        agent_supervisor=mode.CrashingSupervisor,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        web_enabled=False,
        datadir=private_folder(member.folder),  # It may have been deleted since the last time.
    )
