"""The control topic holds notices of erasures, generations and imports. Each process copies it to its registry."""

from collections.abc import Iterable, Sequence

import msgspec
from aiokafka import TopicPartition

from daypack.projections.storage.rebuildable import open_store
from daypack.projections.storage.sqlite import writing
from daypack.streams import registry
from daypack.streams.generations import new_id
from daypack.streams.kafka.client.patches import KafkaRecord
from daypack.streams.kafka.topics.names import Topics
from daypack.streams.kafka.topics.scan import scan
from daypack.streams.registry import GenerationState, Notice, Registry

_SCHEMA = registry.SCHEMA + "CREATE TABLE followed(offset INTEGER); INSERT INTO followed VALUES(0);"

_decode = msgspec.msgpack.Decoder(Notice).decode


class Control:
    """Reads and writes the control topic. Use it from one thread. Several processes may share the registry's file."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._partition = TopicPartition(topics.control, 0)
        self.path = topics.registry_path
        self.registry = Registry(open_store(self.path, _SCHEMA))

    async def catch_up(self) -> None:
        async with self._topics.settings.broker.reader() as reader:
            async for records in scan(reader, self._partition, self._read_offset()):
                self._apply(records)

    async def follow(self) -> None:
        async with self._topics.settings.broker.reader() as reader:
            reader.assign([self._partition])
            reader.seek(self._partition, self._read_offset())
            while True:
                if records := (await reader.getmany(timeout_ms=1000)).get(self._partition):
                    self._apply(records)

    def _read_offset(self) -> int:
        return int(self.registry.db.execute("SELECT offset FROM followed").get)

    def _apply(self, records: Sequence[KafkaRecord]) -> None:
        with writing(self.registry.db):
            start = self._read_offset()
            for record in records:
                if record.offset >= start:
                    self.registry.note(_decode(record.value or b""))
                    self.registry.db.execute("UPDATE followed SET offset = ?", (record.offset + 1,))

    async def announce(self, notices: Iterable[Notice]) -> None:
        """Writes the notices to the control topic, and waits until they are durable and in this process's registry."""
        records = ((0, _key_of(notice), msgspec.msgpack.encode(notice)) for notice in notices)
        await self._topics.settings.broker.send(self._topics.control, records)
        await self.catch_up()

    def close(self) -> None:
        self.registry.db.close()


def _key_of(notice: Notice) -> bytes:
    """Returns a notice's Kafka key: random, except that a spec's `GenerationState`s share one, so they compact."""
    return (notice.base if isinstance(notice, GenerationState) else new_id() + new_id()).encode()
