"""The routes that builders and workers both have."""

import asyncio
from collections.abc import Callable

from prometheus_client import CollectorRegistry, generate_latest

from daypack.builder.problems import JSON, Response
from daypack.builder.request import Request
from daypack.builder.routing import Route
from daypack.projections.errors import Unavailable

_OK = b'{"status":"ok"}'
_METRICS = (b"content-type", b"text/plain; version=0.0.4; charset=utf-8")


def probe_routes(registry: CollectorRegistry, is_ready: Callable[[], bool], why_not: str) -> list[Route]:
    async def get_health(_: Request) -> Response:
        return 200, [JSON], _OK

    async def get_readiness(_: Request) -> Response:
        if not is_ready():
            raise Unavailable(why_not)
        return 200, [JSON], _OK

    async def get_metrics(_: Request) -> Response:
        return 200, [_METRICS], await asyncio.to_thread(generate_latest, registry)

    return [
        Route("GET", "/healthz", "nothing", get_health),
        Route("GET", "/readyz", "nothing", get_readiness),
        Route("GET", "/metrics", "any", get_metrics),
    ]
