"""The fold: a batch of the log in, changed rows and views out. It is the same on both back ends."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from zlib import crc32

import msgspec

from daypack.projections.dead_letters import dead_letter
from daypack.projections.events import USER_KEY_BYTES, LogRecord, decode_envelope, user_key
from daypack.projections.ordering import instant
from daypack.projections.row_store import RowStore, SectionRows, Seen
from daypack.projections.rows import Write
from daypack.projections.spec import Spec
from daypack.projections.view_store import ChangedView
from daypack.projections.views import encode_view

_CHUNK_EVENTS = 1000
_CHUNK_VIEW_BYTES = 1 << 20
_PREFIX_BYTES = USER_KEY_BYTES + 1
_NO_ROW = (b"", None, b"", b"")


@dataclass
class Output:
    """A bounded part of what a batch changed."""

    views: list[ChangedView] = field(default_factory=list)
    dead: list[tuple[bytes, str, bytes]] = field(default_factory=list)
    """Each letter's user, its origin and its JSON."""


class Fold:
    def __init__(self, spec: Spec, store: RowStore, origin: str) -> None:
        """`origin` names the log and partition, for dead letters."""
        self._spec = spec
        self._store = store
        self._origin = origin
        self._sections = [(section, spec.layouts[section.name]) for section in spec.stored]
        self._handlers = {
            event_type: [(bytes([number]), handler.read, handler.writes) for number, handler in handlers]
            for event_type, handlers in spec.handlers.items()
        }
        self.counts: Counter[str] = Counter()

    def fold(self, records: Sequence[LogRecord], end_offset: int, *, views: bool = True) -> Iterator[Output]:
        """Folds the log's next `records`, all those before `end_offset`, inside the caller's transaction.

        Users are taken in the order of their keys, so the disk is visited once from end to end and each
        user's views are built once. The batch is complete only when the last output has been taken.
        """
        by_user = sorted(records, key=itemgetter(1))
        changed: dict[bytes, None] = {}
        for start in range(0, len(by_user), _CHUNK_EVENTS):
            end = start + _CHUNK_EVENTS
            output = Output()
            changed |= self._apply(self._writes(by_user[start:end], output))
            unfinished = by_user[end][1] if end < len(by_user) else None
            finished = [prefix for prefix in changed if prefix[:USER_KEY_BYTES] != unfinished]
            changed = {prefix: None for prefix in changed if prefix[:USER_KEY_BYTES] == unfinished}
            yield from self._views(finished if views else [], output)
        self._store.advance(end_offset)

    def _writes(self, records: Sequence[LogRecord], output: Output) -> dict[bytes, list[Write]]:
        """Returns the writes of the events that are good and new, by row."""
        handlers = self._handlers
        seen: list[Seen] = []
        found: list[tuple[int, bytes, Write]] = []
        checked_user = checked_subject = None
        for offset, user, raw in records:
            before = len(found)
            try:
                event = decode_envelope(raw)
                if user != checked_user or event.subject != checked_subject:
                    if user_key(event.subject) != user:
                        raise ValueError("its key is not its user's. Other clients must write to the inbox.")
                    checked_user, checked_subject = user, event.subject
                identity = f"{event.id}\0{event.source}\0".encode()
                stamp = instant(event.time) + identity
                for section, read, writes in handlers.get(event.type, ()):
                    for write in writes(read(event), stamp):
                        found.append((offset, user + section + write.key, write))
            except Exception as error:
                del found[before:]
                letter = dead_letter(f"{self._origin}/{offset}", raw, error)
                output.dead.append((user, letter.origin, msgspec.json.encode(letter)))
            else:
                seen.append((user + identity, offset, crc32(event.data)))

        repeats = self._store.remember(seen)
        self._store.bury(output.dead)
        self.counts.update(
            events=len(seen) - len(repeats),
            repeats=len(repeats),
            differing_repeats=sum(repeats.values()),
            dead_letters=len(output.dead),
        )
        by_row = defaultdict(list)
        for offset, key, write in found:
            if offset not in repeats:
                by_row[key].append(write)
        return by_row

    def _apply(self, by_row: dict[bytes, list[Write]]) -> dict[bytes, None]:
        """Merges writes into their rows. Returns the prefixes, user and section, whose view may differ."""
        keys = sorted(by_row)
        existing = self._store.rows(keys)
        rows, vacated, placed = [], [], []
        counted: dict[bytes, int] = defaultdict(int)
        changed: dict[bytes, None] = {}
        for key in keys:
            section, layout = self._sections[key[USER_KEY_BYTES]]
            prefix, row_key = key[:_PREFIX_BYTES], key[_PREFIX_BYTES:]
            _, state, old_tier, old_place = existing.get(key) or _NO_ROW
            row = section.merge(row_key, state, by_row[key])
            if row is None:
                continue
            tier = place = None
            if row.fields is not None:
                tier = prefix + row.tier
                place = tier + row.sort + row_key
                placed.append((place, section.piece(row_key, row.fields, layout)))
                counted[tier] += 1
            if old_place:
                counted[old_tier] -= 1
                if old_place != place:
                    vacated.append(old_place)
            if place or old_place:
                changed[prefix] = None
            rows.append((key, row.state, tier, place))
        self._store.write(rows, vacated, placed, counted)
        return changed

    def _views(self, prefixes: list[bytes], output: Output) -> Iterator[Output]:
        size = 0
        for prefix in prefixes:
            section, layout = self._sections[prefix[USER_KEY_BYTES]]
            view = encode_view(section.view(SectionRows(self._store, prefix), layout, self._spec.protected_chars))
            output.views.append((prefix[:USER_KEY_BYTES], section.name, view))
            size += len(view)
            if size > _CHUNK_VIEW_BYTES:
                yield output
                output, size = Output(), 0
        yield output
