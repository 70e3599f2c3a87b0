"""The local copy of the views, from which packets are built."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import apsw

from daypack.projections.backend import ReadSheet, SheetMaker, Snapshot

SCHEMA = """
CREATE TABLE views(user BLOB, section TEXT, view BLOB, UNIQUE(user, section));
CREATE TABLE checkpoints(partition INTEGER PRIMARY KEY, log_offset, views_offset, built, series, time_s);
"""

SHEETS_IN_A_BATCH = 8
"""Sheets are made only after a batch of at most this many users, so as not to slow a backlog or an import."""

_VIEWS_AT_ONCE = 64
# A user's sheet is kept with their views, under the name "#", so whatever removes those removes it too.
_CHECKPOINT = "UNION ALL SELECT '', log_offset FROM checkpoints WHERE partition = ?"
_READ_VIEWS = f"SELECT section, view FROM views WHERE user = ? AND section > '#' {_CHECKPOINT}"
_READ_SHEET = """SELECT view, (SELECT log_offset FROM checkpoints WHERE partition = ?)
                 FROM views WHERE user = ? AND section = '#'"""
_PUT = "INSERT INTO views VALUES(?, ?, ?) ON CONFLICT DO UPDATE SET view = excluded.view"


class Checkpoint(NamedTuple):
    log_offset: int = 0
    """The log offset that the views have reached. They reflect every event before it, and no other."""
    views_offset: int = 0
    """On Kafka, the offset at which to resume reading the views topic."""
    built: bool = False
    """On Kafka, whether this generation has ever reached the end of the log."""
    series: str = ""
    """On Kafka, an id that changes if the views topic is recreated, which makes `views_offset` invalid."""
    time_s: float = 0.0
    """On Kafka, when the last record before `log_offset` was appended."""


ChangedView = tuple[bytes, str, bytes]
"""A user's key, a section's name and the encoded view."""


class ViewStore:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db
        self._outdated: dict[bytes, bytes | None] = {}
        """Each user changed since `put_sheets`, with their old sheet, whose token counts the new sheet can reuse."""

    def read(self, user: bytes, partition: int) -> tuple[dict[str, bytes], int]:
        """Returns a user's views and the log offset they have reached. One query reads both, so they are consistent."""
        views = dict(self.db.execute(_READ_VIEWS, (user, partition)))
        offset = views.pop("", 0)
        return views, offset

    def snapshot(self, user: bytes, partition: int, read_sheet: ReadSheet | None) -> Snapshot:
        """Returns a `Snapshot` with the answer that `read_sheet` makes from the user's sheet, or else the views."""
        if (
            read_sheet
            and (found := self.db.execute(_READ_SHEET, (partition, user)).get)
            and (answer := read_sheet(found[0]))
        ):
            return Snapshot({}, found[1] or 0, 0.0, answer)
        return Snapshot(*self.read(user, partition))

    def checkpoint(self, partition: int) -> Checkpoint:
        sql = "SELECT log_offset, views_offset, built, series, time_s FROM checkpoints WHERE partition = ?"
        return Checkpoint(*self.db.execute(sql, (partition,)).get or ())

    def put(self, views: Iterable[ChangedView]) -> None:
        """Stores views, and removes their users' sheets, so that a sheet is never older than its views."""
        sql, views = "DELETE FROM views WHERE user = ? AND section = '#'", iter(views)
        while some := list(islice(views, _VIEWS_AT_ONCE)):
            users = dict.fromkeys(user for user, _, _ in some)
            for user in users:
                if len(self._outdated) <= SHEETS_IN_A_BATCH and user not in self._outdated:
                    self._outdated[user] = self.db.execute(f"{sql} RETURNING view", (user,)).get
            self.db.executemany(sql, zip(users))
            self.db.executemany(_PUT, some)

    def put_sheets(self, maker: SheetMaker | None) -> None:
        """Stores new sheets for the users that `put` changed, if few. Call it last in each batch's transaction."""
        outdated, self._outdated = self._outdated, {}
        if maker and len(outdated) <= SHEETS_IN_A_BATCH and maker.wanted():
            for user, before in outdated.items():
                views, _ = self.read(user, 0)
                if any(views.values()) and (sheet := maker.make(views, before)):
                    self.db.execute(_PUT, (user, "#", sheet))

    def advance(self, partition: int, checkpoint: Checkpoint) -> None:
        self.db.execute("REPLACE INTO checkpoints VALUES(?, ?, ?, ?, ?, ?)", (partition, *checkpoint))

    def forget(self, user: bytes) -> None:
        self.db.execute("DELETE FROM views WHERE user = ?", (user,))
