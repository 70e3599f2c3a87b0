"""A process's connection to a namespace. It keeps reading the control topic, and checks the log topic."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from daypack.projections.storage.rebuildable import discard_if_damaged
from daypack.projections.storage.sqlite import connect
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import keep_trying, until_one_ends
from daypack.streams.kafka.topics.admin import VERIFY_EVERY_S, open_topics, verify
from daypack.streams.kafka.topics.control import Control
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.scan import fetch_log_ends
from daypack.streams.purge_local import purge_local_files
from daypack.streams.registry import GenerationState, Registry

_MAINTENANCE_SHARE = 0.05
"""The share of time for purging erased users from local files, or for checking the registry. Both read whole files."""


class Connection:
    def __init__(
        self, topics: Topics, control: Control, registry_file: os.stat_result, log_ends: dict[int, int]
    ) -> None:
        self.topics = topics
        self.broker = topics.settings.broker
        self.control = control
        """The control topic's client. Do not keep a copy: it is replaced if the registry's file is lost or damaged."""
        self._registry_file = registry_file
        self.log_ends = log_ends
        """The highest end offset seen so far in each of the log's partitions."""

    @classmethod
    async def open(cls, settings: KafkaSettings) -> "Connection":
        topics = await open_topics(settings)
        async with settings.broker.reader() as reader:
            log_ends = await fetch_log_ends(reader, topics)
        return cls(topics, *await _open_control(topics), log_ends)

    async def read_generation_state(self, base: str) -> GenerationState:
        """Returns the state of the spec whose first generation is `base`. It waits while the registry is rebuilt."""

        async def read() -> GenerationState:
            return self.control.registry.read_generation_state(base)

        return await keep_trying("reading of the registry", read)

    async def run(self) -> None:
        """Keeps the registry current, and purges erased users' files. Raises `StoreError` if the log fails `verify`."""
        await until_one_ends(
            keep_trying("reading of the control topic", self._follow_control),
            keep_trying("check of the topics", self._watch),
            keep_trying("purge of local files", lambda: self._repeat(self.purge_local_files)),
        )

    async def _follow_control(self) -> None:
        await self._rebuild_lost_registry()
        await until_one_ends(self.control.follow(), self._repeat(self._require_registry))

    async def _has_lost_registry(self) -> bool:
        await asyncio.to_thread(discard_if_damaged, self.control.path)
        with suppress(FileNotFoundError):
            return not os.path.samestat(self.control.path.stat(), self._registry_file)
        return True

    async def _require_registry(self) -> None:
        if await self._has_lost_registry():
            raise OSError(f"{self.control.path} is damaged, or has been deleted")

    async def _rebuild_lost_registry(self) -> None:
        """Replaces a deleted or damaged registry. The new one catches up before use, so it knows who is erased."""
        if await self._has_lost_registry():
            lost = self.control
            self.control, self._registry_file = await _open_control(self.topics)
            lost.close()

    async def _watch(self) -> None:
        await asyncio.sleep(VERIFY_EVERY_S)
        async with self.broker.admin() as admin:
            while True:
                await verify(admin, self.topics)
                await asyncio.sleep(VERIFY_EVERY_S)

    async def _repeat(self, job: Callable[[], Awaitable[None]]) -> None:
        pause_s, max_pause_s = 1.0, self.topics.settings.erase_within_s / 4
        while True:
            await asyncio.sleep(pause_s)
            started = time.monotonic()
            await job()
            pause_s = min(max((time.monotonic() - started) / _MAINTENANCE_SHARE, 1), max_pause_s)

    async def purge_local_files(self) -> None:
        def in_thread() -> None:
            with closing(connect(self.control.path)) as db:
                purge_local_files(self.topics.stores, Registry(db))

        if self.control.registry.last_number():
            await asyncio.to_thread(in_thread)


async def _open_control(topics: Topics) -> tuple[Control, os.stat_result]:
    await asyncio.to_thread(discard_if_damaged, topics.registry_path)
    control = Control(topics)
    try:
        file = control.path.stat()
        await control.catch_up()
    except BaseException:
        control.close()
        raise
    return control, file
