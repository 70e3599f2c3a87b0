"""The figures of `daypack diff`: how users' packets differ between an old spec and a new one."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

import msgspec

from daypack.builder.analysis.margins import Margins, MarginsCollector
from daypack.builder.analysis.survey import Outcome, Survey
from daypack.projections.backend import Loss
from daypack.projections.errors import SectionFailed
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.losses import LossTally, by_section
from daypack.projections.spec.spec import Spec

ORDER = "(order of sections)"

_EXAMPLES = 3
_NAMED_USERS = 20
_BEFORE_CHARS, _EXCERPT_CHARS = 24, 68

_decode_sections = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class Example:
    """Old and new excerpts of a user's section, around their first difference. None means the section is absent."""

    user: str
    section: str
    old: str | None
    new: str | None


@dataclass
class NamedUsers:
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, user: str) -> None:
        self.count += 1
        if self.count <= _NAMED_USERS:
            self.first.append(user)


@dataclass(frozen=True)
class Difference:
    users: int
    changed: int
    """The number of users whose packet differs, or exists under only one of the specs."""
    sections: dict[str, int]
    """For each section, the number of packets in which it changes."""
    newly_over: NamedUsers
    """Users whose packet fits the budget under the old spec, but cannot be cut to fit under the new one."""
    newly_failed: NamedUsers
    """Users who get no packet under the new spec only, as the function of a structural (never cut) section raises."""
    newly_fitting: NamedUsers
    newly_lost: list[Loss]
    """For each section, counts of the events that it lacks because they are dead letters under the new spec only."""
    regained: list[Loss]
    """For each section, counts of the events that it gains because they are dead letters under the old spec only."""
    examples: list[Example]
    old: Margins
    new: Margins


def difference(old: Spec, new: Spec, survey: Survey) -> Difference:
    """Returns how users' packets differ between two specs. Each uses its own budget, unless the survey sets one."""
    was, now = MarginsCollector(old, survey.options), MarginsCollector(new, survey.options)
    over, failed, fitting = NamedUsers(), NamedUsers(), NamedUsers()
    changed, sections, examples = 0, Counter[str](), list[Example]()
    lost, regained = LossTally(), LossTally()
    for user, (before, after), stores in survey.outcomes([old, new]):
        was_dead, is_dead = (rows.lost_events(user_key(user)) for rows in stores)
        lost.add(by_section(new, Counter(kind for _, kind in is_dead - was_dead)))
        regained.add(by_section(old, Counter(kind for _, kind in was_dead - is_dead if kind in new.handlers)))
        was.add(user, before)
        now.add(user, after)
        first, second = _body(before), _body(after)
        changed += first != second
        if isinstance(after, SectionFailed) and not isinstance(before, SectionFailed):
            failed.add(user)
        elif first and not second:
            over.add(user)
        elif second and not first:
            fitting.add(user)
        elif first != second:
            found = _changes(user, first, second)
            sections.update(example.section for example in found)
            if len(examples) < _EXAMPLES:  # Sections that have no example yet come first.
                examples.append(min(found, key=lambda one: _rank(one, examples)))
    counts, results = dict(sections.most_common()), (was.margins(), now.margins())
    losses = lost.losses(), regained.losses()
    return Difference(results[0].users, changed, counts, over, failed, fitting, *losses, examples, *results)


def _rank(example: Example, chosen: list[Example]) -> tuple[bool, int]:
    return example.section == "truncated", sum(other.section == example.section for other in chosen)


def _body(outcome: Outcome) -> bytes:
    return b"" if isinstance(outcome, SectionFailed) or not outcome.packet else outcome.packet.body


def _changes(user: str, first: bytes, second: bytes) -> list[Example]:
    old, new = ({name: bytes(raw).decode() for name, raw in _decode_sections(body).items()} for body in (first, second))
    found = [_example(user, name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]
    return found or [_example(user, ORDER, ", ".join(old), ", ".join(new))]


def _example(user: str, section: str, old: str | None, new: str | None) -> Example:
    same = sum(1 for _ in takewhile(bool, map(eq, old or "", new or "")))
    start = max(same - _BEFORE_CHARS, 0)
    end = start + _EXCERPT_CHARS

    def excerpt(text: str | None) -> str | None:
        return text and "…" * (start > 0) + text[start:end] + "…" * (len(text) > end)

    return Example(user, section, excerpt(old), excerpt(new))
