"""Runs an ASGI application on Granian, in this process."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from daypack.builder.http.connections import Peer, close_idle_connections, raise_open_file_limit
from daypack.builder.http.request import App, Receive, Scope, Send
from daypack.projections.errors import BadRequest

_GRACE_S = 2
_DRAIN_S = 25
"""How long shutdown waits for requests: more than a Kafka write can take, and under the 30 s orchestrators allow."""

logger = logging.getLogger("daypack")


def free_address(host: str, port: int) -> str:
    """Returns the host's IP address. Raises `BadRequest` if the port is in use, as Granian would silently share it."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise _cannot_listen(host, port, error) from None
    return str(address[0])


def reserve_port(address: str, port: int) -> socket.socket:
    """Returns a socket that holds the port until the server's processes listen, so no other service can share it."""
    held = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    try:
        held.bind((address, port))
    except OSError as error:
        raise _cannot_listen(address, port, error) from None
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    return held


def _cannot_listen(host: str, port: int, error: OSError) -> BadRequest:
    return BadRequest(f"Cannot listen on {host}:{port}: {error.strerror}.")


async def serve(app: App, address: str, port: int, end_waits: Callable[[], None] = lambda: None) -> None:
    """Serves until it is cancelled, and then finishes the requests in flight.

    Requests that wait for the views could delay shutdown, so after a grace period `end_waits` is called to fail them.
    """
    in_flight: dict[int, Scope] = {}

    async def tracked(scope: Scope, receive: Receive, send: Send) -> None:
        in_flight[id(scope)] = scope
        try:
            await app(scope, receive, send)
        finally:
            del in_flight[id(scope)]

    def busy_peers() -> set[Peer]:
        return {(scope["client"][0], int(scope["client"][1])) for scope in in_flight.values()}

    raise_open_file_limit()
    # Use ASGI: Granian's own interface, RSGI, decodes paths with loss, so two users' ids could become the same.
    server = Server(
        tracked,
        address=address,
        port=port,
        interface=Interfaces.ASGINL,
        backlog=2048,
        websockets=False,
        log_enabled=False,
    )
    logger.info("Serving on http://%s:%d", address, port)
    serving = asyncio.create_task(server.serve())
    closing_idle = asyncio.create_task(close_idle_connections(port, busy_peers))
    try:
        await asyncio.shield(serving)
    finally:
        closing_idle.cancel()
        logger.info("Stopping, once the requests in flight are answered.")
        server.stop()  # type: ignore[no-untyped-call]
        await asyncio.wait([serving], timeout=_GRACE_S)
        end_waits()
        # Wait on `in_flight`, not on Granian, which would also wait for a client that never finishes its headers.
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_S - _GRACE_S):
                while in_flight:
                    await asyncio.sleep(0.05)
        await asyncio.wait([serving], timeout=_GRACE_S)  # For the last answers to be written.
