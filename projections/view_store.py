"""The local copy of the views, from which packets are built."""

from collections.abc import Iterable
from typing import NamedTuple

import apsw

from daypack.projections.database import select

SCHEMA = """
CREATE TABLE views(user BLOB, section TEXT, view BLOB, UNIQUE(user, section));
CREATE TABLE checkpoints(partition INTEGER PRIMARY KEY, log_offset, views_offset, built, series, time_s);
"""


class Checkpoint(NamedTuple):
    log_offset: int = 0
    """The views hold every event before this offset, and no other."""
    views_offset: int = 0
    """On Kafka, where to go on reading the views topic."""
    built: bool = False
    """On Kafka, whether this generation has ever reached the end of the log."""
    series: str = ""
    """On Kafka, this changes if the views topic is made anew, so that `views_offset` means nothing."""
    time_s: float = 0.0
    """On Kafka, when the last record before `log_offset` was appended."""


ChangedView = tuple[bytes, str, bytes]
"""A user's key, a section's name and the encoded view."""


class ViewStore:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db

    def read(self, user: bytes, partition: int) -> tuple[dict[str, bytes], int]:
        """Returns the views and their log offset. One statement reads all, so they never show half an event."""
        sql = """SELECT section, view FROM views WHERE user = ?
                 UNION ALL SELECT '', log_offset FROM checkpoints WHERE partition = ?"""
        views = dict(self.db.execute(sql, (user, partition)))
        offset = views.pop("", 0)
        return views, offset

    def checkpoint(self, partition: int) -> Checkpoint:
        sql = "SELECT log_offset, views_offset, built, series, time_s FROM checkpoints WHERE partition = ?"
        found = select(self.db, sql, partition)
        return Checkpoint(*found[0]) if found else Checkpoint()

    def put(self, views: Iterable[ChangedView]) -> None:
        sql = "INSERT INTO views VALUES(?, ?, ?) ON CONFLICT DO UPDATE SET view = excluded.view"
        self.db.executemany(sql, views)

    def advance(self, partition: int, checkpoint: Checkpoint) -> None:
        self.db.execute("REPLACE INTO checkpoints VALUES(?, ?, ?, ?, ?, ?)", (partition, *checkpoint))

    def forget(self, user: bytes) -> None:
        self.db.execute("DELETE FROM views WHERE user = ?", (user,))
