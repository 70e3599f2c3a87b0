"""Daypack over HTTP."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from daypack.builder.options import PacketOptions, PageOptions
from daypack.builder.packet import Packet
from daypack.builder.published import Published
from daypack.projections.backend import Erased
from daypack.projections.errors import BadRequest

if TYPE_CHECKING:
    from daypack.client.calls import Call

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
        self._calls = Calls(retry_s)
        self._failure = httpx.TransportError
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
        kind = httpx.AsyncClient if isinstance(self, AsyncClient) else httpx.Client
        try:
            self._http: Any = kind(base_url=url, headers=headers, timeout=timeout_s)
        except httpx.InvalidURL as error:
            raise BadRequest(f"url: {error}") from None

    def _request(self, step: Any) -> Any:
        return self._http.request(step.method, step.path, content=step.content, params=step.params)


class Client(_Remote):
    """Talks to `daypack serve`. Its reads wait for its own writes. Threads may share it."""

    def publish(self, events: Events) -> Published:
        """Returns once the events are durable. Many are sent in batches, each of which is checked as a whole."""
        return self._run(self._calls.publish(events))

    def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return self._run(self._calls.packet(user, options))

    def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return self._run(self._calls.section(user, section, options))

    def erase(self, user: str) -> Erased:
        return self._run(self._calls.erase(user))

    def _run(self, call: "Call[R]") -> R:
        outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                outcome = time.sleep(step) if isinstance(step, float) else self._request(step)  # type: ignore[func-returns-value]
            except self._failure as error:
                outcome = error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Remote):
    """`Client`, for asyncio."""

    async def publish(self, events: Events) -> Published:
        return await self._run(self._calls.publish(events))

    async def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return await self._run(self._calls.packet(user, options))

    async def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return await self._run(self._calls.section(user, section, options))

    async def erase(self, user: str) -> Erased:
        return await self._run(self._calls.erase(user))

    async def _run(self, call: "Call[R]") -> R:
        import asyncio  # Slow to load, and the sync interfaces do without it.

        outcome = None
        while True:
            try:
                step = call.send(outcome)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                outcome = await (asyncio.sleep(step) if isinstance(step, float) else self._request(step))
            except self._failure as error:
                outcome = error

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
