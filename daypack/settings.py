"""Where the log and the views are, and the one place that picks a back end."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict

if TYPE_CHECKING:
    from daypack.projections.backend import Backend, Operations
    from daypack.projections.spec.spec import Spec
    from daypack.streams.kafka.client.settings import KafkaSettings

RANGES = {"wait_s": (0, 10**9), "partitions": (1, 4096), "erase_within_s": (2, 10**9), "session_timeout_s": (1, 1800)}


class GivenSettings(TypedDict, total=False):
    """The settings, as Python callers write them."""

    data: str | Path
    kafka: str | None
    namespace: str
    wait_s: float
    tokenizers: str | Iterable[str]
    partitions: int
    erase_within_s: int
    session_timeout_s: float
    kafka_tls: bool | None
    kafka_ca_file: str | Path | None
    kafka_cert_file: str | Path | None
    kafka_key_file: str | Path | None
    kafka_username: str | None
    kafka_password: str | None
    kafka_mechanism: str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Back ends are imported when they are used: Kafka's clients take longer to load than a packet takes."""

    data: str | Path = ".daypack"
    kafka: str | None = None
    namespace: str = "daypack"
    wait_s: float = 10.0
    tokenizers: tuple[str, ...] = ()
    partitions: int = 8
    erase_within_s: int = 7 * 24 * 3600
    session_timeout_s: float = 10.0
    kafka_tls: bool | None = None
    kafka_ca_file: str | Path | None = None
    kafka_cert_file: str | Path | None = None
    kafka_key_file: str | Path | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_mechanism: str = "SCRAM-SHA-512"

    @classmethod
    def checked(cls, given: GivenSettings) -> Self:
        """Raises `BadRequest` for a wrong name, type or number. It quotes no text, which may be a password."""
        from daypack.projections.errors import BadRequest, suggestion
        from daypack.projections.schema.handlers import as_tuple

        values: dict[str, Any] = {**given, "tokenizers": as_tuple(given.get("tokenizers"))}
        kinds = cls.__annotations__ | {"tokenizers": tuple}
        for name, value in values.items():
            if name not in kinds:
                advice = suggestion(name, kinds) or f" Choose from: {', '.join(kinds)}."
                raise BadRequest(f"{name}: is not a setting.{advice}")
            if not isinstance(value, int | float if kinds[name] is float else kinds[name]):
                expected = kinds[name].__name__ if isinstance(kinds[name], type) else kinds[name]
                raise BadRequest(f"{name}: must be {expected}, got {type(value).__name__}")
        for name, (least, most) in RANGES.items():
            if not least <= values.get(name, least) <= most:
                raise BadRequest(f"{name}: must be from {least:,} to {most:,}, got {values[name]!r}")
        return cls(**values)

    def __repr__(self) -> str:
        return f"Settings(data={self.data!r}, kafka={self.kafka!r}, namespace={self.namespace!r}, ...)"

    @property
    def place(self) -> str:
        """Says where the log is, for a message."""
        return f"the namespace '{self.namespace}' at {self.kafka}" if self.kafka else str(self.folder)

    @property
    def folder(self) -> Path:
        from daypack.streams.generations import checked_namespace

        return Path(self.data).absolute() / checked_namespace(self.namespace)

    def namespaces(self) -> list[str]:
        """Returns this namespace if it has a log, or else the others here that do. It creates nothing."""
        folder = self.folder
        if self.kafka:
            from daypack.streams.kafka.operations import fetch_namespaces

            return fetch_namespaces(self.for_kafka())
        try:
            (folder / "log.sqlite").stat()
        except FileNotFoundError:
            return sorted(log.parent.name for log in folder.parent.glob("*/log.sqlite"))
        except OSError:
            pass  # Opening it says why it cannot be read.
        return [self.namespace]

    def for_kafka(self) -> "KafkaSettings":
        from daypack.projections.errors import BadRequest
        from daypack.streams.kafka.client.broker import Broker
        from daypack.streams.kafka.client.security import KafkaSecurity
        from daypack.streams.kafka.client.settings import KafkaSettings

        servers = [server.strip() for server in (self.kafka or "").split(",")]
        if not all(re.fullmatch(r"[^/\s]+:\d{1,5}", server) for server in servers):
            raise BadRequest(f"kafka: must be HOST:PORT, or several between commas, got {self.kafka!r}")
        given = {name.removeprefix("kafka_"): value for name, value in vars(self).items() if name.startswith("kafka_")}
        broker = Broker(",".join(servers), KafkaSecurity(**given))
        return KafkaSettings(
            broker, self.namespace, self.folder, self.partitions, self.erase_within_s, self.session_timeout_s
        )

    def open(self, spec: "Spec", *, patient: bool = False) -> "Backend":
        """A `patient` back end does not fail if Kafka is down, but keeps trying."""
        from daypack.builder.sheets import Sheets

        sheets = Sheets(spec, self.tokenizers)
        if self.kafka:
            from daypack.streams.kafka.backend import KafkaBackend

            return KafkaBackend(spec, self.for_kafka(), sheets, patient=patient)
        from daypack.streams.embedded.backend import EmbeddedBackend

        return EmbeddedBackend(spec, self.folder, sheets)

    def operations(self, spec: "Spec", backend: Callable[[], "Backend"]) -> "Operations":
        """Embedded, they need no open back end, and opening one would count as using its generation."""
        if self.kafka:
            from daypack.streams.kafka.operations import KafkaOperations

            return KafkaOperations(backend())  # type: ignore[arg-type]
        from daypack.streams.embedded.operations import EmbeddedOperations

        return EmbeddedOperations(spec, self.folder)
