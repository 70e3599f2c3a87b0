"""`daypack mcp`."""

import logging
import signal
from collections.abc import Sequence
from typing import Any

import click

from daypack.cli.commands.services import run_service
from daypack.cli.existing_log import open_existing
from daypack.cli.settings import command, open_pack, setting


@command()
@click.option("--user", help="The one user whose data the model sees.")
@setting("--mcp-secret", help="Over HTTP, take the user from each caller's token, which this secret signs.")
@click.option("--allow", multiple=True, metavar="TYPE", help="An event type that the model may publish. Repeatable.")
@click.option("--port", type=click.IntRange(1, 65535), help="Serve streamable HTTP at /mcp. Without it, stdio.")
@setting("--host", default="127.0.0.1", help="Any address but loopback needs --mcp-secret.")
def mcp(
    user: str | None, mcp_secret: str | None, allow: Sequence[str], port: int | None, host: str, **settings: Any
) -> None:
    """Run an MCP server, whose tools read one user's packet.

    The model never chooses the user.
    """
    from daypack.builder.fitting.options import checked_user
    from daypack.builder.http import server
    from daypack.builder.http.auth import is_loopback
    from daypack.instruction import INSTRUCTION

    try:
        from daypack.builder.mcp import server as mcp_server
        from daypack.builder.mcp.tools import Tools
    except ImportError as error:
        raise click.ClickException(f"MCP needs the package {error.name}. Install Daypack's extra 'mcp'.") from None

    secret = mcp_secret if port else None
    if (user is None) == (secret is None):
        raise click.UsageError("Give --user or, with --port, --mcp-secret, but not both.")
    if user is not None:
        checked_user(user)
        if port and not (host == "localhost" or is_loopback(host)):
            raise click.UsageError("With --user anyone who connects is that user, so it cannot listen beyond loopback.")
    with open_pack(settings, logging.INFO) if allow else open_existing(settings, logging.INFO, waits=True) as pack:
        tools = Tools(pack, allow, INSTRUCTION)
        if port is None:
            # The SDK's read of standard input cannot be cancelled. Exiting at once loses no acknowledged event.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            mcp_server.serve_stdio(tools, user or "")
            return
        app = mcp_server.app_for_credentials(tools, secret) if secret is not None else None
        address = server.free_address(host, port)
        app = app or mcp_server.app_for_one_user(tools, user or "", address)
        run_service(mcp_server.serve_http(app, address, port), pack.backend.failure)
