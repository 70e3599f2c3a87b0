"""`daypack publish`."""

import json
import os
from typing import IO, TYPE_CHECKING, Any

import click

from daypack.cli.output.progress import progress_bars, stages, wait_for_views
from daypack.cli.output.reports import counted, warn
from daypack.cli.settings import command, open_pack
from daypack.projections.errors import suggestion

if TYPE_CHECKING:
    from daypack.pack import Daypack
    from daypack.projections.ingest.result import Published

_NAMED_TYPES = 10


@command()
@click.argument("file", type=click.File("rb"))
@click.option("--source", metavar="NAME", help="Read foreign records or CSV through one of the spec's sources.")
@click.option("--user", help="The user, where a source's file names none.")
@click.option(
    "--timezone", metavar="ZONE", help="The time zone, such as Europe/Paris, where a source's file names none."
)
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read a date such as 04/05/2016.")
@click.option("--whole-days", metavar="FIRST..LAST", help="The days for which an export has every row, or 'none'.")
@click.option("--erasures", is_flag=True, help="FILE is from `export --erasures`. Publish it before the events.")
def publish(file: IO[bytes], erasures: bool, **settings: Any) -> None:
    """Publish JSON Lines or a JSON array. FILE may be - for standard input.

    The whole file is checked first: if any event is bad, none is stored.
    """
    source_options = {name: settings.pop(name) for name in ("source", "user", "timezone", "date_order", "whole_days")}
    if erasures:
        if any(source_options.values()):
            raise click.UsageError("--erasures takes the whole file, and none of a source's flags.")
        return _publish_erasures(file, settings)
    with open_pack(settings) as pack:
        with progress_bars() as bars:
            if file.seekable():
                file = bars.wrap_file(file, os.fstat(file.fileno()).st_size, description="Checking")  # type: ignore[arg-type]
            storing = bars.add_task("Checking", total=None, visible=not bars.tasks)
            published = pack.publish_file(
                file,
                **source_options,
                progress=lambda done, total: bars.update(
                    storing, description="Storing", completed=done, total=total, visible=True
                ),
            )
        click.echo(json.dumps(published.to_json(), ensure_ascii=False))
        if not pack.settings.kafka:  # Embedded, the next reader would otherwise have to fold them.
            wait_for_views(pack, published.position)
        _warn_of_lost_effects(pack, published)


def _publish_erasures(file: IO[bytes], settings: dict[str, Any]) -> None:
    from daypack.operations.erasure_file import take_erasures

    with open_pack(settings) as pack, stages("Reading the log") as (progress,):
        count = take_erasures(file, pack.operations, progress)
    click.echo(json.dumps({"erasures": count}))


def _warn_of_lost_effects(pack: "Daypack", published: "Published") -> None:
    """Warns of published events that will affect no packet. Unhandled types are named only if they look misspelt."""
    for event_type in list(published.unhandled)[:_NAMED_TYPES]:
        if meant := suggestion(event_type, pack.spec.handlers):
            warn(f"The spec does not handle '{event_type}', so it reaches no packet.{meant}")
    if published.erased:
        warn(f"An erasure turned away {counted(published.erased, 'event')}, as part of a history that has been erased.")
    folded = pack.backend.stats().counts
    if count := folded.get("dead_letters"):
        warn(f"The fold made {counted(count, 'dead letter')}. `daypack dead` gives the causes.")
    if count := folded.get("differing_repeats"):
        warn(f"Of those, {count:,} had an earlier event's id but other content. Give each event its own id.")
