"""`Published`, the result of publishing events: how many were stored, and the log's position after them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from daypack.projections.backend import Appended
from daypack.projections.ingest.validate import EventValidator


@dataclass(frozen=True)
class Published:
    accepted: int
    position: str
    """The log position after these events. Pass it as `after` to read a packet that includes them."""
    unhandled: dict[str, int]
    """How many events of each type the spec has no handler for. They are stored, for a later spec to use."""
    erased: int = 0
    """How many events were not stored, because their user was erased and they are from before that erasure."""

    @classmethod
    def of(cls, gate: EventValidator, appended: Appended) -> "Published":
        return cls(gate.accepted - appended.erased, appended.position, dict(gate.unhandled), appended.erased)

    def plus(self, later: "Published") -> "Published":
        """Returns the combined result of two batches: their counts added up, and the later batch's position."""
        unhandled = dict(Counter(self.unhandled) + Counter(later.unhandled))
        return Published(self.accepted + later.accepted, later.position, unhandled, self.erased + later.erased)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value or name == "accepted"}
