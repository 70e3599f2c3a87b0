"""Runs the MCP tools over stdio, or over streamable HTTP."""

import asyncio
from typing import Any

import jwt
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import AnyHttpUrl

from daypack.builder.http.limits import MAX_PAUSE_S
from daypack.builder.http.problems import Refusal, problem_response
from daypack.builder.http.request import App, Receive, Request, Scope, Send, refuse_compression
from daypack.builder.http.server import serve
from daypack.builder.mcp.tools import Tools
from daypack.projections.errors import BadRequest, DaypackError
from daypack.projections.ingest.unreadable import why_compressed

AUDIENCE = "daypack"
MIN_SECRET_CHARS = 32


def serve_stdio(tools: Tools, user: str) -> None:
    """Serves the MCP tools for one user over standard input and output, until the client closes the input."""
    server = tools.server(lambda _: user)

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())


async def serve_http(app: Any, address: str, port: int) -> None:
    async with app.router.lifespan_context(app):
        await serve(_refusing_compression(app), address, port)


def _refusing_compression(app: App) -> App:
    """Wraps `app` to refuse a compressed body with a clear error. The MCP SDK would give only a parse error."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await app(scope, receive, send)
        try:
            refuse_compression(Request(scope, receive))
            async with asyncio.timeout(MAX_PAUSE_S):
                unread = [await receive()]
            if cause := why_compressed(unread[0].get("body", b"")):
                raise BadRequest(f"The body is {cause}.")
        except (DaypackError, TimeoutError) as error:
            refusal = error if isinstance(error, DaypackError) else Refusal(408, f"No body came in {MAX_PAUSE_S} s.")
            status, headers, body = problem_response(refusal)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            return await send({"type": "http.response.body", "body": body})

        async def receive_all() -> dict[str, Any]:
            return unread.pop() if unread else await receive()

        await app(scope, receive_all, send)

    return checked


def app_for_one_user(tools: Tools, user: str, address: str) -> Any:
    """Returns an ASGI app for one fixed user. It asks for no token, so it is for loopback, and refuses web pages."""
    hosts = [f"{host}:*" for host in ("localhost", f"[{address}]" if ":" in address else address)]
    guard = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[])
    return tools.server(lambda _: user).streamable_http_app(
        stateless_http=True, json_response=True, transport_security=guard
    )


def app_for_credentials(tools: Tools, secret: str) -> Any:
    """Returns an ASGI app for any user. Callers send a JSON Web Token signed with `secret`, whose `sub` is the user."""
    if len(secret) < MIN_SECRET_CHARS:
        raise BadRequest(f"mcp-secret: must have at least {MIN_SECRET_CHARS} characters, or it could be guessed")
    return tools.server(lambda context: context.request.user.access_token.subject).streamable_http_app(
        stateless_http=True,
        json_response=True,
        transport_security=TransportSecuritySettings(validate_host=False, allowed_origins=[]),
        # The SDK requires an issuer, but never shows or calls it while `resource_server_url` is None.
        auth=AuthSettings(issuer_url=AnyHttpUrl("http://localhost"), resource_server_url=None),
        token_verifier=_Verifier(secret),
    )


class _Verifier:
    def __init__(self, secret: str) -> None:
        try:
            self._key = jwt.Key.load(secret, "HS256")
        except jwt.InvalidKeyError:
            raise BadRequest("mcp-secret: looks like a key or a certificate. Give random text") from None

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = jwt.decode(token, self._key, ["HS256"], audience=AUDIENCE, options={"require": ["exp", "sub"]})
        except jwt.InvalidTokenError:
            return None
        return AccessToken(token=token, client_id=claims["sub"], scopes=[], subject=claims["sub"])
