"""The `study` spec as its description reads: sort the events, and apply them to dicts."""

from datetime import datetime
from fractions import Fraction
from math import floor, inf

from tests.reference import packer
from tests.reference.packer import Section, clipped, drop_items, tighten

LADDER = [
    drop_items("open_gaps", down_to=1),
    drop_items("citations", down_to=1),
    tighten("citations", "excerpt", max_chars=200),
    drop_items("open_gaps"),
    drop_items("citations"),
    drop_items("curriculum"),
    drop_items("progress"),
]


def states(events, citations=(), limit=()):
    """Returns every body that the ladder passes through, for one user's events in the log's order."""
    sections = _sections(events) | {"citations": _citations(citations)}
    for name, at_most in dict(limit).items():
        sections[name].show = min(sections[name].show, at_most)
    return packer.states(sections, LADDER)


def _in_order(events):
    first = {}
    for event in events:
        first.setdefault((event["id"], event.get("source", "daypack")), event)
    # The sort is stable, so the log's order settles what time and sequence leave open.
    return sorted(
        first.values(), key=lambda event: (datetime.fromisoformat(event["time"]), event.get("sequence", -inf))
    )


def _sections(events):
    state, gaps, scores, lessons = {}, {}, {}, []
    for event in _in_order(events):
        data = event["data"]
        match event["type"]:
            case "state.updated":
                state |= data
            case "gap.opened":
                gaps.pop(data["gap_id"], None)
                gaps[data["gap_id"]] = _gap(data)
            case "gap.closed":
                gaps.pop(data["gap_id"], None)
            case "answer.recorded":
                scores.setdefault(data["topic"], []).append(Fraction(str(data["score"])))
            case "curriculum.updated":
                lessons = [_only(item, "topic", "activity", "minutes") for item in data["items"]]
    means = sorted((sum(found) / len(found), topic) for topic, found in scores.items())
    progress = [
        {"topic": topic, "answers": len(scores[topic]), "mean_score": floor(mean * 100 + Fraction(1, 2)) / 100}
        for mean, topic in means
    ]
    gap_caps = (
        _chars(topic=200, reason=400, recall_prompt=400, lab_scaffold=400)
        | {"readings": {"max_items": 2}}
        | {f"readings.{name}": cap for name, cap in _chars(title=200, section=200, snippet=400).items()}
    )
    current_state = _only(state, "goal", "focus", "timezone") | {"open_gap_count": len(gaps)}
    return {
        "current_state": Section(current_state, caps=_chars(goal=1000, focus=1000)),
        "progress": Section(progress, 20),
        "curriculum": Section(lessons, 20, _chars(topic=200, activity=400)),
        "open_gaps": Section(list(gaps.values())[::-1], 6, gap_caps),
    }


def _gap(data):
    gap = _only(data, "gap_id", "topic", "reason", "recall_prompt", "lab_scaffold", "readings")
    if "readings" in gap:
        gap["readings"] = [_only(reading, "title", "section", "snippet") for reading in gap["readings"]]
    return gap


def _citations(given):
    citations = [_only(citation, "id", "title", "section", "excerpt", "score") for citation in given]
    citations.sort(key=lambda citation: -citation.get("score", float("-inf")))
    show = 8
    while sum(len(clipped(citation["excerpt"], 4000)) for citation in citations[:show]) > 12_000:
        show -= 1
    return Section(citations, show, _chars(title=200, section=200, excerpt=4000))


def _only(data, *names):
    return {name: data[name] for name in names if data.get(name) is not None}


def _chars(**bounds):
    return {name: {"max_chars": bound} for name, bound in bounds.items()}
