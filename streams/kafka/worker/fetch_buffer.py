"""The fetch buffer: holds the records that Faust has fetched, until each partition's task takes them as a batch.

Faust drops fetches in a rebalance. So each fetch carries its start offset, and one that leaves a gap after the last
is discarded and fetched again.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from daypack.streams.kafka.client.patches import KafkaRecord

MAX_WAITING_BYTES = 32 << 20
"""The most bytes that a buffer holds, over all its partitions. Only `fill` lets one partition go beyond it."""

_RECORD_OVERHEAD_BYTES = 390
_FILL_S = 2.0


class Fetch(NamedTuple):
    partition: int
    start: int
    """The offset at which the fetch began. No committed record lies between it and the first of `records`."""
    records: list[KafkaRecord]
    end: int
    """The partition's end offset at the time of the fetch."""


@dataclass
class _Backlog:
    next_offset: int
    records: list[KafkaRecord] = field(default_factory=list)
    size: int = 0
    room: int = 0
    end: int = 0
    filled: asyncio.Event = field(default_factory=asyncio.Event)


class FetchBuffer:
    """Holds records by partition. The consumer's thread uses `wanted` and `seeks`, and the main loop the rest."""

    def __init__(self) -> None:
        self._backlogs: dict[int, _Backlog] = {}
        self.seeks: dict[int, int] = {}

    def open(self, partition: int, offset: int) -> None:
        self.seeks[partition] = offset
        self._backlogs[partition] = _Backlog(offset)

    def close(self, partition: int) -> None:
        self._backlogs.pop(partition, None)

    def wanted(self) -> set[int]:
        """Returns the partitions to fetch from: those that are open, and have room for more records."""
        backlogs = self._backlogs.copy()
        share = MAX_WAITING_BYTES // max(len(backlogs), 1)
        return {partition for partition, backlog in backlogs.items() if backlog.size < max(share, backlog.room)}

    def collect(self, fetch: Fetch) -> None:
        backlog = self._backlogs.get(fetch.partition)
        if backlog is None:
            return
        records = fetch.records
        if records[0].offset < backlog.next_offset:
            records = [record for record in records if record.offset >= backlog.next_offset]
        if fetch.start > backlog.next_offset or not records:
            self.seeks[fetch.partition] = backlog.next_offset
            return
        backlog.records += records
        backlog.size += sum([len(record.value or b"") for record in records]) + _RECORD_OVERHEAD_BYTES * len(records)
        backlog.next_offset, backlog.end = records[-1].offset + 1, fetch.end
        backlog.filled.set()

    async def wait(self, partition: int) -> None:
        await self._backlogs[partition].filled.wait()

    async def fill(self, partition: int, room_bytes: int) -> None:
        """Waits until `room_bytes` are buffered or the partition's end is reached, for at most `_FILL_S`."""
        backlog = self._backlogs[partition]
        backlog.room = room_bytes
        with suppress(TimeoutError):
            async with asyncio.timeout(_FILL_S):
                while backlog.size < room_bytes and backlog.next_offset < backlog.end:
                    backlog.filled.clear()
                    await backlog.filled.wait()

    def waiting(self, partition: int) -> int:
        return len(self._backlogs[partition].records)

    def take(self, partition: int) -> list[KafkaRecord]:
        backlog = self._backlogs[partition]
        records, backlog.records, backlog.size, backlog.room = backlog.records, [], 0, 0
        backlog.filled.clear()
        return records
