"""Sets Daypack up in .venv, on a machine that has only Python and pip, and runs one task there.

python dev.py demo [FLAGS]    show a packet being fitted
python dev.py test [FLAGS]    run the tests, on every core (with -n0, in one process)
python dev.py quick [FLAGS]   run the tests that are not marked slow, kafka or browser
python dev.py lint            run ruff, mypy and import-linter
python dev.py bench [NAMES]   run the benchmarks; `peers` runs all that are side by side
python dev.py faults [FLAGS]  run the long fault suite
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# More processes than cores, as many tests mostly wait. tests/conftest.py groups the tests and puts them in order.
PYTEST = ["python", "-m", "pytest", f"--numprocesses={CORES + 2}", "--dist=loadgroup", "--no-loadscope-reorder"]

TASKS = {
    "demo": [["daypack", "demo"]],
    "test": [PYTEST],
    "quick": [[*PYTEST, "-m", "not (slow or kafka or browser)"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    "bench": [["python", "-m", "benchmarks"]],
    "faults": [["python", "-m", "tests.faults"]],
}


def install(extras: str) -> None:
    """Installs the checkout, unless that was done for this very pyproject.toml."""
    declared = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    done = VENV / f"installed-{extras}-{declared[:12]}"
    if done.exists():
        return
    print("Installing Daypack into .venv ...", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    python, checkout = BIN / "python", ["-e", f".[{extras}]"]
    pip = [python, "-m", "pip", "install", "--quiet"]
    uv = [python, "-m", "uv", "pip", "install", "--quiet", "--python", python]
    if sys.dont_write_bytecode:  # Or every start would compile each library anew.
        uv.append("--compile-bytecode")
    # uv is many times faster, but only pip knows of an index that is set in pip's own settings.
    if subprocess.call([*pip, "uv"]) or subprocess.call([*uv, *checkout], cwd=ROOT):
        subprocess.run([*pip, *checkout], cwd=ROOT, check=True)
    done.touch()


def main(task: str = "", *flags: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Daypack needs Python 3.11 or later.")
    if task not in TASKS:
        sys.exit(__doc__)
    install("all" if task == "demo" else "all,dev")
    for program, *arguments in TASKS[task]:
        if status := subprocess.call([BIN / program, *arguments, *flags], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
