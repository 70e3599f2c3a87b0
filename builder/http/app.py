"""A builder's routes. To add one, write its handler, list it in `routes` and describe it in `openapi.py`."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from io import BytesIO

import orjson

from daypack.builder.fitting.options import Options, checked_user, only, options_from, page_request_from
from daypack.builder.fitting.packet import Packet
from daypack.builder.http.auth import Guard, Tokens
from daypack.builder.http.bodies import events_in, options_in
from daypack.builder.http.context import ServiceContext
from daypack.builder.http.health import ProcessGroup, probe_routes
from daypack.builder.http.inspector.routes import Inspector
from daypack.builder.http.limits import (
    MAX_BODY_BYTES,
    MAX_OPTIONS_BYTES,
    OPTIONS_WEIGHT,
)
from daypack.builder.http.metrics import BuilderMetrics
from daypack.builder.http.openapi import openapi
from daypack.builder.http.problems import JSON, NO_STORE, Refusal, Response
from daypack.builder.http.publish import Publisher
from daypack.builder.http.request import Request, query_values
from daypack.builder.http.router import Route, Router
from daypack.builder.packets.issue import issue
from daypack.builder.packets.pages import page
from daypack.builder.sheets import Sheets
from daypack.projections.errors import BadRequest, FloorError, quoted
from daypack.projections.ingest.validate import Placed
from daypack.projections.user_functions.thread_pool import SpecThreads

_NOT_READY = "The views have not caught up with the log yet. If that lasts, the builder's log says why."

logger = logging.getLogger("daypack")


class Service:
    def __init__(
        self, shared: ServiceContext, guard: Guard, read_source: Callable[..., Placed], team: ProcessGroup | None = None
    ) -> None:
        """`read_source` takes a file and a source's name, with the query's options as keywords."""
        spec, backend = shared.spec, shared.backend
        self._shared = shared
        self._sheets = Sheets(spec, shared.tokenizers)
        self._read_source = read_source
        self._publisher = Publisher(shared)
        self._eraser = ThreadPoolExecutor(1, "daypack-erase")
        self._pager = SpecThreads(2, "daypack-page")
        self._metrics = BuilderMetrics(spec, backend, lambda: len(shared.waiting), lambda: shared.bodies.held_bytes)
        routes = [
            Route("GET", "/v1/users/{user}/packet", "read", self.get_packet),
            Route("POST", "/v1/users/{user}/packet", "read", self.build_packet),
            Route("GET", "/v1/users/{user}/sections/{section}", "read", self.get_section),
            Route("POST", "/v1/events", "publish", self.publish_events),
            Route("POST", "/v1/sources/{name}", "publish", self.publish_source),
            Route("DELETE", "/v1/users/{user}", "admin", self.erase_user),
            Route("GET", "/openapi.json", "nothing", self.get_openapi),
            *probe_routes(self._metrics.registry, backend.ready, _NOT_READY, team),
            *Inspector(shared).routes,
        ]
        self.router = Router(routes, guard, self._metrics.registry)
        self._openapi = cache(lambda: orjson.dumps(openapi(spec, routes, isinstance(guard, Tokens))))

    async def get_packet(self, request: Request, user: str) -> Response:
        asked_ns = time.perf_counter_ns()
        await asyncio.sleep(0)  # Reads that arrive together then share one look at the log.
        return await self._packet(checked_user(user), _query_options(request.query), 0, asked_ns)

    async def build_packet(self, request: Request, user: str) -> Response:
        key, query = checked_user(user), query_values(request.query)

        async def answer(body: bytes) -> Response:
            options = await self._shared.bodies.work(len(body), lambda: options_from(query | options_in(body)))
            return await self._packet(key, options, len(body))

        return await self._shared.bodies.handle(request, MAX_OPTIONS_BYTES, answer, OPTIONS_WEIGHT)

    async def _packet(self, user: bytes, options: Options, size: int = 0, asked_ns: int | None = None) -> Response:
        shared = self._shared
        snapshot = await shared.snapshot(user, options.after, self._sheets.reader(options), asked_ns)
        arguments = shared.spec, shared.backend.log_id, user, snapshot, options, shared.tokenizers
        # Loading a tokenizer, or counting whole, is slow.
        is_slow = (options.unit or shared.spec.unit) == "tokens"
        try:
            if snapshot.from_sheet:  # No function of the spec runs.
                packet = issue(*arguments)
            else:
                packet = await shared.bodies.work(size, issue, *arguments, slow=is_slow)
        except FloorError:
            self._metrics.floor_errors.inc()
            raise
        self._metrics.count_packet(packet)
        return _response(packet)

    async def get_section(self, request: Request, user: str, section: str) -> Response:
        key, asked = checked_user(user), page_request_from(query_values(request.query))
        shared = self._shared
        snapshot = await shared.snapshot(key, asked.after)
        arguments = shared.spec, section, snapshot, shared.operations, key, asked, shared.tokenizers
        return _response(await shared.waiting.result(self._pager.submit(page, *arguments)))

    async def publish_events(self, request: Request) -> Response:
        return await self._publish(request, lambda body: events_in(request, body, self._shared.spec))

    async def publish_source(self, request: Request, name: str) -> Response:
        if name not in self._shared.spec.sources:
            known = ", ".join(self._shared.spec.sources) or "none"
            raise Refusal(404, f"The spec has no source {quoted(name)}. Choose from: {known}.")
        options = only(query_values(request.query), "user", "timezone", "date_order", "whole_days")

        def events(body: bytes) -> Placed:
            if not body or body.isspace():
                raise BadRequest("The body is empty. Send the file, or its records as JSON.")
            return self._read_source(BytesIO(body), name, **{"user": None} | options)

        return await self._publish(request, events, slow=True)

    async def _publish(self, request: Request, events: Callable[[bytes], Placed], *, slow: bool = False) -> Response:
        async def answer(body: bytes) -> Response:
            published = await self._publisher.publish(body, events, slow)
            self._metrics.count_published(published)
            return 202, [JSON], orjson.dumps(published.to_json())

        return await self._shared.bodies.handle(request, MAX_BODY_BYTES, answer)

    async def erase_user(self, request: Request, user: str) -> Response:
        only(query_values(request.query))  # An option such as dry_run must not be ignored.
        erased = await self._shared.waiting.result(
            self._eraser.submit(self._shared.operations.erase, checked_user(user))
        )
        logger.info("Erased a user, with %d records.", erased.records)
        return 200, [JSON], orjson.dumps(erased.to_json())

    async def get_openapi(self, _: Request) -> Response:
        return 200, [JSON], await asyncio.to_thread(self._openapi)


def _response(packet: Packet) -> Response:
    headers = [
        JSON,
        NO_STORE,
        (b"daypack-size", b"%d" % packet.size),
        (b"daypack-unit", packet.unit.encode()),
        (b"daypack-margin", b"%d" % packet.margin),
        (b"daypack-staleness", b"%.3f" % packet.stale_s),
    ]
    if packet.receipt:
        headers.append((b"daypack-receipt", packet.receipt.encode()))
    return 200, headers, packet.body


@lru_cache(256)
def _query_options(query: bytes) -> Options:
    return options_from(query_values(query))
