"""Reading a partition for one key prefix, against records that another client wrote."""

import secrets

import pytest
from aiokafka import TopicPartition
from confluent_kafka import Producer
from confluent_kafka import TopicPartition as Place
from confluent_kafka.admin import AdminClient, NewTopic

from daypack.streams.kafka.client.broker import Broker
from daypack.streams.kafka.client.security import KafkaSecurity
from daypack.streams.kafka.topics.scan import scan
from tests.support.inbox import TIMEOUT_S
from tests.support.waiting import wait_until

ADA, BOB = b"a" * 16, b"b" * 16


class Topic:
    def __init__(self, address):
        self.address, self.name = address, secrets.token_hex(4)
        self.admin = AdminClient({"bootstrap.servers": address})
        self.admin.create_topics([NewTopic(self.name, 1, 1)])[self.name].result()

    def producer(self, **settings):
        return Producer({"bootstrap.servers": self.address, "enable.idempotence": True, **settings})

    def send(self, producer, records):
        for key, value in records:
            producer.produce(self.name, value, key)
        assert producer.flush(TIMEOUT_S) == 0

    async def values(self, prefix, start=0, end=None):
        async with Broker(self.address, KafkaSecurity()).reader() as reader:
            chunks = scan(reader, TopicPartition(self.name, 0), start, end, prefix=prefix)
            return [record.value async for records in chunks for record in records]


@pytest.fixture
def topic(broker):
    return Topic(broker.address)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["none", "gzip", "zstd"])
async def test_a_scan_finds_a_users_records_among_many_fetches_of_others(topic, compression):
    producer, others = topic.producer(**{"compression.type": compression}), [(BOB, b"x" * 1000)] * 5000
    for number in range(3):
        topic.send(producer, [(ADA + b"%d" % number, b"%d" % number), (BOB, ADA), (None, ADA), *others])
    topic.send(producer, [(ADA + b"0", None)])

    assert await topic.values(ADA) == [b"0", b"1", b"2", None]
    assert await topic.values(ADA, 1, 2 * 5003) == [b"1"]
    assert await topic.values(b"c" * 16) == []
    assert len(await topic.values(b"")) == 3 * 5003 + 1


async def test_a_scan_leaves_out_aborted_records_and_keeps_those_committed_after_them(topic):
    producer = topic.producer(**{"transactional.id": topic.name})
    producer.init_transactions(TIMEOUT_S)
    for key, value in [(ADA, b"kept"), (ADA, b"aborted"), (BOB, b"aborted"), (ADA, b"later"), (BOB, b"other")]:
        producer.begin_transaction()
        topic.send(producer, [(key, value)])
        (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)(TIMEOUT_S)

    assert await topic.values(ADA, 0, 10) == [b"kept", b"later"]


async def test_a_scan_starts_at_the_first_record_that_the_broker_still_has(topic):
    topic.send(topic.producer(), [(ADA, b"gone"), (ADA, b"kept")])
    [deleting] = topic.admin.delete_records([Place(topic.name, 0, 1)]).values()
    wait_until(deleting.done, "the record to be deleted")

    assert await topic.values(ADA) == [b"kept"]
