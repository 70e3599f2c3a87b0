"""Compares a CSV export with earlier imports, and deletes the imported rows that the new export no longer has.

A row may also be missing because the file was cut off, so rows are deleted only on "whole days": those for which the
file is taken to be complete. An ambiguous file is refused. The rules are in docs/sources.md, under "Importing again".
"""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import date, datetime
from typing import Any

import msgspec
from pydantic_core import to_json

from daypack.importing.csv_files import CsvFile
from daypack.projections.errors import BadEvents, BadRequest, quoted
from daypack.projections.events.envelope import LogRecord, user_key
from daypack.projections.ingest.validate import Placed
from daypack.projections.spec.sources import Source
from daypack.projections.storage.sqlite import select, temporary_database
from daypack.projections.storage.temp_buffer import TempBuffer

PlacedEvents = Iterator[tuple[str, dict[str, Any] | BadEvents]]
ReadRecords = Callable[[bytes], Iterable[LogRecord]]
"""A function that takes a user's key, and returns that user's records from the log."""
DayRange = tuple[str, str]
"""The first and the last day, as ISO dates."""

logger = logging.getLogger("daypack")

_DELETION = "a row of an earlier import"

# One user and event type is compared at a time: `own` has this file's rows, and `earlier` those of earlier imports.
_SCHEMA = """
CREATE TABLE file(user, type, id, local, content, number, PRIMARY KEY(user, type, id)) WITHOUT ROWID;
CREATE TABLE own(id PRIMARY KEY, local, content, number, day AS (substr(local, 1, 10)));
CREATE TABLE earlier(id PRIMARY KEY, local, content, time, run, day AS (substr(local, 1, 10)));
CREATE INDEX own_by_content ON own(content, local);
CREATE VIEW lacking AS SELECT * FROM earlier WHERE id NOT IN (SELECT id FROM own);
CREATE VIEW added AS SELECT * FROM own WHERE id NOT IN (SELECT id FROM earlier);
CREATE VIEW known AS SELECT * FROM own WHERE id IN (SELECT id FROM earlier);
"""
_DIRECTIONS = """SELECT count(DISTINCT day > former)
    FROM (SELECT day, lag(day) OVER (ORDER BY number) AS former FROM own) WHERE day != former"""
_OVERLAPS_BESIDE = """SELECT 1 FROM earlier WHERE day != ?1 AND id IN (SELECT id FROM own)
    AND run = (SELECT min(run) FROM earlier WHERE day = ?1)"""
_MOVED_WITHIN = "SELECT 1 FROM lacking JOIN added USING (day, content) WHERE day = ?"
# A missing row is deleted if its day is whole, or if the file has it at the same local time in another zone.
_GONE = """DELETE FROM earlier WHERE id NOT IN (SELECT id FROM own) AND (day BETWEEN ? AND ? OR EXISTS (
    SELECT 1 FROM own WHERE content = earlier.content AND local != earlier.local
    AND local BETWEEN substr(earlier.local, 1, 19) AND substr(earlier.local, 1, 19) || '~')) RETURNING id, time"""
_CHANGED = """SELECT day, earlier.content, own.content FROM earlier JOIN own USING (id, day)
    WHERE earlier.content != own.content AND day NOT BETWEEN ? AND ?"""
# Finds rows that may have moved. The same content on a new day is normal, but suspect within days already imported.
_MAYBE_MOVED = """SELECT day FROM lacking WHERE EXISTS (SELECT 1 FROM known) AND content IN (
    SELECT content FROM added WHERE day > (SELECT min(day) FROM earlier) AND day < (SELECT max(day) FROM earlier))"""
# Two servings of one food differ only in their number. If the first is cut off, the second takes its key and would
# overwrite it. The sign of that is a day that also lacks rows, or whose rows are in another order.
_MAYBE_OVERWRITTEN = """SELECT day FROM lacking UNION SELECT day FROM (
    SELECT day, number < lag(number) OVER (PARTITION BY day, run ORDER BY earlier.rowid) AS is_back
    FROM earlier JOIN own USING (id, day)) WHERE is_back
    INTERSECT SELECT day FROM earlier WHERE id IN (SELECT id FROM own) AND day NOT BETWEEN ? AND ?
    GROUP BY content, local
    HAVING count(*) > (SELECT count(*) FROM own WHERE content = earlier.content AND local = earlier.local)"""


class _Imported(msgspec.Struct):
    source: str
    type: str
    time: datetime
    data: dict[str, Any]
    daypacklocal: str | None = None
    daypackrevision: Any = None
    daypackreceived: datetime | None = None


