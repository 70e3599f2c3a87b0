"""Turns Python values, files and foreign records into the JSON of events."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import msgspec
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from daypack.csv_files import csv_records
from daypack.projections.errors import BadEvents, BadRequest, Problem, problems_in
from daypack.projections.event_files import json_records
from daypack.projections.sources import Import, Source
from daypack.projections.spec import Spec

Placed = Iterator[tuple[str, bytes | BadEvents]]
"""Each event's JSON, or why it has none, after the place where it stands."""

# The faster encoders write NaN as null, which in a patch would clear a field without a word.
_encode = json.JSONEncoder(
    allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python
).encode


def from_values(events: Iterable[Any]) -> Placed:
    for number, event in enumerate(events, 1):
        yield f"event {number}", _json_of(event)


def converter(
    spec: Spec, source_name: str, user: str | None = None, timezone: str | None = None
) -> Callable[[bytes], Iterable[bytes]]:
    """Returns a function from one foreign record's bytes to its events' JSON, which raises `BadEvents`."""
    from_file(spec, io.BytesIO(), source_name, user, timezone=timezone)

    def convert(record: bytes) -> Iterator[bytes]:
        for _, event in from_file(spec, io.BytesIO(record), source_name, user, timezone=timezone):
            if isinstance(event, BadEvents):
                raise event
            yield event

    return convert


def from_file(
    spec: Spec,
    file: IO[bytes],
    source: str | None,
    user: str | None = None,
    *,
    timezone: str | None = None,
    date_order: str | None = None,
) -> Placed:
    if source is None:
        if user is not None:
            raise BadRequest("user: applies only with a source. An event names its user as 'subject'.")
        return json_records(file)
    if source not in spec.sources:
        raise BadRequest(f"source: the spec has no '{source}'. Choose from: {', '.join(spec.sources) or 'none'}.")
    return _from_source(spec.sources[source], file, user, Import(user, timezone))


class _Borrowed(io.RawIOBase):
    """Reads the caller's file. A buffer closes what it wraps, and this keeps that from reaching the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _from_source(source: Source, file: IO[bytes], user: str | None, run: Import) -> Placed:
    file = io.BufferedReader(_Borrowed(file))
    is_json = file.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    for where, record in json_records(file) if is_json else csv_records(file, source.records[0]):
        try:
            if isinstance(record, BadEvents):
                raise record
            data = msgspec.json.decode(record) if isinstance(record, bytes) else record
            events = list(map(dict, source.events_of([source.records[0].model_validate(data)], run)))
        except BadEvents as error:
            yield where, error
        except ValidationError as error:
            yield where, BadEvents(problems_in(error))
        except Exception as error:
            yield where, BadEvents([Problem("", f"the source '{source.name}' cannot read it: {error}")])
        else:
            given = {"source": source.name} | ({} if user is None else {"subject": user})
            yield from ((where, _json_of(given | event)) for event in events)


def _json_of(event: Any) -> bytes | BadEvents:
    try:
        return _encode(event).encode()
    except (TypeError, ValueError, RecursionError) as error:
        return BadEvents([Problem(_culprit(event), f"cannot be written as JSON ({error})")])


def _culprit(value: Any, depth: int = 16) -> str:
    """Returns the path of the first value inside `value` that JSON cannot hold."""
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, inner in inside if depth else ():
        try:
            _encode(inner).encode()
        except (TypeError, ValueError, RecursionError):
            return f"{ascii(name).strip(chr(39))}.{_culprit(inner, depth - 1)}".rstrip(".")
    return ""
