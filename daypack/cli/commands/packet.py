"""`daypack packet` and `daypack explain`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import click

from daypack.builder.fitting.declared_options import Option, Use, options_for
from daypack.cli.existing_log import open_existing
from daypack.cli.output.progress import catch_up, stages
from daypack.cli.output.reports import echo_json, json_flag
from daypack.cli.settings import Decorator, command, stacked

if TYPE_CHECKING:
    from daypack.pack import Daypack

_FIRST_IN_HELP = ("budget", "unit", "tokenizer", "name", "now")


def option_flags(use: Use) -> Decorator:
    options = options_for(use)
    names = sorted(options, key=lambda name: name not in _FIRST_IN_HELP)
    return stacked(*(_flag(name, options[name]) for name in names))


def _flag(name: str, option: Option) -> Decorator:
    kind = click.File("rb") if "query" in option.not_in else option.flag_type
    flag = "--" + name.replace("_", "-")
    return click.option(flag, type=kind, metavar=option.metavar, multiple=option.repeatable, help=option.help)


def pop_options(given: dict[str, Any], use: Use) -> dict[str, Any]:
    """Removes the packet options from a command's arguments, and returns those that were given."""
    return {
        name: _read_json(value, name) if "query" in option.not_in else value
        for name, option in options_for(use).items()
        if (value := given.pop(name)) not in (None, ())
    }


_request_flags = stacked(
    click.argument("user"),
    option_flags("packet"),
    click.option(
        "--receipt", help="Rebuild the packet that was served with this Daypack-Receipt. Give its inputs too."
    ),
    click.option(
        "--at", metavar="TIME", help="Use only the events dated up to this time, which is also the default --now."
    ),
)


@command()
@_request_flags
def packet(user: str, **given: Any) -> None:
    """Print a user's packet.

    Nothing else goes to standard output.
    """
    with _request(given, waits=True) as (pack, options):
        body = pack.packet(user, **options).body
    # A newline would put the output over the budget, so only a terminal gets one.
    click.echo(body, nl=click.get_text_stream("stdout").isatty())


@command()
@_request_flags
@json_flag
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
    options = pop_options(given, "packet") | {"receipt": given.pop("receipt"), "at": given.pop("at")}
    with open_existing(given, waits=waits) as pack:
        if options["receipt"] is not None or options["at"] is not None:
            with stages("Reading the log") as (progress,):
                yield pack, options | {"progress": progress}
        else:
            catch_up(pack, options.get("after"))
            yield pack, options


def _read_json(file: IO[bytes], option: str) -> Any:
    from daypack.projections.ingest.unreadable import why_not_json

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    raw = file.read()
    try:
        return json.loads(raw, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(why_not_json(raw, error), param_hint=f"--{option}") from None
