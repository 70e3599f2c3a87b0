"""Reads partitions from one offset to another."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, TopicPartition

from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.client.patches import KafkaRecord, load_metadata
from daypack.streams.kafka.topics.names import Topics

_offset = attrgetter("offset")


async def fetch_ends(reader: AIOKafkaConsumer, partitions: list[TopicPartition]) -> dict[int, int]:
    async with asyncio.timeout(DEADLINE_S):
        await load_metadata(reader, {found.topic for found in partitions})
        return {found.partition: end for found, end in (await reader.end_offsets(partitions)).items()}


async def fetch_log_ends(reader: AIOKafkaConsumer, topics: Topics) -> dict[int, int]:
    """Returns the log's end offset by partition, omitting those that are empty or hold only the `Identity` record."""
    ends = await fetch_ends(reader, topics.all_of(topics.log))
    return {partition: end for partition, end in ends.items() if end > (partition == 0)}


async def scan(
    reader: AIOKafkaConsumer,
    partition: TopicPartition,
    start: int = 0,
    end: int | None = None,
    *,
    prefix: bytes = b"",
    on_offset: Callable[[int], None] | None = None,
) -> AsyncIterator[Sequence[KafkaRecord]]:
    """Yields, in chunks, the records from `start` to `end` (by default the current end) whose key has `prefix`.

    A reader can make only one scan at a time.
    """
    if end is None:
        end = (await fetch_ends(reader, [partition]))[partition.partition]
    if start >= end:
        return
    if reader.assignment() != {partition}:
        reader.assign([partition])
    reader.seek(partition, start)
    reader.resume(partition)
    while start < end:
        records, reached = await _fetch(reader, partition, start)
        if reached >= end:
            reader.pause(partition)  # Otherwise the reader would prefetch, which delays its next request.
        records = records[bisect_left(records, start, key=_offset) : bisect_left(records, end, key=_offset)]
        yield [record for record in records if (record.key or b"").startswith(prefix)] if prefix else records
        start = reached
        if on_offset:
            on_offset(min(reached, end))


async def _fetch(reader: AIOKafkaConsumer, partition: TopicPartition, start: int) -> tuple[Sequence[KafkaRecord], int]:
    """Returns the next records and the reader's new offset. After a gap in the offsets, there may be no records."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            fetched = await reader.getmany(timeout_ms=20)
            if (reached := await reader.position(partition)) > start:
                return fetched.get(partition, []), reached


def lag_of(ends: Mapping[int, int], reached: Mapping[int, int]) -> int:
    return sum(max(end - reached.get(partition, 0), 0) for partition, end in ends.items())
