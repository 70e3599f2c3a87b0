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
    """The number of partitions of the log topic. It is used only when the log is created."""
    erase_within_s: int
    """The seconds that erased data may stay in Kafka. Half of it becomes a new topic's `max.compaction.lag.ms`."""
    session_timeout_s: float
