"""Whether a request at its limit costs more, for each event or input, than one a tenth of its size."""

import time
from collections.abc import Iterator
from pathlib import Path

import orjson

from benchmarks.report import Line
from daypack.builder.http.limits import MAX_EVENTS
from daypack.projections.sections.input import MAX_INPUT_ITEMS
from tests.support.deployment import Deployment


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    """Each request goes to a fresh embedded builder, so that the rise of its peak memory is that request's."""
    for what, path, body_of, limit in (
        ("events", "/v1/events", _events, MAX_EVENTS),
        ("citations", "/v1/users/ada/packet", _citations, MAX_INPUT_ITEMS),
    ):
        for count in (int(limit * scale) // 10, int(limit * scale)):
            with Deployment(folder / f"{what}-{count}") as deployment:
                api, body = deployment.serve(), body_of(count)
                api.http.post(path, content=body_of(1)).raise_for_status()
                before_mb, started = _peak_mb(api.process.pid), time.perf_counter()
                api.http.post(path, content=body).raise_for_status()
                each_us = (time.perf_counter() - started) / count * 1e6
                more_mb = _peak_mb(api.process.pid) - before_mb
            yield f"A request with {count:,} {what}: time for each, and memory", f"{each_us:,.1f} µs, {more_mb:,.0f} MB"


def _events(count: int) -> bytes:
    data = ({"gap_id": f"g{number}", "topic": "Subnetting"} for number in range(count))
    return orjson.dumps([{"type": "gap.opened", "subject": "ada", "data": each} for each in data])


def _citations(count: int) -> bytes:
    citations = [{"title": f"Note {number}", "excerpt": "x" * 300, "score": number % 97} for number in range(count)]
    return orjson.dumps({"inputs": {"citations": citations}})


def _peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
