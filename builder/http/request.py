"""An HTTP request, and the strict decoding of its path, query and headers."""

import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote_to_bytes

from daypack.builder.fitting.declared_options import options_for
from daypack.builder.http.problems import Refusal
from daypack.projections.errors import BadRequest, quoted

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
"""An ASGI application."""

_REPEATABLE = {name for name, option in options_for("query").items() if option.repeatable}
_STRAY_PERCENT = re.compile(rb"%(?![0-9A-Fa-f]{2})")
_COMPRESSION = re.compile(rb"\b(gzip|deflate|br|zstd|compress|bzip2|xz|lz4|snappy)\b", re.IGNORECASE)


class Request:
    __slots__ = ("header_list", "headers", "query", "receive")

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.header_list: list[tuple[bytes, bytes]] = scope["headers"]
        self.headers = dict(self.header_list)
        self.query: bytes = scope["query_string"]
        self.receive = receive


def refuse_compression(request: Request) -> None:
    """Refuses a compressed body. Other values of Content-Encoding pass, as some clients put the charset there."""
    if (encoding := request.headers.get(b"content-encoding")) and (found := _COMPRESSION.search(encoding)):
        cause = f"The body is compressed with {found[1].decode()}. Send it uncompressed, with no Content-Encoding."
        raise Refusal(415, cause, (b"accept-encoding", b"identity"))


def decoded(name: str, raw: bytes) -> str:
    """Decodes percent-encoded UTF-8. Bad input raises `BadRequest`, as repairing it could make two ids the same."""
    try:
        if b"%" not in raw:
            return raw.decode()
        if not _STRAY_PERCENT.search(raw):
            return unquote_to_bytes(raw).decode()
    except UnicodeError:
        pass
    raise BadRequest(f"{name}: must be percent-encoded UTF-8, with % as %25, got {quoted(raw.decode('latin-1'))}")


def query_values(query: bytes) -> dict[str, str]:
    """Parses a query string. The values of a repeatable option, such as `limit`, are joined with commas."""
    given: dict[str, list[str]] = {}
    for pair in filter(None, query.replace(b"+", b" ").split(b"&")):
        raw_name, _, value = pair.partition(b"=")
        name = decoded("query", raw_name)
        if name in given and name not in _REPEATABLE:
            raise BadRequest(f"{name[:60]}: is given more than once")
        given.setdefault(name, []).append(decoded(name[:60], value))
    return {name: ",".join(values) for name, values in given.items()}
