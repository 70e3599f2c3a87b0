"""Routes each request: checks access, and calls the handler. A web framework would take longer than packing does."""

import logging
import re
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter

from daypack.builder.http.auth import Guard
from daypack.builder.http.problems import Refusal, problem_response
from daypack.builder.http.request import Receive, Request, Scope, Send, decoded, refuse_compression
from daypack.builder.http.routes import Handler, Route
from daypack.projections.errors import DaypackError

logger = logging.getLogger("daypack")


class Router:
    """The ASGI application that sends requests to handlers. Routes are tried in order, so list the busiest first."""

    def __init__(self, routes: Iterable[tuple[Route, Handler]], guard: Guard, registry: CollectorRegistry) -> None:
        self._guard = guard
        by_path: dict[str, dict[str, tuple[Route, Handler]]] = {}
        for route, handler in routes:
            methods = ("GET", "HEAD") if route.method == "GET" else (route.method,)
            by_path.setdefault(route.path, {}).update(dict.fromkeys(methods, (route, handler)))
        self._paths = [(_pattern(path).fullmatch, methods) for path, methods in by_path.items()]
        requests = Counter("daypack_requests", "Answered requests.", ["route", "status"], registry=registry)
        self._requests = cache(requests.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = "none"
        try:
            (route, handler), segments = self._find(scope["method"], scope["raw_path"])
            name, request = handler.__name__, Request(scope, receive)
            self._guard(request, route.need)
            if route.method == "POST":
                refuse_compression(request)
            named = {key: decoded(key, raw) for key, raw in segments.items()}
            status, headers, body = await handler(request, **named)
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

    def _find(self, method: str, path: bytes) -> tuple[tuple[Route, Handler], dict[str, bytes]]:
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
