"""What a publisher is told."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Published:
    accepted: int
    position: str
    """Pass it as `after` to read a packet that has these events."""
    unhandled: dict[str, int]
    """The number of events of each type that the spec ignores. They are in the log, for later specs."""

    def to_json(self) -> dict[str, Any]:
        reply = {"accepted": self.accepted, "position": self.position}
        return reply | {"unhandled": self.unhandled} if self.unhandled else reply
