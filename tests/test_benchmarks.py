import subprocess
import sys
from pathlib import Path


def test_the_benchmarks_run_and_print_their_figures(java):
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.005"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    for figure in ("events/s", "Daypack over the Faust Table", "First read after a write, Kafka", "MB", "Fail over"):
        assert figure in result.stdout
