"""The time of the first read after a write, which no response cache could serve."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from daypack import Daypack


@dataclass
class Reads:
    publish_s: list[float] = field(default_factory=list)
    visible_s: list[float] = field(default_factory=list)
    """From the start of publishing until the views have the event."""
    read_s: list[float] = field(default_factory=list)


def first_reads(pack: Daypack, events: Iterable[dict[str, Any]], **options: Any) -> Reads:
    reads = Reads()
    for event in events:
        started = time.perf_counter()
        position = pack.publish(event).position
        published = time.perf_counter()
        if waiting := pack.backend.visible(position, 60):
            waiting.result()
        visible = time.perf_counter()
        pack.packet(event["subject"], after=position, **options)
        reads.read_s.append(time.perf_counter() - visible)
        reads.publish_s.append(published - started)
        reads.visible_s.append(visible - started)
    return reads
