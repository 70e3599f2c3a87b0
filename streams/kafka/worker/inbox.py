"""The intake agent: validates each event that a producer wrote to the inbox topic, and moves it to the log.

Moving a record twice does no harm, because its id and time depend on the record alone. So the only
checkpoint is the inbox's own start: records are deleted once they are in the log.
"""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from daypack.projections.errors import BadEvents, bad_event
from daypack.projections.events.envelope import Entry, Refused, user_key
from daypack.projections.events.sort_keys import EPOCH, MICROSECOND
from daypack.projections.ingest.cloudevents import structured
from daypack.projections.ingest.validate import Arrival, complete
from daypack.projections.storage.erased_users import LateFilter
from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.client.patches import KafkaRecord
from daypack.streams.kafka.client.tasks import keep_trying, until_one_ends
from daypack.streams.kafka.erasure.background import BackgroundErasure
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.log_writer import append
from daypack.streams.kafka.topics.names import TICK_KEY
from daypack.streams.kafka.worker.fetch_buffer import FetchBuffer

_DELETE_EVERY_S = 1.0
_MAX_REFUSED_BYTES = 450_000
_MAX_TIMESTAMP_MS = 2**47
_SUBJECT = re.compile(rb'"subject"\s*:\s*(?:"(?:[^"\\]|\\.){1,3072}"|\d+)')


class Intake:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._background_erasure = BackgroundErasure(connection)
        self._forwarded: dict[TopicPartition, RecordsToDelete] = {}

    async def own(self, partition: int, buffer: FetchBuffer) -> None:
        background = [keep_trying("background erasure", self._background_erasure.run)] if partition == 0 else []
        await until_one_ends(self._move(TopicPartition(self._connection.topics.inbox, partition), buffer), *background)

    async def _move(self, inbox: TopicPartition, buffer: FetchBuffer) -> None:
        buffer.open(inbox.partition, 0)
        await buffer.wait(inbox.partition)
        async with self._connection.broker.producer() as producer:
            while True:
                records = buffer.take(inbox.partition)
                entries = ((each.timestamp, _entry_in(inbox, each)) for each in records if each.key != TICK_KEY)
                await forward(producer, self._connection, entries)
                self._forwarded[inbox] = RecordsToDelete(records[-1].offset + 1)
                del records
                await buffer.wait(inbox.partition)

    async def delete_forwarded(self) -> None:
        async with self._connection.broker.admin() as admin:
            while True:
                await asyncio.sleep(_DELETE_EVERY_S)
                if forwarded := self._forwarded.copy():
                    async with asyncio.timeout(DEADLINE_S):
                        await admin.delete_records(forwarded)
                    self._forwarded = {
                        inbox: upto for inbox, upto in self._forwarded.items() if upto is not forwarded.get(inbox)
                    }


async def forward(producer: AIOKafkaProducer, connection: Connection, entries: Iterable[tuple[int, Entry]]) -> None:
    """Appends (time sent in ms, entry) pairs to the log, except entries that their user's erasure covers."""
    erased = connection.control.registry.erased

    def sent_since_any_erasure() -> Iterator[Entry]:
        anyone = not erased.is_empty()
        for sent_ms, entry in entries:
            if not anyone or (sent_ms + 1) * 1000 > (erased.time_us(entry[0]) or 0):
                yield entry

    admitted = LateFilter(erased).admitted(sent_since_any_erasure())
    await append(producer, connection.topics, admitted, connection.log_ends)


def _entry_in(inbox: TopicPartition, record: KafkaRecord) -> Entry:
    offset, value = record.offset, record.value or b""
    named = {name.lower(): text for name, text in record.headers if text is not None}
    try:
        attributes = {name[3:]: _text(name, text) for name, text in named.items() if name.startswith("ce_")}
        content_type = named.get("content-type", b"").decode("latin-1") or None
        event = structured(attributes, content_type, value) if attributes else value
    except BadEvents as error:
        return refused(inbox, offset, str(error), value, named.get("ce_subject", b"").decode(errors="surrogateescape"))
    return entry_of(inbox, offset, record.timestamp, event)


def _text(header: str, value: bytes) -> str:
    """Decodes a header as UTF-8, or raises `BadEvents`. Replacing bad bytes could make two users or ids the same."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise bad_event("the header is not UTF-8", field=header[:60]) from None


def entry_of(origin: TopicPartition, offset: int, timestamp_ms: int, event: bytes, number: int = 0) -> Entry:
    """Validates a Kafka record, and returns its log entry. It counts as received at its timestamp, or now if earlier.

    A record that is not an event is logged as refused, and the fold makes a dead letter of it.
    """
    # The timestamp keeps ids apart if the topic is recreated, and its offsets start again.
    record_id = f"{origin.topic[:200]}-{origin.partition}-{offset:019}-{number:04}-{timestamp_ms}"
    sent = EPOCH + min(max(timestamp_ms or 0, 0), _MAX_TIMESTAMP_MS) * 1000 * MICROSECOND
    try:
        return complete(event, Arrival(recorded=sent if sent > EPOCH else None), (record_id, sent))
    except BadEvents as error:
        return refused(origin, offset, str(error), event)


class _Addressed(msgspec.Struct):
    subject: str | int = ""


def _user_in(value: bytes) -> str:
    """Returns an event's `subject` (its user), even if the rest of the JSON is malformed, or else an empty string."""
    found = _SUBJECT.search(value)
    for text in (value, b"{%b}" % found[0] if found else b""):
        with suppress(ValueError, RecursionError):
            return str(msgspec.json.decode(text, type=_Addressed).subject)
    return ""


def refused(origin: TopicPartition, offset: int, cause: str, value: bytes, user: str | None = None) -> Entry:
    """Returns a log entry that marks a record as invalid. It has the user's key if known, so erasure removes it."""
    text = value[:_MAX_REFUSED_BYTES].decode(errors="backslashreplace")
    record = Refused(f"{origin.topic}/{origin.partition}/{offset}", cause[:2000], text)
    while len(encoded := msgspec.json.encode(record)) > _MAX_REFUSED_BYTES:
        record.record = record.record[: len(record.record) * 3 // 4]
    return user_key(user or _user_in(value)), encoded
