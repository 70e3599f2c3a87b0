"""The intake agent's work on one partition of the inbox: check each envelope, and move it to the log.

Moving a record twice does no harm, because its id and time depend on the record alone. So the only
checkpoint is the inbox's own start: records are deleted once they are in the log.
"""

import asyncio

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from daypack.projections.entry import complete
from daypack.projections.errors import BadEvents
from daypack.projections.events import Entry, Refused, user_key
from daypack.projections.ordering import EPOCH, MICROSECOND
from daypack.streams.clients import DEADLINE_S, Broker
from daypack.streams.feed import Feed, Record
from daypack.streams.kafka_log import append
from daypack.streams.topics import Topics

_DELETE_EVERY_S = 1.0
_MAX_REFUSED_BYTES = 800_000
_MAX_TIMESTAMP_MS = 2**47


class Intake:
    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker = broker
        self._topics = topics
        self._passed: dict[TopicPartition, RecordsToDelete] = {}

    async def own(self, partition: int, feed: Feed) -> None:
        inbox = TopicPartition(self._topics.inbox, partition)
        feed.open(partition, 0)
        await feed.wait(partition)
        async with self._broker.producer() as producer:
            while True:
                records = feed.take(partition)
                await append(producer, self._topics, (entry_of(inbox, record) for record in records))
                self._passed[inbox] = RecordsToDelete(records[-1][0] + 1)
                del records
                await feed.wait(partition)

    async def delete_passed(self) -> None:
        async with self._broker.admin() as admin:
            while True:
                await asyncio.sleep(_DELETE_EVERY_S)
                if self._passed:
                    passed, self._passed = self._passed, {}
                    async with asyncio.timeout(DEADLINE_S):
                        await admin.delete_records(passed)


def entry_of(inbox: TopicPartition, record: Record) -> Entry:
    """A record that is not an event is logged as refused, and the fold makes a dead letter of it."""
    offset, _, value, timestamp_ms = record
    # The timestamp keeps ids apart if the inbox is made anew, and its offsets start again.
    record_id = f"{inbox.topic}-{inbox.partition}-{offset:019}-{timestamp_ms}"
    sent = EPOCH + min(max(timestamp_ms or 0, 0), _MAX_TIMESTAMP_MS) * 1000 * MICROSECOND
    try:
        return complete(value or b"", (record_id, sent))
    except BadEvents as error:
        return _refused(f"{inbox.topic}/{inbox.partition}/{offset}", str(error), value or b"")


class _Addressed(msgspec.Struct):
    subject: str = ""


def _refused(origin: str, cause: str, value: bytes) -> Entry:
    try:
        user = msgspec.json.decode(value, type=_Addressed).subject
    except (ValueError, RecursionError):
        user = ""
    refused = Refused(origin, cause[:2000], value[:_MAX_REFUSED_BYTES].decode(errors="backslashreplace"))
    while len(encoded := msgspec.json.encode(refused)) > _MAX_REFUSED_BYTES:
        refused.record = refused.record[: len(refused.record) * 3 // 4]
    return user_key(user), encoded
