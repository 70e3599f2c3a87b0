"""Copies of the source, laid out as an installation or as another platform's clone would have it."""

import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LINKED = ("builder", "projections", "streams")
"""The top-level folders that daypack/ holds links to."""


def _copy(name, target):
    shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__", *LINKED))


def copy_package(site_packages):
    """Copies the package as a wheel holds it: one folder, without links."""
    _copy("daypack", site_packages / "daypack")
    for name in LINKED:
        _copy(name, site_packages / "daypack" / name)


def clone_without_links(folder):
    """Copies the source as Git checks it out with `core.symlinks=false`: each link is a file that names its target."""
    for name in ("daypack", *LINKED):
        _copy(name, folder / name)
    for name in LINKED:
        (folder / "daypack" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder
