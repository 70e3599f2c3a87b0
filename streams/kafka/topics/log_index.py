"""An index that makes it quick to read one user's records from the log.

It divides each partition into spans of offsets, and keeps four bytes of the hash of each user in a span, so a scan
can skip the spans without its user. A scan that reads past the last span adds new ones. The index is a file in the
data folder. It can be deleted at any time, and a scan goes on without it if it cannot be used.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import apsw
from aiokafka import AIOKafkaConsumer, TopicPartition

from daypack.projections.storage.rebuildable import discard_on_damage
from daypack.projections.storage.sqlite import connect, select
from daypack.streams.kafka.client.patches import KafkaRecord
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.scan import scan

SPAN_BYTES = 256 << 10
"""The fewest bytes of records that a span (a range of log offsets in the index) covers."""

_TAG = slice(4, 8)  # The indexed bytes of a user's hash. The first four pick the partition, so they vary less.
_SCHEMA = """
CREATE TABLE spans(partition INTEGER, start INTEGER, last INTEGER, last_key BLOB, users BLOB);
CREATE UNIQUE INDEX spans_in_order ON spans(partition, last);
"""


class _Span(NamedTuple):
    start: int
    last: int
    last_key: bytes
    has_user: bool


async def scan_user(
    reader: AIOKafkaConsumer, topics: Topics, user: bytes, end: int, on_offset: Callable[[int], None] | None = None
) -> AsyncIterator[Sequence[KafkaRecord]]:
    """Yields, in chunks, the user's log records before `end`, which must not be past the end of their partition."""
    partition = TopicPartition(topics.log, topics.partition_of(user))
    with closing(_Index(topics.folder / "log-index.sqlite", partition.partition)) as index:
        while spans := await asyncio.to_thread(index.spans, user, end):
            if await _log_matches(reader, partition, spans[-1]):
                break
            index.forget_from(spans[-1].last)
        for span in (span for span in spans if span.has_user):
            async for records in scan(reader, partition, span.start, span.last + 1, prefix=user, on_offset=on_offset):
                yield records
        start, tags, size = spans[-1].last + 1 if spans else 0, set[bytes](), 0
        async for records in scan(reader, partition, start, end, on_offset=on_offset):
            keys = [record.key or b"" for record in records]
            tags.update([key[_TAG] for key in keys])
            if (size := size + sum([len(record.value or b"") for record in records])) >= SPAN_BYTES:
                index.add(start, records[-1], tags)
                start, tags, size = records[-1].offset + 1, set(), 0
            yield [record for record, key in zip(records, keys, strict=True) if key.startswith(user)]


async def _log_matches(reader: AIOKafkaConsumer, partition: TopicPartition, span: _Span) -> bool:
    """Whether the log still has the last record of an indexed offset range. A broker that lost it reuses offsets."""
    chunks = scan(reader, partition, span.last, span.last + 1, prefix=span.last_key)
    return any([records async for records in chunks])


class _Index:
    """One partition's index, in a file that processes may share. Its spans (offset ranges) run from 0 with no gap."""

    def __init__(self, path: Path, partition: int) -> None:
        self._path, self._partition = path, partition
        self._db: apsw.Connection | None = None
        self._has_failed = False

    def spans(self, user: bytes, end: int) -> list[_Span]:
        """Returns the indexed offset ranges before `end` that may hold the user's records, and always the last one."""
        sql = """SELECT start, last, last_key, instr(users, ?2) > 0 AS has_user FROM spans
                 WHERE partition = ?1 AND last < ?3
                   AND (has_user OR last = (SELECT max(last) FROM spans WHERE partition = ?1 AND last < ?3))
                 ORDER BY last"""
        return [_Span(*row) for row in self._run(sql, user[_TAG], end)]

    def add(self, start: int, last: KafkaRecord, tags: set[bytes]) -> None:
        """Notes that offsets `start` to `last` hold the users in `tags`, only if they follow the last range noted."""
        sql = """INSERT INTO spans SELECT ?1, ?2, ?3, ?4, ?5
                 WHERE ?2 = (SELECT coalesce(max(last) + 1, 0) FROM spans WHERE partition = ?1)"""
        self._run(sql, start, last.offset, last.key or b"", b"".join(tags))

    def forget_from(self, last: int) -> None:
        self._run("DELETE FROM spans WHERE partition = ? AND last >= ?", last)

    def _run(self, sql: str, *bindings: Any) -> list[Any]:
        """Returns the rows of `sql`, whose first parameter is the partition. Once a call fails, all return []."""
        try:
            if not self._has_failed:
                with discard_on_damage(self._path):
                    self._db = self._db or connect(self._path, _SCHEMA)
                    return select(self._db, sql, self._partition, *bindings)
        except (apsw.Error, OSError):
            self._has_failed = True
        return []

    def close(self) -> None:
        if self._db:
            with suppress(apsw.Error):  # A cancelled query may still be using it. It then closes when that ends.
                self._db.close()
