"""The long run."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import click

from tests.faults.launcher import BREAKAGES
from tests.faults.run import PARTS, run


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seed", default=1, help="Decides the events and the schedule of faults.")
@click.option("--rounds", type=click.IntRange(1), help="Of each part, in place of its own number.")
@click.option("--breakage", type=click.Choice(list(BREAKAGES)), default="none", help="The run should then fail.")
@click.option("--verbose", is_flag=True, help="Print each fault as it strikes.")
def main(names, seed, rounds, breakage, verbose):
    """Run the named parts of the fault suite, or all."""
    folder, faults, events = Path(mkdtemp(prefix="daypack-faults-")), 0, 0
    click.echo(f"Seed {seed}. After a failure, the logs and stores stay in {folder}.")
    for name in names or PARTS:
        part, started = replace(PARTS[name], rounds=rounds or PARTS[name].rounds), time.monotonic()
        summary = run(part, folder / name, seed, breakage, click.echo if verbose else lambda _: None)
        click.echo(f"\n{name}: passed in {time.monotonic() - started:.0f} s")
        for what, number in [*summary.counts.items(), ("faults", summary.faults.total())]:
            click.echo(f"{number:>11,}  {what}")
        for what, number in sorted(summary.faults.items()):
            click.echo(f"{number:>15,}  {what}")
        faults, events = faults + summary.faults.total(), events + summary.counts["events"]
        shutil.rmtree(folder / name)
    folder.rmdir()
    click.echo(f"\n{faults:,} faults and {events:,} events: none lost, none doubled, and no wrong read.")


main()
