"""Helpers for asyncio tasks: retrying a job, running several together, and cancelling them."""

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
    """Retries the job every second until it succeeds, and returns its result. A `DaypackError` is not retried."""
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
    """Runs the jobs concurrently. When one ends, cancels the rest, and returns its result or raises its error."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        await cancel(tasks)


async def run_each(wanted: Callable[[], Awaitable[set[str]]], job: Callable[[str], Coroutine[Any, Any, None]]) -> None:
    """Keeps `job(name)` running for each name that `wanted` returns, as the names change. If one raises, all stop."""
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
    """Cancels the tasks and waits for them to end. It cancels again every 10 s, as aiokafka can swallow one attempt."""
    running = cancelled = set(tasks)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=10)
    for task in cancelled:
        if not task.cancelled():
            task.exception()  # Stops asyncio from logging it as never retrieved.
