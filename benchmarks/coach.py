"""Whether a `coach` user with ten years of logs costs more than one with a year."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import fmean

from benchmarks.report import Line, microseconds
from daypack import Daypack
from daypack.demos import coach

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)


def run(folder: Path, kafka: str, scale: float) -> Iterator[Line]:
    """The two users take turns, with the same new events, each in a folder of their own."""
    days = {years: max(int(365 * years * scale), years) for years in (1, 10)}
    packs = {years: Daypack("coach", data=folder / str(years), wait_s=600) for years in days}
    seconds: dict[tuple[str, int], list[float]] = {(what, years): [] for what in ("event", "read") for years in days}
    for years, pack in packs.items():
        pack.publish(coach.events(NOW, days=days[years], seed=years))
        pack.packet(coach.USER, now=NOW)
    random = Random(3)
    for day in range(1, max(int(60 * scale), 2)):
        now = NOW + timedelta(days=day)
        for event_type, data in coach.one_day(random, now):
            for years, pack in packs.items():
                started = time.perf_counter()
                pack.publish({"type": event_type, "subject": coach.USER, "time": now, "data": data})
                if waiting := pack.backend.visible(None, 60):
                    waiting.result()
                folded = time.perf_counter()
                pack.packet(coach.USER, now=now)
                seconds["read", years].append(time.perf_counter() - folded)
                seconds["event", years].append(folded - started)
    for pack in packs.values():
        pack.close()
    for what, title in (("event", "Publish and fold one coach event"), ("read", "First coach read after it")):
        one, ten = fmean(seconds[what, 1]), fmean(seconds[what, 10])
        yield f"{title}, {days[1]:,} days of logs, mean", microseconds(one)
        yield f"The same with {days[10]:,} days", microseconds(ten)
        yield "The second over the first", f"{ten / one:.2f} times"
