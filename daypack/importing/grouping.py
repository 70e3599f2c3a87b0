"""Groups a file's records by key, in bounded memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from daypack.projections.errors import BadEvents, bad_event
from daypack.projections.storage.sqlite import temporary_database

_MAX_GROUP_BYTES = 2 << 20


def grouped(
    records: Iterable[tuple[str, str | BadEvents, Any]], only_last: bool
) -> Iterator[tuple[str, list[Any] | BadEvents]]:
    """Groups (place, key, record) triples by key, and yields (the group's first place, its records), in file order.

    A place is such as "line 3". Keys that are errors are yielded first. `only_last` keeps each group's last record.
    """
    with closing(temporary_database("CREATE TABLE records (key, place, record)")) as db:
        for where, key, record in records:
            if isinstance(key, BadEvents):
                yield where, key
            else:
                db.execute("INSERT INTO records VALUES (?, ?, ?)", (key, where, msgspec.json.encode(record)))
        kept = "WHERE rowid IN (SELECT max(rowid) FROM records GROUP BY key)" if only_last else ""
        order = "min(rowid) OVER (PARTITION BY key), rowid"
        rows: Any = db.execute(f"SELECT key, place, record FROM records {kept} ORDER BY {order}")
        for _, group in groupby(rows, itemgetter(0)):
            first, members, size = "", [], 0
            for _, where, record in group:
                first, size = first or where, size + len(record)
                if size > _MAX_GROUP_BYTES:
                    raise bad_event("the rows that share this row's key come to over 2 MiB", where=first)
                members.append(msgspec.json.decode(record))
            yield first, members
