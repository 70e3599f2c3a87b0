"""What tests need of the machine."""

import os

import pytest

BACK_ENDS = ["embedded", pytest.param("kafka", marks=pytest.mark.kafka)]
"""The parameters of a fixture that runs its tests on both back ends."""


def unavailable(reason):
    """Skips a test that needs what this machine lacks. In CI, where every test must run, it fails the test."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
