"""Chooses a packet's sections and fields, by the privacy rules and the packet's name, and lists what is withheld."""

import logging
from typing import Any

import orjson

from daypack.builder.fitting.parts import FailedPart, Part
from daypack.projections.errors import SectionFailed
from daypack.projections.sections.base import Section
from daypack.projections.spec.read_context import PacketContext
from daypack.projections.spec.withholding import Mask
from daypack.projections.views.shapes import holds_something

logger = logging.getLogger("daypack")

_NOTHING = Mask()


def select(context: PacketContext, topic: Mask, paged: str | None = None) -> tuple[list[Part], list[str]]:
    """Returns a `Part` for each section to show, and the names of the withheld sections and fields that have data.

    `topic` is what the named packet omits. A field has data if a shown item fills it, or any row of section `paged`.
    """
    private = context.private()
    parts, withheld = [], []
    for section in context.spec.sections:
        name = section.name
        absent = name in topic.sections or (private is not context and private.masks(section))
        part = None if absent else _part(private, section, topic)
        if part:
            parts.append(part)
        if (
            absent
            or name in topic.fields
            or (private is not context and (section.needs or name in private.mask.fields))
        ):
            whole = _part(context, section, _NOTHING, required=False)
            withheld += (
                _missing(_with_kept_rows(whole), _with_kept_rows(part)) if name == paged else _missing(whole, part)
            )
    return parts, withheld


def _part(context: PacketContext, section: Section[Any], topic: Mask, *, required: bool = True) -> Part | None:
    layout = context.spec.layouts[section.name]
    try:
        view = context.view(section)
        if topic.fields:
            view = context.without(section, view, topic.fields.get(section.name))
        return None if view is None else Part(layout, section.finish(context, view))
    except SectionFailed as error:
        if section.structural and required:
            raise
        logger.warning("%s", error)
        return FailedPart(layout)


def _with_kept_rows(part: Part | None) -> Part | None:
    if part is None or len(rows := part.view.rows()) <= part.shown:
        return part
    layout = part.layout
    return Part(layout, layout.join([layout.render(orjson.loads(row)) for _, row in rows], part.view.totals))


def _missing(whole: Part | None, shown: Part | None) -> list[str]:
    """Returns the names to list as withheld: the section, or its fields, with data in `whole` but none in `shown`."""
    if isinstance(whole, FailedPart):  # The section could not be computed, so assume that it has data.
        if isinstance(shown, FailedPart):
            return []
    elif whole is None or not whole.holds_something:
        return []
    name = whole.layout.name
    if shown is None or isinstance(shown, FailedPart) or not shown.total:
        return [name]
    had, has = _filled_fields(whole), _filled_fields(shown)
    declared = dict.fromkeys([*(path[0] for path in whole.layout.fields), *had])
    return [f"{name}.{field}" for field in declared if field in had and field not in has]


def _filled_fields(part: Part) -> dict[str, None]:
    items = orjson.loads(b"[%b]" % part.view.shapes[0].text)
    return {name: None for item in items for name, value in item.items() if holds_something(value)}
