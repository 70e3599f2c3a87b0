"""Makes and reads sheets. A sheet holds a user's packet, precomputed at each state of the ladder, with its size.

The usual request is then one fetch, a binary search and a join. Any other request is packed from the views.
"""

import logging
import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

import msgspec
from cramjam import lz4

from daypack.builder.fitting.meters import METERS, Meter
from daypack.builder.fitting.options import Options
from daypack.builder.fitting.packer import Draft
from daypack.builder.fitting.packet import Packet
from daypack.builder.fitting.parts import FailedPart, Part
from daypack.builder.fitting.tokens import loaded_meters
from daypack.builder.packets.build import allowed_tokenizers, budget_of, token_source
from daypack.builder.packets.selection import select
from daypack.projections.backend import ReadSheet
from daypack.projections.errors import DaypackError
from daypack.projections.sections.days import Days
from daypack.projections.spec.read_context import PacketContext
from daypack.projections.spec.spec import Spec
from daypack.projections.user_functions.calls import place_of
from daypack.projections.user_functions.thread_pool import SpecThreads
from daypack.projections.user_functions.time_limits import TimedOut
from daypack.projections.user_functions.watchdog import STUCK_S

MAX_STATES = 64
_SHARE_OF_TIME = 0.25
"""The largest fraction of a process's time spent making sheets. Unused time is saved up for at most `_BURST_S`."""
_BURST_S = 4.0
_REST_AFTER_TIMEOUT_S = 60.0

logger = logging.getLogger("daypack")


class FromSheet(NamedTuple):
    packet: Packet
    now: datetime
    body_crc: int


class _State(msgspec.Struct, array_like=True, gc=False):
    spans: list[tuple[int, int]]
    """The (start, end) byte ranges of `_Sheet.text` that, joined in order, are the packet's JSON in this state."""
    body_crc: int
    fired: list[int]


class _Ladder(msgspec.Struct, array_like=True, gc=False):
    """A user's ladder in one unit. A state that is no smaller than an earlier one is omitted: it cannot fit first."""

    minus_sizes: list[int]
    """Each state's size, negated so that the list ascends, as `bisect_left` needs."""
    states: list[bytes]


class _Sheet(msgspec.Struct, array_like=True, gc=False):
    tag: str
    """The `packet_fingerprint` of the spec that made the sheet. Another spec may share the views, but not the sheet."""
    from_s: float
    until_s: float
    """The sheet is valid from `from_s` to `until_s` (Unix times): the user's local day. Then the windows move on."""
    ladders: dict[str, _Ladder]
    text: memoryview
    tokens: bytes
    """Encoded token counts, by a hash of each section's text, so the user's next sheet counts only changed sections."""


_encode = msgspec.msgpack.Encoder().encode
_decode_sheet = msgspec.msgpack.Decoder(_Sheet).decode
_decode_state = msgspec.msgpack.Decoder(_State).decode


