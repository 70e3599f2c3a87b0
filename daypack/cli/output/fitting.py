"""Shows on a terminal how one user's packet is fitted: to one budget, or to shrinking ones."""

from typing import Any

import orjson
from rich import box
from rich.table import Column, Table

from daypack.builder.analysis.explain import Explanation
from daypack.builder.fitting.packet import Packet
from daypack.cli.output import reports
from daypack.cli.output.reports import budget_in_words, counted, figure, printable, terminal
from daypack.pack import Daypack
from daypack.projections.errors import FloorError

_COLUMNS = 5


def show_explanation(user: str, found: Explanation) -> None:
    console = terminal()
    budget = budget_in_words(found.budget, found.unit, found.reserve)
    console.print(f"The packet of '{printable(user)}', with {budget}", style="bold")
    console.print(f"The clock is {found.now:%Y-%m-%dT%H:%M:%SZ}.")
    sizes = reports.table("Section", "Items", "Before the ladder", "In the packet", "At the floor")
    for each in found.sections:
        items = "" if each.total is None else f"{each.shown:,} of {each.total:,}"
        sizes.add_row(each.name, items, *map(figure, (each.full, each.size, each.floor)))
    sizes.add_section()
    sizes.add_row("Whole packet", "", *map(figure, (found.full, found.size, found.floor)), style="bold")
    console.print(sizes)
    if found.steps:
        console.print(_ladder(found))
    if found.losses:
        console.print("These sections lack events, which are dead letters. `daypack dead` has them:", style="yellow")
        lines = (f"  {section}: {counted(events, 'event')}" for section, events in found.losses.items())
        console.print("\n".join(lines), end="\n\n")
    if found.packet is None:
        console.print(found.error, style="red")
        return
    if cuts := found.packet.cuts:
        console.print("The packet reports these cuts:", style="bold")
        console.print("\n".join(f"  {in_words(cut)}" for cut in cuts), end="\n\n")
    if withheld := found.packet.data.get("withheld"):
        console.print(f"Withheld: {', '.join(withheld)}", end="\n\n")
    when = f"after step {found.stopped_at}" if found.stopped_at else "before any step"
    console.print(f"It fits {when}, with a margin of {found.margin:,}. The floor is {found.floor:,}.", style="green")


def _ladder(found: Explanation) -> Table:
    ladder = reports.table("Ladder", "Outcome", "Saved", "Could\nsave", "Size\nafter")
    for step in found.steps:
        label = Table.grid(Column(width=3), Column(overflow="fold"))
        label.add_row(str(step.number), step.step)
        outcome = "stopped here" if step.number == found.stopped_at else step.outcome
        if fired := step.outcome == "fired":
            label.add_row("", step.why, style="italic")
        figures = map(figure, (step.saved if fired else None, step.could_save or None, step.size))
        ladder.add_row(label, outcome, *figures, style=None if fired else "dim")
    return ladder


def show_fitting(pack: Daypack, user: str, inputs: dict[str, Any]) -> None:
    console = terminal()
    try:
        pack.packet(user, budget=0, inputs=inputs)
    except FloorError as error:
        floor = error.floor
    full = pack.packet(user, inputs=inputs)
    between = [int(full.size * (floor / full.size) ** (at / (_COLUMNS - 1)) + 99) // 100 * 100 for at in (1, 2, 3)]
    packets = {pack.spec.budget: full} | {
        budget: pack.packet(user, budget=budget, inputs=inputs) for budget in (*between, floor)
    }

    console.print(f"The packet of '{user}' at shrinking budgets, in characters:", style="bold")
    console.print(_sizes([section.name for section in pack.spec.sections], packets))
    console.print("What each packet tells the model is missing, beyond the one before:", style="bold")
    console.print(_cuts(packets))
    console.print("The smallest packet ends:", style="bold")
    console.print(("…" if floor > 600 else "") + packets[floor].text[-600:], end="\n\n", soft_wrap=True)
    console.print("One character less is an error, never a broken packet:", style="bold")
    try:
        pack.packet(user, budget=floor - 1, inputs=inputs)
    except FloorError as error:
        console.print(str(error), style="red")


def _sizes(sections: list[str], packets: dict[int, Packet]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_footer=True, pad_edge=False)
    table.add_column("Budget", footer="Whole packet", no_wrap=True)
    for budget, packet in packets.items():
        table.add_column(f"{budget:,}", footer=f"{packet.size:,}", justify="right")
    parsed = [packet.data for packet in packets.values()]
    for name in (*sections, "truncated"):
        table.add_row(
            name, *(f"{len(orjson.dumps(data[name]).decode()):,}" if name in data else "-" for data in parsed)
        )
    return table


def _cuts(packets: dict[int, Packet]) -> Table:
    table = Table("Budget", "Cuts", box=box.SIMPLE_HEAD, pad_edge=False)
    before: list[dict[str, Any]] = []
    for budget, packet in packets.items():
        table.add_row(f"{budget:,}", "\n".join(in_words(cut) for cut in packet.cuts if cut not in before) or "the same")
        before = packet.cuts
    return table


def in_words(cut: dict[str, Any]) -> str:
    phrases = {
        "shown": "{shown} of {total} shown",
        "max_items": "at most {max_items} in a list",
        "max_chars": "clipped to {max_chars} characters",
        "dropped": "left out",
    }
    return f"{cut['field']}: " + ", ".join(phrase.format(**cut) for member, phrase in phrases.items() if member in cut)
