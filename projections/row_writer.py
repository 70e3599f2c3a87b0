"""Merges writes into their rows, and recomputes the rollups that those rows bear on."""

from typing import Any

import orjson

from daypack.projections.events import USER_KEY_BYTES
from daypack.projections.row_store import Changes, RowStore
from daypack.projections.rows import Row, Write
from daypack.projections.sections.base import Rollup
from daypack.projections.spec import Spec
from daypack.projections.user_rows import Touched, UserRows

_PREFIX_BYTES = USER_KEY_BYTES + 1
_NO_ROW = (b"", None, b"", b"", b"")


class RowWriter:
    def __init__(self, spec: Spec, store: RowStore) -> None:
        self._spec = spec
        self._store = store
        self._sections: list[Any] = [(section, spec.layouts[section.name]) for section in spec.stored]
        self._rollups = [section for section in spec.stored if isinstance(section, Rollup)]

    def apply(self, by_row: dict[bytes, list[Write]], touched: Touched) -> None:
        keys = sorted(by_row)
        existing, changes = self._store.rows(keys), Changes()
        for key in keys:
            old = existing.get(key, _NO_ROW)
            row = self._sections[key[USER_KEY_BYTES]][0].merge(key[_PREFIX_BYTES:], old[1], by_row[key])
            if row is not None:
                self._replace(key, old, row, changes, touched)
        self._store.write(changes)

    def roll_up(self, touched: Touched) -> None:
        for key in dict.fromkeys(prefix[:USER_KEY_BYTES] for prefix in touched) if self._rollups else ():
            user = UserRows(self._spec, self._store, key, touched)
            rows = {
                user.prefix(section) + row_key: row
                for section in self._rollups
                for row_key, row in section.roll_up(user).items()
            }
            if rows:
                existing, changes = self._store.rows(rows), Changes()
                for row_key, row in rows.items():
                    self._replace(row_key, existing.get(row_key, _NO_ROW), row, changes, touched)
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
