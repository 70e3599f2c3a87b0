"""HTTP load from wrk. A server gets the first core, and wrk and whatever else helps get the last."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.support.deployment import ENVIRONMENT, PROGRAM
from tests.support.waiting import is_listening, wait_until

CLIENTS = 64
PEERS = Path(__file__).parent / "peers"

_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [0]
ON_SERVER_CORE = ("taskset", "-c", str(_CORES[0]))
ON_LOAD_CORE = ("taskset", "-c", str(_CORES[-1]))
DAYPACK_ON_ONE_CORE = (*ON_SERVER_CORE, *PROGRAM)


def seconds_at(scale: float) -> int:
    return max(round(8 * min(scale, 1)), 1)


def wrk(port: int, script: Path, seconds: int, *arguments: object) -> tuple[int, float]:
    """Returns how many requests were answered, and in how many seconds. Raises if any failed."""
    options = ["-t1", f"-c{CLIENTS}", f"-d{seconds}s", "--timeout=60s", f"--script={script}"]
    command = [*ON_LOAD_CORE, "wrk", *options, f"http://127.0.0.1:{port}", "--", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"Some requests failed:\n{report}")
    count, rate = (re.search(pattern, report)[1] for pattern in (r"(\d+) requests in", r"Requests/sec: +([\d.]+)"))
    return int(count), int(count) / float(rate) if int(count) else seconds


@contextmanager
def serving(port: int, folder: Path, *command: object, env: Mapping[str, str] | None = None) -> Iterator[None]:
    """Runs a peer in `folder`, and ends it with all of its children."""
    log = folder / f"peer-{port}.log"
    with open(log, "wb") as file:
        environment = ENVIRONMENT | dict(env or {})
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None, "a peer to listen", 180)
        if process.poll() is not None:
            raise RuntimeError(f"A peer did not start:\n{log.read_text()}")
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def uvicorn(python: Path, module: str, port: int) -> list[object]:
    """The command for one of the FastAPI peers, with all that it can do without turned off."""
    fast = ["--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
    return [*ON_SERVER_CORE, python, "-m", "uvicorn", f"--app-dir={PEERS}", f"{module}:app", f"--port={port}", *fast]
