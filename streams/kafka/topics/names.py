"""The names of a namespace's topics and groups, and the settings that keep the topics safe."""

from dataclasses import dataclass
from pathlib import Path

from aiokafka import TopicPartition

from daypack.streams.kafka.client.settings import KafkaSettings

HOUSEKEEPING_KEY = b"daypack-internal"
"""The key prefix of records that belong to no user. It is as long as a user's key."""
TICK_KEY = HOUSEKEEPING_KEY + b"tick"
"""The key of an empty record that is sent to make the broker close a segment, so that it can be compacted."""

# `CLEAN_ELECTIONS` is checked, but not set on new topics: it is the default, and some clusters forbid setting it.
CLEAN_ELECTIONS = {"unclean.leader.election.enable": "false"}
COMPACTED = {"cleanup.policy": "compact"}
KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
"""The topic setting that stamps each record with the time the broker received it, not with its producer's time."""


@dataclass(frozen=True)
class Topics:
    settings: KafkaSettings
    log_id: str
    partitions: int
    created_ms: int = 0
    """The timestamp of the log's first record."""

    @property
    def log(self) -> str:
        return f"{self.settings.namespace}.log"

    @property
    def inbox(self) -> str:
        return f"{self.settings.namespace}.inbox"

    @property
    def control(self) -> str:
        return f"{self.settings.namespace}.control.{self.log_id}"

    def views(self, generation: str) -> str:
        return f"{self.settings.namespace}.views.{generation}"

    def dead(self, generation: str) -> str:
        return f"{self.settings.namespace}.dead.{generation}"

    def workers(self, generation: str) -> str:
        return f"{self.settings.namespace}.project.{generation}"

    def builders(self, generation: str) -> str:
        return f"{self.settings.namespace}.build.{generation}"

    def transactional_id(self, generation: str, partition: int) -> str:
        return f"{self.workers(generation)}.{partition}"

    @property
    def folder(self) -> Path:
        return self.settings.folder / self.log_id

    @property
    def registry_path(self) -> Path:
        return self.folder / "registry.sqlite"

    @property
    def stores(self) -> Path:
        """The parent of each generation's folder of local stores."""
        return self.folder / "generations"

    def partition_of(self, user: bytes) -> int:
        return int.from_bytes(user[:4]) % self.partitions

    def all_of(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for number in range(self.partitions)]
