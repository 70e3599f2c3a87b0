"""A packet: the bytes for the model, with their size and what was cut."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import orjson

from daypack.projections.errors import BadRequest
from daypack.projections.spec.ladder import Step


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
    """A short text from which `daypack packet --receipt` rebuilds exactly this packet."""
    stale_s: float = field(default=0.0, compare=False)
    """The staleness: the packet is certain to reflect every event acknowledged more than this many seconds ago."""

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def data(self) -> dict[str, Any]:
        parsed: dict[str, Any] = orjson.loads(self.body)
        return parsed

    @property
    def cuts(self) -> list[dict[str, Any]]:
        """The entries of the packet's list `truncated`, each of which says what was cut from a section or field."""
        return list(self.data["truncated"])

    def split_after(self, section: str) -> tuple[str, str]:
        """Returns the text in two parts, split after `section`, so that a model provider can cache the first part."""
        members, end = msgspec.json.decode(self.body, type=dict[str, msgspec.Raw]), 0
        for name, value in members.items():
            end += len(orjson.dumps(name)) + len(value) + 2  # With its colon, and the brace or comma before it.
            if name == section:
                return self.body[:end].decode(), self.body[end:].decode()
        raise BadRequest(f"The packet has no section {section!r}. Choose from: {', '.join(members)}.")
