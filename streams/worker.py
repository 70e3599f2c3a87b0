"""A worker: the intake agent, which all generations share, and the project agent of one generation."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from daypack.projections.database import private_folder
from daypack.projections.errors import DaypackError, Unavailable
from daypack.projections.spec import Spec
from daypack.streams.clients import FAILURES, Broker, describe
from daypack.streams.faust_app import consume
from daypack.streams.intake import Intake
from daypack.streams.project import Projector
from daypack.streams.topics import open_topics

logger = logging.getLogger("daypack")


async def work(spec: Spec, folder: Path, broker: Broker, namespace: str, partitions: int) -> None:
    """Works until SIGTERM or SIGINT. Once it has started, it outlasts any failure of the broker."""
    try:
        topics = await open_topics(broker, namespace, spec, partitions, views=True)
    except FAILURES as error:
        raise Unavailable(f"Cannot use Kafka at {broker.servers}: {describe(error)}.") from error

    with _free_folder(folder / "rows" / topics.generation) as own:
        intake = Intake(broker, topics)
        projector = Projector(spec, broker, topics, own)
        jobs = {
            "project": lambda: consume(broker, topics.log, topics.group, "project", own, projector.own),
            "intake": lambda: consume(broker, topics.inbox, f"{namespace}.intake", "intake", own, intake.own),
            "inbox clean-up": intake.delete_passed,
        }
        logger.info("Working on generation %s, with rows in %s.", topics.generation, own)
        tasks: list[asyncio.Task[object]] = [
            asyncio.create_task(_keep_running(name, job)) for name, job in jobs.items()
        ]
        stop = asyncio.Event()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, stop.set)
        tasks.append(asyncio.create_task(stop.wait()))
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        done.pop().result()


async def _keep_running(name: str, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except DaypackError:
            raise
        except Exception as error:
            expected = isinstance(error, FAILURES)
            logger.warning("The %s failed: %s. Starting it again.", name, describe(error), exc_info=not expected)
        await asyncio.sleep(1)


@contextmanager
def _free_folder(parent: Path) -> Iterator[Path]:
    """Workers that share a data folder each hold a numbered folder in it, and get it back on a restart."""
    for number in count():
        folder = private_folder(parent / str(number))
        try:
            held = FileLock(folder / "worker.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield folder
        return
