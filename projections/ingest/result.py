"""The result of publishing."""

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
    """The number of events of each type that the spec ignores. They are in the log, for later specs."""
    erased: int = 0
    """The number of events that were not stored, because they belong to a user's erased history."""

    @classmethod
    def of(cls, gate: EventValidator, appended: Appended) -> "Published":
        return cls(gate.accepted - appended.erased, appended.position, dict(gate.unhandled), appended.erased)

    def plus(self, later: "Published") -> "Published":
        """Returns the combined result of two batches: their counts added up, and the later batch's position."""
        unhandled = dict(Counter(self.unhandled) + Counter(later.unhandled))
        return Published(self.accepted + later.accepted, later.position, unhandled, self.erased + later.erased)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value or name == "accepted"}
