"""The embedded log: one SQLite table, synced before each acknowledgement."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import apsw

from daypack.projections.errors import StoreError
from daypack.projections.events.envelope import Entry, LogRecord
from daypack.projections.storage.sqlite import connect
from daypack.streams import registry
from daypack.streams.generations import new_id
from daypack.streams.registry import Registry

RETRY_S = 0.002
_WAIT_S = 60
_PAGE_BYTES = 1 << 20


def _try_again(tries: int) -> bool:
    """SQLite's busy handler: sleeps 2 ms, and says whether to retry. The default sleeps too long to get a busy lock."""
    time.sleep(RETRY_S)
    return tries * RETRY_S < _WAIT_S


class SqliteLog:
    """One connection to the log, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        # An erased record keeps its row, with no event. Deleting rows would move others, and leave copies.
        schema = f"""
            CREATE TABLE log(offset INTEGER PRIMARY KEY, user BLOB, event BLOB);
            CREATE INDEX log_by_user ON log(user);
            CREATE TABLE identity(id TEXT);
            INSERT INTO identity VALUES('{new_id()}');
            {registry.SCHEMA}
        """
        try:
            self.db = connect(path, schema, is_log=True)
            self.id: str = self.db.execute("SELECT id FROM identity").get
        except (apsw.Error, OSError) as error:
            raise StoreError(f"Cannot open the log {path}: {error}.") from error
        self.db.set_busy_handler(_try_again)
        self.registry = Registry(self.db)

    def end(self) -> int:
        """Returns the offset that the next event will get."""
        return (self.db.execute("SELECT max(offset) FROM log").get or 0) + 1

    def read_end_and_generation(self, base: str) -> tuple[int, str]:
        """Returns the log's end offset, and the current generation of the spec whose first generation is `base`."""
        sql = "SELECT max(offset), (SELECT current FROM succession WHERE base = ?) FROM log"
        last, current = self.db.execute(sql, (base,)).get
        return (last or 0) + 1, current or base

    def read_last_offset(self, user: bytes) -> int:
        """Returns the offset of the user's last record, or 0."""
        return self.db.execute("SELECT max(offset) FROM log WHERE user = ?", (user,)).get or 0

    def insert(self, entries: Iterable[Entry]) -> int:
        """Appends the entries in the caller's transaction, and returns the offset that the next event will get."""
        self.db.executemany("INSERT INTO log(user, event) VALUES(?, ?)", entries)
        return self.end()

    def read(self, start: int, end: int, max_bytes: int, user: bytes | None = None) -> tuple[list[LogRecord], int]:
        """Returns records from `start` to before `end`, up to about `max_bytes`, and the offset to read next."""
        records = []
        sql = "SELECT offset, user, event FROM log WHERE offset >= ? AND offset < ? AND event NOT NULL"
        query = (sql, (start, end)) if user is None else (sql + " AND user = ? ORDER BY offset", (start, end, user))
        with closing(self.db.execute(*query)) as cursor:
            for record in cursor:
                records.append(record)
                if (max_bytes := max_bytes - len(record[2])) <= 0:
                    return records, record[0] + 1
        return records, end

    def records(self, end: int, user: bytes | None = None) -> Iterator[LogRecord]:
        """Yields the records before offset `end`, in short queries: a long one would keep the WAL from emptying."""
        start = 0
        while start < end:
            records, start = self.read(start, end, _PAGE_BYTES, user)
            yield from records
