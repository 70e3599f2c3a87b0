"""Measures packets in one unit."""

from collections.abc import Callable
from dataclasses import dataclass

from daypack.builder.fitting.parts import Part


@dataclass(frozen=True)
class Meter:
    name: str
    """Two meters with one name give the same sizes, in any process."""
    unit: str
    count: Callable[[bytes], int]
    part: Callable[[Part], int] | None
    """None if a packet's size is not the sum of its parts' sizes, so that each state is counted whole."""


def _chars(text: bytes) -> int:
    return len(text) if text.isascii() else len(text.decode())


METERS = {
    "chars": Meter("chars", "chars", _chars, Part.size_in_chars),
    "bytes": Meter("bytes", "bytes", len, Part.size_in_bytes),
}
