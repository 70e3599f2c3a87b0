"""Creates topics, checks their settings, and reads the id of the log."""

import asyncio
import logging
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code

from daypack.projections.errors import StoreError
from daypack.streams.generations import new_id
from daypack.streams.kafka.client.broker import DEADLINE_S, Broker
from daypack.streams.kafka.client.diagnosis import first_contact
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.topics.names import APPEND_TIME, CLEAN_ELECTIONS, COMPACTED, HOUSEKEEPING_KEY, KEPT, Topics

FORMAT = 1

VERIFY_EVERY_S = 3.0

_WAIT_FOR_CREATOR_S = 3.0
_GENERATION = re.compile(r"[\w-]+-[0-9a-f]{12}(\.[0-9a-f]{6})?")
_SET_ON_THE_TOPIC = 1
"""Kafka's `config_source` for a setting that was made on the topic, and is not a default."""

logger = logging.getLogger("daypack")


class Identity(msgspec.Struct):
    """The first record of the log. Its random id distinguishes the log from a recreated topic of the same name."""

    format: int
    id: str
    partitions: int


async def open_topics(settings: KafkaSettings) -> Topics:
    """Creates the log, inbox and control topics if missing. Raises `StoreError` if a setting could lose data."""
    log = Topics(settings, "", 0).log
    async with first_contact(settings.broker) as admin:
        created, partitions = await _ensure(admin, log, settings.partitions, COMPACTED, _compaction(settings))
        await _write_identity(settings.broker, log, partitions, 0 if created else _WAIT_FOR_CREATOR_S)
        identity, created_ms = await _fetch_identity(settings.broker, log, partitions)
        topics = Topics(settings, identity.id, partitions, created_ms)
        await _ensure(admin, topics.inbox, partitions, KEPT, APPEND_TIME | {"segment.ms": str(_lag_ms(settings))})
        await _use_append_time(admin, topics.inbox)
        await _ensure(admin, topics.control, 1, COMPACTED, {})
    return topics


async def open_generation(topics: Topics, generation: str) -> None:
    """Creates the generation's views and dead-letter topics if missing, and checks them."""
    least_lag = {"min.compaction.lag.ms": str(least_lag_ms(topics.settings))}
    defaults = _compaction(topics.settings) | {"segment.bytes": str(128 << 20)}
    async with topics.settings.broker.admin() as admin, asyncio.timeout(2 * DEADLINE_S):
        for name, more in ((topics.views(generation), least_lag), (topics.dead(generation), {})):
            _, found = await _ensure(admin, name, topics.partitions, COMPACTED, defaults | more)
            _require_partitions(name, topics.partitions, found)


async def verify(admin: AIOKafkaAdminClient, topics: Topics) -> None:
    """Raises `StoreError` if the log topic has been deleted or recreated, or has a setting that could lose data."""
    async with asyncio.timeout(DEADLINE_S):
        if (settings := await fetch_settings(admin, topics.log)) is None:
            await asyncio.sleep(2)  # A broker that has just started may not know of it yet.
            if (settings := await fetch_settings(admin, topics.log)) is None:
                raise StoreError(f"Topic '{topics.log}' has been deleted.")
        _require_settings(topics.log, settings, COMPACTED)
        partitions = await fetch_partition_count(admin, topics.log)
        found, _ = await _fetch_identity(topics.settings.broker, topics.log, partitions)
    if found.id != topics.log_id:
        raise StoreError(f"Topic '{topics.log}' has been recreated: it was log {topics.log_id}, and is {found.id}.")


async def confirm_log(reader: AIOKafkaConsumer, topics: Topics) -> None:
    """Raises if the log topic has been recreated. It is cheap: it only asks for the first record's timestamp."""
    first = TopicPartition(topics.log, 0)
    async with asyncio.timeout(DEADLINE_S):
        found = (await reader.offsets_for_times({first: 0}))[first]
    if found != (0, topics.created_ms):
        raise ConnectionError(f"topic '{topics.log}' has been recreated")


async def verify_generation(admin: AIOKafkaAdminClient, topics: Topics, generation: str) -> bool:
    """Returns whether the generation's topics exist. Raises `StoreError` if a setting could lose data."""
    async with asyncio.timeout(DEADLINE_S):
        for name in (topics.views(generation), topics.dead(generation)):
            if (settings := await fetch_settings(admin, name)) is None:
                return False
            _require_settings(name, settings, COMPACTED)
    return True


async def fetch_generations(admin: AIOKafkaAdminClient, topics: Topics) -> list[str]:
    prefix = topics.views("")
    names = [name.removeprefix(prefix) for name in await admin.list_topics() if name.startswith(prefix)]
    return sorted(filter(_GENERATION.fullmatch, names))


async def fetch_member_count(admin: AIOKafkaAdminClient, group: str) -> int:
    async with asyncio.timeout(DEADLINE_S):
        while True:
            try:
                [response] = await admin.describe_consumer_groups([group])
                code, *_, members = response.get_item("groups")[0][:6]
                _raise_for(code, f"Cannot describe the group '{group}' (error {code}).")
                return len(members)
            except KafkaError:  # The group's coordinator is still being chosen, as on a new cluster.
                await asyncio.sleep(0.1)


def _lag_ms(settings: KafkaSettings) -> int:
    """Returns the topics' `max.compaction.lag.ms`: half the erasure deadline, as a segment must close, then compact."""
    return settings.erase_within_s * 500


