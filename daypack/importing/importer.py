"""Turns Python values, files, and records in other systems' formats into events as JSON."""

import io
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar, get_args

import msgspec
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from daypack.importing.columns import Records, columns_of, date_readers, number_readers, with_json_spellings
from daypack.importing.csv_files import CsvFile
from daypack.importing.grouping import grouped
from daypack.importing.reimport import DayRange, PlacedEvents, ReadRecords, days_in, deletions_first, replacing
from daypack.projections.errors import BadEvents, BadRequest, bad_event, problems_in, quoted
from daypack.projections.ingest.json_stream import json_records
from daypack.projections.ingest.unreadable import why_not_json
from daypack.projections.ingest.validate import Placed
from daypack.projections.spec.sources import DateOrder, Import, Source, stable_id
from daypack.projections.spec.spec import Spec
from daypack.projections.user_functions.time_limits import SpecCode

Result = TypeVar("Result")

_JSON_START = re.compile(rb'\{|\[\s*([]{["]|null|$)|null\s*(\{|null|$)')  # A CSV file's title may start with a bracket.

_REVISION = re.compile(rb'"daypackrevision":"\d+"')

# Not orjson or msgspec: they write NaN as null, which in a patch would silently clear a field.
_encode = json.JSONEncoder(
    allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python
).encode


def from_values(events: Iterable[Any]) -> Placed:
    for number, event in enumerate(events, 1):
        yield f"event {number}", _json_of(event)


def without_revision(event: bytes) -> bytes:
    """Removes `daypackrevision`, the import's timestamp, so that two imports of one file give the same bytes."""
    return _REVISION.sub(b"", event, 1)


def from_file(
    spec: Spec,
    file: IO[bytes],
    source: str | None,
    user: str | None = None,
    *,
    timezone: str | None = None,
    date_order: str | None = None,
    whole_days: str | None = None,
    history: ReadRecords = lambda _: (),
) -> Placed:
    """Returns a file's events. A wrong option raises `BadRequest` at once, and a missing one when a record needs it."""
    if source is None:
        given = {"user": user, "timezone": timezone, "date_order": date_order, "whole_days": whole_days}
        for option, value in given.items():
            if value is not None:
                raise BadRequest(f"{option}: applies only with a source. An event has its own 'subject' and 'time'.")
        return json_records(file)
    whole = None if whole_days is None else days_in(whole_days)
    return _Importer(spec, source, user, timezone, date_order).file_events(file, history, whole)


def converter(
    spec: Spec, source_name: str, user: str | None = None, timezone: str | None = None, date_order: str | None = None
) -> Callable[[bytes], Iterable[bytes]]:
    """Returns a function that converts one Kafka record's value to the JSON of its events, or raises `BadEvents`.

    The value is read as if it were a file, so it may also be a JSON array, or CSV with a header.
    """
    importer = _Importer(spec, source_name, user, timezone, date_order)

    def convert(record: bytes) -> list[bytes]:
        if importer.source.takes_groups and record.lstrip().startswith(b"{"):  # One row would replace the group.
            raise bad_event(f"the source '{source_name}' needs whole groups of rows. Send an array.")
        events = []
        try:
            for _, event in importer.record_events(io.BytesIO(record)):
                if isinstance(event, BadEvents):
                    raise event
                events.append(event)
        except BadRequest as error:
            raise bad_event(str(error)) from None
        return events

    return convert


