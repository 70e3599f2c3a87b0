"""Importing and exporting 1 GB through the CLI, which must stay under 300 MB of memory."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.report import Line
from benchmarks.workload import study_events
from tests.support.deployment import ENVIRONMENT, Deployment

MAX_PEAK_MB = 300

# A child starts with its parent's peak as its own, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    folder.mkdir(parents=True)
    file = folder / "events.json"
    for shape in ("JSON Lines", "a JSON array"):
        events = _write(file, int(1e9 * scale), users=max(int(10_000 * scale), 1), as_array=shape != "JSON Lines")
        size = file.stat().st_size
        for back_end, address in {"embedded": None, "Kafka": kafka}.items():
            with Deployment(folder / back_end, address) as deployment:
                what = f"Publish {size / 1e6:,.0f} MB as {shape}, {back_end}"
                yield from _measured(what, size, deployment, ["publish", str(file)], Path(os.devnull))
                if shape == "JSON Lines":
                    yield from _exported(f"Export those {events:,} events, {back_end}", events, size, deployment)
            shutil.rmtree(deployment.folder)
    file.unlink()


def _write(path: Path, size: int, users: int, as_array: bool) -> int:
    """Returns the number of events."""
    with open(path, "wb") as file:
        written = count = 0
        for event in study_events(size, users):
            before = (b"," if count else b"[") if as_array else b""
            written += file.write(before + json.dumps(event).encode() + (b"" if as_array else b"\n"))
            count += 1
            if written >= size:
                break
        file.write(b"]" if as_array else b"")
    return count


def _exported(what: str, events: int, size: int, deployment: Deployment) -> Iterator[Line]:
    output = deployment.folder / "export.jsonl"
    yield from _measured(what, size, deployment, ["export"], output)
    with open(output, "rb") as file:
        if (lines := sum(1 for _ in file)) != events:
            raise RuntimeError(f"{what}: the export has {lines:,}.")


def _measured(what: str, size: int, deployment: Deployment, arguments: list[str], output: Path) -> Iterator[Line]:
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "daypack", *arguments, *deployment.flags()]
    with open(output, "wb") as file:
        started = time.perf_counter()
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, env=ENVIRONMENT, text=True)
        seconds = time.perf_counter() - started
    if result.returncode:
        raise RuntimeError(f"{what}: {result.stderr}")
    peak_mb = int(result.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e6
    yield what, f"{size / 1e6 / seconds:,.1f} MB/s"
    yield "Its peak resident memory", f"{peak_mb:,.0f} MB"
    if peak_mb >= MAX_PEAK_MB:
        raise RuntimeError(f"{what}: it took {peak_mb:,.0f} MB, and must stay under {MAX_PEAK_MB}.")