def least_lag_ms(settings: KafkaSettings) -> int:
    """Returns the views topics' `min.compaction.lag.ms`: the age below which a record is never compacted."""
    return min(60_000, _lag_ms(settings) // 4)


def _compaction(settings: KafkaSettings) -> dict[str, str]:
    return {"max.compaction.lag.ms": str(_lag_ms(settings))}


async def _ensure(
    admin: AIOKafkaAdminClient, name: str, partitions: int, required: Mapping[str, str], defaults: Mapping[str, str]
) -> tuple[bool, int]:
    """Creates the topic if missing, and checks the `required` settings. Returns (was it created, partition count)."""
    # Asking for a topic by name can create it with the broker's defaults, so settings are read first.
    settings = await fetch_settings(admin, name)
    created = settings is None and await _create(admin, name, partitions, {**required, **defaults})
    while settings is None:
        await asyncio.sleep(0.02)
        settings = await fetch_settings(admin, name)
    _require_settings(name, settings, required)
    return created, await fetch_partition_count(admin, name)


async def _use_append_time(admin: AIOKafkaAdminClient, inbox: str) -> None:
    """Makes the broker, not the producer, timestamp the inbox's records. If that is refused, logs how to set it."""
    [(setting, value)] = APPEND_TIME.items()
    entries = await _fetch_config_entries(admin, inbox)
    if not entries or any((entry[0], entry[1]) == (setting, value) for entry in entries):
        return
    # `alter_configs` resets every setting that it is not given, so the topic's own settings are sent again.
    own = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_THE_TOPIC}
    [response] = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, inbox, own | APPEND_TIME)])
    if code := response.get_item("resources")[0][0]:
        logger.warning(
            f"Topic '{inbox}' needs {setting}={value}, and the cluster refused to set it ({for_code(code).__name__}). "
            "Until then an event counts as received at its producer's timestamp, or at intake if that is earlier. "
            + _how_to_set(inbox, setting, value)
        )


async def fetch_partition_count(admin: AIOKafkaAdminClient, name: str) -> int:
    while not (found := (await admin.describe_topics([name]))[0]["partitions"]):
        await asyncio.sleep(0.02)
    return len(found)


async def fetch_settings(admin: AIOKafkaAdminClient, name: str) -> dict[str, str] | None:
    entries = await _fetch_config_entries(admin, name)
    return None if entries is None else {entry[0]: entry[1] for entry in entries}


async def _fetch_config_entries(admin: AIOKafkaAdminClient, name: str) -> list[tuple[Any, ...]] | None:
    """Returns (name, value, is read-only, source, ...) for each setting of topic `name`, or None if it is missing."""
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, message, _, _, entries = response.get_item("resources")[0]
    if code == UnknownTopicOrPartitionError.errno:
        return None
    _raise_for(code, f"Cannot read the settings of topic '{name}': {message}")
    return list(entries)


def _require_settings(name: str, settings: Mapping[str, str], required: Mapping[str, str]) -> None:
    for setting, value in {**required, **CLEAN_ELECTIONS}.items():
        if settings.get(setting, value) != value:
            raise StoreError(
                f"Topic '{name}' has {setting}={settings[setting]}, and must have {value} or it can lose data. "
                + _how_to_set(name, setting, value)
            )


def _how_to_set(name: str, setting: str, value: str) -> str:
    return (
        f"Set it with: kafka-configs --bootstrap-server HOST:PORT --alter --topic {name} --add-config {setting}={value}"
    )


async def _create(admin: AIOKafkaAdminClient, name: str, partitions: int, settings: dict[str, str]) -> bool:
    replicas = min(len((await admin.describe_cluster())["brokers"]), 3)
    settings["min.insync.replicas"] = "2" if replicas == 3 else "1"
    response = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=settings)])
    _, code, message = response.get_item("topic_errors")[0]
    if code != TopicAlreadyExistsError.errno:
        _raise_for(code, f"Cannot create topic '{name}': {message}")
    return not code


def _raise_for(code: int, message: str) -> None:
    if code:
        raise KafkaError(message) if for_code(code).retriable else StoreError(message)


async def _write_identity(broker: Broker, log: str, partitions: int, timeout_s: float) -> None:
    """Writes the log's first record, an `Identity`, if the log stays empty for `timeout_s`. The first writer wins."""
    everywhere = [TopicPartition(log, number) for number in range(partitions)]
    async with broker.reader() as reader:
        reader.assign(everywhere[:1])
        if any((await reader.end_offsets(everywhere)).values()) or await reader.getmany(timeout_ms=timeout_s * 1000):
            return
    async with broker.producer() as producer:
        mine = Identity(FORMAT, new_id(), partitions)
        await producer.send_and_wait(log, msgspec.json.encode(mine), HOUSEKEEPING_KEY + mine.id.encode(), 0)


async def _fetch_identity(broker: Broker, log: str, partitions: int) -> tuple[Identity, int]:
    """Returns the log's identity, and the timestamp of its record."""
    first = TopicPartition(log, 0)
    async with broker.reader(fetch_bytes=1024) as reader:
        reader.assign([first])
        record = await reader.getone() if (await reader.end_offsets([first]))[first] else None
    if not record or record.offset or not (record.key or b"").startswith(HOUSEKEEPING_KEY) or not record.value:
        raise StoreError(
            f"Topic '{log}' is not a whole Daypack log: its first record is missing, or another program wrote it. "
            "Restore the topic, or use another --namespace."
        )
    if (found := msgspec.json.decode(record.value)["format"]) != FORMAT:
        raise StoreError(f"Topic '{log}' has format {found}, and this Daypack reads format {FORMAT}. Upgrade Daypack.")
    identity = msgspec.json.decode(record.value, type=Identity)
    _require_partitions(log, identity.partitions, partitions)
    return identity, record.timestamp


def _require_partitions(name: str, expected: int, found: int) -> None:
    if found != expected:
        raise StoreError(
            f"Topic '{name}' has {found} partitions, but the log was made with {expected}. "
            "That number decides each user's partition, so it cannot change."
        )
