"""What the builder hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from daypack.projections.ladder import Step


@dataclass(slots=True)
class Packet:
    body: bytes
    """The exact bytes to send to the model."""
    size: int
    unit: str
    margin: int = field(default=0, compare=False)
    """How much of the budget, less the reserve, is unused."""
    steps: Sequence[Step] = field(default=(), compare=False, repr=False)
    """The steps of the ladder that cut something."""
    receipt: str = field(default="", compare=False)
    """Give it to `daypack packet --receipt` to get these very bytes again."""
    stale_s: float = field(default=0.0, compare=False)
    """Events that were acknowledged longer ago than this are certain to have counted."""

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def data(self) -> dict[str, Any]:
        parsed: dict[str, Any] = orjson.loads(self.body)
        return parsed

    @property
    def cuts(self) -> list[dict[str, Any]]:
        """The entries of `truncated`."""
        return list(self.data["truncated"])
