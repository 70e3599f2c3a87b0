"""Runs the routes on Granian, in this process."""

import asyncio
import logging
import signal
import socket

from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from daypack.builder.http import Routes
from daypack.projections.errors import BadRequest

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
    """Serves until SIGTERM or SIGINT."""
    server = Server(routes, address=address, port=port, interface=Interfaces.RSGI, websockets=False, log_enabled=False)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, server.stop)
    logger.info("Serving on http://%s:%d", address, port)
    await server.serve()
