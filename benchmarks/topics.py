"""A full log on Kafka, and what an outsider can see of the work on it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from daypack.projections.events.envelope import user_key
from tests.support.deployment import Deployment

DEADLINE_S = 60


def client_settings(kafka: str) -> dict[str, Any]:
    return {"bootstrap.servers": kafka, "socket.nagle.disable": True, "enable.metrics.push": False, "log_level": 0}


def _record_of(event: dict[str, Any]) -> bytes:
    """Returns the event as the log holds it, if it was received at its own time."""
    time = event["time"].replace("+00:00", "Z")
    filled_in = {"time": time, "specversion": "1.0", "source": "daypack", "daypackreceived": time}
    return orjson.dumps(event | filled_in)


@dataclass
class Log:
    kafka: str
    topic: str
    partitions: int
    events: int

    @classmethod
    def filled(cls, deployment: Deployment, events: Iterable[dict[str, Any]]) -> "Log":
        """Writes the records that Daypack would, but is quicker for not checking each event."""
        events = iter(events)
        first = next(events)
        with deployment.open() as pack:
            pack.publish(first | {"daypackreceived": first["time"]})
            [(_, _, logged)] = pack.operations.records()
        assert logged == _record_of(first), f"The log's records have changed their form to {logged!r}."
        log = cls(deployment.kafka, f"{deployment.namespace}.log", deployment.settings["partitions"], 1)
        with log.publisher(linger_ms=500) as publish:
            for event in events:
                publish(event)
                log.events += 1
        return log

    @contextmanager
    def publisher(self, linger_ms: int) -> Iterator[Callable[[dict[str, Any]], None]]:
        """Gives a function that sends an event durably, without waiting. Leaving waits for them all."""
        durable = {"acks": "all", "enable.idempotence": True, "queue.buffering.max.messages": 0}
        batches = {"linger.ms": linger_ms, "batch.size": 512 << 10}
        producer = Producer(client_settings(self.kafka) | durable | batches)
        producer.list_topics(self.topic, DEADLINE_S)

        def publish(event: dict[str, Any]) -> None:
            user = user_key(event["subject"])
            partition = int.from_bytes(user[:4]) % self.partitions
            producer.produce(self.topic, _record_of(event), user + os.urandom(12), partition)
            producer.poll(0)

        yield publish
        assert not producer.flush(DEADLINE_S), "The broker did not take the events in time."

    @contextmanager
    def committed_by(self, group: str) -> Iterator[Callable[[], bool]]:
        """Gives a test of whether the group has committed every event. It does not join the group."""
        partitions = [TopicPartition(self.topic, number) for number in range(self.partitions)]
        with closing(self._consumer(group, **{"retry.backoff.ms": 10})) as consumer:
            # The first record is the log's identity.
            yield lambda: sum(max(at.offset, 0) for at in consumer.committed(partitions, DEADLINE_S)) > self.events

    def reader(self, topic: str, offset: int = OFFSET_BEGINNING) -> Consumer:
        """Reads the committed records of a topic that has as many partitions as the log."""
        consumer = self._consumer("reader", **{"enable.partition.eof": True, "fetch.queue.backoff.ms": 1})
        consumer.assign([TopicPartition(topic, number, offset) for number in range(self.partitions)])
        return consumer

    def latest_values(self, topic: str, keys: set[bytes]) -> dict[bytes, bytes]:
        values, ended = {}, set()
        with closing(self.reader(topic)) as reader:
            while len(ended) < self.partitions:
                if (record := reader.poll(DEADLINE_S)) is None:
                    raise TimeoutError(f"Waited {DEADLINE_S} s for the end of {topic}.")
                if error := record.error():
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    ended.add(record.partition())
                elif record.key() in keys:
                    values[record.key()] = record.value()
        return values

    def delete_topics_with(self, name: str) -> None:
        """Or the broker would be compacting them while the next side runs."""
        admin = AdminClient(client_settings(self.kafka))
        topics = [topic for topic in admin.list_topics(timeout=DEADLINE_S).topics if name in topic]
        for deleting in admin.delete_topics(topics).values():
            deleting.result()

    def _consumer(self, group: str, **settings: Any) -> Consumer:
        own = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        return Consumer(client_settings(self.kafka) | own | settings)
