"""Which generation a builder serves from, and how fresh it is."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from daypack.projections.backend import SheetMaker
from daypack.projections.errors import StoreError, Unavailable
from daypack.projections.spec_code import waiting_for
from daypack.streams.admin import generations_in, members_of
from daypack.streams.clients import FAILURES
from daypack.streams.names import base_of
from daypack.streams.namespace import Namespace
from daypack.streams.registry import Succession
from daypack.streams.scanning import lag_of, log_ends_of
from daypack.streams.stuck import stuck_in
from daypack.streams.supervision import keep_trying, run_each, until_one_ends
from daypack.streams.tail import Tail

_PROBE_EVERY_S = 0.5
_SAY_AFTER_S = 2.0
_SAY_EVERY_S = 3.0

R = TypeVar("R")

logger = logging.getLogger("daypack")


class Serving:
    """Tails the current generation, and any that a replay is building. `tail` changes in one step."""

    def __init__(self, namespace: Namespace, succession: Succession, sheets: SheetMaker | None) -> None:
        self._sheets = sheets
        self._namespace = namespace
        self._topics = namespace.topics
        self._log_ends = namespace.log_ends
        self._moved = asyncio.Event()
        self._succession = succession
        self.tail = Tail(namespace, self._succession.current, self._on_move, sheets)
        self._tails = {self.tail.generation: self.tail}
        self._probes: deque[tuple[float, dict[int, int]]] = deque(maxlen=1000)
        """When the log was seen to have these ends, for as long as the views have not reached them."""
        self._complete_at: float | None = None
        self._waiting = 0
        self._stalled_at: float | None = None
        """Since when reads have waited, and none has been answered."""
        self._lacks_workers = False
        self._stuck = ""
        """The function of the spec that a worker is waiting for."""
        self._other_generations: list[str] = []
        """Those of a spec of the same name that have workers, while this one has none."""
        self._probed_at = 0.0
        """When the last probe that has been answered was sent."""
        self._probe_now = asyncio.Event()

    def is_ready(self) -> bool:
        """A partition's first events may wait a moment for its worker, if it has had one."""
        tail = self.tail
        return tail.ready and not self._with_events(tail.blank if self.stale_s() > _SAY_AFTER_S else tail.unbuilt)

    def may_serve(self, tail: Tail, user: bytes, asked_at: float) -> bool:
        """Views that nobody has built are empty, which is true only while the log is empty too.

        So a read of them needs a probe of the log's end that was sent after `asked_at`, on the monotonic clock.
        """
        if (partition := self._topics.partition_of(user)) not in tail.blank:
            return True
        is_confirmed = partition not in tail.unbuilt or self._probed_at >= asked_at
        return is_confirmed and not self._with_events(tail.unbuilt | {partition})

    def _with_events(self, partitions: set[int]) -> bool:
        return any(self._log_ends.get(partition) for partition in partitions)

    def stale_s(self) -> float:
        """Until the views have been seen to reach the log's end, their age is that of their last checkpoint."""
        if self._complete_at is None:
            return max(time.time() - self.tail.complete_at_s, 0)
        return time.monotonic() - self._complete_at

    def lag(self) -> int:
        return lag_of(self._log_ends.copy(), self.tail.reached)

    async def run(self) -> None:
        probing = keep_trying("probe of the log's end", self._probe)
        await until_one_ends(run_each(self._wanted, self._follow), probing, self._explain_waits(), self._find_stuck())

    async def _wanted(self) -> set[str]:
        self._succession = await self._namespace.succession(self._succession.base)
        return {self.tail.generation, *self._succession.generations}

    async def _follow(self, generation: str) -> None:
        tail = self._tails.setdefault(generation, Tail(self._namespace, generation, self._on_move, self._sheets))
        try:
            await keep_trying("tail of the views", tail.run)
        finally:
            self._tails.pop(generation).close()

    def _on_move(self) -> None:
        current = self._tails.get(self._succession.current)
        if current and current is not self.tail and current.has(self.tail.offsets):
            logger.info("Serving from generation %s.", current.generation)
            self.tail = current
        while self._probes and self.tail.has(self._probes[0][1]):
            self._complete_at = self._probes.popleft()[0]
        self._moved.set()
        self._moved = asyncio.Event()

    async def _probe(self) -> None:
        async with self._topics.settings.broker.reader() as reader:
            while True:
                self._probe_now.clear()
                asked_at = time.monotonic()
                ends = await log_ends_of(reader, self._topics)
                for partition, end in ends.items():
                    self._log_ends[partition] = max(self._log_ends.get(partition, 0), end)
                self._probes.append((asked_at, ends))
                self._probed_at = asked_at
                self._on_move()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PROBE_EVERY_S):
                        await self._probe_now.wait()

    async def wait_for(self, result: Callable[[], R | None], timeout_s: float) -> R:
        """Returns the first true value that `result` gives. It is asked whenever the views have moved."""
        self._waiting, self._stalled_at = self._waiting + 1, self._stalled_at or time.monotonic()
        if self.tail.unbuilt and not self._with_events(self.tail.unbuilt):
            self._probe_now.set()
        try:
            async with asyncio.timeout(timeout_s):
                while not (found := result()):
                    await self._moved.wait()
        except TimeoutError:
            raise Unavailable(self._why_behind()) from None
        finally:
            self._waiting -= 1
        self._stalled_at, self._lacks_workers = None, False
        return found

    async def _explain_waits(self) -> None:
        """Logs why reads wait, or would. They wait on even if there is no worker, since one may be starting."""
        said = ""
        while True:
            await asyncio.sleep(_PROBE_EVERY_S)
            is_stalled = self._waiting and self._stalled_s() > _PROBE_EVERY_S
            if is_stalled or (not self.is_ready() and not self.tail.uncopied and self.tail.reached):
                await self._look_for_workers()
                is_due = self._lacks_workers or (is_stalled and self._stalled_s() > _SAY_AFTER_S)
                if is_due and said != (said := self._why_behind()):
                    logger.warning("Waiting. %s", said)
                    await asyncio.sleep(_SAY_EVERY_S)
            elif not self._stalled_at:
                said, self._lacks_workers = "", False

    async def _find_stuck(self) -> None:
        """Looks at the partitions that stay behind without moving."""
        before = set[tuple[int, int]]()
        while True:
            await asyncio.sleep(2 * _PROBE_EVERY_S)
            reached = self.tail.reached
            behind = {(at, reached.get(at, 0)) for at, end in self._log_ends.items() if reached.get(at, 0) < end}
            still, before = [partition for partition, _ in behind & before], behind
            with suppress(*FAILURES):
                self._stuck = await stuck_in(self._topics, self.tail.generation, still) if still else ""

    def _stalled_s(self) -> float:
        return time.monotonic() - self._stalled_at if self._stalled_at else 0

    async def _look_for_workers(self) -> None:
        """Blames no worker if that cannot be told: the broker is down, or a builder's ACLs do not let it ask."""
        topics, own = self._topics, self.tail.generation
        lacks_workers, others = False, []
        with suppress(StoreError, *FAILURES):
            async with asyncio.timeout(2), self._namespace.broker.admin() as admin:
                lacks_workers = not await members_of(admin, topics.workers(own))
                for other in await generations_in(admin, topics) if lacks_workers else ():
                    is_version = base_of(other) != base_of(own) and other.rpartition("-")[0] == own.rpartition("-")[0]
                    if is_version and await members_of(admin, topics.workers(other)):
                        others.append(other)
        self._lacks_workers, self._other_generations = lacks_workers, others

    def _why_behind(self) -> str:
        tail, settings = self.tail, self._topics.settings
        if tail.uncopied:
            return (
                f"The views are still being copied from Kafka, with {tail.uncopied:,} records to go. "
                "Keep the data folder, and the next start copies only what is new."
            )
        behind = f"The views have not {'reached the position' if self.is_ready() else 'caught up with the log'}"
        spec = f"this spec (generation {tail.generation})"
        if self._lacks_workers and self._other_generations:
            return (
                f"{behind}, because no worker is running with {spec}. Workers are running another version of it "
                f"({', '.join(self._other_generations)}). Give workers and builders the same spec, with the same "
                "packages, files and environment variables that it uses."
            )
        if self._lacks_workers:
            command = f"daypack worker --spec SPEC --kafka {settings.broker.servers} --namespace {settings.namespace}"
            return f"{behind}, because no worker is running with {spec}. Start one: `{command}`."
        if self._stuck:
            return f"{behind}. {waiting_for(self._stuck)}"
        lag = f", with {self.lag():,} records to go" if self.lag() else ""
        return f"{behind}{lag}. Is Kafka up, and a worker running with {spec}?"
