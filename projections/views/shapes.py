"""A shape is one way to cut a section's items: a limit for each field. Each step that cuts a field adds a shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from daypack.projections.schema.bounds import Limit, Path
from daypack.projections.views.clipping import clip

LENGTH_MARK = "\0"
"""Prefixed to a list's name, this names the hidden field with the list's full length, if an item holds only part."""

_GONE = object()


def kept_in_steps(total: int, at_most: int, in_steps_of: int) -> int:
    """Returns how many of `total` items remain after dropping `in_steps_of` at a time until at most `at_most` do."""
    return total if total <= at_most else max(at_most - (at_most - total) % in_steps_of, 0)


@dataclass(slots=True)
class _Rule:
    limit: Limit = field(default_factory=Limit)
    items_bit: int = 0
    text_bit: int = 0
    children: dict[str, "_Rule"] = field(default_factory=dict)
    room: float = math.inf
    """The length of the longest text that this field can hold unclipped, or -1 if the field is dropped or hidden."""
    removes: bool = False
    """Whether any field nested directly in this one is dropped or hidden."""


class Shape:
    """Cuts items to `limits`, by field path. Each possible cut has one bit, so `|` combines several items' cuts."""

    def __init__(self, section: str, limits: Mapping[Path, Limit]) -> None:
        self.limits = limits
        self._section = section
        self._root = _Rule()
        self._rules: list[tuple[Path, _Rule]] = []
        self._reports: dict[int, tuple[bytes, bytes]] = {}
        self.bits = 0
        for path, limit in limits.items():
            if limit == Limit():
                continue
            parent = rule = self._root
            for name in path:
                parent, rule = rule, rule.children.setdefault(name, _Rule())
            rule.limit, rule.room = limit, limit.max_chars or math.inf
            if limit.dropped or limit.hidden:
                parent.removes, rule.room = True, -1
            if limit.max_items is not None or limit.dropped:
                rule.items_bit = self._next_bit()
            if limit.max_chars is not None:
                rule.text_bit = self._next_bit()
            self._rules.append((path, rule))

    def _next_bit(self) -> int:
        self.bits += 1
        return 1 << self.bits - 1

    def render(self, item: Any) -> tuple[bytes, int, int]:
        """Cuts an item to this shape. Returns its JSON, that JSON's length in characters, and a bit for each cut."""
        item, lost = _cut(item, self._root) if self._rules else (item, 0)
        text = orjson.dumps(item)
        return text, len(text) if text.isascii() else len(text.decode()), lost

    def report(self, lost: int, lengths: Mapping[Path, int | None]) -> tuple[bytes, bytes]:
        """Returns the JSON for the packet's `truncated` list that reports the cuts whose bits are set in `lost`.

        The result is a pair: members to add to the section's own entry, and whole entries for its fields. Each starts
        with a comma. `lengths` has the uncut lengths of lists, where known, which are reported as `total`.
        """
        if lengths or lost not in self._reports:
            own, nested = b"", b""
            for path, rule in self._rules:
                members = _members(rule, lost, lengths.get(path))
                if not path:
                    own = members
                elif members:
                    name = orjson.dumps(".".join((self._section, *path)))
                    nested += b',{"field":%b%b}' % (name, members)
            if lengths:
                return own, nested
            self._reports[lost] = own, nested
        return self._reports[lost]


def _members(rule: _Rule, lost: int, length: int | None) -> bytes:
    limit, members = rule.limit, b""
    if lost & rule.items_bit:
        members = b',"dropped":true' if limit.dropped else b',"max_items":%d' % (limit.max_items or 0)
        members += b',"total":%d' % length if length and not limit.dropped else b""
    if lost & rule.text_bit:
        members += b',"max_chars":%d' % (limit.max_chars or 0)
    return members


def length_at(item: Any, path: Path) -> int | None:
    """Returns the uncut length of the list at `path` in an item, or None if it is absent or inside another list."""
    for name in path[:-1]:
        item = item.get(name) if isinstance(item, dict) else None
    if isinstance(item, dict) and isinstance(listed := item.get(path[-1]), list):
        return int(item.get(LENGTH_MARK + path[-1], len(listed)))
    return None


def holds_something(value: Any) -> bool:
    return value not in (None, "", [], {})


def _cut(value: Any, rule: _Rule) -> tuple[Any, int]:
    """Returns `value` cut to the limits of `rule`, and the bits of the cuts made. The original is not changed."""
    if isinstance(value, str):
        max_chars = rule.limit.max_chars
        if max_chars is not None and len(value) > max_chars:
            return clip(value, max_chars), rule.text_bit
    elif isinstance(value, dict):
        value, lost = _cut_fields(value, rule) if rule.children else (value, 0)
        if rule.limit.max_chars and (clipped := _all_clipped(value, rule.limit.max_chars)) != value:
            return clipped, lost | rule.text_bit
        return value, lost
    elif isinstance(value, list) and (rule.children or rule.text_bit):
        values, lost = [], 0
        for inner in value:
            inner, inner_lost = _cut(inner, rule)
            values.append(inner)
            lost |= inner_lost
        return values, lost
    return value, 0


def _all_clipped(value: Any, max_chars: int) -> Any:
    if isinstance(value, dict):
        return {name: _all_clipped(inner, max_chars) for name, inner in value.items()}
    if isinstance(value, list):
        return [_all_clipped(inner, max_chars) for inner in value]
    return clip(value, max_chars) if isinstance(value, str) and len(value) > max_chars else value


def _without_hidden(value: Any, rule: _Rule) -> Any:
    """Returns the names of an object's visible fields, or else `value`, to tell whether dropping it loses anything."""
    if not (rule.removes and isinstance(value, dict)):
        return value
    return [name for name in value if name not in rule.children or not rule.children[name].limit.hidden]


def _cut_fields(item: dict[str, Any], parent: _Rule) -> tuple[dict[str, Any], int]:
    changed, lost = {}, 0
    for name, rule in parent.children.items():
        if name not in item:
            continue
        value = item[name]
        if type(value) is str and len(value) <= rule.room:  # By far the most usual case.
            continue
        limit = rule.limit
        if limit.dropped or limit.hidden:
            changed[name] = _GONE
            if not limit.hidden and holds_something(_without_hidden(value, rule)):
                lost |= rule.items_bit
        elif limit.max_items is not None and isinstance(value, list):
            length = item.get(LENGTH_MARK + name, len(value))
            if length > limit.max_items:
                kept = kept_in_steps(length, limit.max_items, limit.in_steps_of)
                value = value[len(value) - kept :] if limit.from_end else value[:kept]
                lost |= rule.items_bit
            changed[name], inner_lost = _cut(value, rule)
            lost |= inner_lost
        else:
            changed[name], inner_lost = _cut(value, rule)
            lost |= inner_lost
    if not changed:
        return item, 0
    item = item | changed
    if parent.removes:
        item = {name: value for name, value in item.items() if value is not _GONE}
    return item, lost
