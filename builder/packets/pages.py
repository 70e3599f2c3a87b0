"""Builds a page: the items of one section that a packet left out, fitted to a budget of their own."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

import orjson

from daypack.builder.fitting.meters import Meter
from daypack.builder.fitting.options import Options, PageRequest
from daypack.builder.fitting.packer import Draft, pack
from daypack.builder.fitting.packet import Packet
from daypack.builder.fitting.parts import FailedPart, Part
from daypack.builder.packets.build import budget_of, build, meter_of, require_known
from daypack.builder.packets.selection import select
from daypack.projections.backend import Operations, Snapshot
from daypack.projections.errors import FloorError
from daypack.projections.events.envelope import MAX_EVENT_BYTES
from daypack.projections.fold.temporary import fold_views
from daypack.projections.sections.base import Stored
from daypack.projections.sections.days import Days
from daypack.projections.spec.read_context import PacketContext
from daypack.projections.spec.spec import Spec
from daypack.projections.views.layout import Layout

MAX_PAGE_ITEMS = 200


def page(
    spec: Spec,
    section: str,
    snapshot: Snapshot,
    log: Operations,
    user: bytes,
    request: PageRequest,
    tokenizers: Sequence[str] = (),
) -> Packet:
    """Returns one page of a section. If the view lacks the page's rows, this blocks to fold the user's events again."""
    require_known(
        "section", [section], [each.name for each in spec.sections if each.name not in spec.inputs], "the packet has no"
    )
    require_known("name", [request.name], spec.packets, "the spec has no packet")
    budget, meter, now = budget_of(spec, request), meter_of(spec, request, tokenizers), request.now or datetime.now(UTC)

    def read(source: Spec, views: Mapping[str, bytes]) -> tuple[Part | None, list[str]]:
        parts, withheld = select(PacketContext(source, views, {}, now), spec.packets[request.name], section)
        named = [path for path in withheld if path.partition(".")[0] == section]
        return next((part for part in parts if part.layout.name == section), None), named

    part, withheld = read(spec, snapshot.views)
    if part is None or isinstance(part, FailedPart) or not part.layout.is_list:
        draft = Draft([part] if part else [], meter, withheld)
    else:
        offset = (
            _first_left_out(spec, section, snapshot, request, tokenizers) if request.offset is None else request.offset
        )
        rows = part.view.rows()
        if len(rows) <= offset < part.total:
            whole = _with_whole_rows(spec, section, offset + MAX_PAGE_ITEMS)
            found, withheld = read(whole, _read_views(whole, section, snapshot, log, user))
            rows = found.view.rows() if found else []
        items = [orjson.loads(row) for _, row in rows[offset : offset + MAX_PAGE_ITEMS]]
        draft = _page_draft(part, items, offset, meter, withheld, budget - request.reserve)
    rungs = [(step, [move for move in moves if move.section == section and move.shape]) for step, moves in spec.rungs]
    packet = pack(draft, rungs, budget, request.reserve)
    packet.stale_s = snapshot.stale_s
    return packet


def _first_left_out(
    spec: Spec, section: str, snapshot: Snapshot, request: PageRequest, tokenizers: Sequence[str]
) -> int:
    """Returns a page's default offset: how many of the section's items the usual packet shows, or 0 if it shows all."""
    options = Options(name=request.name, now=request.now)
    try:
        cuts = build(spec, snapshot.views, options, tokenizers).cuts
    except FloorError:
        return 0
    return int(next((cut.get("shown", 0) for cut in cuts if cut["field"] == section), 0))


def _with_whole_rows(spec: Spec, section: str, count: int) -> Spec:
    """Returns a copy of the spec whose view of the section keeps its first `count` rows, uncut."""
    whole, layout = copy(spec), copy(spec.layouts[section])
    layout.shares_rows, layout.empty = True, None
    if layout.cap.max_items:
        layout.cap = replace(layout.cap, max_items=max(count, layout.cap.max_items))
    whole.layouts = spec.layouts | {section: layout}
    whole.protected_chars = max(spec.protected_chars, count * MAX_EVENT_BYTES)
    return whole


def _read_views(whole: Spec, section: str, snapshot: Snapshot, log: Operations, user: bytes) -> Mapping[str, bytes]:
    if not any(
        each.name == section and isinstance(each, Stored) and not isinstance(each, Days) for each in whole.sections
    ):
        return snapshot.views  # The section is computed from the views, so the log is not needed.
    records = takewhile(lambda record: record[0] < snapshot.offset, log.records(user))
    found = fold_views(_writing_only(whole, section), user, records).get(section)  # The user may just have been erased.
    return {**snapshot.views, section: found} if found else {}


def _writing_only(spec: Spec, section: str) -> Spec:
    """Returns a copy of the spec that stores only `section`. Other handlers still run, as they may reject an event."""
    [kept] = [each for each in spec.stored if each.name == section]
    narrow = copy(spec)
    narrow.handlers = {
        event_type: [(at, each if spec.stored[at] in (kept, *kept.needs) else each.muted()) for at, each in handlers]
        for event_type, handlers in spec.handlers.items()
    }
    return narrow


def _page_draft(whole: Part, items: list[object], offset: int, meter: Meter, withheld: list[str], room: int) -> Draft:
    """Returns a page of as many `items` as fit uncut in `room`, or else of the first, for the ladder to shorten."""
    layout = copy(whole.layout)
    layout.firm_tiers = 0  # A page, unlike a packet, may leave protected (such as pinned) items for the next page.
    view = layout.join(map(layout.render, items), [max(whole.total - offset, 0)], is_partial=whole.view.is_partial)
    places = Layout("page", {}, is_list=False)

    def draft(count: int) -> Draft:
        part = Part(layout, view)
        part.shown = count
        place = {"offset": offset, "total": whole.total}
        if offset + count < whole.total and count:
            place["next_offset"] = offset + count
        return Draft([part, Part(places, places.view_of([place]))], meter, withheld)

    count = len(items)
    if count > 1 and draft(count).size() > room:  # Try all items first: a last page has no `next_offset` to fit.
        count = max(bisect_right(range(1, count), room, key=lambda fewer: draft(fewer).size()), 1)
    return draft(count)
