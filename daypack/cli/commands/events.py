"""`daypack events`."""

import json
from itertools import chain, islice
from typing import Any

import click

from daypack.cli.existing_log import open_existing
from daypack.cli.output.progress import stages
from daypack.cli.output.reports import counted, echo_json, json_flag, printable
from daypack.cli.settings import command

_DATA_CHARS = 200


@command()
@click.argument("user")
@click.option("--match", metavar="TEXT", default="", help="Only the events that hold this text, such as an item's id.")
@json_flag
def events(user: str, match: str, as_json: bool, **settings: Any) -> None:
    """Show what each of a user's events did.

    Use it when something is missing from a packet, and `explain` shows no cut. It needs no workers.
    """
    from daypack.builder.analysis.event_effects import effects
    from daypack.builder.fitting.options import checked_user

    key, total, shown = checked_user(user), 0, 0
    with open_existing(settings) as pack:
        with stages("Reading the log") as (progress,):  # The bar ends before the first line, or would draw over it.
            records = pack.operations.records(key, progress)
            first = list(islice(records, 1))
        for effect in effects(pack.spec, chain(first, records)):
            total, event = total + 1, effect.event
            if match not in json.dumps(event, ensure_ascii=False):
                continue
            shown += 1
            if as_json:
                echo_json(vars(effect))
                continue
            data = json.dumps(event.get("data", {}), ensure_ascii=False)
            data = data[:_DATA_CHARS] + "…" * (len(data) > _DATA_CHARS)
            ignored = {"Not declared": effect.undeclared, "Not inside `data`": effect.misplaced}
            notes = "".join(f" {why}, so ignored: {', '.join(names)}." for why, names in ignored.items() if names)
            click.echo(printable(f"{event['time']} {event['type']} {data}"))
            click.echo(printable(f"  {effect.outcome}{notes}"))
        matching = f", and {shown:,} with that text" if match else ""
        click.echo(
            printable(f"The log in {pack.settings.place} has {counted(total, 'event')} of '{user}'{matching}."),
            err=True,
        )
