"""Prints the results of `daypack margins` and `daypack diff` as tables and histograms."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table

from daypack.builder.analysis.diff import Difference
from daypack.builder.analysis.margins import Margins
from daypack.builder.analysis.survey import Spread
from daypack.cli.output.reports import budget_in_words, counted, figure, losses_in_words, printable, table, terminal

_BAR_COLUMNS = 40
_FIGURES = {"full": "Before the ladder", "size": "Size", "margin": "Margin", "floor": "Floor"}
_OUTCOMES = {
    "uncut": "Fit before any step",
    "cut": "Fit after the ladder",
    "over": "Floor over the budget",
    "failed": "A structural section fails",
}
_NO_USERS = "The log has no users. Check --data, --kafka and --namespace."


def show_margins(found: Margins, tried: Sequence[Margins]) -> None:
    console = terminal()
    if not found.users:
        console.print(_NO_USERS)
        return
    console.print(f"{counted(found.users, 'user')}, with {_budget(found)}.", style="bold")
    outcomes = [(label, _of(getattr(found, name), found)) for name, label in _shown_outcomes(found)]
    console.print(table("Packets", "Users", rows=outcomes))
    spreads = [(label, *_percentiles(getattr(found, name))) for name, label in _FIGURES.items()]
    console.print(table(f"In {found.unit}", "Least", "Median", "90%", "99%", "Most", rows=spreads))
    for name in ("full", "margin", "floor"):
        _histogram(console, _FIGURES[name], getattr(found, name))
    sections = [
        (each.name, f"{each.share:.1%}", figure(each.mean), figure(each.max), _of(each.capped, found))
        for each in found.sections
    ]
    console.print(table("Before the ladder", "Share", "Mean", "Most", "Users with items cut", rows=sections))
    if any(step.fired for step in found.steps):
        steps = [(f"{step.number:2} {step.step}", _of(step.fired, found)) for step in found.steps]
        console.print(table("Step", "Fires for", rows=steps))
    else:
        console.print("No step of the ladder fires for anyone.")
    room = found.budget - found.reserve
    nearest = [
        (printable(near.user), *map(figure, (near.floor, room - near.floor, near.full))) for near in found.nearest
    ]
    console.print(table("Nearest the floor", "Floor", "Room above it", "Before the ladder", rows=nearest))
    if tried:
        console.print("Other caps, with sizes before the ladder:", style="bold")
        console.print(_trials([found, *tried]))


def _trials(trials: Sequence[Margins]) -> Table:
    grid = table("Caps", "Fit before\nany step", "Floor over\nbudget", "Median\nsize", "Largest\nsize", "Least\nmargin")
    for trial in trials:
        label = "\n".join(f"{name}={count}" for name, count in trial.caps.items()) or "as declared"
        _, median, _, _, most = _percentiles(trial.full)
        grid.add_row(label, _of(trial.uncut, trial), figure(trial.over), median, most, _percentiles(trial.margin)[0])
    return grid


def show_difference(found: Difference) -> None:
    console, old, new = terminal(), found.old, found.new
    if not found.users:
        console.print(_NO_USERS)
        return
    console.print(f"Packets change for {found.changed:,} of {counted(found.users, 'user')}.", style="bold")
    if _budget(old) != _budget(new):
        console.print(f"The old spec has {_budget(old)}, and the new one {_budget(new)}.")
    if found.sections:
        changes = [(name, _of(count, old)) for name, count in found.sections.items()]
        console.print(table("Section", "Changes for", rows=changes))
    moves = table("", "Old", "New", "Change")
    for name, label in _shown_outcomes(old, new):
        moves.add_row(label, *_move(getattr(old, name), getattr(new, name)))
    moves.add_section()
    for name, label in _FIGURES.items():
        extreme = ("min", "least") if name == "margin" else ("max", "most")
        for member, word in (("p50", "median"), extreme):
            before, after = (getattr(getattr(side, name), member, None) for side in (old, new))
            moves.add_row(f"{label}, {word}", *_move(before, after, comparable=old.unit == new.unit))
    console.print(moves)
    for label, users, style in (
        ("The floor newly passes the budget", found.newly_over, "red"),
        ("A structural section newly fails", found.newly_failed, "red"),
        ("A packet newly fits", found.newly_fitting, "green"),
    ):
        if users.count:
            names = ", ".join(map(printable, users.first)) + ", …" * (users.count > len(users.first))
            console.print(f"{label} for {counted(users.count, 'user')}: {names}", style=style, end="\n\n")
    for heading, losses, style in (
        ("These sections lose events, which become dead letters:", found.newly_lost, "red"),
        ("These sections regain events that were dead letters:", found.regained, "green"),
    ):
        if losses:
            console.print(heading, style=style)
            console.print(losses_in_words(losses), end="\n\n")
    for example in found.examples:
        console.print(f"{example.section}, for '{printable(example.user)}':", style="bold")
        console.print(f"  - {printable(example.old or '(absent)')}", style="red", soft_wrap=True)
        console.print(f"  + {printable(example.new or '(absent)')}", style="green", soft_wrap=True)


def _move(old: int | None, new: int | None, *, comparable: bool = True) -> tuple[str, str, str]:
    change = "" if old is None or new is None or old == new or not comparable else f"{new - old:+,}"
    return figure(old), figure(new), change


def _histogram(console: Console, title: str, spread: Spread | None) -> None:
    if spread is None:
        return
    console.print(title, style="bold")
    grid = Table.grid(*(Column(justify="right") for _ in range(4)), Column(style="cyan"), padding=(0, 1))
    most = max(each.users for each in spread.histogram)
    block = "#" if console.options.ascii_only else "█"
    for each in spread.histogram:
        bar = block * -(-each.users * _BAR_COLUMNS // most)  # Rounded up, so that a lone user shows.
        grid.add_row(f"  {each.low:,}", "to", figure(each.high), f"  {each.users:,}", bar)
    console.print(grid)
    console.print()


def _shown_outcomes(*found: Margins) -> list[tuple[str, str]]:
    return [pair for pair in _OUTCOMES.items() if pair[0] != "failed" or any(each.failed for each in found)]


def _budget(found: Margins) -> str:
    return budget_in_words(found.budget, found.unit, found.reserve)


def _of(count: int, found: Margins) -> str:
    """Formats a count of users with its percentage. It shows 0% only for none, and 100% only for all."""
    share = count / found.users
    return f"{count:,} {f'({min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%})':>6}"


def _percentiles(spread: Spread | None) -> list[str]:
    return [figure(getattr(spread, name, None)) for name in ("min", "p50", "p90", "p99", "max")]
