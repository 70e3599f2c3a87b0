"""Events for the `study` spec: one by one, and at random."""

import json
from datetime import UTC, datetime, timedelta, timezone

START = datetime(2026, 1, 1, tzinfo=UTC)

CHARACTERS = [
    *'ab Z7"\\/\n\t{}[],:\x00\x1f\x7f\u2028…é語😀',
    "\r\n",
    "e\u0323\u0302",
    "👩\u200d👩\u200d👧\u200d👦",
    "👍🏽",
    "🇫🇷",
    "1\ufe0f\u20e3",
    "\u1112\u1161\u11ab",
    "कि",
]
"""Each is one character to a reader."""


def event(user, event_type, second=0, /, **data):
    time = (START + timedelta(seconds=second)).isoformat()
    return {"id": f"{event_type}-{second}", "type": event_type, "subject": user, "time": time, "data": data}


def gaps(user, count, **data):
    """Opens g1, and then ever newer gaps."""
    return [event(user, "gap.opened", n, gap_id=f"g{n}", topic="Subnetting", **data) for n in range(1, count + 1)]


def answer(user, second=0, score=1):
    return event(user, "answer.recorded", second, topic="DNS", question_id="q1", score=score)


def json_lines(events):
    return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in events).encode()


def sequenced(events):
    """Numbers the events, so that their ties do not depend on the order in which they arrive."""
    return [one | {"sequence": number} for number, one in enumerate(events)]


class RandomStudy:
    """Makes histories full of ties, nulls and undeclared fields. A `long` share of texts is near or over its bound."""

    def __init__(self, random, prose=None, long=0.3):
        self.random = random
        self.prose = prose or "".join(random.choices(CHARACTERS, k=5000))
        self.long = long
        self.topics = [f"{self.text(8)[:8]}{number}" for number in range(random.choice((2, 5, 30)))]

    def text(self, bound):
        random = self.random
        near = random.random() < self.long
        length = random.choice((bound - 1, bound, bound + 1, bound + 50)) if near else random.randrange(12)
        start = random.randrange(len(self.prose))
        return (self.prose[start:] + self.prose * 2)[:length]

    def some(self, **fields):
        chosen = {name: value for name, value in fields.items() if self.random.random() < 0.7}
        return {name: None if self.random.random() < 0.15 else value for name, value in chosen.items()}

    def history(self, user, count):
        return [self.event(user, number, count) for number in range(count)]

    def event(self, user, number, count):
        random = self.random
        time = START + timedelta(seconds=random.randrange(count // 3 + 1), microseconds=random.randrange(2))
        zone = timezone(timedelta(minutes=random.choice((0, 330, -480))))
        event_type, data = self.data()
        return {
            "id": f"e{number // 2}",
            "source": ("app", "web")[number % 2],
            "type": event_type,
            "subject": user,
            "time": time.astimezone(zone).isoformat(),
            "data": data | self.some(content_hash="bookkeeping"),
        }

    def data(self):
        random, text, some = self.random, self.text, self.some
        gap_id = random.choice(('g"', "g😀", "g")) + str(random.randrange(5))
        match random.choice(("state", "open", "open", "open", "close", "answer", "answer", "answer", "plan", "other")):
            case "state":
                return "state.updated", some(goal=text(1000), focus=text(1000), timezone="Asia/Tokyo")
            case "open":
                readings = [
                    {"title": text(200), **some(section=text(200), snippet=text(400), rank=1)}
                    for _ in range(random.randrange(4))
                ]
                details = some(lab_scaffold=text(400), reason=text(400), recall_prompt=text(400), readings=readings)
                return "gap.opened", {"topic": text(200), "gap_id": gap_id, **details}
            case "close":
                return "gap.closed", {"gap_id": gap_id}
            case "answer":
                score = random.choice((0, 1, 0.5, 0.125, 0.285, random.randrange(1001) / 1000))
                return "answer.recorded", {"topic": random.choice(self.topics), "question_id": "q", "score": score}
            case "plan":
                count = random.choice((0, 1, 3, 20, 23))
                items = [{"topic": text(200), **some(activity=text(400), minutes=25)} for _ in range(count)]
                return "curriculum.updated", {"items": items}
        return "page.viewed", {}

    def citations(self):
        random, text = self.random, self.text
        return [
            {
                "title": text(200),
                "excerpt": text(random.choice((200, 4000, 4000))),
                **self.some(id=f"c{number}", section=text(200), score=random.randrange(-2, 5) / 4, slug="x"),
            }
            for number in range(random.choice((0, 1, 3, 8, 11)))
        ]
