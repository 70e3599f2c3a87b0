"""Prepares events for the log: checks them, fills in what their senders left out, and adds when they were received."""

import base64
import re
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

import msgspec

from daypack.projections.errors import BadEvents, Problem, bad_event, quoted
from daypack.projections.events.envelope import MAX_EVENT_BYTES, Entry, decode_envelope, user_key
from daypack.projections.events.sort_keys import EPOCH, MICROSECOND, microseconds
from daypack.projections.ingest.cloudevents import is_json
from daypack.projections.ingest.unreadable import why_not_json
from daypack.projections.spec.spec import Spec

MAX_USER_CHARS = 256
MAX_PROBLEMS = 100
MAX_DEPTH = 64
MAX_SEQUENCE_CHARS = 256
DEFAULT_SOURCE = "daypack"

_MARGIN_BYTES = 1024
"""How many bytes an event may exceed the size limit by, once its missing attributes are filled in."""
_NOTES_BYTES = 128
"""Extra bytes allowed for the `daypack...` attributes that the log adds, so that an export can be published again."""
_TOO_DEEP = f"the event has objects and arrays nested over {MAX_DEPTH} deep"
_MAX_AHEAD = timedelta(days=1)
MAX_CHARS = {"id": 256, "source": 1024, "type": 256, "subject": MAX_USER_CHARS}
_KNOWN = {*MAX_CHARS, "specversion", "time", "data", "data_base64", "sequence"}
_REVISION = re.compile(r"0|[1-9][0-9]{0,17}")
_EXTENSION_NAME = re.compile(r"[a-z0-9]+")
_CHUNK_BYTES = 64 << 10

Placed = Iterable[tuple[str, bytes | BadEvents]]
"""Events to publish: pairs of a place, such as "line 3", and the event's JSON, or a `BadEvents` if it is unreadable."""
_Chunk = list[tuple[str, Entry | BadEvents]]


