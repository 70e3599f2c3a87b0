"""Serves the inspector's files. They hold nothing of the spec or of any user, so they need no token."""

from functools import cache
from pathlib import Path

from daypack.builder.http.problems import Refusal, Response
from daypack.builder.http.request import Request
from daypack.builder.http.router import Route

MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With this the browser refuses to take any string as markup.
    b"require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-cache"),
]


@cache
def files() -> dict[str, bytes]:
    paths = sorted(Path(__file__).with_name("static").iterdir())
    return {path.name: path.read_bytes() for path in paths if path.suffix in MEDIA_TYPES}


async def get_inspector(request: Request) -> Response:
    return await get_inspector_file(request, "index.html")


async def get_inspector_file(_: Request, name: str) -> Response:
    if name not in files():
        raise Refusal(404, "The inspector has no such file. Open it at /.")
    content_type = f"{MEDIA_TYPES[Path(name).suffix]}; charset=utf-8".encode()
    return 200, [(b"content-type", content_type), *_HEADERS], files()[name]


STATIC_ROUTES = [
    Route("GET", "/", "nothing", get_inspector),
    Route("GET", "/static/{name}", "nothing", get_inspector_file),
]
