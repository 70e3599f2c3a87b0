"""Another team's Kafka client, which shares no code with Daypack's."""

import json
import secrets
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.waiting import wait_until

TIMEOUT_S = 60


class Inbox:
    def __init__(self, deployment, **settings):
        self.deployment = deployment
        self.topic = f"{deployment.namespace}.inbox"
        self.producer = Producer({"bootstrap.servers": deployment.kafka, "enable.idempotence": True, **settings})

    def send(self, records, keyed=False, **options):
        """Takes events, bytes or None. Returns the offset after the last record in each partition."""
        deliveries = []
        for record in records:
            self.producer.produce(
                self.topic,
                json.dumps(record) if isinstance(record, dict) else record,
                record["subject"] if keyed else None,
                on_delivery=lambda error, sent: deliveries.append((error, sent.partition(), sent.offset())),
                **options,
            )
        assert self.producer.flush(TIMEOUT_S) == 0
        assert not any(error for error, _, _ in deliveries)
        return {partition: offset + 1 for _, partition, offset in sorted(deliveries)}

    def position_after(self, ends):
        """Returns the log's end, once intake has moved the records before `ends` and deleted them."""
        with closing(_consumer(self.deployment)) as consumer:

            def start_of(partition):
                return consumer.get_watermark_offsets(TopicPartition(self.topic, partition), TIMEOUT_S)[0]

            wait_until(lambda: all(start_of(at) >= end for at, end in ends.items()), "intake to empty the inbox")
        with self.deployment.open() as pack:
            return pack.backend.end()


def admin(deployment):
    return AdminClient({"bootstrap.servers": deployment.kafka})


def dead_letters(deployment, generation):
    """Returns the committed ones that have not been tombstoned."""
    partitions = range(deployment.settings["partitions"])
    values = (value for at in partitions for value in last_values(deployment, f"dead.{generation}", at).values())
    return [json.loads(value) for value in values if value is not None]


def _consumer(deployment):
    settings = {"enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    return Consumer({"bootstrap.servers": deployment.kafka, "group.id": secrets.token_hex(4), **settings})


def last_values(deployment, topic, partition):
    """Returns what compaction would leave: the last value of each key."""
    values = {}
    with closing(_consumer(deployment)) as consumer:
        consumer.assign([TopicPartition(f"{deployment.namespace}.{topic}", partition, OFFSET_BEGINNING)])
        while not (record := consumer.poll(TIMEOUT_S)).error():
            values[record.key()] = record.value()
    return values
