"""Every feature through every interface, on inputs of many shapes and on both back ends."""

import io
import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

from benchmarks import histories
from benchmarks.contest import rounds_at
from benchmarks.flat import seconds
from benchmarks.histories import NOW, settle
from benchmarks.interfaces import USER, Case, Interfaces
from benchmarks.report import Line, columns
from tests.support import vocabularies
from tests.support.deployment import ENVIRONMENT, Deployment

SUPPORT = str(Path(__file__).parents[1] / "examples" / "support.py")

CASES = [
    Case("many", "study", histories.study, 10_000, 1000, "progress", "answer.recorded"),
    Case("hot", "study", histories.study, 10_000, 1, "open_gaps", "gap.opened"),
    Case("non-Latin", "study", histories.long_text, 1000, 20, "open_gaps", "gap.opened"),
    Case("coach", "coach", histories.coached, 5000, 5, "food_entries", "food.logged"),
    Case("support", SUPPORT, histories.support, 5000, 50, "activity", "turn.added"),
    Case("small", "study", histories.study, 50, 1, "open_gaps", "gap.opened"),
]

_AT = f"{NOW:%FT%TZ}"
_PACKET = f"/v1/users/{USER}/packet?now={_AT}"
_MOST_REPEATS, _REPEAT_FOR_S = 30, 0.1


class Row(NamedTuple):
    name: str
    work: Callable[[Interfaces, Any], object]
    prepare: Callable[[Interfaces], object] = lambda _: None
    """Is not timed. `work` gets what it returns."""
    is_repeated: bool = True


def _once(name: str, work: Callable[[Interfaces, Any], object], prepare: Any = lambda _: None) -> Row:
    return Row(name, work, prepare, False)


def _command(*arguments: str) -> Row:
    return _once(f"CLI: {' '.join(arguments)}".replace(USER, "USER"), lambda i, _: i.cli(*arguments))


def _receipt(i: Interfaces) -> str:
    return i.pack.packet(USER, now=NOW).receipt


_write, _event, _twin = Interfaces.write, Interfaces.event, Interfaces.twin
_thousand = partial(Interfaces.events, number=1000)

