"""Finds a request's route, checks its access and answers it. A framework would cost more than packing does."""

import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from prometheus_client import CollectorRegistry, Counter

from daypack.builder.http.auth import Guard, Need
from daypack.builder.http.problems import Refusal, Response, problem_response
from daypack.builder.http.request import Receive, Request, Scope, Send, decoded, refuse_compression
from daypack.projections.errors import DaypackError

logger = logging.getLogger("daypack")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    """Each `{name}` is one segment, which the handler gets decoded, as a keyword argument."""
    need: Need
    handler: Callable[..., Awaitable[Response]]
    """Its name is the operation's in `openapi.py` and in metrics."""

    @cached_property
    def name(self) -> str:
        return self.handler.__name__


class Router:
    """An ASGI application. Paths are tried in the order of the routes, so the busiest goes first."""

    def __init__(self, routes: Sequence[Route], guard: Guard, registry: CollectorRegistry) -> None:
        self._guard = guard
        by_path: dict[str, dict[str, Route]] = {}
        for route in routes:
            methods = ("GET", "HEAD") if route.method == "GET" else (route.method,)
            by_path.setdefault(route.path, {}).update(dict.fromkeys(methods, route))
        self._paths = [(_pattern(path).fullmatch, methods) for path, methods in by_path.items()]
        requests = Counter("daypack_requests", "Answered requests.", ["route", "status"], registry=registry)
        self._requests = cache(requests.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = "none"
        try:
            route, segments = self._find(scope["method"], scope["raw_path"])
            name, request = route.name, Request(scope, receive)
            self._guard(request, route.need)
            if route.method == "POST":
                refuse_compression(request)
            named = {key: decoded(key, raw) for key, raw in segments.items()}
            status, headers, body = await route.handler(request, **named)
        except DaypackError as error:
            status, headers, body = problem_response(error)
        except Exception:
            logger.exception("A request failed.")
            failure = Refusal(500, "The request failed. The server's log has the cause.")
            status, headers, body = problem_response(failure)
        self._requests(name, status).inc()
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _find(self, method: str, path: bytes) -> tuple[Route, dict[str, bytes]]:
        for match, methods in self._paths:
            if found := match(path):
                if method not in methods:
                    allow = (b"allow", ", ".join(methods).encode())
                    raise Refusal(405, f"This route takes {' or '.join(methods)}.", allow)
                return methods[method], found.groupdict()
        raise Refusal(404, "There is no such route. A builder lists its own at /openapi.json. Write / in an id as %2F.")


def _pattern(path: str) -> re.Pattern[bytes]:
    segments = [f"(?P<{part[1:-1]}>[^/]*)" if part.startswith("{") else re.escape(part) for part in path.split("/")]
    return re.compile("/".join(segments).encode())
