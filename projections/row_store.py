"""The rows of one partition, on the disk of whoever folds it.

Every key starts with the user's key, so a user's rows lie together. In `rows`, `live` and `counts`, the
number of the section comes next.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import apsw

from daypack.projections.database import select

SCHEMA = """
-- Every row that was ever written, deleted ones too, and its key in `live` if it is there.
CREATE TABLE rows(key BLOB PRIMARY KEY, state BLOB, tier BLOB, place BLOB) WITHOUT ROWID;
-- The rendered rows, by tier and then in sort order.
CREATE TABLE live(place BLOB PRIMARY KEY, piece BLOB) WITHOUT ROWID;
CREATE TABLE counts(tier BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
-- The first event with each id and source.
CREATE TABLE seen(key BLOB PRIMARY KEY, offset INTEGER, digest INTEGER) WITHOUT ROWID;
CREATE TABLE dead(user BLOB, origin TEXT, letter BLOB, UNIQUE(user, origin));
CREATE TABLE folded(offset INTEGER);
INSERT INTO folded VALUES(0);
"""

_AFTER_ALL = b"\xff" * 32

Seen = tuple[bytes, int, int]
"""An event's key, its offset and the digest of its content."""


class RowStore:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db

    @property
    def offset(self) -> int:
        """The rows hold every event before this offset, and no other."""
        return int(self.db.execute("SELECT offset FROM folded").get)

    def advance(self, offset: int) -> None:
        self.db.execute("UPDATE folded SET offset = ?", (offset,))

    def remember(self, events: Sequence[Seen]) -> dict[int, bool]:
        """Remembers events. Returns the offsets of the repeats, and for each whether its content differs."""
        before = self.db.total_changes()
        self.db.executemany("INSERT OR IGNORE INTO seen VALUES(?, ?, ?)", events)
        if self.db.total_changes() - before == len(events):
            return {}
        sql = "SELECT ?2, digest != ?3 FROM seen WHERE key = ?1 AND offset != ?2"
        return dict(self.db.executemany(sql, events))

    def rows(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        """Returns (key, state, tier, place) for those of the rows that exist."""
        found = self.db.executemany("SELECT * FROM rows WHERE key = ?", zip(keys))
        return {row[0]: row for row in found}

    def write(
        self,
        rows: Sequence[tuple[bytes, bytes, bytes | None, bytes | None]],
        vacated: Sequence[bytes],
        placed: Sequence[tuple[bytes, bytes]],
        counted: Mapping[bytes, int],
    ) -> None:
        self.db.executemany("REPLACE INTO rows VALUES(?, ?, ?, ?)", rows)
        self.db.executemany("DELETE FROM live WHERE place = ?", zip(vacated))
        self.db.executemany("REPLACE INTO live VALUES(?, ?)", placed)
        self.db.executemany(
            "INSERT INTO counts VALUES(?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [change for change in counted.items() if change[1]],
        )

    def bury(self, letters: Iterable[tuple[bytes, str, bytes]]) -> None:
        self.db.executemany("REPLACE INTO dead VALUES(?, ?, ?)", letters)

    def dead_letters(self) -> list[bytes]:
        return [letter for (letter,) in select(self.db, "SELECT letter FROM dead ORDER BY rowid")]


class SectionRows:
    """One user's live rows of one section."""

    __slots__ = ("_db", "_prefix")

    def __init__(self, store: RowStore, prefix: bytes) -> None:
        self._db = store.db
        self._prefix = prefix

    def pieces(self, tier: bytes, limit: int, skip: int = 0) -> list[bytes]:
        start = self._prefix + tier
        # A bare `LIMIT ?` makes SQLite prepare the statement again for every call.
        sql = "SELECT piece FROM live WHERE place >= ? AND place < ? LIMIT ? + 0 OFFSET ? + 0"
        return [piece for (piece,) in self._db.execute(sql, (start, start + _AFTER_ALL, limit, skip))]

    def count(self, tier: bytes) -> int:
        return self._db.execute("SELECT count FROM counts WHERE tier = ?", (self._prefix + tier,)).get or 0
