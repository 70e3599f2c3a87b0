"""Daypack over HTTP."""

import re
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack

from daypack.builder.fitting.options import PacketOptions, PageOptions
from daypack.builder.fitting.packet import Packet
from daypack.projections.backend import Erased
from daypack.projections.errors import BadRequest
from daypack.projections.ingest.result import Published

R = TypeVar("R")

Events = Mapping[str, Any] | Iterable[Mapping[str, Any]]


class _Remote:
    def __init__(self, url: str, *, token: str | None = None, timeout_s: float = 30, retry_s: float = 30) -> None:
        """`timeout_s` is for each request. While the service is unavailable, a call tries for `retry_s`."""
        import httpx  # Those who use Daypack in-process never pay for loading it.

        from daypack.client.calls import Calls

        if not url.startswith(("http://", "https://")):
            raise BadRequest(f"url: must start with http:// or https://, got {url!r}")
        if token and not re.fullmatch(r"[!-~]+", token):  # httpx would put it into its error.
            raise BadRequest("token: must be ASCII with no spaces or line breaks. Strip one that is read from a file.")
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
        kind: Any = httpx.AsyncClient if isinstance(self, AsyncClient) else httpx.Client
        try:
            self._http = kind(base_url=url, headers=headers, timeout=timeout_s)
        except httpx.InvalidURL as error:
            raise BadRequest(f"url: {error}") from None
        if isinstance(self, AsyncClient):
            import asyncio  # Slow to load, and the sync interfaces do without it.

            self._calls = Calls(self._http.request, asyncio.sleep, retry_s)
        else:
            self._calls = Calls(_blocking(self._http.request), _blocking(time.sleep), retry_s)


def _blocking(function: Callable[..., R]) -> Callable[..., Coroutine[Any, Any, R]]:
    async def call(*arguments: Any, **options: Any) -> R:
        return function(*arguments, **options)

    return call


def _result_of(call: Coroutine[Any, Any, R]) -> R:
    """A coroutine that awaits only `_blocking` functions ends in its first step, so it needs no event loop."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("A call of the sync client waited for an event loop.")


class Client(_Remote):
    """Talks to `daypack serve`. Its reads wait for its own writes. Threads may share it."""

    def publish(self, events: Events) -> Published:
        """Returns once the events are durable. Many are sent in batches, each of which is checked as a whole."""
        return _result_of(self._calls.publish(events))

    def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return _result_of(self._calls.packet(user, options))

    def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return _result_of(self._calls.section(user, section, options))

    def erase(self, user: str) -> Erased:
        return _result_of(self._calls.erase(user))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Remote):
    """`Client`, for asyncio."""

    async def publish(self, events: Events) -> Published:
        return await self._calls.publish(events)

    async def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return await self._calls.packet(user, options)

    async def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return await self._calls.section(user, section, options)

    async def erase(self, user: str) -> Erased:
        return await self._calls.erase(user)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
