"""Builds a spec's views on Kafka from the log, beside any that are being served."""

import asyncio

from daypack.projections.backend import Progress
from daypack.projections.spec.spec import Spec
from daypack.streams.generations import generation_of, successor_of
from daypack.streams.kafka.client.broker import DEADLINE_S
from daypack.streams.kafka.client.tasks import until_one_ends
from daypack.streams.kafka.topics.admin import generations_in, members_of, open_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.scan import lag_of, log_ends_of
from daypack.streams.kafka.topics.views_format import last_marks
from daypack.streams.kafka.worker.projector import WorkerStats
from daypack.streams.kafka.worker.worker import project
from daypack.streams.registry import GenerationState


async def replay(spec: Spec, namespace: Connection, progress: Progress | None) -> str:
    """The spec's running workers do the work, so that they have the rows when they move over.

    While it has none, this process works as one.
    """
    await namespace.control.catch_up()
    succession = namespace.control.registry.succession(generation_of(spec, namespace.topics.log_id))
    if not succession.next:  # Otherwise an interrupted replay goes on.
        is_repair = await _is_built(namespace, succession.current)
        succession.next = successor_of(succession.base) if is_repair else succession.current
        await namespace.control.announce([succession])
    await open_generation(namespace.topics, succession.next)
    await until_one_ends(
        _caught_up(namespace, succession.next, progress),
        _stand_in(spec, namespace, succession),
        _overtaken(namespace, succession),
    )
    if (now := await namespace.succession(succession.base)).next != succession.next:
        return await replay(spec, namespace, progress) if now.next else now.current
    await namespace.control.announce([GenerationState(succession.base, succession.next)])
    return succession.next


async def _overtaken(namespace: Connection, succession: GenerationState) -> None:
    """Of two replays that start at once, the workers follow the one that was announced last."""
    while (await namespace.succession(succession.base)).next == succession.next:
        await asyncio.sleep(0.2)


async def _is_built(namespace: Connection, generation: str) -> bool:
    topics = namespace.topics
    async with namespace.broker.admin() as admin, asyncio.timeout(DEADLINE_S):
        if generation not in await generations_in(admin, topics):
            return False
    async with namespace.broker.reader() as reader:
        return all(mark.built for mark in (await last_marks(reader, topics.all_of(topics.views(generation)))).values())


async def _caught_up(namespace: Connection, generation: str, progress: Progress | None) -> None:
    """Returns once the log's end has been reached twice, so that little is left of what came meanwhile."""
    topics = namespace.topics
    async with namespace.broker.reader() as reader:
        for _ in range(2):
            ends = await log_ends_of(reader, topics)
            while True:
                marks = await last_marks(reader, topics.all_of(topics.views(generation)))
                lag = lag_of(ends, {partition: mark.log_offset for partition, mark in marks.items()})
                if progress:
                    progress(sum(ends.values()) - lag, sum(ends.values()))
                if not lag and all(mark.built for mark in marks.values()):
                    break
                await asyncio.sleep(0.2)


async def _stand_in(spec: Spec, namespace: Connection, succession: GenerationState) -> None:
    assert succession.next
    async with namespace.broker.admin() as admin:
        while await members_of(admin, namespace.topics.workers(succession.current)):
            await asyncio.sleep(1)
    await project(spec, namespace, succession.next, WorkerStats(), is_standing=False)
