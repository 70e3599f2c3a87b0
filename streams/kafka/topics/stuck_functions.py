"""Keeps a worker running when a function of the spec hangs, and tells builders which function it is.

The worker writes the function's name to the partition's views topic. The report holds until another record follows.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka import TopicPartition

from daypack.projections.user_functions.thread_pool import SpecThreads
from daypack.streams.kafka.client.broker import FAILURES
from daypack.streams.kafka.topics.names import HOUSEKEEPING_KEY, Topics
from daypack.streams.kafka.topics.scan import fetch_ends, scan

R = TypeVar("R")

_STUCK_KEY = HOUSEKEEPING_KEY + b"stuck"
_BLOCK_S = 0.25
_LAST_RECORDS = 3
"""How many of a views partition's last offsets to search for a report, as transactions' markers may follow it."""


class PartitionThread:
    """Runs the spec's functions for one partition, with no time limit, or results would depend on machine speed."""

    def __init__(self, report: Callable[[str], Awaitable[None]] | None = None) -> None:
        """`report` is called with the name of a function that seems stuck."""
        self._thread = SpecThreads(1, "daypack-fold", math.inf)
        self._report = report

    async def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """Runs `function` on the thread and returns its result. If a spec's function gets stuck, calls `report`.

        It blocks the event loop for the first `_BLOCK_S`, so that the two threads do not compete for the GIL.
        """
        running, reported = self._thread.submit(function, *arguments), ""
        if not wait([running], _BLOCK_S).done:
            waiting = asyncio.wrap_future(running)
            try:
                while not (await asyncio.wait([waiting], timeout=_BLOCK_S))[0]:
                    if self._report and (stuck := self._thread.stuck()) not in ("", reported):
                        with suppress(*FAILURES):  # A failed report is sent again in the next round.
                            await self._report(stuck)
                            reported = stuck
            finally:
                waiting.cancel()
        return running.result()

    def close(self) -> None:
        """Stops the thread, and waits until it can no longer use the rows: it has ended, or is stuck in the spec."""
        self._thread.stop()


async def report_stuck_function(topics: Topics, generation: str, partition: int, function: str) -> None:
    record = (partition, _STUCK_KEY, function.encode(errors="backslashreplace"))
    await topics.settings.broker.send(topics.views(generation), [record])


async def fetch_stuck_function(topics: Topics, generation: str, partitions: Iterable[int]) -> str:
    """Returns the name of the function that a worker is stuck in, in one of these partitions, or an empty string."""
    views = [TopicPartition(topics.views(generation), partition) for partition in partitions]
    # Read uncommitted records too, or the worker's open transaction would hide the report.
    async with topics.settings.broker.reader(isolation="read_uncommitted") as reader:
        ends = await fetch_ends(reader, views)
        for found in views:
            end = ends[found.partition]
            last = [one async for some in scan(reader, found, max(end - _LAST_RECORDS, 0), end) for one in some]
            if last and last[-1].key == _STUCK_KEY:
                return (last[-1].value or b"").decode()
    return ""
