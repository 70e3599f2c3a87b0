"""The Kafka back end of a builder or a publisher. Its clients run on a thread of their own."""

import asyncio
import threading
import time
from collections.abc import Coroutine, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import apsw

from daypack.projections.backend import Appended, ImportBegan, ImportEnded, ReadSheet, SheetMaker, Snapshot, ViewStats
from daypack.projections.errors import DaypackError, Unavailable
from daypack.projections.events.envelope import Entry
from daypack.projections.events.positions import offsets_in, position
from daypack.projections.spec.spec import Spec
from daypack.projections.user_functions.watchdog import Watchdog
from daypack.streams.generations import generation_of
from daypack.streams.kafka.client.broker import FAILURES
from daypack.streams.kafka.client.diagnosis import unavailable
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import cancel, keep_trying, until_one_ends
from daypack.streams.kafka.replica.freshness import Freshness
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.log_writer import KafkaLog
from daypack.streams.kafka.topics.scan import fetch_log_ends

R = TypeVar("R")

_PATIENT_START_S = 5.0


class KafkaBackend:
    def __init__(
        self, spec: Spec, settings: KafkaSettings, sheets: SheetMaker | None = None, *, patient: bool = False
    ) -> None:
        """Connects, or raises `Unavailable`. If `patient`, waits at most 5 s, and keeps trying in the background.

        The replica of the views starts with the first read, so a publisher copies nothing.
        """
        self.spec = spec
        self.settings = settings
        self._sheets = sheets
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="daypack-kafka", daemon=True)
        self._thread.start()
        self._watchdog = Watchdog()
        self._connected: Future[None] = Future()
        self._wanted = asyncio.Event()
        self._tasks: set[Any] = set()
        self.failure = self.submit(self._run(patient))
        try:
            wait([self._connected, self.failure], _PATIENT_START_S if patient else None, "FIRST_COMPLETED")
            if self.failure.done():
                self.failure.result()
        except BaseException:
            self.close()
            raise

    def submit(self, work: Coroutine[Any, Any, R], summary: str = "Cannot use Kafka") -> Future[R]:
        """Runs `work` on the clients' thread. A failure of the broker or the disk becomes `Unavailable`."""

        async def guarded() -> R:
            self._tasks.add(task := asyncio.current_task())
            try:
                return await work
            except (*FAILURES, apsw.Error) as error:
                raise unavailable(self.settings.broker, error, summary) from error
            finally:
                self._tasks.discard(task)

        return asyncio.run_coroutine_threadsafe(guarded(), self._loop)

    async def _run(self, patient: bool) -> None:
        connect = partial(Connection.open, self.settings)
        self._connection = connection = await (keep_trying("connection to Kafka", connect) if patient else connect())
        try:
            self.base = generation_of(self.spec, connection.topics.log_id)
            self._log = KafkaLog(connection)
            self._freshness = Freshness(connection, await connection.read_generation_state(self.base), self._sheets)
            self._connected.set_result(None)
            await until_one_ends(connection.run(), self._log.run(), self._run_replica_when_wanted())
        finally:
            connection.control.close()

    async def _run_replica_when_wanted(self) -> None:
        await self._wanted.wait()
        await self._freshness.run()

    def _check(self) -> None:
        if self.failure.done():
            self.failure.result()
        if not self._connected.done():
            raise Unavailable(f"Kafka at {self.settings.broker.servers} has not answered yet.")

    @property
    def connection(self) -> Connection:
        self._check()
        return self._connection

    def _start_replica(self) -> Freshness:
        if not self._wanted.is_set():
            self._loop.call_soon_threadsafe(self._wanted.set)
        self._check()
        return self._freshness

    @property
    def log_id(self) -> str:
        return self.connection.topics.log_id

    @property
    def generation(self) -> str:
        self._check()
        return self._freshness.replica.generation

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        self._check()
        return self._log.append(entries)

    def append_many(self, entries: Iterable[Entry]) -> Appended:
        return _result_of(self.append(entries))

    def note_import(self, notice: ImportBegan | ImportEnded) -> str:
        connection = self.connection

        async def note() -> str:
            await connection.control.announce([notice])
            return connection.control.registry.first_run(notice)

        return _result_of(self.submit(note(), "The import could not be noted in Kafka"))

    def _offsets(self, after: str | None) -> Mapping[int, int]:
        topics = self._connection.topics
        return {} if after is None else offsets_in(after, topics.log_id, topics.partitions)

    def read(
        self, user: bytes, after: str | None, timeout_s: float, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot | Future[Snapshot]:
        freshness, wanted, asked_at = self._start_replica(), self._offsets(after), time.monotonic()

        def snapshot() -> Snapshot | None:
            stale_s, replica = freshness.stale_s(), freshness.replica
            may_read = replica.has(wanted) and freshness.may_serve(replica, user, asked_at)
            found = replica.read(user, read_sheet) if may_read else None
            return Snapshot(found.views, found.offset, stale_s, found.from_sheet) if found else None

        return snapshot() or self.submit(freshness.wait_for(snapshot, timeout_s))

    def visible(self, after: str | None, timeout_s: float) -> Future[Any] | None:
        freshness, wanted = self._start_replica(), self._offsets(after)
        if freshness.replica.has(wanted):
            return None
        return self.submit(freshness.wait_for(lambda: freshness.replica.has(wanted), timeout_s))

    def end(self) -> str:
        connection = self.connection

        async def ask() -> str:
            async with connection.broker.reader() as reader:
                return position(connection.topics.log_id, await fetch_log_ends(reader, connection.topics))

        return self.submit(ask()).result()

    def stats(self) -> ViewStats:
        with suppress(DaypackError):
            self._check()
            return ViewStats(self._freshness.lag(), self._freshness.stale_s(), self._freshness.replica.uncopied)
        return ViewStats(0, float("inf"))

    def ready(self) -> bool:
        with suppress(DaypackError):
            return self._start_replica().is_ready()
        return False

    def close(self) -> None:
        async def stop() -> None:
            await cancel(self._tasks)
            await cancel(asyncio.all_tasks() - {asyncio.current_task()})
            await self._loop.shutdown_default_executor()

        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        self._watchdog.close()


def _result_of(work: Future[R]) -> R:
    """Waits for `work`'s result. Ctrl-C cancels the work, or an import could finish unreported and be run twice."""
    try:
        return work.result()
    finally:
        work.cancel()
