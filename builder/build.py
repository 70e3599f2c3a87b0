"""The one builder: a user's views and a request's options in, a packet out."""

from collections.abc import Mapping

from daypack.builder.meters import METERS
from daypack.builder.options import Options
from daypack.builder.packer import Draft, pack
from daypack.builder.packet import Packet
from daypack.builder.parts import Part
from daypack.projections.errors import BadRequest, quoted
from daypack.projections.reading import Reading
from daypack.projections.spec import Spec


def build(spec: Spec, stored: Mapping[str, bytes], options: Options) -> Packet:
    """Returns a packet that fits, or raises `FloorError`. Wrong options raise `BadRequest`."""
    return pack(draft(spec, stored, options), spec.rungs, budget_of(spec, options), options.reserve)


def budget_of(spec: Spec, options: Options) -> int:
    if options.budget is None:
        if options.unit not in (None, spec.unit):
            raise BadRequest(f"budget: is required with unit={options.unit}, as the spec's is in {spec.unit}")
        return spec.budget
    if spec.max_budget and options.budget > spec.max_budget:
        raise BadRequest(f"budget: the spec's views hold at most {spec.max_budget:,}, got {options.budget:,}")
    return options.budget


def draft(spec: Spec, stored: Mapping[str, bytes], options: Options) -> Draft:
    """Returns the packet before any step of the ladder."""
    if options.inputs or options.limit:
        _check_names(spec, options)
    reading = Reading(spec, stored, options.inputs)
    parts = []
    for section in spec.sections:
        if (view := reading.view(section)) is not None:
            parts.append(part := Part(spec.layouts[section.name], view))
            if section.name in options.limit:
                part.limit(options.limit[section.name])
    return Draft(parts, METERS[options.unit or spec.unit])


def _check_names(spec: Spec, options: Options) -> None:
    layouts = [spec.layouts[section.name] for section in spec.sections]
    lists = [layout.name for layout in layouts if layout.is_list and not layout.keeps_every_item]
    for option, names, known in (
        ("inputs", options.inputs, sorted(spec.inputs)),
        ("limit", options.limit, lists),
    ):
        for name in names:
            if name not in known:
                raise BadRequest(
                    f"{option}: does not apply to {quoted(name)}. Choose from: {', '.join(known) or 'none'}."
                )
