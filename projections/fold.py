"""The fold: a batch of the log in, changed rows and views out. It is the same on both back ends."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import add, attrgetter, itemgetter

import msgspec

from daypack.projections.dead_letters import dead_letter
from daypack.projections.events import USER_KEY_BYTES, LogRecord, decode_envelope, digest_of, identity_of, user_key
from daypack.projections.orders import Orders
from daypack.projections.output import Output
from daypack.projections.row_store import RowStore, SectionRows, Seen
from daypack.projections.row_writer import RowWriter
from daypack.projections.rows import Write
from daypack.projections.spec import Spec
from daypack.projections.user_rows import Touched
from daypack.projections.views import encode_view

_CHUNK_EVENTS = 1000
_CHUNK_VIEW_BYTES = 1 << 20

_Handled = tuple[bytes, list[LogRecord], list[Sequence[Write]]]
"""A section's number, some records, and the writes of each to that section."""

_subject = attrgetter("subject")


class Fold:
    def __init__(self, spec: Spec, store: RowStore, origin: str, counts: Counter[str] | None = None) -> None:
        """`origin` names the log and partition, for dead letters."""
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
        self._orders = Orders(spec, store)

    def fold(self, records: Sequence[LogRecord], end_offset: int, *, views: bool = True) -> Iterator[Output]:
        """Folds the log's next `records`, all those before `end_offset`, inside the caller's transaction.

        Users are taken in the order of their keys, so the disk is visited once from end to end and each
        user's views are built once. The batch is complete only when the last output has been taken.
        """
        first, last = Output(), Output()
        by_user = sorted(self._orders.sift(records, first, last.resolved), key=itemgetter(1))
        self.counts.update(late_events=len(first.late))
        yield first
        touched: Touched = defaultdict(set)
        for start in range(0, len(by_user), _CHUNK_EVENTS):
            end = start + _CHUNK_EVENTS
            output = Output()
            self._writer.apply(self._writes(by_user[start:end], output), touched)
            # The last user's events may go on in the next chunk.
            unfinished = by_user[end][1] if end < len(by_user) else None
            carried = {prefix: touched.pop(prefix) for prefix in list(touched) if prefix[:USER_KEY_BYTES] == unfinished}
            self._writer.roll_up(touched)
            yield from self._views(touched if views else (), output)
            touched = defaultdict(set, carried)
        self._store.resolve(last.resolved)
        self._store.advance(end_offset)
        yield last

    def _writes(self, records: Sequence[LogRecord], output: Output) -> dict[bytes, list[Write]]:
        """Returns the writes of the events that are good and new, by row."""
        seen, handled = self._sifted(records, output)
        repeats = self._store.remember(seen)
        self._store.bury(output.dead)
        self.counts.update(
            events=len(seen) - len(repeats),
            repeats=len(repeats),
            differing_repeats=sum(repeats.values()),
            dead_letters=len(output.dead),
        )
        by_row = defaultdict(list)
        for section, of_type, written in handled:
            for (offset, user, _), writes in zip(of_type, written, strict=True):
                if offset not in repeats:
                    for write in writes:
                        by_row[user + section + write.key].append(write)
        return by_row

    def _sifted(self, records: Sequence[LogRecord], output: Output) -> tuple[list[Seen], list[_Handled]]:
        """Handles the records all at once. If that fails, it halves them until each bad one stands alone."""
        try:
            return self._handled(records)
        except Exception as error:
            if len(records) == 1:
                offset, user, raw = records[0]
                letter = dead_letter(f"{self._origin}/{offset}", raw, error)
                output.dead.append((user, letter.origin, msgspec.json.encode(letter)))
                return [], []
        half = len(records) // 2
        first, second = self._sifted(records[:half], output), self._sifted(records[half:], output)
        return first[0] + second[0], first[1] + second[1]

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

    def _views(self, prefixes: Iterable[bytes], output: Output) -> Iterator[Output]:
        size = 0
        for prefix in prefixes:
            section, layout = self._sections[prefix[USER_KEY_BYTES]]
            if not section.has_view:
                continue
            view = encode_view(section.view(SectionRows(self._store, prefix), layout, self._spec.protected_chars))
            output.views.append((prefix[:USER_KEY_BYTES], section.name, view))
            size += len(view)
            if size > _CHUNK_VIEW_BYTES:
                yield output
                output, size = Output(), 0
        yield output
