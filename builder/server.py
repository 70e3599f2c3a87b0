"""Runs the routes on Granian, in this process."""

import asyncio
import logging
import socket

from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from daypack.builder.http import Routes
from daypack.projections.errors import BadRequest

_DRAIN_S = 12

logger = logging.getLogger("daypack")


def free_address(host: str, port: int) -> str:
    """Returns the host's address. Granian would silently share a port that another server listens on."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise BadRequest(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    return str(address[0])


async def serve(routes: Routes, address: str, port: int) -> None:
    """Serves until it is cancelled, and then finishes the requests that it has."""
    server = Server(routes, address=address, port=port, interface=Interfaces.RSGI, websockets=False, log_enabled=False)
    logger.info("Serving on http://%s:%d", address, port)
    serving = asyncio.create_task(server.serve())
    try:
        await asyncio.shield(serving)
    finally:
        server.stop()  # type: ignore[no-untyped-call]
        await asyncio.wait([serving], timeout=_DRAIN_S)
