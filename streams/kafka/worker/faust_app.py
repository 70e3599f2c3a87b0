"""A Faust app that consumes one topic into a fetch buffer, and runs one task for each partition it is assigned.

Faust gives the group's membership, the life cycle and the agent. State and commits are Daypack's own,
because Faust's tables and acknowledgements count events twice or lose them when a worker is killed.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Coroutine, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import faust
import mode
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata
from faust.types import TP, AppT, Message

from daypack.projections.storage.sqlite import private_folder
from daypack.streams.kafka.client import patches
from daypack.streams.kafka.client.security import KafkaSecurity
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import cancel
from daypack.streams.kafka.worker.fetch_buffer import Fetch, FetchBuffer

_FETCH_BYTES = 2 << 20
_STOP_S = 3.0

Owner = Callable[[int, FetchBuffer], Coroutine[Any, Any, None]]
"""An async function that processes one partition's records from a fetch buffer, until it is cancelled."""


@dataclasses.dataclass(frozen=True)
class GroupMember:
    settings: KafkaSettings
    group: str
    instance: str | None
    """Kafka's `group.instance.id`. A member that restarts within the session timeout gets its partitions back."""
    folder: Path


class _Assignor(RoundRobinPartitionAssignor):
    @classmethod
    def assign(
        cls, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        """Assigns partitions round-robin. Raises if the broker does not know a topic yet, as it would go unassigned."""
        for topic in {topic for member in members.values() for topic in member.subscription}:
            if not cluster.partitions_for_topic(topic):
                raise ConnectionError(f"the broker knows no partition of topic '{topic}'")
        return super().assign(cluster, members)


class _Fetcher:
    """Fetches records for Faust, from partitions that the buffer has room for. Each fetch becomes one Faust message."""

    def __init__(self, buffer: FetchBuffer) -> None:
        self._buffer = buffer
        self._consumer: AIOKafkaConsumer | None = None
        self._silent_s = 0
        """The seconds since Faust last asked for a fetch."""
        self.is_idle = False
        """Whether the group has finished rebalancing, and has given this member no partition."""

    def on_consumer(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self._starts: dict[int, int] = {}
        self._numbers = count(1)

    async def fetch(
        self, consumer: AIOKafkaConsumer, active: set[TopicPartition], fetch_from: patches.FetchFrom
    ) -> dict[TopicPartition, list[ConsumerRecord[None, list[Fetch]]]]:
        self._silent_s = 0
        wanted = self._buffer.wanted()
        partitions = {found for found in consumer.assignment() if found.partition in wanted} & active
        if not partitions:
            await asyncio.sleep(0.01)
            return {}
        for found in partitions:
            if (offset := self._buffer.seeks.pop(found.partition, None)) is not None:
                consumer.seek(found, offset)
                self._starts[found.partition] = offset
        if not (fetched := await fetch_from(partitions)):
            return {}
        fetches = [self._fetch_of(found, records, consumer.highwater(found)) for found, records in fetched.items()]
        # The message gets a counter as its offset: Faust drops one whose offset goes back, as it does after a seek.
        first = next(iter(fetched))
        return {first: [ConsumerRecord(*first, next(self._numbers), 0, 0, None, fetches, None, 0, 0, ())]}

    def _fetch_of(self, found: TopicPartition, records: list[patches.KafkaRecord], end: int | None) -> Fetch:
        # No offset is ever committed, so the only jumps that the buffer did not ask for go to the topic's start.
        start = min(self._starts.get(found.partition, 0), records[0].offset)
        self._starts[found.partition] = records[-1].offset + 1
        return Fetch(found.partition, start, records, end or 0)

    async def watch(self, timeout_s: float) -> None:
        """Raises if the consumer has stopped silently.

        After an unknown error, aiokafka gives up on its group and leaves the error for the next read to raise.
        Faust's reads bypass that check, and Faust does not read at all during a rebalance.
        """
        while self._silent_s <= timeout_s:
            await asyncio.sleep(1)
            self._silent_s = 0 if self.is_idle else self._silent_s + 1
            if self._consumer and (error := patches.group_error(self._consumer)):
                raise ConnectionError(f"the consumer has lost its group ({error!r})")
        raise ConnectionError(f"the consumer has been unable to fetch for {timeout_s:g} s")


class _Raw(faust.Schema[Any, Any]):
    def loads_value(self, app: AppT, message: Message, **options: Any) -> Any:
        return message.value


async def consume(member: GroupMember, topic: str, owner: Owner) -> None:
    """Runs `owner` for each partition of `topic` that the group assigns. Raises if an `owner` or Faust fails.

    After a failure the group must be joined again, or a former owner could fence the rightful one.
    """
    app, buffer = _new_app(member), FetchBuffer()
    patches.hook_into_faust(app, fetcher := _Fetcher(buffer), _Assignor, 8 * _FETCH_BYTES)
    owners: dict[int, asyncio.Task[None]] = {}
    failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @app.agent(app.topic(topic, schema=_Raw(), acks=False), name="collect")
    async def collect(stream: faust.StreamT[list[Fetch]]) -> None:
        async for fetches in stream:
            for fetch in fetches:
                buffer.collect(fetch)

    def report(task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) and not failed.done():
            failed.set_exception(error)

    async def release(*_: object, **__: object) -> None:
        fetcher.is_idle = False
        for partition, task in owners.items():
            task.cancel()
            buffer.close(partition)
        if owners:
            await asyncio.wait(owners.values(), timeout=_STOP_S)
        await cancel(task for task in owners.values() if not task.done())
        owners.clear()

    async def take_over(_: object, /, *assigned: set[TP], **__: object) -> None:
        await release()
        fetcher.is_idle = not assigned[0]
        for found in assigned[0] if not failed.done() else ():
            owners[found.partition] = asyncio.create_task(owner(found.partition, buffer))
            owners[found.partition].add_done_callback(report)

    async def run() -> None:
        await app.start()
        await patches.wait_for_crash(app)
        raise app.crash_reason or ConnectionError("the Faust app stopped")

    app.on_partitions_revoked.connect(release)
    app.on_partitions_assigned.connect(take_over)
    running = asyncio.create_task(run())
    # A rebalance may take a session to notice a lost member, and a session and ten seconds to wait for a slow one.
    watching = asyncio.create_task(fetcher.watch(2 * member.settings.session_timeout_s + 15))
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


def _credentials(security: KafkaSecurity) -> faust.SSLCredentials | faust.SASLCredentials | None:
    if security.username is None:
        return faust.SSLCredentials(security.context) if security.context else None
    # The context has to be inside the credentials. If passed separately, Faust sends the password in the clear.
    return faust.SASLCredentials(
        username=security.username,
        password=security.password,
        ssl_context=security.context,
        mechanism=security.mechanism,
    )


def _new_app(member: GroupMember) -> faust.App:
    broker, session_timeout_s = member.settings.broker, member.settings.session_timeout_s
    return faust.App(
        member.group,
        env={},  # Otherwise variables like BROKER_URL, which other programs use too, would override these settings.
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
        datadir=private_folder(member.folder),  # Recreates the folder, in case it has been deleted.
    )
