"""The fold: takes a batch of log records, updates rows, and yields the changed views. Both back ends use it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from operator import add, attrgetter, itemgetter
from typing import Any

import msgspec

from daypack.projections.events.envelope import (
    USER_KEY_BYTES,
    LogRecord,
    decode_envelope,
    digest_of,
    identity_of,
    same_content,
    user_key,
)
from daypack.projections.fold.apply_commands import CommandRunner
from daypack.projections.fold.dead_letters import REUSED_ID, DeadLetter, dead_letter
from daypack.projections.fold.failures import stops_the_fold
from daypack.projections.fold.losses import LOSSES_VIEW, encode_losses, lost_type
from daypack.projections.fold.output import Output
from daypack.projections.fold.row_writer import RowWriter, add_touched
from daypack.projections.fold.user_rows import Touched
from daypack.projections.schema.merge import Write
from daypack.projections.sections.base import Stored
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import RowStore, SectionRows, Seen
from daypack.projections.storage.view_store import ChangedView
from daypack.projections.user_functions.calls import place_of
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import FAILED_VIEW, encode_view

_CHUNK_EVENTS = 1000
_CHUNK_VIEW_BYTES = 1 << 20

_Handled = tuple[bytes, list[LogRecord], list[Sequence[Write]]]
"""A section's index in `spec.stored`, the records of one event type, and each one's writes to that section."""

_subject = attrgetter("subject")

logger = logging.getLogger("daypack")


class Fold:
    def __init__(self, spec: Spec, store: RowStore, origin: str, counts: Counter[str] | None = None) -> None:
        """`origin` names the log and partition in dead letters. The fold adds its counts, for metrics, to `counts`."""
        self._spec = spec
        self._store = store
        self._origin = origin
        self._sections = [(section, spec.layouts[section.name]) for section in spec.stored]
        self._writer = RowWriter(spec, store)
        self._handlers = {
            event_type: [(bytes([number]), handler) for number, handler in handlers]
            for event_type, handlers in spec.handlers.items()
        }
        self.counts = Counter[str]() if counts is None else counts
        self._commands = CommandRunner(spec, store)

    def fold(self, records: Sequence[LogRecord], end_offset: int, *, views: bool = True) -> Iterator[Output]:
        """Folds `records`, the log up to `end_offset`, in the caller's transaction. Yields the changes in parts.

        Without `views`, it makes no views of sections. Users are taken in key order, so the disk is visited once from
        end to end and each user's views are built once. The batch is complete only when the last `Output` is read.
        """
        first, last = Output(), Output()
        by_user = sorted(self._commands.apply_and_filter(records, first, last.resolved), key=itemgetter(1))
        self.counts.update(late_events=len(first.late))
        yield first
        touched: Touched = defaultdict(set)
        for start in range(0, len(by_user), _CHUNK_EVENTS):
            end = start + _CHUNK_EVENTS
            output = Output()
            self._fold_events(by_user[start:end], output, touched)
            # The last user's events may go on in the next chunk.
            unfinished = by_user[end][1] if end < len(by_user) else None
            pending = {prefix: touched.pop(prefix) for prefix in list(touched) if prefix[:USER_KEY_BYTES] == unfinished}
            failed = self._writer.roll_up(touched)
            if views:
                output.views += [view for view in self._losses(user for user, _, _ in output.dead) if view[2]]
            yield from self._views(touched if views else (), failed, output)
            touched = defaultdict(set, pending)
        self._store.resolve(last.resolved)
        last.views += self._losses(user for user, _ in last.resolved) if views else ()
        self._store.advance(end_offset)
        yield last

    def _fold_events(self, records: Sequence[LogRecord], output: Output, touched: Touched) -> None:
        """Folds the records together. On an error, retries each half until each bad record becomes a dead letter."""
        seen: list[Seen] = []
        try:
            seen, handled = self._handled(records)
            taken = self._store.remember(seen)
            changes, changed = self._writer.merged(_by_row(handled, taken))
        except BaseException as error:
            if stops_the_fold(error):
                raise
            self._store.unremember(seen)
            if len(records) == 1:
                offset, user, raw = records[0]
                self._add_dead_letter(user, dead_letter(f"{self._origin}/{offset}", raw, error), output)
                return
        else:
            self._store.write(changes)
            add_touched(touched, changed)
            self.counts["events"] += len(seen) - len(taken)
            for record, event in zip(records, seen, strict=True) if taken else ():
                if record[0] in taken:
                    self._repeat_or_reuse(record, event, taken[record[0]], output)
            return
        half = len(records) // 2
        self._fold_events(records[:half], output, touched)
        self._fold_events(records[half:], output, touched)

    def _repeat_or_reuse(self, record: LogRecord, event: Seen, first_digest: int, output: Output) -> None:
        """Handles an event whose id was seen before: it is a repeat if its content was too, or else a dead letter."""
        (offset, user, raw), (key, _, digest) = record, event
        if same_content(digest, first_digest) or not self._store.remember_reuse(key, digest):
            self.counts["repeats"] += 1
        else:
            self.counts["differing_repeats"] += 1
            letter = DeadLetter(f"{self._origin}/{offset}", REUSED_ID, raw.decode(errors="backslashreplace"))
            self._add_dead_letter(user, letter, output)

    def _add_dead_letter(self, user: bytes, letter: DeadLetter, output: Output) -> None:
        encoded = msgspec.json.encode(letter)
        self._store.add_dead_letter(user, letter.origin, encoded, lost_type(self._spec, user, letter))
        output.dead.append((user, letter.origin, encoded))
        self.counts["dead_letters"] += 1

    def _losses(self, users: Iterable[bytes]) -> list[ChangedView]:
        return [(user, LOSSES_VIEW, encode_losses(self._store.losses(user))) for user in dict.fromkeys(users)]

    def _handled(self, records: Sequence[LogRecord]) -> tuple[list[Seen], list[_Handled]]:
        offsets, users, raws = zip(*records, strict=True)
        events = list(map(decode_envelope, raws))
        if any(user_key(subject) != user for user, subject in set(zip(users, map(_subject, events), strict=True))):
            raise ValueError("its key is not its user's. Other clients must write to the inbox.")
        by_type = defaultdict(list)
        for at, event in enumerate(events):
            by_type[event.type].append(at)
        handled = [
            (
                section,
                [records[at] for at in places],
                handler.writes([events[at] for at in places], [offsets[at] for at in places]),
            )
            for event_type, places in by_type.items()
            for section, handler in self._handlers.get(event_type, ())
        ]
        keys, digests = map(add, users, map(identity_of, events)), map(digest_of, events)
        return list(zip(keys, offsets, digests, strict=True)), handled

    def _views(self, prefixes: Iterable[bytes], failed: Mapping[bytes, str], output: Output) -> Iterator[Output]:
        size = 0
        for prefix in prefixes:
            section, layout = self._sections[prefix[USER_KEY_BYTES]]
            if not section.has_view:
                continue
            view = _failed_view(section, failed[prefix]) if prefix in failed else self._view(prefix, section, layout)
            output.views.append((prefix[:USER_KEY_BYTES], section.name, view))
            size += len(view)
            if size > _CHUNK_VIEW_BYTES:
                yield output
                output, size = Output(), 0
        yield output

    def _view(self, prefix: bytes, section: Stored[Any], layout: Layout) -> bytes:
        try:
            return encode_view(section.view(SectionRows(self._store, prefix), layout, self._spec.protected_chars))
        except BaseException as error:
            if stops_the_fold(error):
                raise
            return _failed_view(section, place_of(error))


def _by_row(handled: Iterable[_Handled], skipped: Container[int]) -> dict[bytes, list[Write]]:
    """Groups the writes by the key of their row, leaving out those of the events at the `skipped` log offsets."""
    by_row = defaultdict(list)
    for section, of_type, written in handled:
        for (offset, user, _), writes in zip(of_type, written, strict=True):
            if offset not in skipped:
                for write in writes:
                    by_row[user + section + write.key].append(write)
    return by_row


def _failed_view(section: Stored[Any], cause: str) -> bytes:
    """Logs that a section failed for a user. Returns a stand-in view, which raises `SectionFailed` when read."""
    message = f"Section '{section.name}' could not be computed: {cause}."
    logger.warning("%s", message)
    return FAILED_VIEW + message.encode(errors="backslashreplace")
