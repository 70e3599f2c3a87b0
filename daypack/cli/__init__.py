"""The `daypack` command. Each subcommand imports what it needs when it runs, so that start-up is quick."""

import os
from typing import Any

import click

from daypack.cli.commands.administration import erase, replay, retire, status
from daypack.cli.commands.check import check
from daypack.cli.commands.dead import dead
from daypack.cli.commands.demo import demo
from daypack.cli.commands.events import events
from daypack.cli.commands.export import export
from daypack.cli.commands.margins import diff, margins
from daypack.cli.commands.mcp import mcp
from daypack.cli.commands.packet import explain, packet
from daypack.cli.commands.publish import publish
from daypack.cli.commands.services import serve, worker
from daypack.cli.output.reports import warn
from daypack.projections.errors import BadEvents, DaypackError, suggestion

_IN_ORDER_OF_USE = [demo, check, publish, packet, serve, worker, mcp, explain, events, margins, dead]
_IN_ORDER_OF_USE += [diff, status, replay, retire, export, erase]
_PREFIX = "DAYPACK_"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            flag = error.option_name
            if any(flag in option.opts for command in _IN_ORDER_OF_USE for option in command.params):
                raise click.UsageError(f"{flag} goes after the command: daypack COMMAND {flag} ...", ctx) from None
            raise

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}.{suggestion(cmd_name, self.commands)}")
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.MissingParameter as error:
            if error.param and error.param.name == "spec":
                advice = "Add --spec FILE.py, or --spec study for a bundled one, or set DAYPACK_SPEC."
                raise click.UsageError(f"Which spec? {advice}", error.ctx) from None
            raise
        except BadEvents as error:
            raise click.ClickException(f"Nothing was stored, because of:\n{error}") from None
        except Exception as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # Python 3.11 wraps a Ctrl-C during class creation.
                raise click.Abort from None
            if isinstance(error, DaypackError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=_Commands, commands=_IN_ORDER_OF_USE, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="daypack")
def main() -> None:
    """Per-user context for LLM products that is certain to fit, and says what is missing."""
    _warn_of_misspelt_variables()


def _warn_of_misspelt_variables() -> None:
    """Warns of misspelt DAYPACK_* variables. With a typo in DAYPACK_KAFKA, a service would silently run embedded."""
    known = {str(option.envvar).removeprefix(_PREFIX) for command in _IN_ORDER_OF_USE for option in command.params}
    for name in {name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)} - known:
        from difflib import get_close_matches

        for meant in get_close_matches(name, known, 1, 0.75):
            warn(f"{_PREFIX}{name} is not a setting. Did you mean {_PREFIX}{meant}?")
