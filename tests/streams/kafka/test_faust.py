"""Faust's and aiokafka's own defaults must not decide what a worker does."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiokafka.admin import NewTopic
from aiokafka.consumer.subscription_state import SubscriptionState

from daypack.streams.kafka.client.broker import Broker
from daypack.streams.kafka.client.security import KafkaSecurity
from daypack.streams.kafka.client.settings import KafkaSettings
from daypack.streams.kafka.client.tasks import cancel
from daypack.streams.kafka.worker.faust_app import GroupMember, consume
from tests.support.waiting import free_port


@asynccontextmanager
async def group(cluster):
    """Yields a function that adds a member, and returns once each member has a share of two partitions."""
    broker, name = Broker(cluster.kafka, KafkaSecurity()), cluster.namespace
    async with broker.admin() as admin:
        await admin.create_topics([NewTopic(name, 2, 1)])
    settings, members, owners = KafkaSettings(broker, name, cluster.folder, 2, 3600, 6), [], {}

    async def join():
        number = len(members)

        async def own(partition, _):
            owners[partition] = number

        member = GroupMember(settings, name, f"member-{number}", cluster.folder / str(number))
        members.append(asyncio.create_task(consume(member, name, own)))
        async with asyncio.timeout(40):
            while len(set(owners.values())) < len(members):
                done, _ = await asyncio.wait(members, timeout=0.05)
                for task in done:
                    task.result()
        return sorted(owners.values())

    try:
        yield join
    finally:
        await cancel(members)


@pytest.mark.slow
async def test_a_worker_ignores_the_variables_that_faust_would_read(cluster, monkeypatch):
    monkeypatch.setenv("BROKER_URL", f"redis://127.0.0.1:{free_port()}")
    monkeypatch.setenv("CONSUMER_GROUP_INSTANCE_ID", "the-same-for-all")
    async with group(cluster) as join:
        await join()
        assert await join() == [0, 1]


@pytest.mark.slow
async def test_a_member_that_has_fetched_nothing_for_a_day_still_takes_partitions(cluster, monkeypatch):
    monkeypatch.setattr(SubscriptionState, "fetcher_idle_time", 86_400)
    async with group(cluster) as join:
        await join()
        assert await join() == [0, 1]
