"""Records which users have been erased, and decides which of their events to drop if they arrive later.

The fold keeps these tables beside its rows. Publishers keep a copy, to refuse late retries before they reach the log.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import apsw

from daypack.projections.events.commands import Block, Command, Erase, EraseIds, Lift, hashed_id, id_commands
from daypack.projections.events.envelope import Entry, envelope_in, identity_of
from daypack.projections.events.sort_keys import EPOCH, MICROSECOND

SCHEMA = """
CREATE TABLE erased(user BLOB PRIMARY KEY, time_us INTEGER) WITHOUT ROWID;
CREATE TABLE erased_ids(user BLOB, id BLOB, PRIMARY KEY(user, id)) WITHOUT ROWID;
"""


class ErasedUsers:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM erased LIMIT 1").get is None

    def time_us(self, user: bytes) -> int | None:
        """Returns when the user was erased, in microseconds. None if never, or if a `Lift` let old events back in."""
        found: int | None = self._db.execute("SELECT time_us FROM erased WHERE user = ?", (user,)).get
        return found

    def apply(self, user: bytes, command: Command) -> None:
        match command:
            case Erase() | Block():
                sql = "INSERT INTO erased VALUES(?1, ?2) ON CONFLICT DO UPDATE SET time_us = max(time_us, ?2)"
                self._db.execute(sql, (user, command.time_us))
            case EraseIds() if self.time_us(user) is not None:
                self.keep_ids(user, command.ids)
            case Lift():
                self._db.execute("DELETE FROM erased WHERE user = ?", (user,))
                self._db.execute("DELETE FROM erased_ids WHERE user = ?", (user,))

    def commands(self) -> Iterator[tuple[bytes, Block | EraseIds]]:
        """Yields the (user, command) pairs that would make another log drop the same erased events."""
        for user, time_us in self._db.execute("SELECT user, time_us FROM erased"):
            yield user, Block(time_us)
            ids = self._db.execute("SELECT id FROM erased_ids WHERE user = ?", (user,))
            yield from ((user, command) for command in id_commands(id_ for (id_,) in ids))

    def keep_ids(self, user: bytes, ids: Iterable[bytes]) -> None:
        """Records the hashed ids of a user's events. Once the user is erased, events with these ids are dropped."""
        self._db.executemany("INSERT OR IGNORE INTO erased_ids VALUES(?, ?)", [(user, id_) for id_ in ids])

    def covers(self, user: bytes, raw: bytes) -> bool:
        """Whether to drop the event `raw`: its user is erased, and it predates the erasure or has an erased id."""
        time_us = self.time_us(user)
        if time_us is None or (event := envelope_in(raw)) is None:
            return False
        sql = "SELECT 1 FROM erased_ids WHERE user = ? AND id = ?"
        return event.time < EPOCH + time_us * MICROSECOND or bool(
            self._db.execute(sql, (user, hashed_id(identity_of(event)))).get
        )


class LateFilter:
    """Filters erased users' old events out of one write to the log, and counts how many it drops for each request."""

    def __init__(self, erased: ErasedUsers) -> None:
        self._erased = erased
        self._anyone = not erased.is_empty()
        self.dropped: defaultdict[int, int] = defaultdict(int)

    def admitted(self, entries: Iterable[Entry], request: int = 0) -> Iterable[Entry]:
        return self._filtered(entries, request) if self._anyone else entries

    def _filtered(self, entries: Iterable[Entry], request: int) -> Iterator[Entry]:
        for entry in entries:
            if self._erased.covers(*entry):
                self.dropped[request] += 1
            else:
                yield entry
