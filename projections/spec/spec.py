"""A spec: the sections of a packet, its budget, and the ladder by which it is cut."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import astuple
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args

from pydantic import ValidationError

from daypack.projections.errors import BadEvents, Problem, SpecError, problems_in, quoted
from daypack.projections.events.envelope import Envelope
from daypack.projections.fingerprint import fingerprint
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.bounds import Path
from daypack.projections.schema.handlers import Handler, as_tuple
from daypack.projections.schema.items import require_count
from daypack.projections.sections.base import Folded, Section, Stored
from daypack.projections.sections.collection import Collection
from daypack.projections.sections.days import Days
from daypack.projections.sections.input import Input
from daypack.projections.sections.record import Record
from daypack.projections.spec.ladder import Step, rungs_of
from daypack.projections.spec.sources import Source
from daypack.projections.spec.timezone import ZoneField
from daypack.projections.spec.withholding import Mask, Withhold

Unit = Literal["chars", "bytes", "tokens"]
Listed = TypeVar("Listed")

MAX_SECTIONS = 200
MAX_CUTS_IN_A_SECTION = 64
VIEWS_FORMAT = 5
"""The stored format's version. Raise it when rows, views or sheets change form, so every spec gets a new generation."""


class Spec:
    """Declares what a packet holds. The constructor raises `SpecError` for any mistake in the declaration.

    `timezone` names the record field that holds the user's time zone, such as "profile.timezone". The first of
    `tokenizers` is the default. A view holds up to `protected_chars` characters of structural and pinned rows.
    """

    @checked
    def __init__(
        self,
        name: str,
        *,
        budget: int,
        unit: Unit = "chars",
        sections: Sequence[Section[Any]],
        ladder: Sequence[Step] = (),
        timezone: str | None = None,
        privacy: Sequence[Withhold] = (),
        packets: Mapping[str, Withhold] | None = None,
        tokenizers: Sequence[str] = ("o200k_base", "cl100k_base"),
        sources: Sequence[Source] = (),
        protected_chars: int = 500_000,
    ) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            raise SpecError(f"Spec {name!r}: a name has 1 to 40 letters, digits, hyphens and underscores.")
        require_count(f"Spec '{name}': budget", budget)
        require_count(f"Spec '{name}': protected_chars", protected_chars)
        if unit not in get_args(Unit):
            raise SpecError(f"Spec '{name}': unit is {unit!r}. Choose from: {', '.join(get_args(Unit))}.")
        self.name, self.budget, self.unit, self.protected_chars = name, budget, unit, protected_chars
        self.tokenizers = as_tuple(tokenizers)
        if not self.tokenizers:
            raise SpecError(f"Spec '{name}': tokenizers is empty. Name at least the default one.")
        self.sections = self._listed("sections", sections, Section, "what Collection() and its kind return")
        ladder = self._listed("ladder", ladder, Step, "DropItems(), ClipText() and their kind")
        privacy = self._listed("privacy", privacy, Withhold, "Withhold(...)")
        if not isinstance(packets or {}, Mapping) or not all(isinstance(r, Withhold) for r in (packets or {}).values()):
            raise SpecError(f"Spec '{name}': packets is {quoted(packets)}. Write {{'its name': Withhold(...)}}.")
        self.sources: dict[str, Source] = {}
        for source in self._listed("sources", sources, Source, "functions under @source('name')"):
            if self.sources.setdefault(source.name, source) is not source:
                raise SpecError(f"Source '{source.name}': another source has the same name. Rename one.")
        everything = _with_needs(self.sections)
        self.stored = [section for _, section in sorted(everything.items()) if isinstance(section, Stored)]
        self.inputs = [name for name, section in everything.items() if isinstance(section, Input)]
        self.layouts = {name: section.layout() for name, section in everything.items()}
        self.rungs = rungs_of(ladder, {section.name: self.layouts[section.name] for section in self.sections})
        self.handlers = _handlers_of(self.stored)
        self.zone = ZoneField(timezone, everything)
        self.privacy = [rule.mask(everything, conditional=True) for rule in privacy]
        self.packets = {"default": Mask()} | {
            name: rule.mask(everything, conditional=False) for name, rule in (packets or {}).items()
        }
        self._mark_what_is_read(everything.values())
        protects = any(layout.keeps_every_item or layout.pins for layout in self.layouts.values())
        self.max_budget = protected_chars if protects else None
        self._check_sizes()
        for section in self.stored:
            section.is_in_a_spec = True

    def _listed(self, option: str, given: Iterable[Listed], kind: type, advice: str) -> tuple[Listed, ...]:
        if not isinstance(given, Iterable) or isinstance(given, str):
            raise SpecError(f"Spec '{self.name}': {option} is not a list. Write {option}=[...].")
        listed = tuple(given)
        for number, entry in enumerate(listed, 1):
            if not isinstance(entry, kind):
                raise SpecError(f"Spec '{self.name}': entry {number} of {option} is {quoted(entry)}. List {advice}.")
        return listed

    def _mark_what_is_read(self, sections: Iterable[Section[Any]]) -> None:
        shared = [self.zone.record.name] if self.zone.record else []
        for mask in (*self.privacy, *self.packets.values()):
            shared += [*mask.fields, *([mask.when.record.name] if mask.when else [])]
        for section in sections:
            for need in section.needs:
                self.layouts[need.name].on_timeline |= isinstance(section, Days)
                self.layouts[need.name].shares_rows |= section.reads_rows
        shared += [each.name for each in sections if isinstance(each, Collection) and each.keep != each.cap.max_items]
        for name in shared:
            self.layouts[name].shares_rows = True

    def _check_sizes(self) -> None:
        if self.max_budget and self.budget > self.max_budget:
            raise SpecError(f"Spec '{self.name}': the budget is over protected_chars. Raise protected_chars.")
        if len(self.layouts) > MAX_SECTIONS:
            raise SpecError(f"Spec '{self.name}': it has over {MAX_SECTIONS} sections. Merge some.")
        for layout in self.layouts.values():
            if max(shape.bits for shape in layout.shapes) > MAX_CUTS_IN_A_SECTION:
                raise SpecError(
                    f"Section '{layout.name}': over {MAX_CUTS_IN_A_SECTION} of its fields can be cut. Split it."
                )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the spec that could change a stored row or view. A new hash needs a replay."""
        stored = [self._declaration(section) for section in self.stored]
        zone = self.zone.record and [self.zone.record.name, self.zone.field]
        return fingerprint([VIEWS_FORMAT, self.name, stored, zone, self.protected_chars])

    @cached_property
    def packet_fingerprint(self) -> str:
        """A hash of all that could change a packet: `fingerprint`, plus what applies at reading, such as the ladder."""
        sections = _with_needs(self.sections).values()
        shown = [[section.name, section.structural] for section in self.sections]
        computed = [self._declaration(section) for section in sections if not isinstance(section, Stored)]
        records = (section for section in sections if isinstance(section, Record))
        counts = [[each.name, {field: counted.name for field, counted in each.counts.items()}] for each in records]
        ladder = [[list(astuple(move)) for move in moves] for _, moves in self.rungs]
        privacy = [mask.declaration() for mask in self.privacy]
        packets = sorted((name, mask.declaration()) for name, mask in self.packets.items())
        return fingerprint([self.fingerprint, shown, computed, counts, ladder, privacy, packets])

    def _declaration(self, section: Section[Any]) -> list[tuple[str, Any]]:
        return sorted((section.declaration | self.layouts[section.name].declaration()).items())

    def with_caps(self, caps: Mapping[str, int]) -> "Spec":
        """Returns a copy with other item limits. `caps` names sections, or lists in them like "open_gaps.readings"."""
        declared = {
            ".".join((section.name, *path)): (section.name, path, limit)
            for section in self.sections
            for layout in [self.layouts[section.name]]
            for path, limit in [((), layout.cap), *((path, known.limit) for path, known in layout.fields.items())]
            if limit.max_items and (path or not isinstance(section, Days))  # A window is not a cap.
        }
        by_section: dict[str, dict[Path, int]] = {name: {} for name in self.layouts}
        for name, count in caps.items():
            if name not in declared:
                raise SpecError(f"{quoted(name)} has no cap. Choose from: {', '.join(declared) or 'none'}.")
            section_name, path, limit = declared[name]
            require_count(f"The cap of '{name}'", count, least=limit.in_steps_of)
            by_section[section_name][path] = count
        other = copy(self)
        other.layouts = {name: layout.with_caps(by_section[name]) for name, layout in self.layouts.items()}
        shown = {section.name: other.layouts[section.name] for section in self.sections}
        other.rungs = rungs_of([step for step, _ in self.rungs], shown)
        other.fingerprint = fingerprint([self.fingerprint, sorted(caps.items())])
        other.packet_fingerprint = fingerprint([self.packet_fingerprint, sorted(caps.items())])
        return other

    def also_withholding(self, mask: Mask) -> "Spec":
        """Returns a copy of the spec with `mask` added to its privacy rules, whatever the user's record says."""
        other = copy(self)
        other.privacy = [*self.privacy, mask]
        return other

    def speaks_as_user(self, event: Envelope) -> bool:
        """Whether the event writes to `user_layer` or above, which models may not. Raises `BadEvents` like `check`."""
        self.check(event)
        try:
            return any(
                write.layer >= getattr(self.stored[number], "user_layer", 1)
                for number, handler in self.handlers.get(event.type, ())
                for write in handler.writes([event])[0]
            )
        except Exception:
            return True  # The handler failed. Once it is fixed, the event might write to the user's layer.

    def faults_in(self, events: Mapping[int, Envelope]) -> dict[int, BadEvents]:
        """Returns the error of each event that fails `check`, by its key in `events`. For speed, it tries batches."""
        by_type, faults = defaultdict(list), {}
        for at, event in events.items():
            by_type[event.type].append(at)
        for event_type, places in by_type.items():
            try:
                for _, handler in self.handlers.get(event_type, ()):
                    handler.writes([events[at] for at in places])
            except Exception:
                for at in places:
                    try:
                        self.check(events[at])
                    except BadEvents as error:
                        faults[at] = error
        return faults

    def check(self, event: Envelope) -> None:
        """Raises `BadEvents` if any handler of the event's type finds its data invalid. Nothing is stored."""
        problems: list[Problem] = []
        for _, handler in self.handlers[event.type]:
            # Any other error is a bug in the handler. The event is accepted, so that a corrected spec can fold it.
            with suppress(Exception):
                try:
                    handler.writes([event])
                except ValidationError as error:
                    problems += problems_in(error, "data")
                except BadEvents as error:
                    problems += error.problems
        if problems:
            raise BadEvents(list(dict.fromkeys(problems)))


