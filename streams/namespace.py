"""A process's standing in one namespace on Kafka: its topics, the control topic, and the watch over both."""

import asyncio
import time
from contextlib import closing

from aiokafka.errors import KafkaConnectionError

from daypack.projections.database import connect
from daypack.streams.admin import open_topics, verify
from daypack.streams.control import Control
from daypack.streams.diagnosis import why_unreachable
from daypack.streams.kafka_settings import KafkaSettings
from daypack.streams.registry import Registry
from daypack.streams.scanning import log_ends_of
from daypack.streams.scrubbing import scrub
from daypack.streams.supervision import keep_trying, until_one_ends
from daypack.streams.topics import Topics

_VERIFY_EVERY_S = 3.0
_SCRUB_SHARE = 0.05
"""Scrubbing rewrites whole files, so it gets at most this share of the time, and erasures wait their turn."""


class Namespace:
    def __init__(self, topics: Topics, control: Control, log_ends: dict[int, int]) -> None:
        self.topics = topics
        self.broker = topics.settings.broker
        self.control = control
        self.log_ends = log_ends
        """The furthest that the log has been seen to reach."""

    @classmethod
    async def open(cls, settings: KafkaSettings) -> "Namespace":
        try:
            topics = await open_topics(settings)
        except KafkaConnectionError:
            raise ConnectionError(await why_unreachable(settings.broker)) from None
        control = Control(topics)
        try:
            await control.catch_up()
            async with settings.broker.reader() as reader:
                return cls(topics, control, await log_ends_of(reader, topics))
        except BaseException:
            control.close()
            raise

    async def run(self) -> None:
        """Runs until it is cancelled, or raises `StoreError` because the log is no longer to be trusted."""
        await until_one_ends(
            keep_trying("tail of the control topic", self.control.follow),
            keep_trying("check of the topics", self._watch),
            keep_trying("scrubbing of local stores", self._keep_scrubbed),
        )

    async def _watch(self) -> None:
        await asyncio.sleep(_VERIFY_EVERY_S)
        async with self.broker.admin() as admin:
            while True:
                await verify(admin, self.topics)
                await asyncio.sleep(_VERIFY_EVERY_S)

    async def _keep_scrubbed(self) -> None:
        pause_s = 1.0
        while True:
            await asyncio.sleep(pause_s)
            started = time.monotonic()
            await self.scrub()
            pause_s = min(max((time.monotonic() - started) / _SCRUB_SHARE, 1), self.topics.settings.erase_within_s / 4)

    async def scrub(self) -> None:
        def in_thread() -> None:
            with closing(connect(self.control.path)) as db:
                scrub(self.topics.stores, Registry(db))

        if self.control.registry.last_number():
            await asyncio.to_thread(in_thread)
