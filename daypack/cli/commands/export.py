"""`daypack export`."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from daypack.cli.existing_log import open_existing
from daypack.cli.output.progress import stages
from daypack.cli.output.reports import counted
from daypack.cli.settings import command


@command()
@click.argument("user", required=False)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="A file that only you can read.")
@click.option("--erasures", is_flag=True, help="Write the erasures instead, as hashes, for `publish --erasures`.")
@click.option("--json", "as_json", is_flag=True, help="Give the counts on standard error as JSON.")
def export(user: str | None, output: Path | None, erasures: bool, as_json: bool, **settings: Any) -> None:
    """Write one user's events, or all, as JSON Lines.

    `publish` reads them back to the same packets.
    """
    from daypack.builder.fitting.options import checked_user
    from daypack.operations.erasure_file import write_erasures
    from daypack.operations.export import writing_to

    # Progress would draw over events that go to the same terminal, and spoil the JSON on standard error.
    bar = nullcontext([None]) if as_json or (not output and sys.stdout.isatty()) else stages("Exporting")
    with open_existing(settings) as pack, bar as (progress,):
        try:
            with writing_to(output or sys.stdout.buffer) as file:
                if erasures:
                    records = pack.operations.records(None if user is None else checked_user(user), progress)
                    counts = {"erasures": write_erasures(records, file)}
                else:
                    counts = asdict(pack.export(file, user, progress=progress))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"Cannot write {output or 'standard output'}: {error.strerror}.") from None
    click.echo(json.dumps(counts) if as_json else _in_words(**counts), err=True)


def _in_words(erasures: int, events: int | None = None, left_out: int = 0) -> str:
    if events is None:
        return f"Exported {counted(erasures, 'erasure')}."
    summary = f"Exported {counted(events, 'event')}."
    if left_out:
        summary += (
            f" Left out {counted(left_out, 'record')} that `publish` would refuse."
            " `daypack dead` has any that you have not resent."
        )
    if erasures:
        summary += (
            f" The log also has {counted(erasures, 'erasure')}. So that no retry brings an erased user back,"
            " give `daypack export --erasures` to `daypack publish --erasures` on the new log."
        )
    return summary
