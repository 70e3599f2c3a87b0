"""`daypack check`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from daypack.cli.output.reports import json_flag, table, terminal, warn
from daypack.cli.settings import command, load_named_spec

if TYPE_CHECKING:
    from daypack.builder.analysis.worst_case import WorstCase
    from daypack.projections.spec.spec import Spec


@command()
@json_flag
def check(spec: str, as_json: bool, **_: Any) -> None:
    """Load a spec and print its worst case.

    It fails if the smallest packet can exceed the budget, not counting protected items. It also warns of
    sections left out of the Spec.
    """
    from daypack.builder.analysis.worst_case import ESCAPED, PLAIN, worst_case
    from daypack.cli.unused_sections import unused_sections

    loaded = load_named_spec(spec)
    unused = unused_sections(loaded)
    plain, worst = worst_case(loaded, PLAIN), worst_case(loaded, ESCAPED)
    if as_json:
        sizes = {"budget": loaded.budget, "plain_text": asdict(plain), "worst_case": asdict(worst)}
        click.echo(json.dumps(sizes | {"unused_sections": unused}))
    else:
        _show(loaded, plain, worst)
    for name in unused:
        warn(f"The section '{name}' is declared but left out of the Spec, so no packet has it. Add it to sections.")
    if worst.floor > loaded.budget:
        raise click.ClickException(
            f"The floor can be {worst.floor:,} {worst.unit}, over the budget of {loaded.budget:,} {loaded.unit}. "
            "Add ladder steps, tighten bounds or raise the budget."
        )


def _show(spec: "Spec", plain: "WorstCase", worst: "WorstCase") -> None:
    def show(title: str, rows: dict[str, tuple[int, int]]) -> None:
        grid = table(title, "Plain text", "Worst case")
        for name, (first, second) in rows.items():
            grid.add_row(name, f"{first:,}", f"{second:,}", end_section=name == "truncated")
        console.print(grid)

    console = terminal()
    console.print(f"Spec '{spec.name}' has a budget of {spec.budget:,} {spec.unit}.", style="bold")
    console.print("Every list and text is at its bound. In the worst case, JSON has to escape every character.")
    if spec.unit == "tokens":
        console.print("Sizes are in bytes, which no count of tokens exceeds.")
    sizes = {name: (size, worst.sections[name]) for name, size in plain.sections.items()}
    whole = {"Whole packet": (plain.packet, worst.packet), "Floor": (plain.floor, worst.floor)}
    show(f"Size in {worst.unit}", sizes | whole)
    if any(spec.layouts[section.name].pins for section in spec.sections):
        console.print("Pinned items can pass a section's cap, until a step that names them drops them.")
    if worst.items_to_pass:
        console.print("Protected items are never left out, and come on top of these sizes.")
        counts = {name: (count, worst.items_to_pass[name]) for name, count in plain.items_to_pass.items()}
        show("Items that take the floor past the budget", counts)
    if worst.floor <= spec.budget:
        console.print("The bounded part of the floor always fits the budget.", style="green")
