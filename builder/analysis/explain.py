"""The figures of `daypack explain`: each section's size in a packet, and what each step of the ladder saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from daypack.builder.fitting.options import Options
from daypack.builder.fitting.packer import Draft
from daypack.builder.fitting.packet import Packet
from daypack.builder.packets.build import budget_of, build, draft, meter_of
from daypack.projections.errors import FloorError
from daypack.projections.fold.losses import by_section, losses_in
from daypack.projections.spec.ladder import Step
from daypack.projections.spec.spec import Spec


@dataclass(frozen=True)
class SectionSize:
    """A section's size uncut, as packed and in the smallest packet. The one named `truncated` is all the other text."""

    name: str
    full: int
    """The section's size before any step of the ladder, with only the spec's fixed limits on items and text applied."""
    size: int | None
    floor: int
    shown: int | None = None
    total: int | None = None
    """How many items the section has in all, shown or not. None if the section is not a list."""


@dataclass(frozen=True)
class StepResult:
    number: int
    step: str
    why: str
    outcome: Literal["fired", "nothing to cut", "not needed"]
    saved: int
    """How much smaller the step made the packet. Negative if its entry in `truncated` is longer than what it cut."""
    could_save: int
    """How much smaller the packet would get if this step cut all that it can, after every earlier step had done so."""
    size: int | None
    """The packet's size after this step, or None if the step was not needed or had nothing to cut."""


@dataclass(frozen=True)
class Explanation:
    """How one packet was fitted. If none fits, `error` says why, and `packet`, `size` and `margin` are None."""

    unit: str
    budget: int
    reserve: int
    now: datetime
    full: int
    """The packet's size before any step of the ladder."""
    size: int | None
    margin: int | None
    floor: int
    stopped_at: int | None
    """The number of the step that made the packet fit, or 0 if none was needed."""
    sections: list[SectionSize]
    steps: list[StepResult]
    losses: dict[str, int]
    """For each section, how many of this user's events it lacks because they are dead letters."""
    error: str | None
    packet: Packet | None

    def to_json(self) -> dict[str, Any]:
        figures = asdict(replace(self, packet=None))
        return figures | {"now": self.now.isoformat(), "packet": self.packet and self.packet.data}


class _LadderState(NamedTuple):
    step: int
    size: int
    sizes: list[int]
    shown: list[int]


def explain(spec: Spec, stored: Mapping[str, bytes], options: Options, tokenizers: Iterable[str] = ()) -> Explanation:
    """Builds a packet as `build` does, and returns how it was fitted. A `FloorError` is put in `error`, not raised."""
    now, budget = options.now or datetime.now(UTC), budget_of(spec, options)
    try:
        packet, error = build(spec, stored, options, tokenizers, now), None
    except FloorError as failure:
        packet, error = None, str(failure)
    drafted = draft(spec, stored, options, meter_of(spec, options, tokenizers), now)
    states = _states(spec, drafted)
    full, floor = states[0], min(states, key=lambda state: state.size)
    stop = next(state for state in states if state.size == packet.size) if packet else None
    return Explanation(
        unit=drafted.meter.unit,
        budget=budget,
        reserve=options.reserve,
        now=now,
        full=full.size,
        size=packet.size if packet else None,
        margin=packet.margin if packet else None,
        floor=floor.size,
        stopped_at=stop.step if stop else None,
        sections=_sections(drafted, full, stop, floor),
        steps=_steps(spec, states, stop or states[-1], fits=stop is not None),
        losses=by_section(spec, losses_in(stored)),
        error=error,
        packet=packet,
    )


def _states(spec: Spec, drafted: Draft) -> list[_LadderState]:
    def state(step: int) -> _LadderState:
        return _LadderState(step, drafted.size(), drafted.sizes.copy(), [part.shown for part in drafted.parts])

    states = [state(0)]
    for number, rung in enumerate(spec.rungs, 1):
        states += (state(number) for _ in islice(drafted.states([rung]), 1, None))
    return states


def _sections(drafted: Draft, full: _LadderState, stop: _LadderState | None, floor: _LadderState) -> list[SectionSize]:
    sections = [
        SectionSize(
            part.layout.name,
            full.sizes[at],
            stop.sizes[at] if stop else None,
            floor.sizes[at],
            *(((stop or floor).shown[at], part.total) if part.layout.is_list else ()),
        )
        for at, part in enumerate(drafted.parts)
    ]

    def rest(state: _LadderState) -> int:
        return state.size - sum(state.sizes)

    return [*sections, SectionSize("truncated", rest(full), rest(stop) if stop else None, rest(floor))]


def _steps(spec: Spec, states: list[_LadderState], stop: _LadderState, *, fits: bool) -> list[StepResult]:
    sizes_of = defaultdict(list)
    for state in states:
        sizes_of[state.step].append(state.size)
    results, before = [], states[0].size
    for number, (step, why) in enumerate(_ladder_of(spec), 1):
        sizes = sizes_of[number] or [before]
        could_save = before - sizes[-1]
        if fits and number > stop.step:
            results.append(StepResult(number, step, why, "not needed", 0, could_save, None))
        elif set(sizes) == {before}:
            results.append(StepResult(number, step, why, "nothing to cut", 0, could_save, None))
        else:
            after = stop.size if number == stop.step else sizes[-1]
            results.append(StepResult(number, step, why, "fired", before - after, could_save, after))
        before = sizes[-1]
    return results


@lru_cache(maxsize=32)  # `margins` explains every user under each of several specs.
def _ladder_of(spec: Spec) -> list[tuple[str, str]]:
    return [(described(step), step.why) for step, _ in spec.rungs]


def described(step: Step) -> str:
    """Returns the step as text, much as it is written in a spec, but without its `why`."""
    targets = [".".join((section, *path)) for section, path in step.targets()]
    declared: Any = step
    options = [
        f"{field.name}={getattr(step, field.name)}"
        for field in (fields(declared) if is_dataclass(declared) else ())
        if field.kw_only and field.name != "why" and getattr(step, field.name) != field.default
    ]
    return f"{type(step).__name__}({', '.join(targets + options)})"