def _handlers_of(stored: Sequence[Stored[Any]]) -> dict[str, list[tuple[int, Handler]]]:
    """Returns each event type's handlers, each paired with the index of its section in `stored`."""
    handlers: dict[str, list[tuple[int, Handler]]] = {}
    in_days = {source for section in stored if isinstance(section, Days) for source in section.needs}
    for number, section in enumerate(stored):
        if isinstance(section, Folded):
            if not section.handlers:
                raise section.mistake("no event writes to it. Add put_on='thing.saved', or a handler above the Spec.")
            for event_type, handler in section.handlers:
                if isinstance(section, Collection) and section in in_days:
                    handler = handler.guarded(section.refuse_the_future)
                handlers.setdefault(event_type, []).append((number, handler))
    return handlers


def _with_needs(shown: Sequence[Section[Any]]) -> dict[str, Section[Any]]:
    """Returns the shown sections and all those that they depend on, by name, with dependencies first."""
    found: dict[str, Section[Any]] = {}

    def add(sections: Iterable[Section[Any]], needed_by: tuple[Section[Any], ...]) -> None:
        for section in sections:
            if section in needed_by:
                cycle = " needs ".join(link.name for link in (*needed_by[needed_by.index(section) :], section))
                raise section.mistake(f"it is in a cycle: {cycle}. Remove one of these needs.")
            add(section.needs, (*needed_by, section))
            if found.setdefault(section.name, section) is not section:
                raise section.mistake("another section has the same name. Rename one.")

    add(shown, ())
    for at, section in enumerate(shown):
        if section in shown[:at]:
            raise section.mistake("it is listed twice. Remove one.")
    return found
