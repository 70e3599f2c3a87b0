"""The settings of the Kafka back end."""

from dataclasses import dataclass
from pathlib import Path

from daypack.streams.kafka.client.broker import Broker


@dataclass(frozen=True)
class KafkaSettings:
    broker: Broker
    namespace: str
    folder: Path
    partitions: int
    """Used only when the log is created."""
    erase_within_s: int
    """Used only when a topic is created."""
    session_timeout_s: float