class Sheets:
    """Makes and reads a spec's sheets. They are made only for slow reads: of computed sections, or counting tokens."""

    def __init__(self, spec: Spec, tokenizers: Sequence[str] = ()) -> None:
        self._spec = spec
        self._tag = spec.packet_fingerprint
        self._allowed = allowed_tokenizers(spec, tokenizers)
        computes = any(section.reads_rows or isinstance(section, Days) for section in spec.sections)
        self._own_meter = METERS.get(spec.unit) if computes else None
        self._steps = [step for step, _ in spec.rungs]
        self._resting_until = 0.0
        self._has_functions = any(section.reads_rows for section in spec.sections)
        self._thread = SpecThreads(1, "daypack-sheet", STUCK_S)

    def reader(self, options: Options) -> ReadSheet | None:
        """Returns a function that makes the packet for `options` from a stored sheet, or None if no sheet could."""
        if options.inputs or options.limit or options.name != "default":
            return None
        if source := token_source(self._spec, options, self._allowed):
            meter = loaded_meters.get(source)
        else:
            meter = self._own_meter if options.unit in (None, self._spec.unit) else None
        return partial(self._read, options, meter) if meter and meter.part else None

    def _read(self, options: Options, meter: Meter, stored: bytes) -> FromSheet | None:
        sheet, now = _decode_sheet(lz4.decompress_block(stored)), options.now or datetime.now(UTC)
        ladder = sheet.ladders.get(meter.name)
        if not ladder or sheet.tag != self._tag or not sheet.from_s <= now.timestamp() < sheet.until_s:
            return None
        room = budget_of(self._spec, options) - options.reserve
        if (at := bisect_left(ladder.minus_sizes, -room)) == len(ladder.states):
            return None
        state, size, text, steps = _decode_state(ladder.states[at]), -ladder.minus_sizes[at], sheet.text, self._steps
        body = b"".join([text[start:end] for start, end in state.spans])
        return FromSheet(
            Packet(body, size, meter.unit, room - size, [steps[n] for n in state.fired]), now, state.body_crc
        )

    def _meters(self) -> list[Meter]:
        """Returns a `Meter` for each unit to measure a new sheet in, or [] during a pause in making sheets."""
        if time.monotonic() < self._resting_until:
            return []
        meters = self._own_meter, *map(loaded_meters.get, dict.fromkeys(self._allowed.values()))
        return [meter for meter in meters if meter and meter.part]

    def wanted(self) -> bool:
        return bool(self._meters())

    def make(self, views: Mapping[str, bytes], before: bytes | None) -> bytes | None:
        """Returns today's sheet for a user's views, or None. Never raises. `before` is their previous sheet, if any."""
        started = time.monotonic()
        try:
            if not (meters := self._meters()):
                return None
            if not self._has_functions:
                return self._made(views, before, meters)
            return self._thread.submit(self._made, views, before, meters).result()
        except TimedOut:  # A function of the spec hung, and delayed every write. So make no sheets for a while.
            self._resting_until = started + _REST_AFTER_TIMEOUT_S
            return None
        except Exception as error:
            if not isinstance(error, DaypackError):  # A read will meet the same `DaypackError`, and report it.
                logger.warning("A sheet could not be made, so its user's reads are slower: %s.", place_of(error))
            return None
        finally:
            spent_s = time.monotonic() - started
            self._resting_until = max(self._resting_until, started - _BURST_S) + spent_s / _SHARE_OF_TIME

    def _made(self, views: Mapping[str, bytes], before: bytes | None, meters: list[Meter]) -> bytes | None:
        reading = PacketContext(self._spec, views, {}, datetime.now(UTC))
        parts, withheld = select(reading, self._spec.packets["default"])
        if reading.clock_readers or any(isinstance(part, FailedPart) for part in parts):
            return None
        text, counts = _Text(), _Counts(_decode_sheet(lz4.decompress_block(before)).tokens if before else None)
        ladders = {}
        for meter in meters:
            draft = Draft(list(map(copy, parts)), counts.sparing(meter), withheld)
            if draft.overflowing:
                return None
            ladders[meter.name] = self._ladder(draft, text)
        day = max(_midnights(reading.today, reading.zone)), min(_midnights(reading.today + timedelta(1), reading.zone))
        sheet = _Sheet(self._tag, *day, ladders, memoryview(text.joined), _encode(counts.used))
        return bytes(lz4.compress_block(_encode(sheet)))

    def _ladder(self, draft: Draft, text: "_Text") -> _Ladder:
        ladder, numbers = _Ladder([], []), {id(step): number for number, step in enumerate(self._steps)}
        for number, (size, fired) in enumerate(islice(draft.walk(self._spec.rungs), MAX_STATES)):
            if not ladder.states or -size > ladder.minus_sizes[-1]:
                ladder.minus_sizes.append(-size)
                state = _State(*text.place(number, draft), [numbers[id(step)] for step in fired])
                ladder.states.append(_encode(state))
        return ladder


def _midnights(day: date, zone: ZoneInfo) -> list[float]:
    """Returns the Unix time at which `day` starts, twice. The two differ if the clocks change at that midnight."""
    return [datetime(day.year, day.month, day.day, tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]


class _Text:
    """Builds `_Sheet.text`: the packet's JSON in every state of the ladder, with the pieces they share stored once."""

    def __init__(self) -> None:
        self.joined = bytearray()
        self._starts: dict[bytes, int] = {}
        self._states: dict[int, tuple[list[tuple[int, int]], int]] = {}

    def place(self, number: int, draft: Draft) -> tuple[list[tuple[int, int]], int]:
        """Adds the draft's JSON to `joined`. Returns the byte ranges of `joined` that spell that JSON, and its CRC-32.

        `number` is the state's index in the ladder. A state has the same JSON in every unit, so it is added only once.
        """
        if number not in self._states:
            chunks = draft.chunks()
            body = b"".join(chunks)
            self.joined = self.joined or bytearray(body)
            spans, start, end = [], 0, 0
            for chunk in chunks:
                if not self.joined.startswith(chunk, end):
                    spans.append((start, end))
                    start = end = self._start_of(chunk)
                end += len(chunk)
            self._states[number] = [*spans, (start, end)], crc32(body)
        return self._states[number]

    def _start_of(self, chunk: bytes) -> int:
        if chunk not in self._starts:
            self._starts[chunk] = self.joined.find(chunk)
            if self._starts[chunk] < 0:
                self._starts[chunk] = len(self.joined)
                self.joined += chunk
        return self._starts[chunk]


class _Counts:
    def __init__(self, before: bytes | None) -> None:
        self._before: dict[bytes, int] = msgspec.msgpack.decode(before) if before else {}
        self.used: dict[bytes, int] = {}

    def sparing(self, meter: Meter) -> Meter:
        """Returns `meter`, changed to reuse the previous sheet's token counts, and to note each count in `used`."""

        def measure(part: Part) -> int:
            text = part.text()
            key = blake2b(meter.name.encode() + text, digest_size=16).digest()
            self.used[key] = self._before[key] if key in self._before else meter.count(text)
            return self.used[key]

        return replace(meter, part=measure) if meter.unit == "tokens" else meter
