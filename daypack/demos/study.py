"""A generated learner who has more open gaps, lessons and citations than a packet shows."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

USER = "demo-learner"

_TOPICS = ("Subnetting", "Routing", "DNS", "TCP", "TLS", "VLANs", "NAT", "BGP", "Firewalls", "Wi-Fi")
_SENTENCES = (
    "Explain {} in your own words, then check it against the notes.",
    "Draw what happens to one packet when {} is involved.",
    "Name the most common mistake with {}, and how you would spot it.",
    "Set up {} between two virtual machines and capture the traffic.",
)


def _prose(random: Random, topic: str, sentences: int) -> str:
    return " ".join(random.choice(_SENTENCES).format(topic) for _ in range(sentences))


def events(now: datetime) -> Iterator[dict[str, Any]]:
    random = Random(1)
    for user in (USER, *(f"{USER}-{number}" for number in range(2, 6))):
        for number, (event_type, data) in enumerate(_history(random)):
            time = now - timedelta(days=7) + timedelta(minutes=number)
            yield {"id": f"demo-{number}", "type": event_type, "subject": user, "time": time, "data": data}


def _history(random: Random) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "state.updated", {"goal": "Pass the networking exam in June", "focus": "Subnetting"}
    lessons = [{"topic": topic, "activity": _prose(random, topic, 1), "minutes": 25} for topic in _TOPICS * 3]
    yield "curriculum.updated", {"items": lessons}
    for number in range(120):
        score = random.choice((0, 0.5, 1, 1))
        yield "answer.recorded", {"topic": random.choice(_TOPICS), "question_id": f"q{number}", "score": score}
    for number, topic in enumerate(_TOPICS[:8], 1):
        readings = [{"title": f"{topic}, part {part}", "snippet": _prose(random, topic, 5)} for part in (1, 2, 3)]
        prompts = {"recall_prompt": _prose(random, topic, 9), "lab_scaffold": _prose(random, topic, 4)}
        yield "gap.opened", {"gap_id": f"g{number}", "topic": topic, **prompts, "readings": readings}


def inputs() -> dict[str, Any]:
    random = Random(2)
    citations = [
        {"title": f"Notes on {topic}", "excerpt": _prose(random, topic, 22), "score": round(random.random(), 2)}
        for topic in _TOPICS
    ]
    return {"citations": citations}
