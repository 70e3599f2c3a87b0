import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.__main__ import BENCHMARKS, SIDE_BY_SIDE


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_runs_and_prints_its_figures(name, broker, vocabularies):
    command = [sys.executable, "-m", "benchmarks", name, "--scale=0.005", f"--kafka={broker.address}"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert re.search(r"^.{76,} [\d,.]+", result.stdout, re.MULTILINE), result.stdout
    assert ("Ratio (goal" in result.stdout) == (name in SIDE_BY_SIDE), "`bench peers` must run what has a peer"
