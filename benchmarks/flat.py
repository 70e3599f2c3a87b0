"""Whether an event or a read costs more at ten times the users, or at ten times the history."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from random import Random
from statistics import median

from benchmarks import histories
from benchmarks.histories import NOW, Event, fill, settle
from benchmarks.report import Line, columns, microseconds
from benchmarks.workload import study_events
from daypack import Daypack
from daypack.demos import coach
from daypack.projections.spec import read_context as reading
from tests.support.deployment import Deployment

GOAL = 1.5
ROUNDS = 9
MEASURES = ("An event in a batch, published and folded", "One event, until it is readable", "The first read after it")


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    """Three deployments take turns with the same new events. A tiny run leaves `coach` on Kafka out."""
    works = {
        "study": (histories.study, later_study, max(int(1000 * scale), 1), 40, 1000),
        "coach": (histories.coached, _later_coach, 1, max(int(3650 * scale), 10), 100),
    }
    yield f"Staying flat (goal: at most {GOAL} times)", columns("base", "10x users", "10x history")
    for spec, (history, later, users, each, batch) in works.items():
        for back_end, address in {"embedded": None, "Kafka": kafka}.items():
            if address and spec == "coach" and scale < 0.05:
                continue
            with ExitStack() as stack:
                sides = []
                for number, (more_users, more_events) in enumerate(((1, 1), (10, 10), (1, 10))):
                    deployment = stack.enter_context(Deployment(folder / f"{spec}-{back_end}-{number}", address, spec))
                    pack = stack.enter_context(deployment.open(data=deployment.folder / "builder"))
                    position = fill(pack, history(users * each * more_events, users * more_users))
                    deployment.with_workers()
                    sides.append((pack, later(users * more_users), position))
                for pack, _, position in sides:
                    settle(pack, position)
                turns = [
                    [costs(pack, events, max(int(batch * scale), 5)) for pack, events, _ in sides]
                    for _ in range(1 + max(int(ROUNDS * scale), 1))
                ][1:]
            yield f"{spec}, {back_end}: the base is {users:,} x {each:,} events", ""
            for at, measure in enumerate(MEASURES):
                ratios = (f"{median(turn[side][at] / turn[0][at] for turn in turns):.2f} times" for side in (1, 2))
                yield f"  {measure}", columns(microseconds(median(turn[0][at] for turn in turns)), *ratios)


def costs(pack: Daypack, events: Iterator[Event], batch: int) -> tuple[float, float, float]:
    """Returns the seconds of each of MEASURES: from one batch, and then from a few events one by one."""

    def publish(some: list[Event]) -> float:
        return seconds(lambda: settle(pack, pack.publish(some).position)) / len(some)

    def publish_and_read(event: Event) -> tuple[float, float]:
        readable_s = publish([event])
        reading._slot.cache_clear()  # The sides have equal days, so one would find what another had computed.
        return readable_s, seconds(lambda: pack.packet(event["subject"], now=event["time"]))

    in_batch = publish(list(islice(events, batch)))
    alone, reads = zip(*map(publish_and_read, islice(events, min(batch, 30))), strict=True)
    return in_batch, median(alone), median(reads)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def later_study(users: int) -> Iterator[Event]:
    for number, event in enumerate(study_events(10**9, users, seed=2)):
        yield event | {"time": NOW + timedelta(seconds=number)}


def _later_coach(users: int) -> Iterator[Event]:
    """Only one user goes on, so that each side reads windows that are equally full."""
    random = Random(3)
    for day in count(1):
        now = NOW + timedelta(days=day)
        for event_type, data in coach.one_day(random, now):
            yield {"type": event_type, "subject": "user-0", "time": now, "data": data}
