"""The records of the views topic: one for each user and section, and a checkpoint after each batch."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from aiokafka import TopicPartition

from daypack.projections.events import USER_KEY_BYTES
from daypack.projections.view_store import ChangedView
from daypack.streams.clients import DEADLINE_S

CHECKPOINT_KEY = b"checkpoint"

_PART_BYTES = 500_000
"""Views are split to stay below the broker's default limit on a record."""


class Mark(msgspec.Struct):
    """A checkpoint as it is written to Kafka."""

    log_offset: int = 0
    built: bool = False


def records_of(views: Iterable[ChangedView]) -> Iterator[tuple[bytes, bytes]]:
    """A key ends with the number of its part. Part 0 comes last, and starts with the number of parts."""
    for user, section, view in views:
        key = user + section.encode()
        parts = -(-len(view) // _PART_BYTES)
        for part in range(1, parts):
            yield key + part.to_bytes(2), view[part * _PART_BYTES : (part + 1) * _PART_BYTES]
        yield key + b"\0\0", parts.to_bytes(2) + view[:_PART_BYTES]


def views_in(records: Iterable[tuple[bytes, bytes]]) -> Iterator[ChangedView]:
    rest: dict[bytes, bytes] = {}
    for key, value in records:
        if key == CHECKPOINT_KEY:
            continue
        if not key.endswith(b"\0\0"):
            rest[key] = value
            continue
        keys = [key[:-2] + part.to_bytes(2) for part in range(1, int.from_bytes(value[:2]))]
        # A part is missing only if compaction took it for a newer version, which is still to come.
        if all(part in rest for part in keys):
            view = b"".join([value[2:], *map(rest.__getitem__, keys)])
            yield key[:USER_KEY_BYTES], key[USER_KEY_BYTES:-2].decode(), view
        rest.clear()


async def last_mark(reader: Any, views: TopicPartition) -> Mark | None:
    """Returns the partition's last committed checkpoint. Call it after fencing the former owner."""
    reader.assign([views])
    async with asyncio.timeout(DEADLINE_S):
        end = (await reader.end_offsets([views]))[views]
    span = 2  # The checkpoint and the marker of its commit, unless aborted transactions follow.
    while True:
        start, found = max(end - span, 0), None
        reader.seek(views, start)
        async with asyncio.timeout(DEADLINE_S) as deadline:
            while (offset := await reader.position(views)) < end:
                for record in (await reader.getmany(timeout_ms=20)).get(views, ()):
                    found = record.value if record.key == CHECKPOINT_KEY else found
                if offset > start:
                    start = offset
                    deadline.reschedule(asyncio.get_running_loop().time() + DEADLINE_S)
        if found or span >= end:
            return found and msgspec.json.decode(found, type=Mark)
        span *= 16
