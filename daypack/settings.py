"""The settings, which say where the log and the views are, and the one place that picks a back end.

To add a setting, add a field to `Settings`. Its checks, flag, DAYPACK_* variable and help follow from that field.
`GivenSettings` repeats the names for type checkers, and a test keeps them in step.
"""
# ruff: noqa: RUF009 (`_setting` returns a dataclass field, not a shared default)

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict

from daypack.projections.errors import BadRequest, suggestion

if TYPE_CHECKING:
    from daypack.projections.backend import Backend, Operations
    from daypack.projections.spec.spec import Spec
    from daypack.streams.kafka.client.settings import KafkaSettings


def _setting(default: Any, help: str, *, metavar: str | None = None, between: tuple[int, int] | None = None) -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar, "between": between})


class GivenSettings(TypedDict, total=False):
    """The keyword arguments that `Daypack` takes as settings. `Settings` has their defaults and meanings."""

    data: str | Path
    kafka: str | None
    namespace: str
    partitions: int
    wait_s: float
    tokenizers: str | Iterable[str]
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
    """Holds the settings, and opens the back end they choose. Imports are lazy, as Kafka's clients load slowly."""

    data: str | Path = _setting(".daypack", "The folder for the log and the views.", metavar="DIRECTORY")
    kafka: str | None = _setting(None, "Use Kafka. Without it, Daypack runs embedded.", metavar="HOST:PORT")
    namespace: str = _setting("daypack", "The prefix of topics, and a folder in --data.")
    partitions: int = _setting(8, "For a new Kafka log.", between=(1, 4096))
    wait_s: float = _setting(10.0, "How long a read waits for views.", between=(0, 10**9))
    tokenizers: tuple[str, ...] = _setting(
        (), "More tokenizers that requests may pick, between commas: a name, or name=tokenizer.json.", metavar="NAMES"
    )
    erase_within_s: int = _setting(
        7 * 24 * 3600,
        "For new Kafka topics: how soon the broker must remove erased records from its disk.",
        between=(2, 10**9),
    )
    session_timeout_s: float = _setting(
        10.0, "How long a stopped worker's partitions wait for it to come back.", between=(1, 1800)
    )
    kafka_tls: bool | None = _setting(None, "Use TLS. On by default if a certificate or a username is given.")
    kafka_ca_file: str | Path | None = _setting(
        None, "The authority that signed the brokers' certificates.", metavar="FILE"
    )
    kafka_cert_file: str | Path | None = _setting(None, "This client's certificate, for mutual TLS.", metavar="FILE")
    kafka_key_file: str | Path | None = _setting(None, "That certificate's key.", metavar="FILE")
    kafka_username: str | None = _setting(None, "For SASL.")
    kafka_password: str | None = _setting(None, "For SASL. Prefer the variable: other users can see flags.")
    kafka_mechanism: str = _setting("SCRAM-SHA-512", "Or SCRAM-SHA-256, or PLAIN.")

    @classmethod
    def checked(cls, given: GivenSettings) -> Self:
        """Returns validated settings, or raises `BadRequest`. Errors never quote a string: it could be a password."""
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
        for each in fields(cls):
            if (between := each.metadata["between"]) and each.name in values:
                (least, most), value = between, values[each.name]
                if not least <= value <= most:
                    raise BadRequest(f"{each.name}: must be from {least:,} to {most:,}, got {value!r}")
        return cls(**values)

    def __repr__(self) -> str:
        return f"Settings(data={self.data!r}, kafka={self.kafka!r}, namespace={self.namespace!r}, ...)"

    @property
    def place(self) -> str:
        """The log's location in words, for use in messages."""
        return f"the namespace '{self.namespace}' at {self.kafka}" if self.kafka else str(self.folder)

    @property
    def folder(self) -> Path:
        from daypack.streams.generations import checked_namespace

        return Path(self.data).absolute() / checked_namespace(self.namespace)

    def list_namespaces(self) -> list[str]:
        """Returns names of namespaces that have a log, which include this one if its log exists. Creates no log."""
        folder = self.folder
        if self.kafka:
            from daypack.streams.kafka.operations import fetch_namespaces

            return fetch_namespaces(self.for_kafka())
        try:
            (folder / "log.sqlite").stat()
        except FileNotFoundError:
            return sorted(log.parent.name for log in folder.parent.glob("*/log.sqlite"))
        except OSError:
            pass  # Treat the log as present: opening it will report why it cannot be read.
        return [self.namespace]

    def for_kafka(self) -> "KafkaSettings":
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
        """Opens the back end. With `patient`, it keeps trying to connect while Kafka is down, instead of raising."""
        from daypack.builder.sheets import Sheets

        sheets = Sheets(spec, self.tokenizers)
        if self.kafka:
            from daypack.streams.kafka.backend import KafkaBackend

            return KafkaBackend(spec, self.for_kafka(), sheets, patient=patient)
        from daypack.streams.embedded.backend import EmbeddedBackend

        return EmbeddedBackend(spec, self.folder, sheets)

    def operations(self, spec: "Spec", backend: Callable[[], "Backend"]) -> "Operations":
        """Returns the `Operations`. Only Kafka calls `backend`: opening an embedded one marks its generation in use."""
        if self.kafka:
            from daypack.streams.kafka.operations import KafkaOperations

            return KafkaOperations(backend())  # type: ignore[arg-type]
        from daypack.streams.embedded.operations import EmbeddedOperations

        return EmbeddedOperations(spec, self.folder)
