"""Merges writes into their rows, and recomputes the groups and days that are made of those rows."""

from collections.abc import Mapping
from typing import Any

import msgspec
import orjson

from daypack.projections.events.envelope import USER_KEY_BYTES
from daypack.projections.fold.failures import stops_the_fold
from daypack.projections.fold.user_rows import Touched, UserRows
from daypack.projections.schema.merge import Row, Write
from daypack.projections.sections.base import Rollup
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import Changes, RowStore
from daypack.projections.user_functions.calls import place_of

_PREFIX_BYTES = USER_KEY_BYTES + 1
_NO_ROW = (b"", None, b"", b"", b"")


def add_touched(touched: Touched, more: Mapping[bytes, set[bytes]]) -> None:
    for prefix, moments in more.items():
        if (known := touched.setdefault(prefix, moments)) is not moments:
            known |= moments


class RowWriter:
    def __init__(self, spec: Spec, store: RowStore) -> None:
        self._spec = spec
        self._store = store
        self._sections: list[Any] = [(section, spec.layouts[section.name]) for section in spec.stored]
        self._rollups = [section for section in spec.stored if isinstance(section, Rollup)]

    def merged(self, by_row: dict[bytes, list[Write]]) -> tuple[Changes, Touched]:
        """Merges writes into rows, and returns the changes. It stores none, so an error leaves nothing to undo."""
        keys = sorted(by_row)
        existing, changes, touched = self._store.rows(keys), Changes(), Touched(set)
        for key in keys:
            old = existing.get(key, _NO_ROW)
            row = self._sections[key[USER_KEY_BYTES]][0].merge(key[_PREFIX_BYTES:], old[1], by_row[key])
            if row is not None:
                self._replace(key, old, row, changes, touched)
        return changes, touched

    def roll_up(self, touched: Touched) -> dict[bytes, str]:
        """Recomputes and stores the rollups that depend on the `touched` rows, and adds their changes to `touched`.

        Returns the cause of each failure, keyed by user and section. A rollup that raises changes no row, and is
        tried again whenever that user's rows next change.
        """
        causes: dict[bytes, str] = {}
        may_have_failed = bool(self._rollups) and self._store.has_failures()
        for key in dict.fromkeys(prefix[:USER_KEY_BYTES] for prefix in touched) if self._rollups else ():
            user = UserRows(self._spec, self._store, key, touched)
            failed = self._store.failures(key) if may_have_failed else {}
            for prefix, pending in failed.items():
                self._store.clear_failure(prefix)
                touched.setdefault(prefix, set())
                add_touched(touched, msgspec.msgpack.decode(pending, type=dict[bytes, set[bytes]]))
            has_failed = False
            for section in self._rollups:
                try:
                    self._roll_up(section, user, touched)
                except BaseException as error:
                    if stops_the_fold(error):
                        raise
                    prefix, needs = user.prefix(section), {user.prefix(n): user.touched(n) for n in section.needs}
                    causes[prefix] = place_of(error)
                    touched.setdefault(prefix, set())
                    self._store.note_failure(prefix, msgspec.msgpack.encode(needs))
                    has_failed = True
            if has_failed:  # The failed rollup may have missed a change of time zone, so recompute all days next time.
                self._store.forget_zone(key)
        return causes

    def _roll_up(self, section: Rollup[Any], user: UserRows, touched: Touched) -> None:
        if rolled := section.roll_up(user):
            prefix = user.prefix(section)
            rows = {prefix + row_key: row for row_key, row in rolled.items()}
            existing, changes = self._store.rows(rows), Changes()
            for key, row in rows.items():
                self._replace(key, existing.get(key, _NO_ROW), row, changes, touched)
            self._store.write(changes)

    def _replace(self, key: bytes, old: Any, row: Row, changes: Changes, touched: Touched) -> None:
        section, layout = self._sections[key[USER_KEY_BYTES]]
        prefix, row_key = key[:_PREFIX_BYTES], key[_PREFIX_BYTES:]
        _, _, old_tier, old_place, old_moment = old
        tier = place = moment = b""
        if row.fields is not None:
            tier = prefix + row.tier
            place = tier + row.sort + row_key
            changes.placed.append((place, section.piece(row_key, row.fields, layout)))
            changes.counted[tier] += 1
            if layout.on_timeline:
                moment = section.moment(row.fields)
                changes.timed.append((prefix + moment + row_key, orjson.dumps(row.fields)))
            touched[prefix].add(moment or row.tier)
        if old_place:
            changes.counted[old_tier] -= 1
            if old_place != place:
                changes.vacated.append(old_place)
            if old_moment and old_moment != moment:
                changes.untimed.append(prefix + old_moment + row_key)
            touched[prefix].add(old_moment or old_tier[_PREFIX_BYTES:])
        changes.rows.append((key, row.state, tier, place, moment))
