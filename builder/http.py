"""The HTTP routes, directly on Granian's RSGI: a framework in between would cost more than packing does."""

import asyncio
import logging
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any
from urllib.parse import parse_qs

import orjson

from daypack.builder.issuing import issue
from daypack.builder.options import Options, checked_user, options_from
from daypack.builder.problems import Refusal, Response, problem_response
from daypack.builder.published import Published
from daypack.projections.backend import Backend, Snapshot
from daypack.projections.entry import Gate
from daypack.projections.errors import BadRequest, DaypackError, Unavailable
from daypack.projections.event_files import json_records
from daypack.projections.spec import Spec

MAX_BODY_BYTES = 32 << 20

_JSON = ("content-type", "application/json")
_USERS = "/v1/users/"
_PACKET = "/packet"
_INLINE_BYTES = 32 << 10
"""A larger body is checked on another thread, so that reads go on."""

logger = logging.getLogger("daypack")


class Routes:
    def __init__(self, spec: Spec, backend: Backend, wait_s: float, tokenizers: Sequence[str] = ()) -> None:
        self._spec = spec
        self._backend = backend
        self._wait_s = wait_s
        self._tokenizers = tokenizers

    async def __rsgi__(self, scope: Any, protocol: Any) -> None:
        try:
            response = await self._route(scope, protocol)
        except DaypackError as error:
            response = problem_response(error)
        except Exception:
            logger.exception("A request failed.")
            response = problem_response(Refusal(500, "The request failed. The server's log has the cause."))
        protocol.write_bytes(*response)

    async def _route(self, scope: Any, protocol: Any) -> Response:
        path: str = scope.path
        # The path comes decoded, and a user's id may hold slashes, so it is read from both ends.
        if path.startswith(_USERS) and path.endswith(_PACKET):
            if _method(scope, "GET", "HEAD", "POST") == "POST":
                options = options_from(_query(scope.query_string) | _json_object(await _body(scope, protocol)))
            else:
                options = _query_options(scope.query_string)
            return await self._packet(path[len(_USERS) : -len(_PACKET)], options)
        if path == "/v1/events":
            _method(scope, "POST")
            return await self._publish(await _body(scope, protocol))
        if path in ("/healthz", "/readyz"):
            _method(scope, "GET", "HEAD")
            if path == "/readyz" and not self._backend.ready():
                raise Unavailable("The views have not caught up with the log yet.")
            return 200, [_JSON], b'{"status":"ok"}'
        raise Refusal(404, "There is no such route. Packets are at /v1/users/{user}/packet.")

    async def _packet(self, user: str, options: Options) -> Response:
        key = checked_user(user)
        found = self._backend.read(key, options.after, self._wait_s)
        snapshot = found if isinstance(found, Snapshot) else await asyncio.wrap_future(found)
        arguments = self._spec, self._backend.log_id, key, snapshot, options, self._tokenizers
        if (options.unit or self._spec.unit) == "tokens":  # Loading a tokenizer, or counting whole, is slow.
            packet = await asyncio.to_thread(issue, *arguments)
        else:
            packet = issue(*arguments)
        headers = [
            _JSON,
            ("cache-control", "no-store"),
            ("daypack-size", str(packet.size)),
            ("daypack-receipt", packet.receipt),
            ("daypack-staleness", f"{packet.stale_s:.3f}"),
        ]
        return 200, headers, packet.body

    async def _publish(self, body: bytes) -> Response:
        gate = Gate(self._spec)
        admitted = gate.admit(json_records(BytesIO(body)))
        entries = list(admitted) if len(body) < _INLINE_BYTES else await asyncio.to_thread(list, admitted)
        if not entries and not body.strip():
            raise BadRequest("The body is empty. Send one event, an array of events or JSON Lines.")
        appended = await asyncio.wrap_future(self._backend.append(entries))
        return 202, [_JSON], orjson.dumps(Published.of(gate, appended).to_json())


def _method(scope: Any, *allowed: str) -> str:
    method: str = scope.method
    if method not in allowed:
        raise Refusal(405, f"This route takes {' or '.join(allowed)}.", ("allow", ", ".join(allowed)))
    return method


async def _body(scope: Any, protocol: Any) -> bytes:
    too_large = Refusal(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Send it in parts.")
    if (length := scope.headers.get("content-length")) is not None:
        if int(length) > MAX_BODY_BYTES:
            raise too_large
        return bytes(await protocol.read())
    body = bytearray()
    async for chunk in protocol.reader():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _query(query: str) -> dict[str, Any]:
    given = parse_qs(query, keep_blank_values=True)
    if repeated := [name for name, values in given.items() if len(values) > 1 and name != "limit"]:
        raise BadRequest(f"{repeated[0][:60]}: is given more than once")
    return {name: ",".join(values) for name, values in given.items()}


@lru_cache(256)
def _query_options(query: str) -> Options:
    return options_from(_query(query))


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        given = orjson.loads(body.strip() or b"{}")
    except ValueError as error:
        raise BadRequest(f"The body is not valid UTF-8 JSON ({error}).") from None
    if not isinstance(given, dict):
        raise BadRequest('The body must be a JSON object of options, such as {"budget": 8000}.')
    return given