class Clock:
    """Generates event ids and times that always increase, even if the system's clock is set back."""

    def __init__(self, now: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.now = now
        self._lock = threading.Lock()
        self._last_us = self._received_us = 0

    def next(self, needs_id: bool = True) -> tuple[str, datetime]:
        """Returns a new id and the current time, for an event that lacks either. `needs_id` is for `NumberingClock`."""
        with self._lock:
            now_us = self._last_us = max(microseconds(self.now()), self._last_us + 1, self._received_us)
        return f"{now_us:014x}{secrets.token_hex(6)}", EPOCH + now_us * MICROSECOND

    def receive(self) -> datetime:
        """Returns the current time, as a request's time of receipt. It is later than any this clock gave before."""
        with self._lock:
            now_us = self._received_us = max(microseconds(self.now()), self._last_us + 1, self._received_us + 1)
        return EPOCH + now_us * MICROSECOND


_clock = Clock()


class NumberingClock(Clock):
    """A clock whose ids are one prefix and a counter. A retried import reuses the prefix, and so gets the same ids."""

    def __init__(self) -> None:
        self.now = _clock.now
        self.id_prefix = ""
        """The prefix of every id that this clock generates. It is empty until an event needs an id."""
        self._count = 0

    def next(self, needs_id: bool = True) -> tuple[str, datetime]:
        new_id, now = _clock.next()
        if needs_id and not self.id_prefix:
            self.id_prefix = new_id
        self._count += 1
        return f"{self.id_prefix}{self._count:09x}", now

    def receive(self) -> datetime:
        return _clock.receive()


class Arrival:
    """When a request was received. Its events share this time, so `sequence` and then their order break ties."""

    def __init__(self, clock: Clock = _clock, recorded: datetime | None = None) -> None:
        """Takes the time from the clock, or from `recorded`, a Kafka record's timestamp, if that is earlier."""
        self.clock = clock
        self._is_recorded = recorded is not None
        self.time = min(recorded, clock.receive()) if recorded else clock.receive()

    def catch_up(self, dated: datetime) -> None:
        """Moves `time` up to now if an event's own time, `dated`, is between the two, as in a long streamed request."""
        if not self._is_recorded and self.time < dated <= self.clock.now():
            self.time = self.clock.receive()


class EventValidator:
    """Checks one request's events against the spec, and counts those that it accepts."""

    def __init__(self, spec: Spec, clock: Clock = _clock) -> None:
        self._spec = spec
        self._arrival = Arrival(clock)
        self.accepted = 0
        self.unhandled: Counter[str] = Counter()

    def admit(self, events: Placed) -> Iterator[Entry]:
        """Yields a log entry (the user's key and the JSON) for each good event, then raises `BadEvents` if any
        was bad. So the caller must store nothing until it has read every entry.
        """
        problems: list[Problem] = []
        for where, found in chain.from_iterable(map(self._checked, self._chunks(events))):
            if not isinstance(found, BadEvents):
                yield found
                continue
            problems += (replace(problem, where=where) for problem in found.problems)
            if len(problems) >= MAX_PROBLEMS:
                problems[MAX_PROBLEMS:] = [Problem("", f"the check stopped after {where}")]
                break
        if problems:
            raise BadEvents(problems)

    def _chunks(self, events: Placed) -> Iterator[_Chunk]:
        """Runs `complete` on each event, and yields the resulting entries or errors in small lists."""
        chunk, size = _Chunk(), 0
        for where, raw in events:
            try:
                chunk.append((where, raw if isinstance(raw, BadEvents) else complete(raw, self._arrival)))
            except BadEvents as error:
                chunk.append((where, error))
            size += len(raw) if isinstance(raw, bytes) else 0
            if size >= _CHUNK_BYTES or len(chunk) == MAX_PROBLEMS:
                yield chunk
                chunk, size = [], 0
        yield chunk

    def _checked(self, chunk: _Chunk) -> _Chunk:
        """Checks each event's data against the spec. Returns the chunk, with each bad event replaced by its error."""
        events = {at: decode_envelope(found[1]) for at, (_, found) in enumerate(chunk) if isinstance(found, tuple)}
        for at, error in self._spec.faults_in(events).items():
            chunk[at] = chunk[at][0], error
            del events[at]
        self.accepted += len(events)
        for event in events.values():
            if event.type not in self._spec.handlers:
                self.unhandled[event.type] += 1
        return chunk


def complete(raw: bytes, arrival: Arrival | None = None, fallback: tuple[str, datetime] | None = None) -> Entry:
    """Checks an event's attributes (not its data against the spec), and returns its log entry: (user's key, JSON).

    A missing id or time comes from `fallback`, or else from the clock. `arrival` gives the time of receipt.
    """
    arrival, event = arrival or Arrival(), _parse(raw)
    has_time = "time" in event
    if "id" not in event or not has_time:
        new_id, now = fallback or arrival.clock.next(needs_id="id" not in event)
        event = {"id": new_id, "time": now.isoformat(), **event}
    event.setdefault("specversion", "1.0")
    event.setdefault("source", DEFAULT_SOURCE)
    if problems := [
        *_check_attributes(event),
        *_check_sequence(event),
        *_settle_time(event, arrival.clock.now()),
        *_settle_data(event),
    ]:
        raise BadEvents(problems)
    notes = _take_notes(event, arrival, has_time)
    try:
        encoded = msgspec.json.encode(event)
    except RecursionError:
        encoded = b""
    if not encoded or is_too_deep(event, encoded):
        raise bad_event(_TOO_DEEP)
    # An event that is already in the log's form may use `_MARGIN_BYTES`, so that an export can be published again.
    if len(raw) > MAX_EVENT_BYTES and not raw.startswith(encoded[:-1]):
        _check_size(raw)
    _check_size(encoded, _MARGIN_BYTES, " once its numbers and attributes are written out")
    return user_key(event["subject"]), b"%b,%b" % (encoded[:-1], msgspec.json.encode(notes)[1:])


def _take_notes(event: dict[str, Any], arrival: Arrival, has_time: bool) -> dict[str, Any]:
    """Returns Daypack's own attributes for the event, such as `daypackreceived`. Pops and checks any that it had."""
    notes: dict[str, Any] = {}
    if (marked := event.pop("daypackfirstrelease", None)) is not None:
        if marked is not True and marked != "true":
            raise bad_event(f"must be true, or absent, got {quoted(marked)}", field="daypackfirstrelease")
        notes["daypackfirstrelease"] = True
    if (varies := event.pop("daypackvaries", None if has_time else "time")) is not None:
        if varies not in ("time", "time,data"):
            raise bad_event(f"must be 'time' or 'time,data', got {quoted(varies)}", field="daypackvaries")
        notes["daypackvaries"] = varies
    if (received := event.pop("daypackreceived", None)) is not None:
        try:
            return notes | {"daypackreceived": min(parse_time(received), arrival.time)}
        except ValueError as error:
            raise bad_event(str(error), field="daypackreceived") from None
    if has_time and not marked:
        arrival.catch_up(event["time"])
    notes["daypackreceived"] = arrival.time
    return notes


def parse_time(text: Any) -> datetime:
    """Parses an RFC 3339 time and converts it to UTC, or raises a `ValueError` that says what is wrong."""
    try:
        moment = datetime.fromisoformat(text.upper())
        in_utc = moment.tzinfo and moment.astimezone(UTC)
    except (AttributeError, ValueError, OverflowError):
        raise ValueError(f"must be a time such as 2026-08-22T09:30:00Z, got {quoted(text)}") from None
    if not in_utc:
        raise ValueError(f"has no time zone: write it as 2026-08-22T09:30:00Z or with +02:00, got {quoted(text)}")
    if not 1000 <= in_utc.year < 9000:
        raise ValueError(f"must be in the years 1000 to 8999, got {quoted(text)}")
    return in_utc


def is_too_deep(value: Any, encoded: bytes) -> bool:
    """Whether the value is nested over `MAX_DEPTH` deep. `encoded` is its JSON, for a quick count of brackets."""
    if encoded.count(b"{") + encoded.count(b"[") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
    return bool(level)


def _check_size(raw: bytes, margin: int = 0, when: str = "") -> None:
    if len(raw) > MAX_EVENT_BYTES + margin:
        raise bad_event(f"the event has {len(raw):,} bytes{when}, over the limit of {MAX_EVENT_BYTES:,} (256 KiB)")


def _parse(raw: bytes) -> dict[str, Any]:
    _check_size(raw, _MARGIN_BYTES + _NOTES_BYTES)
    try:
        event = msgspec.json.decode(raw)
    except RecursionError:
        raise bad_event(_TOO_DEEP) from None
    except ValueError as error:
        raise bad_event(why_not_json(raw, error)) from None
    if not isinstance(event, dict):
        raise bad_event(f"an event must be a JSON object, got {quoted(event)}")
    return {name: value for name, value in event.items() if value is not None}


def _check_attributes(event: dict[str, Any]) -> Iterator[Problem]:
    for name, max_chars in MAX_CHARS.items():
        value = event.get(name)
        if value is None:
            yield Problem(name, "is required: it names the user" if name == "subject" else "is required")
        elif not isinstance(value, str) or not 0 < len(value) <= max_chars:
            yield Problem(name, f"must be text of 1 to {max_chars} characters, got {quoted(value)}")
        elif "\0" in value and name != "subject":
            yield Problem(name, f"must not hold a NUL character, got {quoted(value)}")
    if event["specversion"] != "1.0":
        yield Problem("specversion", f"must be '1.0', got {quoted(event['specversion'])}")
    if "daypackrevision" in event and not _REVISION.fullmatch(str(event["daypackrevision"])):
        yield Problem("daypackrevision", f"must be up to 18 digits, got {quoted(event['daypackrevision'])}")
    for name in sorted(event.keys() - _KNOWN):
        value = event[name]
        if not _EXTENSION_NAME.fullmatch(name):
            yield Problem(name[:60], "a CloudEvents attribute's name has only a-z and 0-9; put data in 'data'")
        elif not (isinstance(value, str) or (isinstance(value, int) and -(2**31) <= value < 2**31)):
            cause = f"a CloudEvents attribute is text, a boolean or a 32-bit integer, got {quoted(value)}"
            yield Problem(name[:60], cause)


def _check_sequence(event: dict[str, Any]) -> Iterator[Problem]:
    """Checks `sequence`, which orders events of equal time. Unlike other attributes, it may exceed 32 bits."""
    if (value := event.get("sequence")) is None or (isinstance(value, str) and "daypackfirstrelease" in event):
        return
    if not isinstance(value, str | int) or len(str(value)) > MAX_SEQUENCE_CHARS:
        cause = f"must be an integer or text, of up to {MAX_SEQUENCE_CHARS} characters, got {quoted(value)}"
        yield Problem("sequence", cause)


def _settle_time(event: dict[str, Any], now: datetime) -> Iterator[Problem]:
    try:
        moment = parse_time(event["time"])
    except ValueError as error:
        yield Problem("time", str(error))
        return
    if moment > now + _MAX_AHEAD:
        yield Problem("time", f"is more than a day ahead, got {quoted(event['time'])}")
    event["time"] = moment


def _settle_data(event: dict[str, Any]) -> Iterator[Problem]:
    """Decodes JSON in `data_base64` and moves it to `data`, where the fold reads it. Yields any problems."""
    if "data_base64" not in event:
        return
    if "data" in event:
        yield Problem("data_base64", "cannot stand beside 'data'")
    elif is_json(str(event.get("datacontenttype", ""))):
        try:
            data = msgspec.json.decode(base64.b64decode(event["data_base64"], validate=True))
        except (TypeError, ValueError, RecursionError) as error:
            if "datacontenttype" in event:  # With no content type, CloudEvents allows any bytes.
                yield Problem("data_base64", f"is not JSON in base64 ({error})")
        else:
            del event["data_base64"]
            event.update({} if data is None else {"data": data})