def days_in(whole_days: str) -> DayRange:
    if whole_days == "none":
        return "", ""
    try:
        first, last = map(date.fromisoformat, whole_days.split(".."))
        if first <= last:
            return str(first), str(last)
    except ValueError:
        pass
    raise BadRequest(f"whole_days: must be 'none', or such as 2026-03-01..2026-03-31, got {quoted(whole_days)}.")


def replacing(
    events: PlacedEvents, source: Source, history: ReadRecords, table: CsvFile, whole: DayRange | None
) -> PlacedEvents:
    """Yields an export's events, then deletes for rows it no longer has, unless a row was bad. Raises if ambiguous."""
    with closing(_Replacement(source, history, table, whole)) as replacement:
        is_good = True
        for number, (where, event) in enumerate(events):
            if isinstance(event, BadEvents):
                is_good = False
            else:
                replacement.add(event, number)
            yield where, event
        if is_good:
            yield from ((_DELETION, event) for event in replacement.deletions())


def deletions_first(events: Placed) -> Placed:
    """Yields deletes before rows. Otherwise a failed import's retry could take an edited file for a cut-off one."""
    with closing(TempBuffer()) as rows:
        for where, raw in events:
            if isinstance(raw, BadEvents) or where == _DELETION:
                yield where, raw
            else:
                rows.extend([(where.encode(), raw)])
        yield from ((where.decode(), raw) for where, raw in rows)


