"""The objects that all of a builder's routes share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from daypack.builder.http.limits import RequestBodies, WaitingRequests
from daypack.projections.backend import Backend, Operations, ReadSheet, Snapshot
from daypack.projections.spec.spec import Spec


@dataclass(frozen=True)
class ServiceContext:
    spec: Spec
    backend: Backend
    operations: Operations
    wait_s: float
    tokenizers: Sequence[str]
    bodies: RequestBodies = field(default_factory=RequestBodies)
    waiting: WaitingRequests = field(default_factory=WaitingRequests)

    async def read_snapshot(
        self, user: bytes, after: str | None, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot:
        """Returns the user's views. If they lag the log or `after`, waits up to `wait_s`, or raises `Unavailable`."""
        found = self.backend.read(user, after, self.wait_s, read_sheet, asked_ns)
        return found if isinstance(found, Snapshot) else await self.waiting.result(found)
