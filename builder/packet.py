"""What the builder hands back."""

from dataclasses import dataclass
from typing import Any

import orjson


@dataclass(frozen=True, slots=True)
class Packet:
    body: bytes
    """The exact bytes to send to the model."""
    size: int
    unit: str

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