class _Replacement:
    """Collects a file's rows in a temporary SQLite database, and compares them with those of earlier imports."""

    def __init__(self, source: Source, history: ReadRecords, table: CsvFile, whole: DayRange | None) -> None:
        self._source, self._deletes = source.name, source.replaces or {}
        self._history, self._table, self._whole = history, table, whole
        self._db = temporary_database(_SCHEMA)

    def add(self, event: Mapping[str, Any], number: int) -> None:
        if event.get("type") in self._deletes:
            row = str(event["subject"]), event["type"], *_row_of(event["data"], event["daypacklocal"]), number
            self._db.execute("REPLACE INTO file VALUES(?, ?, ?, ?, ?, ?)", row)

    def deletions(self) -> Iterator[dict[str, Any]]:
        """Yields a delete for each row that is gone. It takes the row's time, so a later import can restore the row."""
        count = 0
        for user, event_type in select(self._db, "SELECT DISTINCT user, type FROM file"):
            if not self._read_earlier_rows(user, event_type):
                continue
            copy = "INSERT INTO own SELECT id, local, content, number FROM file WHERE user = ? AND type = ?"
            self._db.execute(f"DELETE FROM own; {copy}", (user, event_type))
            span: DayRange = self._db.execute("SELECT min(day), max(day) FROM own").get
            whole = self._whole or self._whole_days(span)
            gone: Any = self._db.execute(_GONE, whole)
            for key, time in gone:
                count += 1
                yield {"id": key, "type": self._deletes[event_type], "subject": user, "time": time, "data": {"id": key}}
            self._refuse_if_ambiguous(user, span, whole)
        if count:
            logger.warning(
                "Rows of earlier imports that are deleted, because this export no longer has them: %d.", count
            )

    def _read_earlier_rows(self, user: str, event_type: str) -> bool:
        """Fills the table `earlier` from the user's events in the log, and returns whether it has any row."""
        self._db.execute("DELETE FROM earlier")
        for _, _, raw in self._history(user_key(user)):
            try:
                event = msgspec.json.decode(raw, type=_Imported)
            except (ValueError, RecursionError):
                continue
            ordering_time = min(event.time, event.daypackreceived or event.time)
            key, time = event.data.get("id"), ordering_time.isoformat(timespec="microseconds")
            if not isinstance(key, str):
                continue
            if event.type == self._deletes[event_type]:
                self._db.execute("DELETE FROM earlier WHERE id = ? AND time <= ?", (key, time))
            elif event.daypacklocal and (event.source, event.type) == (self._source, event_type):
                row = *_row_of(event.data, event.daypacklocal), time, event.daypackrevision
                self._db.execute("REPLACE INTO earlier VALUES(?, ?, ?, ?, ?)", row)
        return bool(self._db.execute("SELECT 1 FROM earlier LIMIT 1").get)

    def _whole_days(self, span: DayRange) -> DayRange:
        """Returns the days for which the file is taken to have every row. `span` is the file's first and last day.

        Those two may be cut off, so they count only if edited. No day counts in an unsorted or concatenated file.
        """
        if self._table.is_joined or self._db.execute(_DIRECTIONS).get > 1:
            return "", ""
        first, last = self._db.execute("SELECT date(?, '+1 day'), date(?, '-1 day')", span).get
        return span[0] if self._is_edited(span[0]) else first, span[1] if self._is_edited(span[1]) else last

    def _is_edited(self, day: str) -> bool:
        """Whether the file's first or last `day` was edited rather than cut off. Only an edit can add data."""
        old, new = (Counter[tuple[str, ...]]() for _ in range(2))
        for items, table in ((old, "earlier"), (new, "own")):
            for key, content in select(self._db, f"SELECT id, content FROM {table} WHERE day = ?", day):
                items.update([(key,), *_items(json.loads(content), (key,)).elements()])
        if not 0 < (old - new).total() <= (new - old).total() or not select(self._db, _OVERLAPS_BESIDE, day):
            return False
        was, now = self._keys_on(day)
        lost_an_end = any(was[end] not in now and now[end] in was for end in (0, -1))
        return not lost_an_end or bool(select(self._db, _MOVED_WITHIN, day))

    def _continues_earlier_rows(self, day: str) -> bool:
        """Whether the file and the earlier import are overlapping pieces of one day, such as rows A, B and B, C."""
        was, now = self._keys_on(day)
        shared = len({*was} & {*now})
        overlaps = shared > 0 and (was[-shared:] == now[:shared] or was[:shared] == now[-shared:])
        return overlaps and not select(self._db, _MOVED_WITHIN, day)

    def _keys_on(self, day: str) -> Iterator[list[str]]:
        """Yields two lists of the ids of `day`'s rows, in file order: those of earlier imports, then this file's."""
        for table, order in (("earlier", "rowid"), ("own", "number")):
            yield [key for (key,) in select(self._db, f"SELECT id FROM {table} WHERE day = ? ORDER BY {order}", day)]

    def _refuse_if_ambiguous(self, user: str, span: DayRange, whole: DayRange) -> None:
        def refuse(days: Iterable[Any], cause: str, otherwise: str) -> None:
            if found := sorted({day for (day,) in days}):
                first, last = min(found[0], span[0]), max(found[-1], span[1])
                doubt = cause.format(f"a row of {found[0]} that was imported for {quoted(user)}")
                raise BadRequest(
                    f"whole_days: the file {doubt}. If it has every row from {first} to {last}, give --whole-days "
                    f"{first}..{last}, which deletes the rows that it lacks. If not, {otherwise}."
                )

        uncut = "import a complete export"
        changed: Any = self._db.execute(_CHANGED, whole)
        shorter = ((day,) for day, old, new in changed if _items(json.loads(old)) - _items(json.loads(new)))
        refuse(shorter, "has only part of {}. The row may have been edited, or the file cut off", uncut)
        overwritten = self._db.execute(_MAYBE_OVERWRITTEN, whole)
        refuse(overwritten, "would overwrite {}. Its row may be a correction, or a second one like it", uncut)
        if self._whole is None:
            keep = "give --whole-days none, which deletes nothing"
            inside = "day IN (SELECT day FROM own)" if self._table.is_joined else "day BETWEEN :first AND :last"
            lacking = f"SELECT day FROM lacking WHERE {inside}"
            days = {"first": span[0], "last": span[1]}
            changed = self._db.execute(f"{lacking} INTERSECT SELECT day FROM added", days).fetchall()
            doubled = (found for found in changed if not self._continues_earlier_rows(*found))
            refuse(doubled, "has a new row, and lacks {}. That row may have been edited, or the file cut off", keep)
            refuse(self._db.execute(_MAYBE_MOVED), "has a new row just like {}. It may be that row, moved", keep)
            if kept := self._db.execute(lacking, days).fetchall():
                warning = "Rows that this export lacks, but that are kept because it may be cut off: %d."
                advice = "If they were deleted, import it again with --whole-days %s..%s."
                logger.warning(f"{warning} {advice}", len(kept), *span)

    def close(self) -> None:
        self._db.close()


def _row_of(data: Mapping[str, Any], local: str) -> tuple[str, str, bytes]:
    return data["id"], local, to_json({**data, "id": None}, fallback=str)


def _items(value: Any, path: tuple[str, ...] = ()) -> Counter[tuple[str, ...]]:
    """Counts the items in a row's lists, such as a workout's sets, to notice a lost one. Ignores their numbers."""
    found = Counter[tuple[str, ...]]()
    if isinstance(value, dict):
        for name, inner in value.items():
            found += _items(inner, (*path, name))
    for item in value if isinstance(value, list) else ():
        texts = (part for part in (item.values() if isinstance(item, dict) else [item]) if isinstance(part, str))
        named = (*path, *texts)
        found += Counter([named]) + _items(item, named)
    return found
