"""Helpers for testing a spec: give events and a time, and get a packet, with no files and no processes."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Unpack

import orjson

from daypack.builder.fitting.options import PacketOptions, checked_user, options_from
from daypack.builder.fitting.packet import Packet
from daypack.builder.packets.build import build
from daypack.importing.importer import from_values
from daypack.projections.fold.temporary import TemporaryFold
from daypack.projections.ingest.validate import Clock, EventValidator
from daypack.projections.spec.spec import Spec
from daypack.spec_loader import load_spec

__all__ = ["event", "packet_from"]

_USER = "user"


def event(event_type: str, time: datetime | str | None = None, /, **data: Any) -> dict[str, Any]:
    """Returns an event for `packet_from`'s default user. Events with no `time` happen at its `now`, in list order."""
    return {"type": event_type, "subject": _USER, "time": time, "data": data}


def packet_from(
    spec: Spec | str | Path, events: Iterable[Mapping[str, Any]], user: str = _USER, **options: Unpack[PacketOptions]
) -> Packet:
    """Returns the packet that these events give, checked, folded and packed as in production, with `now` as the clock.

    The events count as one request received at `now`, so an event dated later is ordered as if dated `now`.
    An event that the spec does not handle, or that becomes a dead letter, is an `AssertionError`.
    """
    spec = spec if isinstance(spec, Spec) else load_spec(spec)
    checked = options_from(options | {"now": options.get("now") or datetime.now(UTC)})
    validator = EventValidator(spec, Clock(lambda: checked.now or datetime.now(UTC)))
    records = [(number, *entry) for number, entry in enumerate(validator.admit(from_values(events)), 1)]
    if validator.unhandled:
        raise AssertionError(f"The spec does not handle: {', '.join(validator.unhandled)}.")
    with closing(TemporaryFold(spec, "event")) as fold:
        fold.fold(records)
        for _, raw in fold.rows.dead_letters():
            letter = orjson.loads(raw)
            raise AssertionError(f"{letter['origin'].replace('/', ' ')} is a dead letter: {letter['cause']}")
        views = fold.views(checked_user(user))
    return build(spec, views, checked, [checked.tokenizer] if checked.tokenizer else [])
