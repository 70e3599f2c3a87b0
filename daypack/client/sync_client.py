"""The sync HTTP client. It runs the async client's code without an event loop."""

import time
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack

from daypack.builder.fitting.options import PacketOptions, PageOptions
from daypack.builder.fitting.packet import Packet
from daypack.client.async_client import AsyncClient
from daypack.projections.backend import Erased
from daypack.projections.ingest.result import Published

R = TypeVar("R")


class _BlockingClient(AsyncClient):
    _HTTPX_CLASS = "Client"

    async def _request(self, method: str, path: str, **given: Any) -> Any:
        return self._http.request(method, path, **given)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()


def _result_of(call: Coroutine[Any, Any, R]) -> R:
    """Runs a `_BlockingClient` coroutine and returns its result. It never suspends, so no event loop is needed."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("A call of the sync client waited for an event loop.")


class Client:
    """An HTTP client for `daypack serve`. Its reads include the events that it has published. Threads may share it."""

    def __init__(self, url: str, *, token: str | None = None, timeout_s: float = 30, retry_s: float = 30) -> None:
        """`timeout_s` limits each request. While the service is unavailable, a call is retried for up to `retry_s`."""
        self._blocking = _BlockingClient(url, token=token, timeout_s=timeout_s, retry_s=retry_s)

    def publish(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Published:
        """Publishes events in batches, and blocks until they are durable. If one fails, earlier batches stay stored."""
        return _result_of(self._blocking.publish(events))

    def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        return _result_of(self._blocking.packet(user, **options))

    def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        return _result_of(self._blocking.section(user, section, **options))

    def erase(self, user: str) -> Erased:
        return _result_of(self._blocking.erase(user))

    def close(self) -> None:
        _result_of(self._blocking.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