class _Importer:
    def __init__(self, spec: Spec, name: str, user: str | None, timezone: str | None, date_order: str | None) -> None:
        if name not in spec.sources:
            raise BadRequest(f"source: the spec has no '{name}'. Choose from: {', '.join(spec.sources) or 'none'}.")
        if date_order not in (None, *get_args(DateOrder)):
            raise BadRequest(f"date_order: must be dmy, mdy or ymd, got {quoted(date_order)}.")
        self.source: Source = spec.sources[name]
        self._given = Import(user, timezone)
        self._date_order = date_order

    def record_events(self, record: IO[bytes]) -> Placed:
        records, models, _ = self._records(record)
        return self._serialized(self._events(records, models))

    def file_events(self, file: IO[bytes], history: ReadRecords, whole: DayRange | None) -> Placed:
        records, models, table = self._records(file)
        events = self._events(records, models)
        # Only CSV deletes rows. A JSON file may be a few rows from a feed, and not a whole export.
        if table and self.source.replaces:
            events = replacing(events, self.source, history, table, whole)
            yield from deletions_first(self._serialized(events, is_new=True))
        elif whole:
            raise BadRequest("whole_days: applies only to a CSV file whose source has `replaces`. Leave it out.")
        else:
            yield from self._serialized(events, is_new=self.source.replaces is not None)

    def _events(self, records: Records, models: Sequence[type[BaseModel]]) -> PlacedEvents:
        for where, rows in self._groups(records, models):
            events = rows if isinstance(rows, BadEvents) else self._attempt(self._events_of, rows)
            if isinstance(events, BadEvents):
                yield where, events
            else:
                yield from ((where, event) for event in events)

    def _serialized(self, events: PlacedEvents, is_new: bool = False) -> Placed:
        """Yields events as JSON. `is_new` adds the import's time to ids, so a row changed back is not a repeat."""
        revision = str(time.time_ns() // 1000)
        attributes = {"source": self.source.name, "daypackrevision": revision}
        for where, event in events:
            if isinstance(event, BadEvents):
                yield where, event
                continue
            if is_new and event.get("id"):
                event["id"] = f"{event['id']}-{revision}"
            yield where, _json_of(attributes | event)

    def _records(self, file: IO[bytes]) -> tuple[Records, Sequence[type[BaseModel]], CsvFile | None]:
        """Returns the file's records, the models that may validate them, and the `CsvFile` (None if it is JSON)."""
        buffered = io.BufferedReader(_NonClosingFile(file))
        start = buffered.peek().lstrip(b"\xef\xbb\xbf \t\r\n")
        models, native = self.source.records, self.source.date_order
        columns = [column for model in models for column in columns_of(model)]
        is_nested = any(column.is_required and column.kinds & {list, dict} for column in columns)
        if is_nested or _JSON_START.match(start):
            records = ((where, self._attempt(_decoded, raw)) for where, raw in json_records(buffered))
            return with_json_spellings(records, date_readers(columns, self._date_order, native)), models, None
        table = CsvFile(buffered, models)
        columns = columns_of(table.record)
        dates = date_readers(columns, self._date_order, native if table.looks_unedited else None)
        readers = number_readers(columns, table.separator) | dates
        return with_json_spellings(table.rows(), readers), [table.record], table

    def _groups(
        self, records: Records, models: Sequence[type[BaseModel]]
    ) -> Iterator[tuple[str, list[BaseModel] | BadEvents]]:
        key = self.source.key
        if key is None:
            for where, record in records:
                yield where, self._attempt(lambda one: [_row(one, models)], record)
            return
        keyed = ((at, self._attempt(lambda one: stable_id(key(_row(one, models))), each), each) for at, each in records)
        for where, group in grouped(keyed, only_last=not self.source.takes_groups):
            yield where, group if isinstance(group, BadEvents) else [_row(record, models) for record in group]

    def _events_of(self, rows: list[BaseModel]) -> list[dict[str, Any]]:
        events = [dict(event) for event in self.source.events_of(rows, self._given)]
        for event in events:
            if event.get("subject") is None:
                event["subject"] = self._given.user
            if event.get("type") in (self.source.replaces or ()):
                if not (event.get("time") and isinstance(event.get("data", {}).get("id"), str)):
                    raise ValueError("an event that `replaces` names needs a 'time', and text as the 'id' in its data")
                event["daypacklocal"] = str(event["time"])  # The log stores UTC, which loses the local date.
        return events

    def _attempt(self, step: Callable[[Any], Result], value: Any) -> Result | BadEvents:
        """Returns `step(value)`, or its error as a `BadEvents`. If `value` is a `BadEvents`, returns it unchanged."""
        try:
            with SpecCode("source", self.source.name):
                return value if isinstance(value, BadEvents) else step(value)
        except BadRequest:
            raise
        except BadEvents as error:
            return error
        except ValidationError as error:
            return BadEvents(problems_in(error))
        except Exception as error:
            return bad_event(f"the source '{self.source.name}' cannot read it: {error}")


def _decoded(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, RecursionError) as error:
        raise bad_event(why_not_json(raw, error)) from None


def _row(record: Any, models: Sequence[type[BaseModel]]) -> BaseModel:
    """Validates the record as the first model that fits, or raises the error of the one with fewest missing fields."""
    errors = []
    for model in models:
        try:
            return model.model_validate(record)
        except ValidationError as error:
            errors.append(error)
    raise min(errors, key=lambda error: sum(found["type"] == "missing" for found in error.errors()))


class _NonClosingFile(io.RawIOBase):
    """Wraps the caller's file, so that closing a `BufferedReader` around it leaves the file open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _json_of(event: Any) -> bytes | BadEvents:
    try:
        return _encode(event).encode()
    except (TypeError, ValueError, RecursionError) as error:
        return bad_event(f"cannot be written as JSON ({error})", field=_path_of_bad_value(event))


def _path_of_bad_value(value: Any, depth: int = 16) -> str:
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in inside if depth else ():
        try:
            _encode(inner).encode()
        except (TypeError, ValueError, RecursionError):
            return f"{ascii(name).strip(chr(39))}.{_path_of_bad_value(inner, depth - 1)}".rstrip(".")
    return ""
