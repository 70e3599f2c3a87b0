"""How a worker outlasts a function of the spec that does not return, and how builders learn its name.

The worker says so in a record after the partition's last views. Any later record there takes it back.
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
"""The record itself, and the markers of transactions that a take-over has aborted since."""


class PartitionThread:
    """Runs one partition's calls of the spec, with no time limit: a result must not depend on the machine's speed."""

    def __init__(self, report: Callable[[str], Awaitable[None]] | None = None) -> None:
        """`report` is given the name of a function that has run for long."""
        self._thread = SpecThreads(1, "daypack-fold", math.inf)
        self._report = report

    async def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """The loop stands still for the usual short call, as two threads that share the GIL would both be slower."""
        running, reported = self._thread.submit(function, *arguments), ""
        if not wait([running], _BLOCK_S).done:
            waiting = asyncio.wrap_future(running)
            try:
                while not (await asyncio.wait([waiting], timeout=_BLOCK_S))[0]:
                    if self._report and (stuck := self._thread.stuck()) not in ("", reported):
                        with suppress(*FAILURES):  # It is tried again.
                            await self._report(stuck)
                            reported = stuck
            finally:
                waiting.cancel()
        return running.result()

    def close(self) -> None:
        """Returns once no call can use the partition's rows any more, or is blocked in a function of the spec."""
        self._thread.stop()


async def report_stuck_function(topics: Topics, generation: str, partition: int, function: str) -> None:
    record = (partition, _STUCK_KEY, function.encode(errors="backslashreplace"))
    await topics.settings.broker.send(topics.views(generation), [record])


async def fetch_stuck_function(topics: Topics, generation: str, partitions: Iterable[int]) -> str:
    """Names the function that a worker is waiting for in one of these partitions, or else returns nothing."""
    views = [TopicPartition(topics.views(generation), partition) for partition in partitions]
    # The worker's open transaction would hide the record from a reader of committed ones.
    async with topics.settings.broker.reader(isolation="read_uncommitted") as reader:
        ends = await fetch_ends(reader, views)
        for found in views:
            end = ends[found.partition]
            last = [one async for some in scan(reader, found, max(end - _LAST_RECORDS, 0), end) for one in some]
            if last and last[-1].key == _STUCK_KEY:
                return (last[-1].value or b"").decode()
    return ""
