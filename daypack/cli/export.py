"""`daypack export`."""

import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from daypack.cli.existing import opened_to_read
from daypack.cli.progress import stages
from daypack.cli.reports import counted
from daypack.cli.shared import WithSettings, with_settings


@click.command(cls=WithSettings)
@click.argument("user", required=False)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="A file that only you can read.")
@click.option("--json", "as_json", is_flag=True, help="Give the counts on standard error as JSON.")
@with_settings()
def export(user: str | None, output: Path | None, as_json: bool, **settings: Any) -> None:
    """Write one user's events, or all, as JSON Lines.

    `publish` reads them back to the same packets.
    """
    import json

    # A bar would draw over events that go to the same terminal.
    bar = stages("Exporting") if output or not sys.stdout.isatty() else nullcontext([None])
    with opened_to_read(settings) as pack, bar as (progress,):
        try:
            exported = pack.export(output or sys.stdout.buffer, user, progress=progress)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"Cannot write {output or 'standard output'}: {error.strerror}.") from None
    summary = f"Exported {counted(exported.events, 'event')}."
    if exported.left_out:
        summary += (
            f" Left out {counted(exported.left_out, 'record')} that `publish` would refuse."
            " `daypack dead` has any that you have not resent."
        )
    click.echo(json.dumps(asdict(exported)) if as_json else summary, err=True)
