"""`daypack packet` and `daypack explain`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import click

from daypack.cli.existing_log import opened_to_read
from daypack.cli.output.progress import catch_up, stages
from daypack.cli.output.reports import echo_json, json_flag
from daypack.cli.settings import CommandFunction, WithSettings, with_settings

if TYPE_CHECKING:
    from daypack.pack import Daypack

_SHAPING: dict[str, dict[str, Any]] = {
    "budget": {"type": int, "help": "The most that the packet may measure.  [default: the spec's]"},
    "unit": {"metavar": "UNIT", "help": "chars, bytes or tokens.  [default: the spec's]"},
    "tokenizer": {"help": "One that the spec or --tokenizers allows.  [default: the spec's first]"},
    "name": {"help": "Which of the spec's packets."},
    "now": {"metavar": "TIME", "help": "The clock for windows, such as 2026-08-22T09:30:00Z."},
    "reserve": {"type": int, "help": "Room to keep free, out of the budget."},
    "limit": {"multiple": True, "metavar": "SECTION:N", "help": "Fewer items of a section. May be repeated."},
}
_ONE_REQUEST: dict[str, dict[str, Any]] = _SHAPING | {
    "after": {"metavar": "POSITION", "help": "Wait until this position is visible."},
    "inputs": {"type": click.File("rb"), "help": 'A file, or -, of request-time sections: {"citations": [...]}.'},
    "receipt": {"help": "Rebuild the packet that was served with this Daypack-Receipt. Give its inputs too."},
    "at": {"metavar": "TIME", "help": "Use only the events dated up to this time, which is also the default --now."},
}


def with_flags(flags: dict[str, dict[str, Any]] = _SHAPING) -> Callable[[CommandFunction], CommandFunction]:
    def decorate(command: CommandFunction) -> CommandFunction:
        for name in reversed(flags):
            command = click.option(f"--{name}", **flags[name])(command)
        return command

    return decorate


def take_flags(given: dict[str, Any], flags: dict[str, dict[str, Any]] = _SHAPING) -> dict[str, Any]:
    """Takes out those that were given, and leaves the settings."""
    return {name: value for name in flags if (value := given.pop(name)) not in (None, ())}


@click.command(cls=WithSettings)
@click.argument("user")
@with_flags(_ONE_REQUEST)
@with_settings()
def packet(user: str, **given: Any) -> None:
    """Print a user's packet.

    Nothing else goes to standard output.
    """
    with _request(given, waits=True) as (pack, options):
        body = pack.packet(user, **options).body
    # A newline would put the output over the budget, so only a terminal gets one.
    click.echo(body, nl=click.get_text_stream("stdout").isatty())


@click.command(cls=WithSettings)
@click.argument("user")
@with_flags(_ONE_REQUEST)
@json_flag
@with_settings()
def explain(user: str, as_json: bool, **given: Any) -> None:
    """Show how a user's packet was fitted to its budget.

    It gives each section's size, and what each step of the ladder saved.
    """
    from daypack.cli.output.fitting import show_explanation

    with _request(given) as (pack, options):
        explanation = pack.explain(user, **options)
    if as_json:
        echo_json(explanation.to_json())
    else:
        show_explanation(user, explanation)
        click.echo("Missing, but not cut? `daypack events` shows what each event did.")


@contextmanager
def _request(given: dict[str, Any], waits: bool = False) -> Iterator[tuple["Daypack", dict[str, Any]]]:
    options = take_flags(given, _ONE_REQUEST)
    if "inputs" in options:
        options["inputs"] = _json_in(options["inputs"])
    with opened_to_read(given, waits=waits) as pack:
        if "receipt" in options or "at" in options:
            with stages("Reading the log") as (progress,):
                yield pack, options | {"progress": progress}
        else:
            catch_up(pack, options.get("after"))
            yield pack, options


def _json_in(file: IO[bytes]) -> Any:
    from daypack.projections.ingest.unreadable import why_not_json

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    raw = file.read()
    try:
        return json.loads(raw, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(why_not_json(raw, error), param_hint="--inputs") from None
