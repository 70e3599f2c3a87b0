"""Seeded `study` events, in time order, spread evenly at random over the users."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any
from uuid import UUID

START = datetime(2026, 1, 1, tzinfo=UTC)
TOPICS = ("Git", "Testing", "Subnetting", "Routing", "Parsing", "Recursion", "Indexes", "Caching", "Locks", "Hashing")
SENTENCE = "Explain the idea in your own words, then check it against the notes. "


def study_events(events: int, users: int, seed: int = 1) -> Iterator[dict[str, Any]]:
    """60% answers, 25% opened gaps, 13% closed gaps and 2% changes of state."""
    random = Random(seed)
    for number in range(events):
        event_type, data = _study_data(random)
        yield {
            "id": str(UUID(int=random.getrandbits(128))),
            "type": event_type,
            "subject": f"user-{random.randrange(users)}",
            "time": (START + timedelta(seconds=number)).isoformat(),
            "data": data,
        }


def _study_data(random: Random) -> tuple[str, dict[str, Any]]:
    draw, question = random.random(), random.randrange(50)
    topic = TOPICS[question % len(TOPICS)]
    if draw < 0.60:
        return "answer.recorded", {"topic": topic, "question_id": f"q{question}", "score": random.choice((0, 0.5, 1))}
    if draw < 0.85:
        readings = [{"title": f"{topic}, part {part}"} for part in range(random.randrange(4))]
        prompt = SENTENCE * random.randint(1, 7)
        return "gap.opened", {"gap_id": f"q{question}", "topic": topic, "recall_prompt": prompt, "readings": readings}
    if draw < 0.98:
        return "gap.closed", {"gap_id": f"q{question}"}
    return "state.updated", {"goal": "Pass the exam in June", "focus": topic}
