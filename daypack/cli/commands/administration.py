"""`daypack status`, `replay`, `retire` and `erase`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from daypack.cli.existing_log import open_operations
from daypack.cli.output.progress import progress_bars, stages, stale_processes
from daypack.cli.output.reports import counted, json_flag, losses_in_words, table, terminal, warn
from daypack.cli.settings import command

if TYPE_CHECKING:
    from daypack.projections.backend import Status


@command()
@json_flag
def status(as_json: bool, **settings: Any) -> None:
    """Show the log, and each generation of views with its lag."""
    with open_operations(settings) as operations:
        found = operations.status()
    click.echo(json.dumps(asdict(found))) if as_json else _show_status(found)


def _show_status(found: "Status") -> None:
    console = terminal()
    partitions = f" in {found.partitions} partitions" if found.partitions > 1 else ""
    console.print(f"Log {found.log_id} has {found.records:,} records{partitions}.", style="bold")
    listed = table("Generation", "Lag", "In use", "Serves this spec")
    for generation in found.generations:
        marks = ("yes" if flag else "no" for flag in (generation.in_use, generation.current))
        listed.add_row(generation.name, f"{generation.lag:,}", *marks)
    console.print(listed if found.generations else "It has no generation of views yet.")
    if stale := stale_processes(found):
        console.print(stale, style="yellow")
    if found.losses:
        console.print("These sections lack events, which are dead letters. `daypack dead` has them:", style="yellow")
        console.print(losses_in_words(found.losses))
    if found.unfinished_erasures:
        console.print(f"Erasures that are not finished: {found.unfinished_erasures}.", style="yellow")


@command()
@json_flag
def replay(as_json: bool, **settings: Any) -> None:
    """Build this spec's views from the log.

    The current views are served meanwhile, and the command exits once the new ones have caught up. If the spec has
    views already, this repairs them: running processes switch to the new ones by themselves.
    """
    with open_operations(settings) as operations, stages("Replaying") as (progress,):
        generation = operations.replay(progress)
    click.echo(json.dumps({"generation": generation}) if as_json else f"Generation {generation} has caught up.")


@command()
@click.argument("generation")
@json_flag
def retire(generation: str, as_json: bool, **settings: Any) -> None:
    """Delete a generation of views that is not in use. `daypack status` lists them."""
    with open_operations(settings) as operations:
        operations.retire(generation)
    click.echo(json.dumps({"retired": generation}) if as_json else f"Generation {generation} is deleted.")


@command()
@click.argument("user")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--lift", is_flag=True, help="Erase nothing, but let this erased user's history be published again.")
@json_flag
def erase(user: str, yes: bool, lift: bool, as_json: bool, **settings: Any) -> None:
    """Erase a user, for good.

    The user's data is removed from the log, the dead letters and every generation of views.
    """
    from daypack.builder.fitting.options import checked_user
    from daypack.projections.events.commands import Lift

    key = checked_user(user)
    if not yes and not lift:
        if not click.get_text_stream("stdin").isatty():
            raise click.UsageError("Erasing cannot be undone. Add --yes.")
        click.confirm(f"Erase all that is known of {user!r}, for good?", abort=True, err=True)
    with open_operations(settings) as operations, progress_bars() as bars:
        if lift:
            operations.relay([(key, Lift())])
            result: dict[str, Any] = {"lifted": True}
            text = f"The history of {user!r} may be published again."
        else:
            bars.add_task("Erasing", total=None)
            erased = operations.erase(key)
            result = erased.to_json()
            text = (
                f"Erased {user!r}: {counted(erased.records, 'record')}. Deadline for the disks: {result['deadline']}."
            )
            if not erased.records:
                warn(f"The log had no events of {user!r}. Check the id's spelling, --data, --namespace and --kafka.")
    click.echo(json.dumps(result) if as_json else text)
