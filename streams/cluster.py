"""The Kafka back end of a builder or a publisher. Its clients run on a thread of their own."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import apsw

from daypack.projections.database import connect
from daypack.projections.errors import Unavailable
from daypack.projections.events import Entry
from daypack.projections.spec import Spec
from daypack.projections.view_store import ViewStore
from daypack.streams.clients import DEADLINE_S, FAILURES, Broker, describe
from daypack.streams.kafka_log import KafkaLog
from daypack.streams.positions import offsets_in, position
from daypack.streams.tail import Tail, log_ends_of
from daypack.streams.topics import Topics, open_topics

R = TypeVar("R")

logger = logging.getLogger("daypack")


class Cluster:
    def __init__(self, spec: Spec, folder: Path, broker: Broker, namespace: str, partitions: int) -> None:
        """Connects, or raises `Unavailable`. The views are not tailed until something is read."""
        self._broker = broker
        self._folder = folder
        self._open = partial(open_topics, broker, namespace, spec, partitions)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="daypack-kafka", daemon=True)
        self._thread.start()
        self._tasks: list[asyncio.Task[None]] = []
        self._tail: Tail | None = None
        self._store: ViewStore | None = None
        self._reading = threading.Lock()
        try:
            self.topics: Topics = self._submit(self._connect(), "Cannot use Kafka").result()
        except BaseException:
            self.close()
            raise
        self.generation = self.topics.generation

    def _submit(self, work: Coroutine[Any, Any, R], failure: str) -> Future[R]:
        async def guarded() -> R:
            try:
                return await work
            except FAILURES as error:
                raise Unavailable(f"{failure} at {self._broker.servers}: {describe(error)}.") from error

        return asyncio.run_coroutine_threadsafe(guarded(), self._loop)

    async def _connect(self) -> Topics:
        topics = await self._open(views=False)
        self._log = KafkaLog(self._broker, topics)
        self._tasks.append(asyncio.create_task(self._log.run()))
        return topics

    def append(self, entries: Iterable[Entry]) -> Future[str]:
        async def send() -> str:
            return position(self.topics.log_id, await self._log.append(entries))

        return self._submit(send(), "The events were not acknowledged by Kafka")

    def _started_tail(self) -> Tail:
        with self._reading:
            if self._tail is None:
                path = self._folder / "views" / f"{self.generation}.sqlite"
                self._tail = tail = Tail(self._broker, self.topics, path)
                self._store = ViewStore(connect(path, ""))
                self._loop.call_soon_threadsafe(self._keep_running, tail.run)
            return self._tail

    def _keep_running(self, run: Callable[[], Awaitable[None]]) -> None:
        async def forever() -> None:
            while True:
                try:
                    await self._open(views=True)
                    await run()
                except (*FAILURES, apsw.Error) as error:
                    logger.warning("Cannot follow the views: %s. Trying again.", describe(error))
                    await asyncio.sleep(1)

        self._tailing = asyncio.create_task(forever())
        self._tasks.append(self._tailing)

    def visible(self, after: str | None, timeout_s: float) -> Future[None] | None:
        tail = self._tail or self._started_tail()
        wanted = {} if after is None else offsets_in(after, self.topics.log_id, self.topics.partitions)

        def reached() -> bool:
            return tail.ready and all(tail.checkpoints[at].log_offset >= end for at, end in wanted.items())

        async def moved_far_enough() -> None:
            async with tail.moved:
                await tail.moved.wait_for(reached)

        async def wait() -> None:
            waiting = asyncio.create_task(moved_far_enough())
            await asyncio.wait([waiting, self._tailing], timeout=timeout_s, return_when="FIRST_COMPLETED")
            waiting.cancel()
            if self._tailing.done():
                self._tailing.result()
            if not reached():
                raise Unavailable(
                    f"The views have not {'reached the position' if tail.ready else 'caught up with the log'} "
                    f"after {timeout_s:g} s. Is a worker running with this spec (generation {self.generation})?"
                )

        return None if reached() else self._submit(wait(), "Cannot read the views from Kafka")

    def views(self, user: bytes) -> dict[str, bytes]:
        assert self._store, "visible() comes first"
        with self._reading:
            return self._store.views(user)

    def _log_ends(self) -> dict[int, int]:
        async def ask() -> dict[int, int]:
            async with self._broker.reader() as reader, asyncio.timeout(DEADLINE_S):
                return await log_ends_of(reader, self.topics)

        return self._submit(ask(), "Cannot use Kafka").result()

    def end(self) -> str:
        return position(self.topics.log_id, self._log_ends())

    def lag(self) -> int:
        checkpoints = self._started_tail().checkpoints
        return sum(max(end - checkpoints[at].log_offset, 0) for at, end in self._log_ends().items())

    def ready(self) -> bool:
        return (self._tail or self._started_tail()).ready

    def close(self) -> None:
        async def stop() -> None:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            left = asyncio.all_tasks() - {asyncio.current_task()}
            for task in left:
                task.cancel()
            if left:
                await asyncio.wait(left, timeout=1)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._tail and self._store:
            self._store.db.close()
            self._tail.store.db.close()
