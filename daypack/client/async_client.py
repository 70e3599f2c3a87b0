"""The async HTTP client: requests, retries and response parsing. The sync client runs the same code."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any, Self, Unpack
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from daypack.builder.fitting.options import PacketOptions, PageOptions, checked_user, options_from
from daypack.builder.fitting.packet import Packet
from daypack.importing.importer import from_values
from daypack.own_writes import OwnWrites
from daypack.projections.backend import Erased
from daypack.projections.errors import BadEvents, BadRequest, DaypackError, Denied, FloorError, Problem, Unavailable
from daypack.projections.events.envelope import user_key
from daypack.projections.events.positions import later_of
from daypack.projections.ingest.result import Published
from daypack.projections.ingest.validate import Clock, NumberingClock

if TYPE_CHECKING:
    import httpx

BATCH_EVENTS = 20_000
BATCH_BYTES = 8 << 20

_WORTH_RETRYING = (408, 429, 502, 503, 504)


class AsyncClient:
    """An asyncio HTTP client for `daypack serve`. `Client` reuses it, with a blocking `_request` and `_sleep`."""

    _HTTPX_CLASS = "AsyncClient"

    def __init__(self, url: str, *, token: str | None = None, timeout_s: float = 30, retry_s: float = 30) -> None:
        """`timeout_s` limits each request. While the service is unavailable, a call is retried for up to `retry_s`."""
        import httpx  # Imported here, so that in-process users of Daypack never load it.

        if not url.startswith(("http://", "https://")):
            raise BadRequest(f"url: must start with http:// or https://, got {url!r}")
        if token and not re.fullmatch(r"[!-~]+", token):  # Otherwise httpx's error would reveal the token.
            raise BadRequest("token: must be ASCII with no spaces or line breaks. Strip one that is read from a file.")
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
        try:
            self._http = getattr(httpx, self._HTTPX_CLASS)(base_url=url, headers=headers, timeout=timeout_s)
        except httpx.InvalidURL as error:
            raise BadRequest(f"url: {error}") from None
        self._transport_error = httpx.TransportError
        self._retry_s = retry_s
        self._own_writes = OwnWrites()

    async def publish(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Published:
        total, clock = Published(0, "", {}), NumberingClock()
        listed = [events] if isinstance(events, Mapping | str | bytes) else events
        try:
            for before, users, body in self._batches(listed, clock):
                try:
                    response = await self._send("POST", "/v1/events", content=body)
                except BadEvents as error:
                    raise BadEvents([_renumbered(problem, before) for problem in error.problems]) from None
                with _parsing_reply(response):
                    reply = response.json()
                    self._own_writes.note(users, reply["position"], reply["accepted"])
                    position = later_of(total.position or None, reply["position"])
                    total = total.plus(
                        Published(reply["accepted"], position, reply.get("unhandled", {}), reply.get("erased", 0))
                    )
        except DaypackError as error:
            if total.accepted:
                error.add_note(f"The first {total.accepted + total.erased:,} events were stored, in earlier batches.")
            if clock.id_prefix and isinstance(error, Unavailable):
                error.add_note("Another call would count twice any events that were stored. Give each an 'id'.")
            raise
        return total

    def _batches(self, events: Iterable[Any], clock: Clock) -> Iterator[tuple[int, set[bytes], bytes]]:
        """Gives events ids and batches them. Yields (number of events before the batch, its users' keys, its JSON)."""
        users: set[bytes] = set()

        def with_ids() -> Iterator[Any]:
            for event in events:
                if not isinstance(event, Mapping):
                    with suppress(ValueError):  # `from_values` reports the error below.
                        event = to_jsonable_python(event)
                if isinstance(event, Mapping):
                    # Ids are given before the first try, so that the service can recognise a retry as a repeat.
                    event = {**event, "id": clock.next()[0]} if event.get("id") is None else dict(event)
                    users.add(user_key(str(event.get("subject"))))
                yield event

        batch, size, before = list[bytes](), 0, 0
        for where, raw in from_values(with_ids()):
            if isinstance(raw, BadEvents):
                raise BadEvents([replace(problem, where=where) for problem in raw.problems])
            batch.append(raw)
            if (size := size + len(raw)) >= BATCH_BYTES or len(batch) == BATCH_EVENTS:
                yield before, users, b"[%b]" % b",".join(batch)
                batch, size, before = [], 0, before + len(batch)
                users.clear()
        if batch or not before:
            yield before, users, b"[%b]" % b",".join(batch)

    async def packet(self, user: str, **options: Unpack[PacketOptions]) -> Packet:
        given = options_from(options).model_dump(exclude_unset=True)
        return await self._read(
            user, given, lambda sent: self._send("POST", f"{_path(user)}/packet", content=_json(sent))
        )

    async def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        given = to_jsonable_python({name: value for name, value in options.items() if value is not None})
        path = f"{_path(user)}/sections/{quote(section, safe='')}"
        return await self._read(user, given, lambda sent: self._send("GET", path, params=sent))

    async def _read(
        self, user: str, given: dict[str, Any], send: Callable[[dict[str, Any]], Awaitable[httpx.Response]]
    ) -> Packet:
        asked = str(given["after"]) if "after" in given else None
        own = self._own_writes.after(checked_user(user), asked)
        try:
            response = await send(given | {"after": own} if own else given)
        except BadRequest as error:
            if not own or own == asked or not str(error).startswith("after:"):
                raise
            self._own_writes.forget()  # The service's log was replaced, so the remembered positions are invalid.
            response = await send(given)
        headers = response.headers
        with _parsing_reply(response):
            return Packet(
                response.content,
                int(headers["daypack-size"]),
                headers["daypack-unit"],
                margin=int(headers["daypack-margin"]),
                receipt=headers.get("daypack-receipt", ""),
                stale_s=float(headers["daypack-staleness"]),
            )

    async def erase(self, user: str) -> Erased:
        response = await self._send("DELETE", _path(user))
        with _parsing_reply(response):
            reply = response.json()
            return Erased(reply["records"], datetime.fromisoformat(reply["deadline"]))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _request(self, method: str, path: str, **given: Any) -> httpx.Response:
        return await self._http.request(method, path, **given)  # type: ignore[no-any-return]

    async def _sleep(self, seconds: float) -> None:
        import asyncio  # Slow to load, and the sync interfaces do without it.

        await asyncio.sleep(seconds)

    async def _send(self, method: str, path: str, **given: Any) -> httpx.Response:
        give_up, backoff_s = time.monotonic() + self._retry_s, 0.1
        error: DaypackError
        while True:
            try:
                response = await self._request(method, path, **given)
            except self._transport_error as failure:
                error, asked = Unavailable(f"The service did not answer: {type(failure).__name__}: {failure}"), ""
            else:
                if response.is_success:
                    return response
                error, asked = _error_in(response), response.headers.get("retry-after", "")
            pause_s = _seconds_in(asked) + backoff_s * random.random()
            if not isinstance(error, Unavailable) or time.monotonic() + pause_s > give_up:
                raise error
            await self._sleep(pause_s)
            backoff_s = min(2 * backoff_s, 5)


@contextmanager
def _parsing_reply(response: httpx.Response) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError):
        raise DaypackError(f"The answer to {response.url.path} is not Daypack's. Check the URL.") from None


