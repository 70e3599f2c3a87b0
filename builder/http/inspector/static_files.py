"""Serves the inspector's files. They hold nothing of the spec or of any user, so they need no token."""

from functools import cache
from pathlib import Path

from daypack.builder.http.openapi import responses
from daypack.builder.http.problems import Refusal, Response
from daypack.builder.http.request import Request
from daypack.builder.http.routes import Route
from daypack.builder.http.schemas import TEXT, one_of

MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}

_CONTENT = {media_type: {"schema": TEXT} for media_type in MEDIA_TYPES.values()}
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # This makes the browser refuse to let a script insert any string as HTML.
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


class StaticFiles:
    @Route("GET", "/", "nothing", responses("The file.", _CONTENT))
    async def get_inspector(self, request: Request) -> Response:
        """Open the inspector."""
        return await self.get_inspector_file(request, "index.html")

    @Route(
        "GET",
        "/static/{name}",
        "nothing",
        responses("The file.", _CONTENT, 404, 422),
        parameters=lambda _: {"name": (one_of(files()), "The file.")},
    )
    async def get_inspector_file(self, _: Request, name: str) -> Response:
        """Get one of the inspector's files."""
        if name not in files():
            raise Refusal(404, "The inspector has no such file. Open it at /.")
        content_type = f"{MEDIA_TYPES[Path(name).suffix]}; charset=utf-8".encode()
        return 200, [(b"content-type", content_type), *_HEADERS], files()[name]
