"""Keeps a job running through failures of the broker or the disk."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import apsw

from daypack.projections.errors import DaypackError
from daypack.streams.kafka.client.broker import FAILURES, describe

R = TypeVar("R")

logger = logging.getLogger("daypack")


async def keep_trying(name: str, job: Callable[[], Awaitable[R]]) -> R:
    """Returns what the job does, the first time that it does not fail. A `DaypackError` is final."""
    while True:
        try:
            return await job()
        except DaypackError:
            raise
        except Exception as error:
            expected = isinstance(error, (*FAILURES, apsw.Error))
            logger.warning("The %s failed: %s. Trying again.", name, describe(error), exc_info=not expected)
        await asyncio.sleep(1)


async def until_one_ends(*jobs: Coroutine[Any, Any, Any]) -> Any:
    """Runs the jobs side by side. The first to return or raise ends them all."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        await cancel(tasks)


async def run_each(wanted: Callable[[], Awaitable[set[str]]], job: Callable[[str], Coroutine[Any, Any, None]]) -> None:
    """Runs the job for each name, for as long as that name is wanted. The first job to raise ends them all."""
    tasks: dict[str, asyncio.Task[None]] = {}
    try:
        while True:
            names = await wanted()
            tasks |= {name: asyncio.create_task(job(name)) for name in names - tasks.keys()}
            await cancel([tasks.pop(name) for name in tasks.keys() - names])
            done, _ = await asyncio.wait(tasks.values(), timeout=0.2, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
    finally:
        await cancel(tasks.values())


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Returns once they have ended. aiokafka now and then swallows a cancellation, so it is repeated."""
    running = set(tasks)
    ended = set(running)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=10)
    for task in ended:
        if not task.cancelled():
            task.exception()  # Whoever wanted it has had it.
