"""Rebuilds a user's views from the log, as they were when a receipt was issued, or at a given time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple
from zlib import crc32

import msgspec

from daypack.builder.fitting.declared_options import options_for
from daypack.builder.fitting.options import Options, options_from
from daypack.builder.packets.build import build
from daypack.builder.packets.receipts import Receipt, inputs_hash, receipt_in
from daypack.projections.backend import Operations, Progress
from daypack.projections.errors import BadRequest, FloorError, SectionFailed
from daypack.projections.events.envelope import Envelope, LogRecord, envelope_in
from daypack.projections.fold.temporary import fold_views
from daypack.projections.ingest.validate import parse_time
from daypack.projections.spec.read_context import PacketContext
from daypack.projections.spec.spec import Spec


class Past(NamedTuple):
    """The spec, views and options to pass to `build`, to make a packet as it was in the past."""

    spec: Spec
    """The spec, changed to also withhold everything that the user is now opted out of."""
    views: dict[str, bytes]
    options: Options


_CANNOT = "receipt: its packet cannot be rebuilt, because"


class History:
    """Rebuilds a user's past views by folding their events again. It needs no workers, but many events make it slow."""

    def __init__(self, spec: Spec, log_id: str, operations: Operations, tokenizers: Sequence[str] = ()) -> None:
        self._spec = spec
        self._log_id = log_id
        self._operations = operations
        self._tokenizers = tokenizers

    def read(
        self, user: bytes, options: Options, receipt: str | None, at: datetime | str | None, progress: Progress | None
    ) -> Past:
        """Returns what `build` needs to remake the packet of `receipt` or, with no receipt, the one at time `at`."""
        if receipt is None:
            return self._at(user, at, options, progress)
        if at is not None:
            raise BadRequest("at: cannot be given with a receipt, which names its own events. Give one of them.")
        return self._of_receipt(user, receipt, options, progress)

    def _at(self, user: bytes, time: datetime | str | None, options: Options, progress: Progress | None) -> Past:
        """Returns a `Past` made from the events dated up to `time`. `options.now` defaults to that time."""
        try:
            until = parse_time(time.isoformat() if isinstance(time, datetime) else time)
        except ValueError as error:
            raise BadRequest(f"at: {error}") from None
        views = fold_views(self._spec, user, self._dated(self._operations.records(user, progress), until))
        return Past(self._with_present_privacy(user), views, options.model_copy(update={"now": options.now or until}))

    def _of_receipt(self, user: bytes, text: str, given: Options, progress: Progress | None) -> Past:
        """Returns a `Past` that rebuilds the receipt's packet byte for byte, or raises `BadRequest` saying why not."""
        if extra := [name for name in options_for("receipt") if name in given.model_fields_set]:
            raise BadRequest(f"{extra[0]}: cannot be given with a receipt, which has its own. Give only the inputs.")
        receipt = receipt_in(text)
        if cause := self._why_not_rebuildable(user, receipt, given):
            raise BadRequest(f"{_CANNOT} {cause}")
        options = options_from(receipt.options() | {"inputs": given.inputs})
        records = self._operations.records(user, progress)
        views = fold_views(self._spec, user, takewhile(lambda record: record[0] < receipt.offset, records))
        past = Past(self._with_present_privacy(user), views, options)
        with suppress(FloorError, SectionFailed):
            if crc32(build(*past, self._tokenizers).body) == receipt.body_crc:
                return past
        raise BadRequest(f"{_CANNOT} {self._why_it_differs(receipt, past.spec)}")

    def _with_present_privacy(self, user: bytes) -> Spec:
        if not self._spec.privacy:
            return self._spec
        views = fold_views(self._spec, user, self._operations.records(user))
        mask = PacketContext(self._spec, views, {}, datetime.now(UTC)).opted_out()
        return self._spec.also_withholding(mask) if mask.sections or mask.fields else self._spec

    def _why_it_differs(self, receipt: Receipt, used: Spec) -> str:
        causes = []
        if used is not self._spec:
            causes.append("the user has since opted out of some of its sections or fields")
        if receipt.fingerprint != self._spec.packet_fingerprint:
            causes.append(
                f"it is from another spec (fingerprint {receipt.fingerprint!r}, and this is "
                f"{self._spec.packet_fingerprint!r}). Give the version that served it as --spec"
            )
        if causes:
            return ", or ".join(causes) + "."
        return (
            "the same events now give other bytes. Use the tokenizer and the version of Daypack that served it, "
            "and check that the spec's functions are pure."
        )

    def _why_not_rebuildable(self, user: bytes, receipt: Receipt, given: Options) -> str | None:
        if receipt.log_id != self._log_id:
            return (
                f"it is from another log ({receipt.log_id!r}, and this is {self._log_id!r}). "
                "Give the --data, --kafka and --namespace that served it."
            )
        if not user.startswith(receipt.user):
            return "it is another user's. Name the user that it was served for."
        if self._operations.erased_at(user) >= receipt.offset:
            return "the user has been erased since."
        if receipt.inputs == inputs_hash(given.inputs):
            return None
        if not receipt.inputs:
            return "its request had no inputs. Leave them out."
        return f"its request had {'other ' if given.inputs else ''}inputs, which are never stored. Give the same ones."

    def _dated(self, records: Iterable[LogRecord], until: datetime) -> Iterator[LogRecord]:
        for offset, user, raw in records:
            event = envelope_in(raw)
            if event is None or event.time <= until:
                yield offset, user, raw
            elif self._can_be_folded(event):
                # Dated after `until`: blank its type so it writes nothing, but its id still blocks any repeat.
                yield offset, user, msgspec.json.encode(msgspec.structs.replace(event, type=""))

    def _can_be_folded(self, event: Envelope) -> bool:
        """Whether every section's handler accepts the event. If not, it is a dead letter, whose id may be reused."""
        try:
            for _, handler in self._spec.handlers.get(event.type, ()):
                handler.writes([event])
        except Exception:
            return False
        return True
