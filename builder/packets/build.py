"""Builds a packet from a user's views and a request's options. All interfaces use this, so their packets match."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime

from daypack.builder.fitting.meters import METERS, Meter
from daypack.builder.fitting.options import Options
from daypack.builder.fitting.packer import Draft, pack
from daypack.builder.fitting.packet import Packet
from daypack.builder.fitting.tokens import token_meter
from daypack.builder.packets.selection import select
from daypack.projections.errors import BadRequest, quoted
from daypack.projections.spec.read_context import PacketContext
from daypack.projections.spec.spec import Spec


def build(
    spec: Spec,
    stored: Mapping[str, bytes],
    options: Options,
    tokenizers: Iterable[str] = (),
    now: datetime | None = None,
) -> Packet:
    """Returns a packet made from `stored`, a user's encoded views by section. Raises `FloorError` or `BadRequest`.

    `tokenizers` lists those allowed besides the spec's own. `now` is the current time, unless `options.now` is set.
    """
    budget, meter = budget_of(spec, options), meter_of(spec, options, tokenizers)
    return pack(draft(spec, stored, options, meter, now), spec.rungs, budget, options.reserve)


def budget_of(spec: Spec, options: Options) -> int:
    if options.budget is None:
        if options.unit not in (None, spec.unit):
            raise BadRequest(f"budget: is required with unit={options.unit}, as the spec's is in {spec.unit}")
        return spec.budget
    if spec.max_budget and options.budget > spec.max_budget:
        raise BadRequest(f"budget: must be at most {spec.max_budget:,} (`protected_chars`), got {options.budget:,}")
    return options.budget


def tokenizer_of(spec: Spec, options: Options) -> str | None:
    if (options.unit or spec.unit) != "tokens":
        return None
    return spec.tokenizers[0].partition("=")[0] if options.tokenizer is None else options.tokenizer


def allowed_tokenizers(spec: Spec, tokenizers: Iterable[str]) -> dict[str, str]:
    """Maps each allowed tokenizer's name to the name or file to load. Each is listed as `name` or `name=file`."""
    return {entry.partition("=")[0]: entry.split("=", 1)[-1] for entry in (*spec.tokenizers, *tokenizers)}


def token_source(spec: Spec, options: Options, allowed: Mapping[str, str]) -> str | None:
    """Returns the name or the file of the request's tokenizer, or None if its budget is not in tokens."""
    if (name := tokenizer_of(spec, options)) is None:
        if options.tokenizer is not None:
            unit = options.unit or spec.unit
            raise BadRequest(f"tokenizer: applies only with unit=tokens, and this budget is in {unit}")
        return None
    require_known("tokenizer", [name], allowed, "the operator has not allowed")
    return allowed[name]


def meter_of(spec: Spec, options: Options, tokenizers: Iterable[str] = ()) -> Meter:
    """Returns the `Meter` that measures sizes in the request's unit. Blocks if a tokenizer has to be loaded first."""
    unit = options.unit or spec.unit
    source = token_source(spec, options, allowed_tokenizers(spec, tokenizers) if unit == "tokens" else {})
    return METERS[unit] if source is None else token_meter(source)


def draft(
    spec: Spec, stored: Mapping[str, bytes], options: Options, meter: Meter, now: datetime | None = None
) -> Draft:
    """Returns a `Draft` of the packet: its sections, with the options applied but no step of the ladder yet."""
    if options.inputs or options.name not in spec.packets:
        require_known("name", [options.name], spec.packets, "the spec has no packet")
        require_known("inputs", options.inputs, spec.inputs, "does not apply to")
    context = PacketContext(spec, stored, options.inputs, options.now or now or datetime.now(UTC))
    parts, withheld = select(context, spec.packets[options.name])
    if options.limit:
        layouts = [spec.layouts[section.name] for section in spec.sections]
        lists = [each.name for each in layouts if each.is_list and not (each.keeps_every_item or each.structural)]
        require_known("limit", options.limit, lists, "does not apply to")
        for part in parts:
            if part.layout.name in options.limit:
                part.limit(options.limit[part.layout.name])
    return Draft(parts, meter, withheld)


def require_known(option: str, names: Iterable[str], known: Collection[str], complaint: str) -> None:
    for name in names:
        if name not in known:
            raise BadRequest(f"{option}: {complaint} {quoted(name)}. Choose from: {', '.join(known) or 'none'}.")
