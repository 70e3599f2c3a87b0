"""Builds a spec's views on Kafka from the log, beside any that are being served."""

import asyncio

from daypack.projections.backend import Progress
from daypack.projections.spec.spec import Spec
from daypack.streams.generations import generation_of, successor_of
from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.client.tasks import until_one_ends
from daypack.streams.kafka.topics.admin import fetch_generations, fetch_member_count, open_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.scan import fetch_log_ends, lag_of
from daypack.streams.kafka.topics.views_format import fetch_checkpoints
from daypack.streams.kafka.worker.projector import WorkerStats
from daypack.streams.kafka.worker.worker import project
from daypack.streams.registry import GenerationState


async def replay(spec: Spec, connection: Connection, progress: Progress | None) -> str:
    """The spec's running workers do the work, so that they have the rows when they move over.

    While it has none, this process works as one.
    """
    await connection.control.catch_up()
    state = connection.control.registry.succession(generation_of(spec, connection.topics.log_id))
    if not state.next:  # Otherwise an interrupted replay goes on.
        is_repair = await _is_built(connection, state.current)
        state.next = successor_of(state.base) if is_repair else state.current
        await connection.control.announce([state])
    await open_generation(connection.topics, state.next)
    await until_one_ends(
        _caught_up(connection, state.next, progress),
        _work_if_no_workers(spec, connection, state),
        _overtaken(connection, state),
    )
    if (now := await connection.read_generation_state(state.base)).next != state.next:
        return await replay(spec, connection, progress) if now.next else now.current
    await connection.control.announce([GenerationState(state.base, state.next)])
    return state.next


async def _overtaken(connection: Connection, state: GenerationState) -> None:
    """Of two replays that start at once, the workers follow the one that was announced last."""
    while (await connection.read_generation_state(state.base)).next == state.next:
        await asyncio.sleep(0.2)


async def _is_built(connection: Connection, generation: str) -> bool:
    topics = connection.topics
    async with connection.broker.admin() as admin, asyncio.timeout(DEADLINE_S):
        if generation not in await fetch_generations(admin, topics):
            return False
    async with connection.broker.reader() as reader:
        return all(
            checkpoint.built
            for checkpoint in (await fetch_checkpoints(reader, topics.all_of(topics.views(generation)))).values()
        )


async def _caught_up(connection: Connection, generation: str, progress: Progress | None) -> None:
    """Returns once the log's end has been reached twice, so that little is left of what came meanwhile."""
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
    await project(spec, connection, state.next, WorkerStats(), is_static_member=False)
