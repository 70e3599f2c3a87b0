"""Seeded histories for the three specs. Users are named user-0, user-1 and so on."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

import msgspec

from benchmarks.workload import SENTENCE, START, study_events
from daypack import Daypack
from daypack.demos import coach
from daypack.projections.events.envelope import user_key

Event = dict[str, Any]

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)
COACH_EVENTS_A_DAY = 10
_NON_LATIN = '用自己的话解释这个概念。Объясните своими словами. اشرح الفكرة بكلماتك. अपने शब्दों में समझाइए 😀 "語"\n'


def study(events: int, users: int) -> Iterator[Event]:
    """Users take turns, so each of them has events."""
    for number, event in enumerate(study_events(events, users)):
        yield event | {"subject": f"user-{number % users}"}


def long_text(events: int, users: int) -> Iterator[Event]:
    """`study` gaps of about 8 KB, whose texts are all clipped."""
    for number, event in enumerate(study(events, users)):
        text = f"{number} {_NON_LATIN * 10}"
        readings = [{"title": text[:60], "snippet": text}] * 3
        gap = {"gap_id": f"問{number}", "topic": "子网划分", "recall_prompt": text, "lab_scaffold": text}
        yield event | {"type": "gap.opened", "data": gap | {"readings": readings}}


def coached(events: int, users: int) -> Iterator[Event]:
    """Each user's logs end at NOW."""
    for user in range(users):
        yield from coach.events(NOW, f"user-{user}", max(events // users // COACH_EVENTS_A_DAY, 1), seed=user)


def support(events: int, users: int) -> Iterator[Event]:
    """Turns, clicks, changes of tickets and changes of the account, as 5 to 3 to 1 to 1."""
    random = Random(1)
    for number in range(events):
        text, own = SENTENCE * random.randint(1, 8), number // users
        turn = {"conversation_id": f"c{own // 30}", "role": random.choice(("customer", "agent")), "text": text}
        place = {"log_file": "bin.000001", "log_position": number, "log_row": 0}
        happenings = [
            ("turn.added", turn),
            ("activity.tracked", {"event": "Page viewed", "detail": f"path: /billing/{number}"}),
            ("ticket.changed", {"id": f"t{own % 15}", "title": "Cannot pay", "description": text, **place}),
            ("account.identified", {"name": "Ada", "plan": random.choice(("free", "team"))}),
        ]
        [(event_type, data)] = random.choices(happenings, (5, 3, 1, 1))
        time = START + timedelta(seconds=number)
        yield {"id": str(number), "type": event_type, "subject": f"user-{number % users}", "time": time, "data": data}


def fill(pack: Daypack, events: Iterable[Event]) -> str:
    """Appends good events as `publish` would, without the time that checking them takes. Returns their position."""
    filled = {"specversion": "1.0", "source": "daypack", "daypackreceived": datetime.now(UTC)}
    entries = ((user_key(event["subject"]), msgspec.json.encode(event | filled)) for event in events)
    return pack.backend.append(entries).result().position


def settle(pack: Daypack, position: str) -> None:
    if waiting := pack.backend.visible(position, 3600):
        waiting.result()
