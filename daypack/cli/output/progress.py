"""Shows a command's progress, and waits for the views."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from daypack.cli.output.reports import warn
from daypack.projections.errors import Unavailable

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

    from daypack.pack import Daypack
    from daypack.projections.backend import Progress, Status

_LOOK_EVERY_S = 0.5
_LINE_EVERY_S = 3.0


@contextmanager
def progress_bars() -> Iterator["Bars"]:
    """Yields progress bars that draw on standard error. If that is not a terminal, prints a line every few seconds."""
    from rich.console import Console
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    with Bars(console=console, disable=not console.is_terminal, transient=True, redirect_stdout=False) as bars:
        ended = threading.Event()
        lines = threading.Thread(target=_print_lines, args=(bars, ended), daemon=True)
        lines.start()
        try:
            yield bars
        finally:
            ended.set()
            lines.join()


def _print_lines(bars: "Bars", ended: threading.Event) -> None:
    while bars.disable and not ended.wait(_LINE_EVERY_S):
        if task := next((task for task in bars.tasks if task.visible and not task.finished), None):
            click.echo(task.description + (f": {task.percentage:.0f}%" if task.total else "…"), err=True)


@contextmanager
def stages(*names: str) -> Iterator[list["Progress"]]:
    """Yields a list of progress callbacks, one for each named stage of work. A stage's bar appears when it starts."""
    with progress_bars() as bars:

        def stage(name: str) -> "Progress":
            bar = bars.add_task(name, total=None, visible=name == names[0])
            return lambda done, total: bars.update(bar, completed=done, total=total, visible=True)

        yield list(map(stage, names))


def catch_up(pack: "Daypack", after: str | None = None) -> None:
    """Waits for the views to reach the log position `after`, or else the log's end. Raises `Unavailable` if they stall.

    If Kafka's workers stall, there is no `after`, and the local views are ready to serve, it warns instead.
    """
    try:
        wait_for_views(pack, after or pack.backend.end())
    except Unavailable as error:
        if not pack.settings.kafka or pack.backend.stats().uncopied:
            raise
        message = str(error)
        with suppress(Unavailable):
            message = f"{message} {stale_processes(pack.operations.status())}".rstrip()
        if after or not pack.backend.ready():
            raise Unavailable(message) from None
        warn(f"the newest events may be missing. {message}")


def stale_processes(status: "Status") -> str:
    """Returns a warning if running processes use a different spec from this command's, or else an empty string."""
    others = [generation.name for generation in status.generations if generation.in_use and not generation.current]
    advice = "Restart them to use this one."
    return f"Processes are running another spec, or another version ({', '.join(others)}). {advice}" if others else ""


def wait_for_views(pack: "Daypack", after: str | None) -> None:
    """Waits, with a progress bar, for the views to reach `after`. Raises `Unavailable` if they stall for `wait_s`."""
    backend, wait_s = pack.backend, pack.settings.wait_s
    if not _wait_briefly(pack, after):
        return
    folding = "Waiting for the workers" if pack.settings.kafka else "Updating the views"
    with progress_bars() as bars:
        bar, most = bars.add_task(folding, total=None), dict[str, int]()
        before, last_gain = (folding, backend.stats().lag), time.monotonic()
        while error := _wait_briefly(pack, after):
            now, stats = time.monotonic(), backend.stats()
            stage, left = ("Copying the views from Kafka", stats.uncopied) if stats.uncopied else (folding, stats.lag)
            if stage not in most or left < before[1]:
                last_gain = now
            before, most[stage] = (stage, left), max(left, most.get(stage, 0))
            bars.update(bar, description=stage, completed=most[stage] - left, total=most[stage] or None)
            if now - last_gain > wait_s:
                raise error


def _wait_briefly(pack: "Daypack", after: str | None) -> Unavailable | None:
    try:
        if waiting := pack.backend.visible(after, min(pack.settings.wait_s, _LOOK_EVERY_S)):
            waiting.result()
    except Unavailable as error:
        return error
    return None