# The order matters: the first row fills the log, and LAST_ROWS leave work going on behind them.
ROWS = [
    _once("Python: publish_file, until readable", lambda i, _: settle(i.pack, i.pack.publish_file(i.file).position)),
    Row("Python: publish one event", lambda i, event: i.pack.publish(event), _event),
    Row("Python: packet, after a write", lambda i, _: i.pack.packet(USER, now=NOW), _write),
    Row("Python: explain", lambda i, _: i.pack.explain(USER, now=NOW)),
    Row("Python: first page", lambda i, _: i.pack.section(USER, i.case.section, offset=0, now=NOW)),
    Row("Python: next page", lambda i, _: i.pack.section(USER, i.case.section, now=NOW)),
    Row("Python: explain a receipt", lambda i, receipt: i.pack.explain(USER, receipt=receipt), _receipt),
    Row("Python: export one user", lambda i, _: i.pack.export(io.BytesIO(), USER)),
    _once("Python: export all", lambda i, _: i.pack.export(io.BytesIO())),
    _once("Python: margins", lambda i, _: i.pack.margins(now=NOW)),
    _once("Python: diff", lambda i, _: i.pack.diff(i.pack.spec, now=NOW)),
    Row("HTTP: publish one event", lambda i, event: i.http("POST", "/v1/events", event), _event),
    Row("HTTP: packet, after a write", lambda i, after: i.http("GET", f"{_PACKET}&after={after}"), _write),
    Row("HTTP: next page", lambda i, _: i.http("GET", f"/v1/users/{USER}/sections/{i.case.section}?now={_AT}")),
    Row("Client: publish one event", lambda i, event: i.client.publish(event), _event),
    Row("Client: packet, after a write", lambda i, after: i.client.packet(USER, now=NOW, after=after), _write),
    Row("Client: next page", lambda i, _: i.client.section(USER, i.case.section, now=NOW)),
    Row("MCP: publish", lambda i, e: i.mcp(f"publish_{e['type'].replace('.', '_')}", **e["data"]), _event),
    Row("MCP: packet, after a write", lambda i, after: i.mcp("get_packet", now=_AT, after=after), _write),
    Row("MCP: next page", lambda i, _: i.mcp("read_section", section=i.case.section, now=_AT)),
    _command("packet", USER),
    _command("explain", USER),
    _command("export", USER),
    _command("margins"),
    _once("CLI: diff", lambda i, _: i.cli("diff", f"--new={i.case.spec}")),
    _once("CLI: publish FILE, to a new log", lambda i, _: i.cli("publish", i.file, namespace=os.urandom(4).hex())),
    _once("Python: publish 1,000 events", lambda i, events: i.pack.publish(events), _thousand),
    _once("HTTP: publish 1,000 events", lambda i, events: i.http("POST", "/v1/events", events), _thousand),
    _once("Client: publish 1,000 events", lambda i, events: i.client.publish(events), _thousand),
]
LAST_ROWS = [
    _once("Python: erase", lambda i, user: i.pack.erase(user), _twin),
    _once("Client: erase", lambda i, user: i.client.erase(user), _twin),
    _once("CLI: erase", lambda i, user: i.cli("erase", user, "--yes"), _twin),
    _command("replay"),
]


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    """A tiny run takes every row for the first input, embedded, and otherwise a few of Python's."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It warns of every rebalance.
    vocabularies.fetch()
    os.environ["TIKTOKEN_CACHE_DIR"] = ENVIRONMENT["TIKTOKEN_CACHE_DIR"] = str(vocabularies.FOLDER)
    repeats = rounds_at(scale, _MOST_REPEATS)
    for back_end, address in {"embedded": None, "Kafka": kafka}.items():
        cases, table = CASES[:1] if address and scale < 0.05 else CASES, []
        for case in cases:
            is_whole = scale >= 0.05 or (case is CASES[0] and not address)
            with Deployment(folder / back_end / case.name, address, case.spec) as deployment, ExitStack() as stack:
                users = max(int(case.users * scale), 1)
                events = list(case.history(max(int(case.events * scale), 20 * users * (scale < 1)), users))
                interfaces = Interfaces(stack, deployment.with_workers(), case, events)
                interfaces.write()  # The worker has taken over.
                figures = {row.name: _median(row, interfaces, repeats) for row in (ROWS if is_whole else ROWS[:8])}
                if is_whole:
                    figures |= _under_writes(interfaces, scale)
                    figures |= {row.name: _median(row, interfaces, repeats) for row in LAST_ROWS}
                table.append(figures)
        yield f"Milliseconds, {back_end}", columns(*(case.name for case in cases))
        for name in table[0]:
            yield f"  {name}", columns(*(_cell(figures.get(name)) for figures in table))


def _median(row: Row, interfaces: Interfaces, repeats: int) -> float:
    def take() -> float:
        return seconds(partial(row.work, interfaces, row.prepare(interfaces)))

    first = take()
    if not row.is_repeated:
        return first
    times, stop = [take()], time.monotonic() + _REPEAT_FOR_S
    while len(times) < repeats and time.monotonic() < stop:
        times.append(take())
    return median(times)


def _under_writes(interfaces: Interfaces, scale: float) -> dict[str, float]:
    """Another connection publishes without a pause: each time, one event of the reader's and 19 of others'."""
    connection, times = interfaces.connect(), list[float]()

    def write() -> None:
        stop = time.monotonic() + min(scale, 0.7)
        while time.monotonic() < stop:
            interfaces.http("POST", "/v1/events", [interfaces.event(), *interfaces.events(19)], connection)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done() or len(times) < 2:
            times.append(seconds(lambda: interfaces.http("GET", _PACKET)))
        writing.result()
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    return {"HTTP: packet, amid writes": median(times), "HTTP: packet, amid writes, p99": p99}


def _cell(took: float | None) -> str:
    return "-" if took is None else f"{took * 1e3:{',.0f' if took >= 0.01 else '.2f'}}"
