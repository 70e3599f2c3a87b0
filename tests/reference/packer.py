"""Packs plain data for any spec, and serialises the whole packet again after every step."""

import json
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache

import regex

REPORTED = ("dropped", "max_items", "total", "max_chars")


@dataclass
class Section:
    """`value` is all that is known: an object, None for absent, or a list of which the first `show` are shown.

    `caps` has an entry for each dotted path that is or will be cut, in the packet's order. An entry may hold
    `max_chars`, `max_items` (with `from_end` and `in_steps_of`) and `dropped`.
    `pinned` is the number of items in each tier at the start of the list. With `from_end`, the first is printed last.
    `partial` says that the value was computed from only part of its input.
    """

    value: object
    show: int | None = None
    caps: dict = field(default_factory=dict)
    pinned: tuple = ()
    from_end: bool = False
    dropped: bool = False
    withheld: bool = False
    partial: bool = False


def in_steps(total, at_most, in_steps_of=1):
    """Returns how many items stay when they leave `in_steps_of` at a time."""
    while total > max(at_most, 0):
        total -= in_steps_of
    return max(total, 0)


def drop_items(name, down_to=0, in_steps_of=1, tier=None):
    """A step changes the sections in place, and yields after each change. `tier` numbers the pin that it names."""

    def step(sections):
        section = sections[name]
        least = sum(section.pinned[:tier]) + down_to
        while (shown := len(section.value[: section.show])) > least:
            section.show = max(in_steps(len(section.value), shown - 1, in_steps_of), least)
            yield

    return step


def cap_items(name, to):
    def step(sections):
        _cap(sections[name], to)
        yield

    return step


def drop_section(*names):
    def step(sections):
        for section in (sections[name] for name in names):
            if isinstance(section.value, list):
                _cap(section, 0)
            else:
                section.dropped |= holds_something(section.value)
        yield

    return step


def _cap(section, to):
    section.show = min(len(section.value[: section.show]), sum(section.pinned) + to)


def tighten(name, path, **cap):
    def step(sections):
        caps = sections[name].caps
        caps[path] = caps.get(path, {}) | cap
        yield

    return step


def drop_field(name, path):
    return tighten(name, path, dropped=True)


def states(sections, ladder, withheld=()):
    """Returns the body before the ladder, and after each change that it makes."""
    sections = deepcopy(sections)
    first = serialised(sections, withheld)
    return [first, *(serialised(sections, withheld) for step in ladder for _ in step(sections))]


def withhold(sections, names):
    """Takes sections and "section.field"s out in place. Returns those that held something, in the order given."""
    withheld = []
    for path in names:
        name, _, part = path.partition(".")
        section = sections[name]
        if part:
            items = section.value if isinstance(section.value, list) else [section.value or {}]
            taken = [item.pop(part, None) for item in items][: section.show]
        else:
            taken, section.withheld = [section.value], True
        if any(map(holds_something, taken)):
            withheld.append(path)
    return withheld


def holds_something(value):
    return value not in (None, "", [], {})


def size(body, unit):
    """`unit` is "bytes", "chars", or a function that counts a text."""
    if callable(unit):
        return unit(body.decode())
    return len(body) if unit == "bytes" else len(body.decode())


def fitted(bodies, budget, unit="chars"):
    """Returns the first body that fits, or None."""
    return next((body for body in bodies if size(body, unit) <= budget), None)


def floor(bodies, unit="chars"):
    return min(size(body, unit) for body in bodies)


def serialised(sections, withheld=()):
    packet, truncated = {}, []
    for name, section in sections.items():
        if section.withheld:
            continue
        value, lost, cuts = section.value, {}, {"": {}}
        if section.dropped:
            cuts[""] = {"dropped": True}
        elif isinstance(value, list):
            value = value[: section.show]
            if len(value) < len(section.value):
                cuts[""] = {"shown": len(value), "total": len(section.value)}
            printed = value[::-1] if section.from_end else value
            packet[name] = [_cut(item, "", section.caps, lost, alone=len(value) == 1) for item in printed]
        elif value is not None:
            packet[name] = _cut(value, "", section.caps, lost, alone=True)
        for path in section.caps:
            cuts[path] = cuts.get(path, {}) | {kind: lost[path, kind] for kind in REPORTED if (path, kind) in lost}
        if section.partial:
            cuts[""]["partial"] = True
        truncated += [{"field": f"{name}.{path}".rstrip("."), **cut} for path, cut in cuts.items() if cut]
    packet |= {"withheld": list(withheld)} if withheld else {}
    return json.dumps(packet | {"truncated": truncated}, ensure_ascii=False, separators=(",", ":")).encode()


def _cut(value, path, caps, lost, alone):
    """Returns what is shown of a value, and notes each cut in `lost`. `alone`: no other value has this path."""
    cap = caps.get(path, {})
    if isinstance(value, dict):
        kept = {}
        for name, inner in value.items():
            below = f"{path}.{name}".lstrip(".")
            if not caps.get(below, {}).get("dropped"):
                kept[name] = _cut(inner, below, caps, lost, alone)
            elif holds_something(inner):
                lost[below, "dropped"] = True
        return kept
    if isinstance(value, list):
        count = in_steps(len(value), cap.get("max_items", len(value)), cap.get("in_steps_of", 1))
        if count < len(value):
            lost[path, "max_items"] = cap["max_items"]
            if alone:
                lost[path, "total"] = len(value)
        kept = value[len(value) - count :] if cap.get("from_end") else value[:count]
        return [_cut(inner, path, caps, lost, alone=False) for inner in kept]
    if isinstance(value, str) and len(value) > cap.get("max_chars", len(value)):
        lost[path, "max_chars"] = cap["max_chars"]
        return clipped(value, cap["max_chars"])
    return value


@lru_cache(1024)
def clipped(text, max_chars):
    if len(text) <= max_chars:
        return text
    kept = ""
    for character in regex.finditer(r"\X", text):
        if character.end() >= max_chars:
            break
        kept += character[0]
    return kept + "…"
