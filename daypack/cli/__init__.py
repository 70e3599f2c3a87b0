"""The `daypack` command. Each subcommand imports what it needs when it runs, so that start-up is quick."""

from typing import Any

import click

from daypack.cli.administration import erase, replay, retire, status
from daypack.cli.check import check
from daypack.cli.dead import dead
from daypack.cli.demo import demo
from daypack.cli.export import export
from daypack.cli.margins import diff, margins
from daypack.cli.mcp import mcp
from daypack.cli.packet import explain, packet
from daypack.cli.publish import publish
from daypack.cli.services import serve, worker


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            from daypack.projections.errors import BadEvents, DaypackError

            if isinstance(error, BadEvents):
                raise click.ClickException(f"Nothing was stored, because of:\n{error}") from None
            if isinstance(error, DaypackError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(
    cls=_Commands,
    commands=[
        demo,
        serve,
        worker,
        mcp,
        publish,
        packet,
        check,
        status,
        replay,
        retire,
        erase,
        export,
        explain,
        margins,
        diff,
        dead,
    ],
)
@click.version_option(package_name="daypack")
def main() -> None:
    """Per-user context for LLM products that is certain to fit, and says what is missing."""
