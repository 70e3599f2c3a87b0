"""Where the log and the views are, and the one place that picks a back end."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from daypack.builder.backend import Backend
    from daypack.projections.spec import Spec
    from daypack.streams.clients import Broker


@dataclass(frozen=True)
class Settings:
    data: Path = Path(".daypack")
    kafka: str | None = None
    namespace: str = "daypack"
    partitions: int = 8
    wait_s: float = 10.0
    tokenizers: tuple[str, ...] = ()

    # Back ends are imported when they are used: Kafka's clients take longer to load than a packet takes.
    @property
    def folder(self) -> Path:
        from daypack.streams.names import checked_namespace

        return self.data / checked_namespace(self.namespace)

    @property
    def broker(self) -> "Broker":
        from daypack.projections.errors import BadRequest
        from daypack.streams.clients import Broker

        servers = [server.strip() for server in (self.kafka or "").split(",")]
        if not all(re.fullmatch(r"[^/\s]+:\d{1,5}", server) for server in servers):
            raise BadRequest(f"kafka: must be HOST:PORT, or several between commas, got {self.kafka!r}")
        return Broker(",".join(servers))

    def open(self, spec: "Spec") -> "Backend":
        if self.kafka:
            from daypack.streams.cluster import Cluster

            return Cluster(spec, self.folder, self.broker, self.namespace, self.partitions)
        from daypack.streams.embedded import Embedded

        return Embedded(spec, self.folder)
