"""The SQLite store of one partition's rows: the state that the fold keeps, and builds views from.

Every key starts with the user's key, so a user's rows lie together. In a row's key, the section's number comes next.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import apsw

from daypack.projections.events.envelope import USER_KEY_BYTES
from daypack.projections.storage import erased_users
from daypack.projections.storage.sqlite import select

SCHEMA = f"""{erased_users.SCHEMA}
-- Every row that was ever written, deleted ones too, and where it is in `live` and `timeline`.
CREATE TABLE rows(key BLOB PRIMARY KEY, state BLOB, tier BLOB, place BLOB, moment BLOB) WITHOUT ROWID;
-- The rendered rows, by tier and then in sort order.
CREATE TABLE live(place BLOB PRIMARY KEY, piece BLOB) WITHOUT ROWID;
CREATE TABLE counts(tier BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
-- The whole rows that are put into days, in time order, and the zone that each user's days are in.
CREATE TABLE timeline(moment BLOB PRIMARY KEY, fields BLOB) WITHOUT ROWID;
CREATE TABLE zones(user BLOB PRIMARY KEY, zone TEXT) WITHOUT ROWID;
-- The first event with each id and source.
CREATE TABLE seen(key BLOB PRIMARY KEY, offset INTEGER, digest INTEGER) WITHOUT ROWID;
-- The later events that had its id and other content. Each became a dead letter, once.
CREATE TABLE reused(key BLOB, digest INTEGER, PRIMARY KEY(key, digest)) WITHOUT ROWID;
-- `type` is the event's, if the spec handles it. `losses` counts the dead letters of each user and type.
CREATE TABLE dead(user BLOB, origin TEXT, letter BLOB, type TEXT, UNIQUE(user, origin));
CREATE TABLE losses(user BLOB, type TEXT, count INTEGER, PRIMARY KEY(user, type)) WITHOUT ROWID;
CREATE TRIGGER lose AFTER INSERT ON dead WHEN new.type NOT NULL BEGIN
    INSERT INTO losses VALUES(new.user, new.type, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER regain AFTER DELETE ON dead WHEN old.type NOT NULL BEGIN
    UPDATE losses SET count = count - 1 WHERE user = old.user AND type = old.type;
    DELETE FROM losses WHERE user = old.user AND type = old.type AND count = 0;
END;
-- The rollups that raised for a user, with the changes that they have yet to process.
CREATE TABLE failed(prefix BLOB PRIMARY KEY, touched BLOB) WITHOUT ROWID;
-- `littered` means that the file needs a VACUUM, as its free space may hold an erased user's bytes.
CREATE TABLE folded(offset INTEGER, littered INTEGER);
INSERT INTO folded VALUES(0, 0);
"""

_AFTER_ALL = b"\xff" * 32
_TABLES_BY_USER = {
    "rows": "key",
    "live": "place",
    "counts": "tier",
    "timeline": "moment",
    "zones": "user",
    "seen": "key",
    "reused": "key",
    "dead": "user",
    "losses": "user",
    "failed": "prefix",
}

Seen = tuple[bytes, int, int]
"""What is kept of an event to detect repeats: a key (user, id and source), its offset, and a hash of its content."""


@dataclass
class Changes:
    rows: list[tuple[bytes, bytes, bytes, bytes, bytes]] = field(default_factory=list)
    vacated: list[bytes] = field(default_factory=list)
    placed: list[tuple[bytes, bytes]] = field(default_factory=list)
    counted: dict[bytes, int] = field(default_factory=lambda: defaultdict(int))
    untimed: list[bytes] = field(default_factory=list)
    timed: list[tuple[bytes, bytes]] = field(default_factory=list)


class RowStore:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db

    @property
    def offset(self) -> int:
        """The log offset that the fold has reached. The rows reflect every event before it, and no other."""
        return int(self.db.execute("SELECT offset FROM folded").get)

    def advance(self, offset: int) -> None:
        self.db.execute("UPDATE folded SET offset = ?", (offset,))

    def remember(self, events: Sequence[Seen]) -> dict[int, int]:
        """Records the events as seen. For each whose id was seen before, returns {offset: the first event's digest}."""
        before = self.db.total_changes()
        self.db.executemany("INSERT OR IGNORE INTO seen VALUES(?, ?, ?)", events)
        if self.db.total_changes() - before == len(events):
            return {}
        sql = "SELECT ?2, digest FROM seen WHERE key = ?1 AND offset != ?2"
        return dict(self.db.executemany(sql, (event[:2] for event in events)))

    def unremember(self, events: Sequence[Seen]) -> None:
        self.db.executemany("DELETE FROM seen WHERE key = ? AND offset = ?", (event[:2] for event in events))

    def remember_reuse(self, key: bytes, digest: int) -> bool:
        """Records an event that reuses an id with different content. Returns False if it was already recorded."""
        self.db.execute("INSERT OR IGNORE INTO reused VALUES(?, ?)", (key, digest))
        return bool(self.db.changes())

    def rows(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        """Returns {key: its record in the table `rows`} for each of the keys that is stored, even as a deleted row."""
        found = self.db.executemany("SELECT * FROM rows WHERE key = ?", zip(keys))
        return {row[0]: row for row in found}

    def write(self, changes: Changes) -> None:
        self.db.executemany("REPLACE INTO rows VALUES(?, ?, ?, ?, ?)", changes.rows)
        self.db.executemany("DELETE FROM live WHERE place = ?", zip(changes.vacated))
        self.db.executemany("REPLACE INTO live VALUES(?, ?)", changes.placed)
        self.db.executemany(
            "INSERT INTO counts VALUES(?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [change for change in changes.counted.items() if change[1]],
        )
        self.db.executemany("DELETE FROM timeline WHERE moment = ?", zip(changes.untimed))
        self.db.executemany("REPLACE INTO timeline VALUES(?, ?)", changes.timed)

    def change_zone(self, user: bytes, zone: str) -> bool:
        """Records the time zone that the user's days are computed in. Returns whether it has changed."""
        if self.db.execute("SELECT zone FROM zones WHERE user = ?", (user,)).get == zone:
            return False
        self.db.execute("REPLACE INTO zones VALUES(?, ?)", (user, zone))
        return True

    def forget_zone(self, user: bytes) -> None:
        """Deletes the user's recorded time zone, so that the next rollup recomputes all of their days."""
        self.db.execute("DELETE FROM zones WHERE user = ?", (user,))

    def has_failures(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM failed LIMIT 1").get)

    def failures(self, user: bytes) -> dict[bytes, bytes]:
        """Returns the encoded `Touched` rows to retry for each of the user's rollups that raised, by its key prefix."""
        return dict(select(self.db, "SELECT * FROM failed WHERE prefix > ? AND prefix < ?", user, user + _AFTER_ALL))

    def note_failure(self, prefix: bytes, touched: bytes) -> None:
        self.db.execute("REPLACE INTO failed VALUES(?, ?)", (prefix, touched))

    def clear_failure(self, prefix: bytes) -> None:
        self.db.execute("DELETE FROM failed WHERE prefix = ?", (prefix,))

    def add_dead_letter(self, user: bytes, origin: str, letter: bytes, event_type: str | None = None) -> None:
        """Stores a dead letter, replacing any of the user's with the same `origin` (topic, partition and offset)."""
        self.resolve([(user, origin)])
        self.db.execute("INSERT INTO dead VALUES(?, ?, ?, ?)", (user, origin, letter, event_type))

    def resolve(self, letters: Iterable[tuple[bytes, str]]) -> None:
        self.db.executemany("DELETE FROM dead WHERE user = ? AND origin = ?", letters)

    def losses(self, user: bytes) -> dict[str, int]:
        """Returns how many dead letters the user has of each event type that the spec handles."""
        return dict(select(self.db, "SELECT type, count FROM losses WHERE user = ?", user))

    def lost_events(self, user: bytes) -> set[tuple[str, str]]:
        """Returns (origin in the log, event type) for each of the user's dead letters whose type the spec handles."""
        return set(select(self.db, "SELECT origin, type FROM dead WHERE user = ? AND type NOT NULL", user))

    def all_losses(self) -> Iterator[tuple[bytes, str, int]]:
        """Yields (user, event type, number of dead letters), sorted by user."""
        return iter(self.db.execute("SELECT * FROM losses ORDER BY user"))

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields each non-empty dead letter's user and JSON. It reads in pages, as an open read delays erasures."""
        sql, last = "SELECT rowid, user, letter FROM dead WHERE rowid > ? AND length(letter) ORDER BY rowid LIMIT 32", 0
        while page := select(self.db, sql, last):
            yield from ((user, letter) for _, user, letter in page)
            last = page[-1][0]

    def dead_origins(self, user: bytes) -> list[str]:
        return [origin for (origin,) in select(self.db, "SELECT origin FROM dead WHERE user = ?", user)]

    def identities(self, user: bytes) -> list[bytes]:
        found = select(self.db, "SELECT key FROM seen WHERE key > ? AND key < ?", user, user + _AFTER_ALL)
        return [key[USER_KEY_BYTES:] for (key,) in found]

    def forget(self, user: bytes) -> None:
        """Deletes all that is stored of the user, and marks the file as needing a VACUUM."""
        for table, key in _TABLES_BY_USER.items():
            self.db.execute(f"DELETE FROM {table} WHERE {key} >= ? AND {key} < ?", (user, user + _AFTER_ALL))
        self.db.execute("UPDATE folded SET littered = 1")


class SectionRows:
    """Reads one user's current (not deleted) rows of one section."""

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

    def keys(self) -> list[bytes]:
        sql = "SELECT substr(key, ?) FROM rows WHERE key >= ? AND key < ?"
        return [key for (key,) in select(self._db, sql, len(self._prefix) + 1, self._prefix, self._prefix + _AFTER_ALL)]

    def timeline(self, start: bytes = b"", end: bytes = _AFTER_ALL) -> Iterator[tuple[bytes, bytes]]:
        """Yields the 8-byte time and the JSON of each row whose time is in [`start`, `end`), newest first."""
        sql = "SELECT substr(moment, ?, 8), fields FROM timeline WHERE moment >= ? AND moment < ? ORDER BY moment DESC"
        with closing(self._db.execute(sql, (len(self._prefix) + 1, self._prefix + start, self._prefix + end))) as found:
            yield from found
