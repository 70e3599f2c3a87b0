"""A builder's HTTP service, and its routes for packets, publishing and erasure."""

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
from daypack.builder.http.auth import Guard, TokenGuard
from daypack.builder.http.bodies import events_in, options_in
from daypack.builder.http.context import ServiceContext
from daypack.builder.http.health import Probes, ProcessGroup
from daypack.builder.http.inspector.routes import Inspector
from daypack.builder.http.inspector.schemas import inspector_schemas
from daypack.builder.http.inspector.static_files import StaticFiles
from daypack.builder.http.limits import MAX_BODY_BYTES, MAX_OPTIONS_BYTES, OPTIONS_WEIGHT
from daypack.builder.http.metrics import BuilderMetrics
from daypack.builder.http.openapi import header, json_content, openapi, option_parameters, responses
from daypack.builder.http.problems import JSON, NO_STORE, Refusal, Response
from daypack.builder.http.publish import Publisher
from daypack.builder.http.request import Request, query_values
from daypack.builder.http.router import Router
from daypack.builder.http.routes import Route, routes_of
from daypack.builder.http.schemas import ATTRIBUTES, COUNT, TEXT, one_of, ref
from daypack.builder.packets.issue import issue
from daypack.builder.packets.pages import page
from daypack.builder.sheets import Sheets
from daypack.projections.errors import BadRequest, FloorError, quoted
from daypack.projections.ingest.validate import Placed
from daypack.projections.user_functions.thread_pool import SpecThreads

_NOT_READY = "The views have not caught up with the log yet. If that lasts, the builder's log says why."

_PROBLEMS = (404, 422, 500, 503)
_MEASURES = {
    "Daypack-Size": header(COUNT, "The body's size, in the unit asked for."),
    "Daypack-Unit": header(TEXT, "That unit."),
    "Daypack-Margin": header(COUNT, "How much of the budget, less the reserve, is unused."),
    "Daypack-Staleness": header({"type": "number"}, "Events older than this many seconds have counted."),
}
_RECEIPT = {"Daypack-Receipt": header(TEXT, "What is needed to build these bytes again.")}
_PACKET = responses("The packet.", json_content("Packet"), *_PROBLEMS, headers=_MEASURES | _RECEIPT)
_PUBLISHED = responses("The events are durable.", json_content("Published"), *_PROBLEMS, status=202)
_FILE = {"schema": TEXT | {"format": "binary"}}
_CLOUDEVENT = {"schema": ref("Event")}
_EVENTS = json_content("Events") | {"application/x-ndjson": _FILE, "application/cloudevents+json": _CLOUDEVENT}
_RECORDS = json_content({"type": ["object", "array"], "items": {"type": "object"}})
_SOURCE_OPTIONS = {
    "user": (ATTRIBUTES["subject"], "The user, where the records name none."),
    "timezone": (TEXT, "An IANA time zone, for times that name none."),
    "date_order": (one_of(["dmy", "mdy", "ymd"]), "For dates such as 1/2/26."),
    "whole_days": (TEXT, "The days that an export has whole: FIRST..LAST, or none."),
}

logger = logging.getLogger("daypack")


