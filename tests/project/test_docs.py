"""Runs the snippets of the README and the docs, each page in a folder of its own.

A Python block that starts with `# name.py` is added to that file, and any other is run. So is a shell block that
starts with `daypack`. A JSON block straight after one is what it prints.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import daypack
from tests.support.deployment import ENVIRONMENT

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "deploy/README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
SNIPPET = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```json\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/specs.md", "docs/sources.md"])
def test_a_pages_snippets_run_and_print_what_it_says(page, tmp_path, request):
    if 'unit="tokens"' in text_of(page):
        request.getfixturevalue("vocabularies")
    environment = ENVIRONMENT | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    snippets = SNIPPET.findall(text_of(page))
    assert snippets
    for language, code, expected in snippets:
        if named := re.match(r"# (\w+\.py)\n", code):
            with open(tmp_path / named[1], "a", encoding="utf-8") as file:
                file.write(code)
        elif language == "python" or code.startswith("daypack "):
            (tmp_path / "snippet.py").write_text(code, encoding="utf-8")
            command = [sys.executable, "snippet.py"] if language == "python" else ["sh", "-ec", code]
            ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=120)
            assert ran.returncode == 0, f"{code}\n{ran.stderr.decode()}"
            if expected:
                assert json.dumps(json.loads(ran.stdout)) == json.dumps(json.loads(expected))


def test_every_public_name_is_in_the_reference():
    reference = text_of("docs/specs.md") + text_of("docs/python.md")
    assert [name for name in daypack.__all__ if not re.search(rf"[`@=\[]{name}\b", reference)] == []


def test_the_python_page_lists_the_public_names_and_no_others():
    rows = re.findall(r"^\|.*", text_of("docs/python.md").partition("## Every public name")[2], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(daypack.__all__)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_to_headings(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", text_of(Path(page).parent / file if file else page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text_of(page))
    assert [(file, anchor) for file, anchor in links if anchor not in anchors(file)] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_paths_that_a_page_names_exist(page):
    folders = "projections|streams|builder|daypack|tests|benchmarks|examples|deploy|docs|\\.ci"
    paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*)", text_of(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []
