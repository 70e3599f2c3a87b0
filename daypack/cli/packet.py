"""`daypack packet`."""

import json
from typing import IO, Any

import click

from daypack.cli.shared import opened, wait_for_views, with_settings


@click.command()
@click.argument("user")
@click.option("--budget", type=int, help="The most that the packet may measure.  [default: the spec's]")
@click.option("--unit", metavar="UNIT", help="chars, bytes or tokens.  [default: the spec's]")
@click.option("--tokenizer", help="One that the spec or --tokenizers allows.  [default: the spec's first]")
@click.option("--name", help="Which of the spec's packets.")
@click.option("--now", metavar="TIME", help="The clock for windows, such as 2026-08-22T09:30:00Z.")
@click.option("--reserve", type=int, help="Room to keep free, out of the budget.")
@click.option("--limit", multiple=True, metavar="SECTION:N", help="Fewer items of a section. May be repeated.")
@click.option("--after", metavar="POSITION", help="Wait until this position is visible.")
@click.option("--inputs", type=click.File("rb"), help='Request-time sections, as {"citations": [...]}.')
@with_settings()
def packet(user: str, inputs: IO[bytes] | None, after: str | None, **given: Any) -> None:
    """Print a user's packet, and nothing else, on standard output."""
    from daypack.projections.errors import Unavailable

    options = {name: given.pop(name) for name in ("budget", "unit", "tokenizer", "name", "now", "reserve", "limit")}
    try:
        options["inputs"] = inputs and json.load(inputs)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not valid JSON ({error})", param_hint="--inputs") from None
    with opened(given) as pack:
        try:
            wait_for_views(pack, after or pack.backend.end())
        except Unavailable as error:
            if after or not pack.settings.kafka or not pack.backend.ready():
                raise
            click.echo(f"Warning: the newest events may be missing. {error}", err=True)
        body = pack.packet(user, after=after, **options).body
    # A newline would put the output over the budget, so only a terminal gets one.
    click.echo(body, nl=click.get_text_stream("stdout").isatty())
