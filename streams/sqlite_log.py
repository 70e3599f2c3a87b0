"""The embedded log: one SQLite table, synced before each acknowledgement."""

from collections.abc import Iterable
from pathlib import Path

from daypack.projections.database import connect, writing
from daypack.projections.events import Entry, LogRecord
from daypack.streams.names import new_id


class SqliteLog:
    """One connection to the log, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        schema = f"""
            CREATE TABLE log(offset INTEGER PRIMARY KEY, user BLOB, event BLOB);
            CREATE TABLE identity(id TEXT);
            INSERT INTO identity VALUES('{new_id()}');
        """
        self.db = connect(path, schema, durable=True)
        self.id: str = self.db.execute("SELECT id FROM identity").get

    def end(self) -> int:
        """Returns the offset that the next event will get."""
        return (self.db.execute("SELECT max(offset) FROM log").get or 0) + 1

    def append(self, entries: Iterable[Entry]) -> int:
        """Stores all of the entries or none, and returns the new end once they are on disk."""
        with writing(self.db):
            self.db.executemany("INSERT INTO log(user, event) VALUES(?, ?)", entries)
            return self.end()

    def read(self, start: int, max_bytes: int) -> list[LogRecord]:
        records = []
        cursor = self.db.execute("SELECT offset, user, event FROM log WHERE offset >= ?", (start,))
        for record in cursor:
            records.append(record)
            max_bytes -= len(record[2])
            if max_bytes <= 0:
                break
        cursor.close()
        return records
