"""The rules that the tests themselves follow."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from ".".join(modules).split(".")


def test_nothing_imports_a_test_module_or_a_conftest():
    """What several modules need belongs in tests/support."""
    paths = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    forbidden = {path.stem for path in paths if path.stem.startswith("test_")} | {"conftest"}
    assert [(path, name) for path in paths for name in imported_names(path) if name in forbidden] == []


@pytest.mark.slow
def test_the_markers_kafka_and_browser_follow_from_a_tests_fixtures(tmp_path):
    (tmp_path / "test_sample.py").write_text(
        "def test_both(kafka): ...\n"
        "def test_cluster(cluster): ...\n"
        "def test_embedded(pack): ...\n"
        "def test_page(browser): ...\n"
    )
    options = ["-c", ROOT / "pyproject.toml", "-p", "tests.conftest", "--collect-only", "-q", "-m", "kafka or browser"]
    listed = subprocess.check_output([sys.executable, "-m", "pytest", *options, tmp_path], cwd=ROOT, text=True)
    names = {line.partition("::")[2] for line in listed.splitlines() if "::" in line}
    assert names == {"test_both[kafka]", "test_cluster", "test_page"}
