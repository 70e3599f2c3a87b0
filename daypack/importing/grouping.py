"""Groups a file's records by key, in bounded memory."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import apsw
import msgspec

from daypack.projections.errors import BadEvents, Problem

_MAX_GROUP_BYTES = 2 << 20


class Grouping:
    """Records by key, in a temporary SQLite database. With `only_last`, each group is just its last record."""

    def __init__(self, only_last: bool) -> None:
        self._only_last = only_last
        self._db = apsw.Connection("")
        self._db.execute("CREATE TABLE records (key, place, record); BEGIN")

    def add(self, key: str, where: str, record: Any) -> None:
        self._db.execute("INSERT INTO records VALUES (?, ?, ?)", (key, where, msgspec.json.encode(record)))

    def __iter__(self) -> Iterator[tuple[str, list[Any]]]:
        """Yields the place of each group's first record, and the group. Groups and records keep the file's order."""
        kept = "WHERE rowid IN (SELECT max(rowid) FROM records GROUP BY key)" if self._only_last else ""
        order = "min(rowid) OVER (PARTITION BY key), rowid"
        rows: Any = self._db.execute(f"SELECT key, place, record FROM records {kept} ORDER BY {order}")
        for _, group in groupby(rows, itemgetter(0)):
            first, records, size = "", [], 0
            for _, where, record in group:
                first, size = first or where, size + len(record)
                if size > _MAX_GROUP_BYTES:
                    raise BadEvents([Problem("", "the rows that share this row's key come to over 2 MiB", first)])
                records.append(msgspec.json.decode(record))
            yield first, records

    def close(self) -> None:
        self._db.close()
