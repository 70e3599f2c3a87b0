"""How long a command takes from start to exit, against the least that any program with a pydantic model takes."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.report import Line, milliseconds
from daypack import Daypack
from daypack.demos import study

ROUNDS = 30
ONE_MODEL = "from pydantic import BaseModel\nclass Gap(BaseModel):\n    topic: str"


def run(folder: Path, _kafka: str, scale: float) -> Iterator[Line]:
    with Daypack("study", data=folder) as pack:
        pack.packet(study.USER, after=pack.publish(study.events(datetime.now(UTC))).position)
    daypack = Path(sys.executable).with_name("daypack")
    commands: dict[str, list[str | Path]] = {
        "a script that defines one pydantic model": [sys.executable, "-c", ONE_MODEL],
        "daypack --help": [daypack, "--help"],
        "daypack packet, embedded": [daypack, "packet", study.USER, "--spec=study", f"--data={folder}"],
    }
    # The commands take turns, so that a busy spell slows all alike. The first round only fills caches.
    rounds = [[_seconds(command) for command in commands.values()] for _ in range(2 + int(ROUNDS * scale))][1:]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        yield f"Start to exit: {name}", milliseconds(seconds)
    for name, seconds in list(zip(commands, medians, strict=True))[1:]:
        yield f"Over that script: {name}", f"{seconds / medians[0]:.2f} times"


def _seconds(command: list[str | Path]) -> float:
    # pip compiles what it installs, but a checkout is compiled only by running it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started
