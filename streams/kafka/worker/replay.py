"""Builds a spec's views on Kafka from the log, beside any that are being served."""

import asyncio

from daypack.projections.backend import Progress
from daypack.projections.spec.spec import Spec
from daypack.streams.kafka.client.tasks import until_one_ends
from daypack.streams.kafka.topics.admin import fetch_member_count, open_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.scan import fetch_log_ends, lag_of
from daypack.streams.kafka.topics.views_format import fetch_checkpoints
from daypack.streams.kafka.worker.projector import WorkerStats
from daypack.streams.kafka.worker.worker import project
from daypack.streams.registry import GenerationState


async def build(spec: Spec, connection: Connection, state: GenerationState, progress: Progress | None) -> None:
    """Builds the generation `state.next`, until it has caught up with the log or another replay has replaced it.

    The spec's running workers do the work, so they have the rows when it becomes current. If there are none, this
    process acts as a worker.
    """
    assert state.next
    await open_generation(connection.topics, state.next)
    await until_one_ends(
        _wait_until_caught_up(connection, state.next, progress),
        _work_if_no_workers(spec, connection, state),
        _wait_until_superseded(connection, state),
    )


async def _wait_until_superseded(connection: Connection, state: GenerationState) -> None:
    while (await connection.read_generation_state(state.base)).next == state.next:
        await asyncio.sleep(0.2)


async def _wait_until_caught_up(connection: Connection, generation: str, progress: Progress | None) -> None:
    """Waits for the views to reach the log's end twice. The second round covers events appended during the first."""
    topics = connection.topics
    async with connection.broker.reader() as reader:
        for _ in range(2):
            ends = await fetch_log_ends(reader, topics)
            while True:
                checkpoints = await fetch_checkpoints(reader, topics.all_of(topics.views(generation)))
                lag = lag_of(ends, {partition: checkpoint.log_offset for partition, checkpoint in checkpoints.items()})
                if progress:
                    progress(sum(ends.values()) - lag, sum(ends.values()))
                if not lag and all(checkpoint.built for checkpoint in checkpoints.values()):
                    break
                await asyncio.sleep(0.2)


async def _work_if_no_workers(spec: Spec, connection: Connection, state: GenerationState) -> None:
    assert state.next
    async with connection.broker.admin() as admin:
        while await fetch_member_count(admin, connection.topics.workers(state.current)):
            await asyncio.sleep(1)
    await project(spec, connection, state.next, WorkerStats(), is_static=False)
