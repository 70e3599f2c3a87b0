"""The figures of `daypack margins`: how near users' packets come to the budget, with the spec's caps or trial ones."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from daypack.builder.analysis.explain import described
from daypack.builder.analysis.survey import Outcome, Spread, Survey, spread_of
from daypack.builder.fitting.options import Options
from daypack.builder.packets.build import budget_of
from daypack.projections.errors import BadRequest, SectionFailed, SpecError
from daypack.projections.spec.spec import Spec

MAX_TRIALS = 16
_NEAREST = 5


@dataclass(frozen=True)
class SectionShare:
    name: str
    share: float
    """The section's fraction, from 0 to 1, of the total size of all users' packets before the ladder cuts them."""
    mean: int
    max: int
    capped: int
    """The number of users whose packet leaves out some of the section's items."""


@dataclass(frozen=True)
class StepCount:
    number: int
    step: str
    fired: int


@dataclass(frozen=True)
class NearFloor:
    user: str
    floor: int
    full: int


@dataclass(frozen=True)
class Margins:
    """Statistics of users' packets under one spec. Each user counts in one of `uncut`, `cut`, `over` and `failed`."""

    caps: dict[str, int]
    """The caps (the most items to show, by section or list field) that were tried in place of the spec's own."""
    unit: str
    budget: int
    reserve: int
    users: int
    uncut: int
    """The number of users whose packet fits without any step of the ladder."""
    cut: int
    over: int
    """The number of users who get no packet, as even the smallest that the ladder can make is over the budget."""
    failed: int
    """The number of users for whom a structural (never cut) section's function raised. The sizes below omit them."""
    full: Spread | None
    """The distribution of packets' sizes before the ladder cuts them."""
    size: Spread | None
    margin: Spread | None
    floor: Spread | None
    sections: list[SectionShare]
    steps: list[StepCount]
    nearest: list[NearFloor]
    """The users nearest to getting no packet: those whose floor (smallest possible packet) is largest."""


class MarginsCollector:
    """Collects each user's explained packet (or failure) under one spec, and summarises them all as `Margins`."""

    def __init__(self, spec: Spec, options: Options, caps: Mapping[str, int] | None = None) -> None:
        self._spec, self._options, self._caps = spec, options, dict(caps or {})
        self._users = Counter[str]()
        self._figures = {name: Counter[int]() for name in ("full", "size", "margin", "floor")}
        self._sums, self._most, self._capped = Counter[str](), Counter[str](), Counter[str]()
        self._fired = Counter[int]()
        self._nearest: list[NearFloor] = []

    def add(self, user: str, outcome: Outcome) -> None:
        if isinstance(outcome, SectionFailed):
            self._users["failed"] += 1
            return
        self._users["over" if outcome.error else "cut" if outcome.stopped_at else "uncut"] += 1
        for name, counts in self._figures.items():
            if (value := getattr(outcome, name)) is not None:
                counts[value] += 1
        for section in outcome.sections:
            self._sums[section.name] += section.full
            self._most[section.name] = max(self._most[section.name], section.full)
            self._capped[section.name] += section.shown != section.total
        self._fired.update(step.number for step in outcome.steps if step.outcome == "fired")
        nearest = [*self._nearest, NearFloor(user, outcome.floor, outcome.full)]
        self._nearest = sorted(nearest, key=lambda near: (-near.floor, -near.full))[:_NEAREST]

    def margins(self) -> Margins:
        spec, users = self._spec, self._users
        measured, whole = users.total() - users["failed"], self._sums.total()
        return Margins(
            caps=self._caps,
            unit=self._options.unit or spec.unit,
            budget=budget_of(spec, self._options),
            reserve=self._options.reserve,
            users=users.total(),
            uncut=users["uncut"],
            cut=users["cut"],
            over=users["over"],
            failed=users["failed"],
            **{name: spread_of(counts) for name, counts in self._figures.items()},
            sections=[
                SectionShare(name, round(size / whole, 4), round(size / measured), self._most[name], self._capped[name])
                for name, size in self._sums.items()
            ],
            steps=[StepCount(at, described(step), self._fired[at]) for at, (step, _) in enumerate(spec.rungs, 1)],
            nearest=self._nearest,
        )


def margins(spec: Spec, survey: Survey, caps: Mapping[str, Sequence[int]] | None = None) -> list[Margins]:
    """Returns `Margins` for the spec as it is, then for each combination of `caps`: item limits to try, by section."""
    caps = caps or {}
    if (count := math.prod(map(len, caps.values()))) > MAX_TRIALS:
        raise BadRequest(f"caps: these make {count:,} combinations, and each folds the log. Try at most {MAX_TRIALS}.")
    trials = [dict(zip(caps, values, strict=True)) for values in product(*caps.values())] if caps else []
    try:
        specs = [spec, *map(spec.with_caps, trials)]
    except SpecError as error:
        raise BadRequest(f"caps: {error}") from None
    collectors = [MarginsCollector(one, survey.options, tried) for one, tried in zip(specs, [{}, *trials], strict=True)]
    for user, outcomes, _ in survey.outcomes(specs):
        for collector, outcome in zip(collectors, outcomes, strict=True):
            collector.add(user, outcome)
    return [collector.margins() for collector in collectors]
