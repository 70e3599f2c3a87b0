"""Reads another application's topic, and turns its records into events with one of the spec's sources."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice

from aiokafka import TopicPartition

from daypack.projections.errors import BadEvents
from daypack.projections.events.envelope import Entry
from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.client.patches import KafkaRecord
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.stuck_functions import PartitionThread
from daypack.streams.kafka.worker.fetch_buffer import FetchBuffer
from daypack.streams.kafka.worker.inbox import entry_of, forward, refused

Convert = Callable[[bytes], Iterable[bytes]]
"""A function that turns the value of a source topic's record into the JSON of its events, or raises `BadEvents`."""

_ENTRIES_AT_ONCE = 5000


class SourceTopic:
    """Copies another application's topic to the log. It deletes nothing there, so group offsets record its progress."""

    def __init__(self, connection: Connection, topic: str, convert: Convert) -> None:
        self._connection = connection
        self._topic = topic
        self._convert = convert

    async def own(self, partition: int, buffer: FetchBuffer) -> None:
        topics, broker = self._connection.topics, self._connection.broker
        source = TopicPartition(self._topic, partition)
        # A separate group, since the agent's must commit no offsets. It has the log's id, so a new log starts over.
        group = f"{topics.settings.namespace}.offsets.{topics.log_id}"
        async with broker.reader(group=group) as offsets, broker.producer() as producer:
            offsets.assign([source])
            offsets.pause(source)
            async with asyncio.timeout(DEADLINE_S):
                buffer.open(partition, await offsets.committed(source) or 0)
            with closing(PartitionThread()) as thread:
                while True:
                    await buffer.wait(partition)
                    records = buffer.take(partition)
                    entries = ((each.timestamp, entry) for each in records for entry in self._entries(source, each))
                    while some := await thread.call(list[tuple[int, Entry]], islice(entries, _ENTRIES_AT_ONCE)):
                        await forward(producer, self._connection, some)
                    async with asyncio.timeout(DEADLINE_S):
                        await offsets.commit({source: records[-1].offset + 1})

    def _entries(self, source: TopicPartition, record: KafkaRecord) -> Iterator[Entry]:
        offset, value = record.offset, record.value
        try:
            events = [] if value is None else list(self._convert(value))  # A tombstone has no events.
        except BadEvents as error:
            # The user is unknown, so erasure could not find a copy. The dead letter holds no content, only the offset.
            causes = (str(problem).partition(", got ")[0] for problem in error.problems)
            yield refused(source, offset, "\n".join(causes), b"")
            return
        for number, event in enumerate(events):
            yield entry_of(source, offset, record.timestamp, event, number)
