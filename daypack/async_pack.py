"""`AsyncDaypack`, the API for use inside an asyncio process. It runs each call of `Daypack` in a thread."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

from daypack.builder.fitting.options import PacketOptions, PageOptions
from daypack.builder.fitting.packet import Packet
from daypack.pack import Daypack
from daypack.projections.backend import Erased
from daypack.projections.ingest.result import Published
from daypack.projections.spec.spec import Spec
from daypack.settings import GivenSettings

R = TypeVar("R")


class AsyncDaypack:
    """`Daypack` for asyncio, with the methods of `AsyncClient`. The constructor blocks while it opens the back end."""

    def __init__(self, spec: Spec | str | Path, **settings: Unpack[GivenSettings]) -> None:
        self.sync = Daypack(spec, **settings)

    async def publish(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Published:
        return await _in_thread(lambda: self.sync.publish(events))

    async def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return await _in_thread(lambda: self.sync.packet(user, **options))

    async def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return await _in_thread(lambda: self.sync.section(user, section, **options))

    async def erase(self, user: str) -> Erased:
        return await _in_thread(lambda: self.sync.erase(user))

    async def close(self) -> None:
        await _in_thread(self.sync.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _in_thread(call: Callable[[], R]) -> R:
    import asyncio  # Slow to load, and the sync interfaces do without it.

    return await asyncio.to_thread(call)
