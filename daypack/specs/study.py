"""A study assistant: what the learner is working on, where they are weak, and what to cite."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from daypack import (
    Clip,
    ClipText,
    Collection,
    Count,
    DropItems,
    First,
    Id,
    Input,
    Item,
    Latest,
    Mean,
    Name,
    Record,
    Spec,
    TimeZone,
    Totals,
    source,
)

Title = Annotated[str, Clip(200)]
Paragraph = Annotated[str, Clip(400)]
Score = Annotated[float, Field(ge=0, le=1)]


class State(Item):
    goal: Annotated[str, Clip(1000)] | None = None
    focus: Annotated[str, Clip(1000)] | None = None
    timezone: TimeZone | None = None


class Answer(Item):
    topic: Name
    question_id: Id
    score: Score


class Progress(Item):
    topic: Name
    answers: Annotated[int, Count()]
    mean_score: Annotated[float, Mean("score", decimals=2)]


class Lesson(Item):
    topic: Title
    activity: Paragraph | None = None
    minutes: Annotated[int, Field(ge=0)] | None = None


class Reading(Item):
    title: Title
    section: Title | None = None
    snippet: Paragraph | None = None


class Gap(Item):
    gap_id: Id
    topic: Title
    reason: Paragraph | None = None
    recall_prompt: Paragraph | None = None
    lab_scaffold: Paragraph | None = None
    readings: Annotated[list[Reading], First(2)] | None = None


class Citation(Item):
    id: Id | None = None
    title: Title
    section: Title | None = None
    excerpt: Annotated[str, Clip(4000)]
    score: float | None = None


open_gaps = Collection("open_gaps", Gap, key="gap_id", put_on="gap.opened", delete_on="gap.closed", show=6)
current_state = Record(
    "current_state", State, patch_on="state.updated", counts={"open_gap_count": open_gaps}, structural=True
)
progress = Totals("progress", Progress, of=Answer, add_on="answer.recorded", key="topic", order="mean_score", show=20)
curriculum = Latest("curriculum", Lesson, put_on="curriculum.updated", show=20)
citations = Input("citations", Citation, order="-score", show=8, total_chars=("excerpt", 12_000))


FORGET_SE_START = datetime(2026, 1, 1, tzinfo=UTC)
FORGET_SE_TOPICS = (
    "Git",
    "Design Patterns",
    "Software Testing",
    "Data Structures",
    "Android",
    "Tokeniser & Parser",
    "Persistent Data",
    "Refactoring",
    "Design by Contract",
    "Intellectual Property",
)


class ForgetSeRow(Item):
    user_id: int
    qid: int
    sequence_id: Annotated[int, Field(ge=1, le=len(FORGET_SE_TOPICS))]
    log_id: Annotated[int, Field(ge=0, le=10**10)]
    correct: Score


@source("forget-se")
def forget_se(row: ForgetSeRow) -> Iterator[dict[str, Any]]:
    """Turns a FORGET-SE row into an answer. A score under 0.5 opens a gap for the question, and any other closes it."""
    topic, question = FORGET_SE_TOPICS[row.sequence_id - 1], str(row.qid)

    def event(event_type: str, part: str, **data: object) -> dict[str, Any]:
        return {
            "id": f"{row.log_id}-{row.qid:06}-{part}",
            "type": event_type,
            "subject": str(row.user_id),
            "time": FORGET_SE_START + timedelta(seconds=row.log_id),
            "sequence": row.qid,
            "data": data,
        }

    yield event("answer.recorded", "answer", topic=topic, question_id=question, score=row.correct)
    if row.correct < 0.5:
        yield event("gap.opened", "gap", gap_id=question, topic=topic)
    else:
        yield event("gap.closed", "gap", gap_id=question)


spec = Spec(
    "study",
    budget=32_000,
    sections=[current_state, progress, curriculum, open_gaps, citations],
    ladder=[
        DropItems(open_gaps, down_to=1, why="the oldest gap is the least relevant"),
        DropItems(citations, down_to=1, why="the weakest citation adds the least"),
        ClipText(citations, "excerpt", to=200, why="a short excerpt still names its source"),
        DropItems(open_gaps, why="current_state still counts the gaps"),
        DropItems(citations, why="the model can say that it has no source"),
        DropItems(curriculum, why="the end of the plan is the furthest off"),
        DropItems(progress, why="the strongest topics need the least help"),
    ],
    sources=[forget_se],
)
