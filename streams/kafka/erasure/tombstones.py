"""Erasure on Kafka: appends an `Erase` command to the log, then tombstones the user's earlier records.

Workers apply the command to their own generation. `finish_erasure` does the rest. It is safe to repeat, so a worker
can finish an erasure that was interrupted.
"""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from msgspec.structs import replace

from daypack.projections.backend import Erased
from daypack.projections.events.commands import (
    COMMAND_PREFIX,
    Erase,
    Lift,
    Relayable,
    command_in,
    hashed_id,
    id_commands,
    record_of,
)
from daypack.projections.events.envelope import envelope_in, identity_of
from daypack.projections.events.sort_keys import microseconds
from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.topics.admin import fetch_generations, fetch_member_count, fetch_settings
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.log_index import scan_user
from daypack.streams.kafka.topics.log_writer import append
from daypack.streams.kafka.topics.scan import fetch_ends, scan
from daypack.streams.kafka.topics.transaction import Transactions
from daypack.streams.kafka.topics.views_format import EMPTY_PART, fetch_checkpoint
from daypack.streams.registry import Erasure, Relayed

_WAIT_FOR_WORKERS_S = 5.0
_BROKER_DELAYS = timedelta(minutes=10)
"""By default a broker looks for segments to delete every five minutes, and deletes their files a minute later."""


async def erase(connection: Connection, user: bytes) -> Erased:
    topics, now = connection.topics, datetime.now(UTC)
    time_us, partition = microseconds(now), topics.partition_of(user)
    async with connection.broker.producer() as producer:
        ends = await append(producer, topics, [(user, record_of(Erase(time_us)))], connection.log_ends)
    erasure = Erasure(user, partition, ends[partition] - 1, time_us)
    await connection.control.announce([erasure])
    count = await finish_erasure(connection, erasure)
    await connection.purge_local_files()
    return Erased(count, datetime.now(UTC) + 2 * await fetch_compaction_lag(connection) + _BROKER_DELAYS)


async def relay(connection: Connection, commands: Sequence[tuple[bytes, Relayable]]) -> None:
    """Appends (user, command) pairs to the log, and to the control topic, since publishers do not read the log."""
    async with connection.broker.producer() as producer:
        await append(producer, connection.topics, ((user, record_of(it)) for user, it in commands), connection.log_ends)
    await connection.control.announce(Relayed(user, command) for user, command in commands)


async def fetch_compaction_lag(connection: Connection) -> timedelta:
    """Returns the log topic's `max.compaction.lag.ms`, which an operator may have changed."""
    async with connection.broker.admin() as admin, asyncio.timeout(DEADLINE_S):
        settings = await fetch_settings(admin, connection.topics.log) or {}
    return timedelta(milliseconds=min(int(settings.get("max.compaction.lag.ms", 0)), 10**13))


async def finish_erasure(connection: Connection, erasure: Erasure) -> int:
    """Tombstones the user's log records, and returns how many. Also sees that each generation drops their views."""
    async with connection.broker.reader() as reader, connection.broker.admin() as admin:
        count = await _tombstone_log(connection, reader, erasure)
        async with asyncio.timeout(DEADLINE_S):
            generations = await fetch_generations(admin, connection.topics)
        passed = [await _erase_from_generation(connection, reader, admin, name, erasure) for name in generations]
    if all(passed):
        await connection.control.announce([replace(erasure, done=True)])
    return count


async def _tombstone_log(connection: Connection, reader: AIOKafkaConsumer, erasure: Erasure) -> int:
    user, topics = erasure.user, connection.topics
    ids: set[bytes] = set()
    keys: dict[bytes, None] = {}
    lifted = False
    ends = await fetch_ends(reader, [TopicPartition(topics.log, erasure.partition)])
    async for records in scan_user(reader, topics, user, ends[erasure.partition]):
        for record in records:
            key = record.key or b""
            if record.value is None:
                keys.pop(key, None)
            elif record.value.startswith(COMMAND_PREFIX):
                lifted |= record.offset > erasure.offset and isinstance(command_in(record.value), Lift)
            else:
                event = envelope_in(record.value)
                hashed = hashed_id(identity_of(event)) if event else b""
                if record.offset < erasure.offset:
                    ids.add(hashed)
                    keys[key] = None
                elif hashed and hashed in ids and not lifted:  # A retry that slipped in before its id was known.
                    keys[key] = None
    if keys and not lifted and (commands := [(user, command) for command in id_commands(ids - {b""})]):
        await relay(connection, commands)
    await connection.broker.send(topics.log, ((erasure.partition, key, None) for key in reversed(keys)))
    return len(keys)


async def _erase_from_generation(
    connection: Connection, reader: AIOKafkaConsumer, admin: AIOKafkaAdminClient, generation: str, erasure: Erasure
) -> bool:
    """Waits for the generation's workers to fold the erasure, or clears the user if it has none. False on a timeout."""
    topics, partition = connection.topics, erasure.partition
    views = TopicPartition(topics.views(generation), partition)
    give_up = time.monotonic() + _WAIT_FOR_WORKERS_S
    while (await fetch_checkpoint(reader, views))[0].log_offset <= erasure.offset:
        if not await fetch_member_count(admin, topics.workers(generation)):
            await _clear(connection, reader, generation, erasure)
            break
        if time.monotonic() > give_up:
            return False
        await asyncio.sleep(0.05)
    return True


async def _clear(connection: Connection, reader: AIOKafkaConsumer, generation: str, erasure: Erasure) -> None:
    """Empties the user's views and dead letters in Kafka, under the workers' transactional id so a worker fences it."""
    topics, partition = connection.topics, erasure.partition
    views, dead = (TopicPartition(name(generation), partition) for name in (topics.views, topics.dead))
    async with connection.broker.producer(topics.transactional_id(generation, partition)) as producer:
        checkpoint, end = await fetch_checkpoint(reader, views)
        view_keys = await _fetch_keys(reader, views, erasure.user)
        dead_keys = await _fetch_keys(reader, dead, erasure.user)
        if checkpoint.log_offset <= erasure.offset and (view_keys or dead_keys):
            transactions = Transactions(producer, topics, generation, partition, checkpoint, end)
            await transactions.begin()
            await transactions.views.send((partition, key, EMPTY_PART) for key in view_keys)
            await transactions.dead.send((partition, key, None) for key in dead_keys)
            await transactions.commit(checkpoint.log_offset, checkpoint.built)


async def _fetch_keys(reader: AIOKafkaConsumer, partition: TopicPartition, user: bytes) -> Sequence[bytes]:
    keys: set[bytes] = set()
    async for records in scan(reader, partition, prefix=user):
        keys.update(record.key for record in records if record.key)
    return sorted(keys)