def _seconds_in(retry_after: str) -> float:
    """Parses Retry-After, which is a number of seconds or, from some proxies, a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else 0


def _path(user: str) -> str:
    checked_user(user)
    try:
        # Dots are escaped too, or the users "." and ".." would be read as relative path segments.
        return "/v1/users/" + quote(user, safe="").replace(".", "%2E")
    except UnicodeError:
        raise BadRequest("user: holds a lone surrogate") from None


def _json(options: dict[str, Any]) -> bytes:
    [(_, raw)] = from_values([options])
    if isinstance(raw, BadEvents):
        raise BadRequest(str(raw))
    return raw


def _renumbered(problem: Problem, before: int) -> Problem:
    return replace(problem, where=re.sub(r"\d+", lambda number: str(int(number[0]) + before), problem.where))


def _error_in(response: httpx.Response) -> DaypackError:
    """Returns the exception for a failed response: Daypack's `application/problem+json`, or any reply from a proxy."""
    is_problem = response.headers.get("content-type", "").startswith("application/problem+json")
    problem = response.json() if is_problem else {}
    detail = problem.get("detail") or f"The service answered {response.status_code} {response.reason_phrase}."
    if "floor" in problem:
        return FloorError(detail, floor=problem["floor"], unit=problem["unit"], parts=problem["parts"])
    if "errors" in problem:
        return BadEvents([Problem(**found) for found in problem["errors"]])
    if response.status_code in _WORTH_RETRYING:
        return Unavailable(detail)
    if response.status_code in (401, 403):
        return Denied(detail)
    return BadRequest(detail) if response.is_client_error else DaypackError(detail)
