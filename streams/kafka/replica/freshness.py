"""Chooses the replica that a builder serves from, measures its staleness, and explains why a read waits."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from daypack.projections.backend import SheetMaker
from daypack.projections.errors import StoreError, Unavailable
from daypack.projections.user_functions.time_limits import waiting_for
from daypack.streams.generations import base_of
from daypack.streams.kafka.client.broker import FAILURES
from daypack.streams.kafka.client.tasks import keep_trying, run_each, until_one_ends
from daypack.streams.kafka.replica.replica import Replica
from daypack.streams.kafka.topics.admin import fetch_generations, fetch_member_count
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.scan import fetch_log_ends, lag_of
from daypack.streams.kafka.topics.stuck_functions import fetch_stuck_function
from daypack.streams.registry import GenerationState

_PROBE_EVERY_S = 0.5
_WARN_AFTER_S = 2.0
_WARN_EVERY_S = 3.0

R = TypeVar("R")

logger = logging.getLogger("daypack")


class Freshness:
    """Keeps replicas of the current generation and of a replay's, and measures their staleness. Reads use `replica`."""

    def __init__(self, connection: Connection, state: GenerationState, sheets: SheetMaker | None) -> None:
        self._sheets = sheets
        self._connection = connection
        self._topics = connection.topics
        self._log_ends = connection.log_ends
        self._moved = asyncio.Event()
        self._generation_state = state
        self.replica = Replica(connection, self._generation_state.current, self._on_move, sheets)
        self._replicas = {self.replica.generation: self.replica}
        self._probes: deque[tuple[float, dict[int, int]]] = deque(maxlen=1000)
        """The (time asked, end offsets) of each probe of the log's end, kept until the views reach those offsets."""
        self._complete_at: float | None = None
        self._waiting = 0
        self._stalled_at: float | None = None
        """The monotonic time at which reads began to wait for the views. It is None again once one is answered."""
        self._lacks_workers = False
        self._stuck = ""
        """The name of the spec's function that a worker is stuck in, or an empty string."""
        self._other_generations: list[str] = []
        """The generations of other versions of this spec that have workers, if this generation has none."""
        self._probed_at = 0.0
        """When the latest answered request for the log's end offsets was sent, on the monotonic clock."""
        self._probe_now = asyncio.Event()

    def is_ready(self) -> bool:
        """Whether reads can be served: the replica has caught up, and no partition with events still lacks views.

        A partition that workers built while it was empty may lag behind its first events for `_WARN_AFTER_S`.
        """
        replica, is_stale = self.replica, self.stale_s() > _WARN_AFTER_S
        return replica.ready and not self._any_has_events(replica.blank if is_stale else replica.unbuilt)

    def may_serve(self, replica: Replica, user: bytes, asked_at: float) -> bool:
        """Whether the user's views can be served. If their partition has no views yet, its log must be empty too.

        If no worker has built it, the log's end must have been asked for since `asked_at`, the read's monotonic time.
        """
        if (partition := self._topics.partition_of(user)) not in replica.blank:
            return True
        is_confirmed = partition not in replica.unbuilt or self._probed_at >= asked_at
        return is_confirmed and not self._any_has_events(replica.unbuilt | {partition})

    def _any_has_events(self, partitions: set[int]) -> bool:
        return any(self._log_ends.get(partition) for partition in partitions)

    def stale_s(self) -> float:
        """Returns how stale the views are: the seconds since the last moment whose events they are known to hold."""
        if self._complete_at is None:
            return max(time.time() - self.replica.complete_at_s, 0)
        return time.monotonic() - self._complete_at

    def lag(self) -> int:
        return lag_of(self._log_ends.copy(), self.replica.reached)

    async def run(self) -> None:
        probing = keep_trying("probe of the log's end", self._probe)
        await until_one_ends(run_each(self._wanted, self._follow), probing, self._explain_waits(), self._find_stuck())

    async def _wanted(self) -> set[str]:
        self._generation_state = await self._connection.read_generation_state(self._generation_state.base)
        return {self.replica.generation, *self._generation_state.generations}

    async def _follow(self, generation: str) -> None:
        new = Replica(self._connection, generation, self._on_move, self._sheets)
        replica = self._replicas.setdefault(generation, new)
        try:
            await keep_trying("replication of the views", replica.run)
        finally:
            self._replicas.pop(generation).close()

    def _on_move(self) -> None:
        current = self._replicas.get(self._generation_state.current)
        if current and current is not self.replica and current.has(self.replica.offsets):
            logger.info("Serving from generation %s.", current.generation)
            self.replica = current
        while self._probes and self.replica.has(self._probes[0][1]):
            self._complete_at = self._probes.popleft()[0]
        self._moved.set()
        self._moved = asyncio.Event()

    async def _probe(self) -> None:
        async with self._topics.settings.broker.reader() as reader:
            while True:
                self._probe_now.clear()
                asked_at = time.monotonic()
                ends = await fetch_log_ends(reader, self._topics)
                for partition, end in ends.items():
                    self._log_ends[partition] = max(self._log_ends.get(partition, 0), end)
                self._probes.append((asked_at, ends))
                self._probed_at = asked_at
                self._on_move()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PROBE_EVERY_S):
                        await self._probe_now.wait()

    async def wait_for(self, result: Callable[[], R | None], timeout_s: float) -> R:
        """Calls `result` whenever the views advance, and returns its first true value, or raises `Unavailable`."""
        self._waiting, self._stalled_at = self._waiting + 1, self._stalled_at or time.monotonic()
        if self.replica.unbuilt and not self._any_has_events(self.replica.unbuilt):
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
        """Logs why the views are behind, when they are. It fails no read for lack of a worker: one may be starting."""
        said = ""
        while True:
            await asyncio.sleep(_PROBE_EVERY_S)
            is_stalled = self._waiting and self._stalled_s() > _PROBE_EVERY_S
            if is_stalled or (not self.is_ready() and not self.replica.uncopied and self.replica.reached):
                await self._look_for_workers()
                is_due = self._lacks_workers or (is_stalled and self._stalled_s() > _WARN_AFTER_S)
                if is_due and said != (said := self._why_behind()):
                    logger.warning("Waiting. %s", said)
                    await asyncio.sleep(_WARN_EVERY_S)
            elif not self._stalled_at:
                said, self._lacks_workers = "", False

    async def _find_stuck(self) -> None:
        """Keeps `_stuck` set to the spec's function, if any, that a worker reports as hung in a stalled partition."""
        before = set[tuple[int, int]]()
        while True:
            await asyncio.sleep(2 * _PROBE_EVERY_S)
            reached = self.replica.reached
            behind = {(at, reached.get(at, 0)) for at, end in self._log_ends.items() if reached.get(at, 0) < end}
            still, before = [partition for partition, _ in behind & before], behind
            with suppress(*FAILURES):
                self._stuck = await fetch_stuck_function(self._topics, self.replica.generation, still) if still else ""

    def _stalled_s(self) -> float:
        return time.monotonic() - self._stalled_at if self._stalled_at else 0

    async def _look_for_workers(self) -> None:
        """Sets `_lacks_workers` and `_other_generations`. If the broker cannot be asked, assumes there are workers."""
        topics, own = self._topics, self.replica.generation
        lacks_workers, others = False, []
        with suppress(StoreError, *FAILURES):
            async with asyncio.timeout(2), self._connection.broker.admin() as admin:
                lacks_workers = not await fetch_member_count(admin, topics.workers(own))
                for other in await fetch_generations(admin, topics) if lacks_workers else ():
                    is_version = base_of(other) != base_of(own) and other.rpartition("-")[0] == own.rpartition("-")[0]
                    if is_version and await fetch_member_count(admin, topics.workers(other)):
                        others.append(other)
        self._lacks_workers, self._other_generations = lacks_workers, others

    def _why_behind(self) -> str:
        replica, settings = self.replica, self._topics.settings
        if replica.uncopied:
            return (
                f"The views are still being copied from Kafka, with {replica.uncopied:,} records to go. "
                "Keep the data folder, and the next start copies only what is new."
            )
        behind = f"The views have not {'reached the position' if self.is_ready() else 'caught up with the log'}"
        spec = f"this spec (generation {replica.generation})"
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
