"""Helpers for printing. Text from users is escaped, so that it cannot send control sequences to a terminal."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from daypack.projections.backend import Loss

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def echo_json(value: Any) -> None:
    click.echo(printable(json.dumps(value, ensure_ascii=False)).encode())


def warn(text: str) -> None:
    click.echo(f"Warning: {printable(text)}", err=True)


def terminal() -> "Console":
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def table(label: str, *figures: str, rows: Iterable[Sequence[str]] = ()) -> "Table":
    """Returns a table of `rows`, with a text column headed `label` and a right-aligned one for each of `figures`."""
    from rich import box
    from rich.table import Column, Table

    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    grid = Table(Column(label, overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*row)
    return grid


def figure(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def budget_in_words(budget: int, unit: str, reserve: int) -> str:
    return f"a budget of {budget:,} {unit}" + (f", less {reserve:,} in reserve" if reserve else "")


def losses_in_words(losses: "Iterable[Loss]") -> str:
    return "\n".join(
        f"  {loss.section}: {counted(loss.events, 'event')} of {counted(loss.users, 'user')}" for loss in losses
    )
