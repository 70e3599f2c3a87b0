"""The records of the views topic: one for each user and section, and a checkpoint after each batch.

An erased user's views are overwritten with empty ones. There are no tombstones, which a builder that was
away for long would miss.
"""

from collections.abc import Iterable, Iterator

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from daypack.projections.events.envelope import USER_KEY_BYTES
from daypack.projections.storage.view_store import ChangedView
from daypack.streams.generations import new_id
from daypack.streams.kafka.topics.names import HOUSEKEEPING_KEY
from daypack.streams.kafka.topics.scan import fetch_ends, scan

CHECKPOINT_KEY = HOUSEKEEPING_KEY + b"checkpoint"
EMPTY_PART = b"\0\0"

_PART_BYTES = 500_000
"""The most bytes of a view in one record. A larger view is split into parts, to fit the broker's default limit."""


class CheckpointRecord(msgspec.Struct):
    """A checkpoint in the views topic: the views before it hold every event before `log_offset`."""

    log_offset: int = 0
    built: bool = False
    """Whether the fold has ever reached the end of the log's partition."""
    series: str = msgspec.field(default_factory=new_id)
    """A random id, which changes if the views topic is recreated."""
    time_s: float = 0.0
    """The time at which the last log record before `log_offset` was appended, in seconds since 1970."""
    most_parts: int = 1
    """The most records that any one view in this partition has ever been split into."""


def records_of(views: Iterable[ChangedView], checkpoint: CheckpointRecord) -> Iterator[tuple[bytes, bytes]]:
    """Yields the views' Kafka (key, value) records, splitting large views, and updates `checkpoint.most_parts`."""
    # A view's parts are numbered. Part 0 comes last, and starts with the number of parts.
    for user, section, view in views:
        key = user + section.encode()
        parts = -(-len(view) // _PART_BYTES)
        if parts != 1:
            checkpoint.most_parts = max(checkpoint.most_parts, parts)
            for part in range(1, parts or checkpoint.most_parts):
                yield key + part.to_bytes(2), view[part * _PART_BYTES : (part + 1) * _PART_BYTES] or EMPTY_PART
        yield key + b"\0\0", parts.to_bytes(2) + view[:_PART_BYTES]


def views_in(records: Iterable[tuple[bytes, bytes]]) -> Iterator[ChangedView]:
    rest: dict[bytes, bytes] = {}
    for key, value in records:
        if key.startswith(HOUSEKEEPING_KEY):
            continue
        if not key.endswith(b"\0\0"):
            rest[key] = value
            continue
        keys = [key[:-2] + part.to_bytes(2) for part in range(1, int.from_bytes(value[:2]))]
        # A part is missing only if compaction removed it for a newer version, which is still to come.
        if all(part in rest for part in keys):
            view = b"".join([value[2:], *map(rest.__getitem__, keys)])
            yield key[:USER_KEY_BYTES], key[USER_KEY_BYTES:-2].decode(), view
        rest.clear()


async def fetch_checkpoint(reader: AIOKafkaConsumer, views: TopicPartition) -> tuple[CheckpointRecord, int]:
    """Returns the partition's last committed checkpoint (a blank one if none), and the partition's end offset."""
    end = (await fetch_ends(reader, [views]))[views.partition]
    span = 2  # The checkpoint and the marker of its commit, unless aborted transactions follow.
    while True:
        found = None
        async for records in scan(reader, views, max(end - span, 0), end):
            found = next((record.value for record in reversed(records) if record.key == CHECKPOINT_KEY), found)
        if found or span >= end:
            return msgspec.json.decode(found, type=CheckpointRecord) if found else CheckpointRecord(), end
        span *= 16


async def fetch_checkpoints(reader: AIOKafkaConsumer, views: list[TopicPartition]) -> dict[int, CheckpointRecord]:
    return {partition.partition: (await fetch_checkpoint(reader, partition))[0] for partition in views}
