"""`daypack publish`."""

import json
import os
from typing import IO, Any

import click

from daypack.cli.shared import opened, progress_bars, wait_for_views, with_settings


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--source", metavar="NAME", help="Read foreign records or CSV through one of the spec's sources.")
@click.option("--user", help="The user, where a source's file names none.")
@click.option(
    "--timezone", metavar="ZONE", help="The time zone, such as Europe/Paris, where a source's file names none."
)
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read a date such as 04/05/2016.")
@with_settings()
def publish(
    file: IO[bytes], source: str | None, user: str | None, timezone: str | None, date_order: str | None, **settings: Any
) -> None:
    """Publish JSON Lines or a JSON array. FILE may be - for standard input.

    The whole file is checked first: if any event is bad, none is stored.
    """
    with opened(settings) as pack:
        with progress_bars() as bars:
            if not bars.disable and file.seekable():
                file = bars.wrap_file(file, os.fstat(file.fileno()).st_size, description="Checking")  # type: ignore[arg-type]
            storing = bars.add_task("Storing", total=None)
            published = pack.publish_file(
                file,
                source=source,
                user=user,
                timezone=timezone,
                date_order=date_order,
                progress=lambda done, total: bars.update(storing, completed=done, total=total),
            )
        click.echo(json.dumps(published.to_json(), ensure_ascii=False))
        if not pack.settings.kafka:  # Embedded, the next reader would otherwise have to fold them.
            wait_for_views(pack, published.position)