class Service:
    def __init__(
        self,
        context: ServiceContext,
        guard: Guard,
        read_source: Callable[..., Placed],
        group: ProcessGroup | None = None,
    ) -> None:
        """Sets up the routes. `read_source(file, source_name, **options)` turns an uploaded file into events."""
        spec, backend = context.spec, context.backend
        self._context = context
        self._sheets = Sheets(spec, context.tokenizers)
        self._read_source = read_source
        self._publisher = Publisher(context)
        self._erase_thread = ThreadPoolExecutor(1, "daypack-erase")
        self._page_threads = SpecThreads(2, "daypack-page")
        self._metrics = BuilderMetrics(spec, backend, lambda: len(context.waiting), lambda: context.bodies.held_bytes)
        probes = Probes(self._metrics.registry, backend.ready, _NOT_READY, group)
        routes = routes_of(self, probes, Inspector(context), StaticFiles())
        self.router = Router(routes, guard, self._metrics.registry)
        has_tokens = isinstance(guard, TokenGuard)
        self._openapi = cache(lambda: orjson.dumps(openapi(spec, routes, inspector_schemas(), has_tokens)))

    @Route("GET", "/v1/users/{user}/packet", "read", _PACKET, parameters=lambda spec: option_parameters(spec, "query"))
    async def get_packet(self, request: Request, user: str) -> Response:
        """Get a user's packet."""
        asked_ns = time.perf_counter_ns()
        await asyncio.sleep(0)  # Yielding lets concurrent reads share one check of the log's end.
        return await self._packet(checked_user(user), _query_options(request.query), 0, asked_ns)

    @Route(
        "POST", "/v1/users/{user}/packet", "read", _PACKET, body=lambda _: {"content": json_content("PacketOptions")}
    )
    async def build_packet(self, request: Request, user: str) -> Response:
        """Get a user's packet, with inputs."""
        key, query = checked_user(user), query_values(request.query)

        async def answer(body: bytes) -> Response:
            options = await self._context.bodies.work(len(body), lambda: options_from(query | options_in(body)))
            return await self._packet(key, options, len(body))

        return await self._context.bodies.handle(request, MAX_OPTIONS_BYTES, answer, OPTIONS_WEIGHT)

    async def _packet(self, user: bytes, options: Options, size: int = 0, asked_ns: int = 0) -> Response:
        context = self._context
        snapshot = await context.read_snapshot(user, options.after, self._sheets.reader(options), asked_ns)
        arguments = context.spec, context.backend.log_id, user, snapshot, options, context.tokenizers
        # Tokens are counted in a thread: loading a tokenizer is slow, and so is tokenizing a whole packet.
        is_slow = (options.unit or context.spec.unit) == "tokens"
        try:
            if snapshot.from_sheet:  # A sheet calls no function of the spec, so it is safe on the event loop.
                packet = issue(*arguments)
            else:
                packet = await context.bodies.work(size, issue, *arguments, slow=is_slow)
        except FloorError:
            self._metrics.floor_errors.inc()
            raise
        self._metrics.count_packet(packet)
        return _response(packet)

    @Route(
        "GET",
        "/v1/users/{user}/sections/{section}",
        "read",
        responses("The page.", json_content("Page"), *_PROBLEMS, headers=_MEASURES),
        parameters=lambda spec: {
            "section": (one_of(each.name for each in spec.sections if each.name not in spec.inputs), "A section."),
            "offset": (COUNT, "The items to skip. By default, those that the packet shows."),
            **option_parameters(spec, "page"),
        },
    )
    async def get_section(self, request: Request, user: str, section: str) -> Response:
        """Get what a packet left out of one section, a page at a time."""
        key, asked = checked_user(user), page_request_from(query_values(request.query))
        context = self._context
        snapshot = await context.read_snapshot(key, asked.after)
        arguments = context.spec, section, snapshot, context.operations, key, asked, context.tokenizers
        return _response(await context.waiting.result(self._page_threads.submit(page, *arguments)))

    @Route("POST", "/v1/events", "publish", _PUBLISHED, body=lambda _: {"required": True, "content": _EVENTS})
    async def publish_events(self, request: Request) -> Response:
        """Publish one event, an array or JSON Lines.

        With ce- headers, the body is the data of one event in CloudEvents' binary mode.
        """
        return await self._publish(request, lambda body: events_in(request, body, self._context.spec))

    @Route(
        "POST",
        "/v1/sources/{name}",
        "publish",
        _PUBLISHED,
        parameters=lambda spec: {"name": (one_of(spec.sources), "A source."), **_SOURCE_OPTIONS},
        body=lambda _: {"required": True, "content": {"application/octet-stream": _FILE} | _RECORDS},
    )
    async def publish_source(self, request: Request, name: str) -> Response:
        """Publish a file or records of a foreign format."""
        if name not in self._context.spec.sources:
            known = ", ".join(self._context.spec.sources) or "none"
            raise Refusal(404, f"The spec has no source {quoted(name)}. Choose from: {known}.")
        options = only(query_values(request.query), *_SOURCE_OPTIONS)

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

        return await self._context.bodies.handle(request, MAX_BODY_BYTES, answer)

    @Route(
        "DELETE",
        "/v1/users/{user}",
        "admin",
        responses("By the deadline, the data has left the disks.", json_content("Erased"), *_PROBLEMS),
    )
    async def erase_user(self, request: Request, user: str) -> Response:
        """Erase a user."""
        only(query_values(request.query))  # Refuse all options: ignoring one such as dry_run would erase the user.
        erasing = self._erase_thread.submit(self._context.operations.erase, checked_user(user))
        erased = await self._context.waiting.result(erasing)
        logger.info("Erased a user, with %d records.", erased.records)
        return 200, [JSON], orjson.dumps(erased.to_json())

    @Route("GET", "/openapi.json", "nothing", responses("The document.", json_content({"type": "object"})))
    async def get_openapi(self, _: Request) -> Response:
        """Get this document."""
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
