"""Limits on a builder's concurrent work. A request past a limit is refused, so that no queue grows without bound."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from io import BytesIO
from typing import Any, TypeVar

from daypack.builder.http.problems import Refusal
from daypack.builder.http.request import Request
from daypack.projections.errors import Unavailable
from daypack.projections.user_functions.thread_pool import SpecThreads
from daypack.projections.user_functions.time_limits import LIMIT_S, TimedOut, TimeLimit

MAX_BODY_BYTES = 32 << 20
MAX_OPTIONS_BYTES = 4 << 20
MAX_EVENTS = 200_000
MAX_HELD_BYTES = 128 << 20
MAX_WAITING = 1024
MAX_PAUSE_S = 10
MIN_BYTES_PER_S = 16 << 10

OPTIONS_WEIGHT = 8
"""Each byte in a body of packet options counts as this many towards `MAX_HELD_BYTES`, as parsed JSON is larger."""

SMALL_BYTES = 32 << 10
"""Work on a body up to this size is quick enough for the event loop."""

LOOP_S = 0.05
"""Work on the event loop that is inside one of the spec's functions after this many seconds is rerun in a thread."""

_LARGE_BYTES = 1 << 20
_ROOM_FOR_SMALL_BYTES = 16 << 20
_TOO_SLOW = f"The body paused for {MAX_PAUSE_S} s, or came at under {MIN_BYTES_PER_S >> 10} KiB a second."

T = TypeVar("T")


class RequestBodies:
    """Reads request bodies within a limit on their total memory, and runs the work on them, in threads if need be."""

    def __init__(self) -> None:
        self.held_bytes = 0
        # Large bodies have threads of their own, so that none of a usual size queues behind them.
        self._large = SpecThreads(2, "daypack-body")
        self._usual = SpecThreads((os.cpu_count() or 1) + 4, "daypack-work")
        # These threads take work that was moved off the event loop because a function of the spec was slow.
        self._slow = SpecThreads(4, "daypack-slow")

    async def handle(
        self, request: Request, max_bytes: int, use: Callable[[bytes], Awaitable[T]], weight: int = 1
    ) -> T:
        """Reads the request's body and returns `use(body)`. Until then, each byte counts `weight` in `held_bytes`."""
        _check_size(int(request.headers.get(b"content-length", 0)), max_bytes)
        received, size, more, started = BytesIO(), 0, True, time.monotonic()
        try:
            while more:
                behind_s = max(time.monotonic() - started - size / MIN_BYTES_PER_S, 0)
                chunk, more = await _next_chunk(request, MAX_PAUSE_S - behind_s)
                size += received.write(chunk)
                self.held_bytes += weight * len(chunk)
                _check_size(size, max_bytes)
                if self.held_bytes > MAX_HELD_BYTES + (size <= SMALL_BYTES) * _ROOM_FOR_SMALL_BYTES:
                    raise Unavailable("The server is holding too many large requests. Nothing was done: send it again.")
            return await use(received.getvalue())
        finally:
            self.held_bytes -= weight * size

    async def work(self, size: int, function: Callable[..., T], *arguments: Any, slow: bool = False) -> T:
        """Returns `function(*arguments)`, run in a thread if `slow` or if the request's `size` is over `SMALL_BYTES`.

        Otherwise it runs on the event loop. If the spec's functions prove slow, it is stopped and rerun in a thread, so
        it must have no side effects. Raises `TimedOut` if a function of the spec passes its time limit.
        """
        threads = self._large if size > _LARGE_BYTES else self._usual
        if size <= SMALL_BYTES and not slow:
            try:
                return call_on_loop(function, *arguments)
            except TooSlowForTheLoop:
                threads = self._slow
        return await asyncio.wrap_future(threads.submit(function, *arguments))


class TooSlowForTheLoop(Exception):
    """Raised when work on the event loop was stopped for taking too long. The caller should rerun it in a thread."""


def call_on_loop(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function on the event loop. Raises `TooSlowForTheLoop` if the spec's functions take over `LOOP_S`."""
    limit = TimeLimit(LOOP_S, True)
    try:
        with limit:
            return function(*arguments)
    except TimedOut:
        if time.monotonic() - limit.began < LIMIT_S:
            raise TooSlowForTheLoop from None
        raise  # The function held the GIL throughout, so it would block the loop even from a thread.


async def _next_chunk(request: Request, timeout_s: float) -> tuple[bytes, bool]:
    try:
        async with asyncio.timeout(timeout_s):
            message = await request.receive()
    except TimeoutError:
        raise Refusal(408, _TOO_SLOW, (b"connection", b"close")) from None
    if message["type"] != "http.request":
        raise Refusal(400, "The body was cut short, so nothing was done.")
    return message["body"], message["more_body"]


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(413, f"The body is over this route's limit of {max_bytes >> 20} MiB. Send less at a time.")


def limit_events(events: Iterable[T]) -> Iterator[T]:
    for number, event in enumerate(events):
        if number == MAX_EVENTS:
            raise Refusal(413, f"The request has over {MAX_EVENTS:,} events, so none was stored. Send it in parts.")
        yield event


class WaitingRequests:
    """Tracks requests that wait for the views or an erasure, to limit their number and to fail them at shutdown."""

    def __init__(self) -> None:
        self._futures: set[asyncio.Future[Any]] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._futures)

    async def result(self, future: Future[T]) -> T:
        waiting = asyncio.wrap_future(future)
        if len(self._futures) >= MAX_WAITING:
            waiting.cancel()
            raise Unavailable(f"{MAX_WAITING:,} requests are already waiting for the views.")
        self._futures.add(waiting)
        try:
            return await waiting
        except asyncio.CancelledError:
            if self._is_closed:
                raise Unavailable("The server is stopping. Send the request again.") from None
            raise
        finally:
            self._futures.discard(waiting)

    def close(self) -> None:
        """Fails every waiting request with `Unavailable`."""
        self._is_closed = True
        for waiting in self._futures:
            waiting.cancel()
