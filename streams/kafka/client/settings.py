"""All that a process needs to know to join a cluster."""

from dataclasses import dataclass
from pathlib import Path

from daypack.streams.kafka.client.broker import Broker


@dataclass(frozen=True)
class KafkaSettings:
    broker: Broker
    namespace: str
    folder: Path
    partitions: int
    """Counts only when the log is new."""
    erase_within_s: int
    """Counts only for new topics."""
    session_timeout_s: float
