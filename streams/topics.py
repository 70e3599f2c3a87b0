"""Creates a namespace's topics, checks their settings, and learns which log they hold."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from daypack.projections.errors import StoreError
from daypack.projections.spec import Spec
from daypack.streams.clients import DEADLINE_S, Broker
from daypack.streams.names import generation_of, new_id

FORMAT = 1
IDENTITY_KEY = b"daypack identity"
"""Stands in the place of a user's key, in the first record of the log."""

_COMPACTED = {"cleanup.policy": "compact"}
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# A builder that is less than this far behind sees every checkpoint.
_VIEWS_ADVICE = {"min.compaction.lag.ms": "3600000", "segment.bytes": str(128 << 20)}
_WAIT_FOR_CREATOR_S = 3.0


class Identity(msgspec.Struct):
    format: int
    id: str
    partitions: int


@dataclass(frozen=True)
class Topics:
    namespace: str
    log_id: str
    partitions: int
    generation: str

    @property
    def log(self) -> str:
        return f"{self.namespace}.log"

    @property
    def inbox(self) -> str:
        return f"{self.namespace}.inbox"

    @property
    def views(self) -> str:
        return f"{self.namespace}.views.{self.generation}"

    @property
    def dead(self) -> str:
        return f"{self.namespace}.dead.{self.generation}"

    @property
    def group(self) -> str:
        return f"{self.namespace}.project.{self.generation}"

    def partition_of(self, user: bytes) -> int:
        return int.from_bytes(user[:4]) % self.partitions


async def open_topics(broker: Broker, namespace: str, spec: Spec, partitions: int, *, views: bool) -> Topics:
    """Creates the topics that are missing, with those of the spec's generation if `views`.

    `partitions` counts only when the log is new. A topic that could lose data is a `StoreError`.
    """
    log = f"{namespace}.log"
    async with broker.admin() as admin, asyncio.timeout(2 * DEADLINE_S):
        created, partitions = await _ensure(admin, log, partitions, _COMPACTED)
        identity = await _identity(broker, log, partitions, 0 if created else _WAIT_FOR_CREATOR_S)
        topics = Topics(namespace, identity.id, partitions, generation_of(spec, identity.id))
        await _ensure(admin, topics.inbox, partitions, _KEPT)
        for name, advice in ((topics.views, _VIEWS_ADVICE), (topics.dead, {})) if views else ():
            _, found = await _ensure(admin, name, partitions, _COMPACTED, advice)
            _require_partitions(name, partitions, found)
    return topics


async def _ensure(
    admin: Any, name: str, partitions: int, required: Mapping[str, str], advice: Mapping[str, str] = {}
) -> tuple[bool, int]:
    """Returns whether this call created the topic, and its number of partitions."""
    # Asking for a topic by name can create it with the broker's defaults, so settings are read first.
    settings = await _settings(admin, name)
    created = settings is None and await _create(admin, name, partitions, {**required, **advice})
    while settings is None:
        await asyncio.sleep(0.02)
        settings = await _settings(admin, name)
    for setting, value in required.items():
        if settings[setting] != value:
            raise StoreError(
                f"Topic '{name}' has {setting}={settings[setting]}, and must have {value} or it can lose data. "
                f"Set it with: kafka-configs --alter --topic {name} --add-config {setting}={value}"
            )
    while not (found := (await admin.describe_topics([name]))[0]["partitions"]):
        await asyncio.sleep(0.02)
    return created, len(found)


async def _settings(admin: Any, name: str) -> dict[str, str] | None:
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, message, _, _, entries = response.resources[0]
    if code == UnknownTopicOrPartitionError.errno:
        return None
    _raise_for(code, f"Cannot read the settings of topic '{name}': {message}")
    return {entry[0]: entry[1] for entry in entries}


async def _create(admin: Any, name: str, partitions: int, settings: dict[str, str]) -> bool:
    replicas = min(len((await admin.describe_cluster())["brokers"]), 3)
    settings["min.insync.replicas"] = "2" if replicas == 3 else "1"
    response = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=settings)])
    _, code, message = response.topic_errors[0]
    if code != TopicAlreadyExistsError.errno:
        _raise_for(code, f"Cannot create topic '{name}': {message}")
    return not code


def _raise_for(code: int, message: str) -> None:
    if code:
        raise KafkaError(message) if for_code(code).retriable else StoreError(message)


async def _identity(broker: Broker, log: str, partitions: int, patience_s: float) -> Identity:
    """Reads the log's first record. Whoever finds none writes one, and the first to land counts."""
    first = TopicPartition(log, 0)
    async with broker.reader() as reader:
        reader.assign([first])
        is_empty = (await reader.end_offsets([first]))[first] == 0
        if is_empty and not await reader.getmany(timeout_ms=int(patience_s * 1000)):
            async with broker.producer() as producer:
                mine = Identity(FORMAT, new_id(), partitions)
                await producer.send_and_wait(log, msgspec.json.encode(mine), IDENTITY_KEY + mine.id.encode(), 0)
        await reader.seek_to_beginning(first)
        record = await reader.getone()
    if not (record.key or b"").startswith(IDENTITY_KEY):
        raise StoreError(f"Topic '{log}' is not a whole Daypack log: its first record is missing or foreign.")
    if (found := msgspec.json.decode(record.value)["format"]) != FORMAT:
        raise StoreError(f"Topic '{log}' has format {found}, and this Daypack reads format {FORMAT}. Upgrade Daypack.")
    identity = msgspec.json.decode(record.value, type=Identity)
    _require_partitions(log, identity.partitions, partitions)
    return identity


def _require_partitions(name: str, expected: int, found: int) -> None:
    if found != expected:
        raise StoreError(
            f"Topic '{name}' has {found} partitions, but the log was made with {expected}. "
            "Users are placed by that number, so it cannot change."
        )
