"""The public data sets, which are kept outside the project."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"the public data is not at ../shared/data/{name}")
    return FOLDER / name
