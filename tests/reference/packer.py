"""Packs plain data for any spec, and serialises the whole packet again after every step."""

import json
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache

import regex


@dataclass
class Section:
    """`value` is all that is known: an object, or a list in its order of which `show` items are shown.

    `caps` has a {"max_chars": n} or {"max_items": n} for each dotted path, in the packet's order.
    """

    value: object
    show: int | None = None
    caps: dict = field(default_factory=dict)


def drop_items(name, down_to=0):
    """A step changes the sections in place, and yields after each change."""

    def step(sections):
        section = sections[name]
        while (shown := len(section.value[: section.show])) > down_to:
            section.show = shown - 1
            yield

    return step


def tighten(name, path, **cap):
    def step(sections):
        sections[name].caps[path] = cap
        yield

    return step


def states(sections, ladder):
    """Returns the body before the ladder, and after each change that it makes."""
    sections = deepcopy(sections)
    return [serialised(sections), *(serialised(sections) for step in ladder for _ in step(sections))]


def size(body, unit):
    return len(body) if unit == "bytes" else len(body.decode())


def fitted(bodies, budget, unit="chars"):
    """Returns the first body that fits, or None."""
    return next((body for body in bodies if size(body, unit) <= budget), None)


def floor(bodies, unit="chars"):
    return min(size(body, unit) for body in bodies)


def serialised(sections):
    packet, truncated = {}, []
    for name, section in sections.items():
        value, lost = section.value, set()
        if isinstance(value, list):
            value = value[: section.show]
            if len(value) < len(section.value):
                truncated.append({"field": name, "shown": len(value), "total": len(section.value)})
        packet[name] = _cut(value, "", section.caps, lost)
        truncated += [{"field": f"{name}.{path}", **cap} for path, cap in section.caps.items() if path in lost]
    return json.dumps(packet | {"truncated": truncated}, ensure_ascii=False, separators=(",", ":")).encode()


def _cut(value, path, caps, lost):
    cap = caps.get(path, {})
    if isinstance(value, dict):
        return {name: _cut(inner, f"{path}.{name}".lstrip("."), caps, lost) for name, inner in value.items()}
    if isinstance(value, list):
        kept = value[: cap.get("max_items")]
        if len(kept) < len(value):
            lost.add(path)
        return [_cut(inner, path, caps, lost) for inner in kept]
    if isinstance(value, str) and len(value) > cap.get("max_chars", len(value)):
        lost.add(path)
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
