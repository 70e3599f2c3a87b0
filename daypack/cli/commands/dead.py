"""`daypack dead`."""

import json
from dataclasses import asdict
from typing import IO, TYPE_CHECKING, Any

import click

from daypack.cli.existing_log import open_existing
from daypack.cli.output.progress import catch_up
from daypack.cli.output.reports import counted, echo_json, printable, terminal
from daypack.cli.settings import command

if TYPE_CHECKING:
    from daypack.operations.dead_letters import Resent
    from daypack.pack import Daypack

_RECORD_CHARS = 300
_NAMED_ORIGINS = 5


@command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, to correct and give to --resend.")
@click.option("--resend", type=click.File("rb"), help="Publish each line's corrected event. A null event is discarded.")
def dead(as_json: bool, resend: IO[bytes] | None, **settings: Any) -> None:
    """List dead letters, or send corrected ones."""
    with open_existing(settings) as pack:
        catch_up(pack)
        if resend:
            resent = pack.resend(resend)
            echo_json(asdict(resent)) if as_json else click.echo(_in_words(resent))
        elif as_json:
            for letter in pack.dead():
                echo_json(vars(letter))
        else:
            _show(pack)


def _show(pack: "Daypack") -> None:
    from rich.padding import Padding

    console, count = terminal(), 0
    for letter in pack.dead():
        count += 1
        record = letter.event if isinstance(letter.event, str) else json.dumps(letter.event, ensure_ascii=False)
        console.print(printable(letter.origin), style="bold")
        console.print(Padding.indent(printable(letter.cause), 2), style="red")
        console.print(Padding.indent(printable(record[:_RECORD_CHARS]) + "…" * (len(record) > _RECORD_CHARS), 2))
        console.print()
    console.print(f"{counted(count, 'dead letter')}.")
    if count:
        console.print("If the fault is in the spec, correct that, and it picks these up from the log.")
        console.print("Otherwise save them with --json, correct each `event`, and give the file to --resend.")


def _in_words(resent: "Resent") -> str:
    lines = [f"Resent {counted(resent.resent, 'event')}, and discarded {counted(resent.discarded, 'letter')}."]
    if resent.erased:
        lines.append(f"An erasure turned away {resent.erased:,} of those events.")
    if resent.unhandled:
        lines.append(f"The spec does not handle: {', '.join(resent.unhandled)}.")
    if gone := resent.gone:
        origins = ", ".join(gone[:_NAMED_ORIGINS]) + ", …" * (len(gone) > _NAMED_ORIGINS)
        lines.append(f"Skipped {counted(len(gone), 'line')} whose origin and key name no dead letter now: {origins}")
    return "\n".join(map(printable, lines))
