"""Defines `Meter`, which measures packets in one unit: characters, bytes or tokens."""

from collections.abc import Callable
from dataclasses import dataclass

from daypack.builder.fitting.parts import Part


@dataclass(frozen=True)
class Meter:
    name: str
    """Identifies the way of counting: meters with the same name give the same sizes, in any process."""
    unit: str
    count: Callable[[bytes], int]
    part: Callable[[Part], int] | None
    """Measures one section. None if sections' sizes do not add up, so the whole packet is counted after each cut."""


def _chars(text: bytes) -> int:
    return len(text) if text.isascii() else len(text.decode())


METERS = {
    "chars": Meter("chars", "chars", _chars, Part.size_in_chars),
    "bytes": Meter("bytes", "bytes", len, Part.size_in_bytes),
}
