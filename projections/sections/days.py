"""Day sections, which compute one item, called a figure, for each of a user's local days from that day's rows."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import orjson

from daypack.projections.errors import BadRequest, SectionFailed
from daypack.projections.events import sort_keys
from daypack.projections.events.envelope import MAX_EVENT_BYTES
from daypack.projections.schema.bounds import Limit
from daypack.projections.schema.defaults import using_clock
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.merge import Row
from daypack.projections.sections.base import (
    ReadContext,
    Rollup,
    RollupContext,
    Rows,
    Section,
    T,
    TimedRows,
    first_rows,
)
from daypack.projections.sections.collection import Collection
from daypack.projections.sections.results import plain_result
from daypack.projections.user_functions.calls import place_of
from daypack.projections.user_functions.time_limits import SpecCode
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import View

SPARE_DAYS = 3
"""How many days a view keeps beyond its window: events may be dated a day ahead, and zones are up to 26 hours apart."""
MAX_DAY_ROWS = 2000
MAX_DAY_BYTES = 8 << 20
"""A day section's function gets each collection's newest rows of a day up to these limits. Past them, it is partial."""

# If a day's figure is incomplete or missing, its key in the view ends in one of these, to say why.
_PARTIAL, _TOO_LARGE, _FAILED = b"partial", b"too large", b"failed"
_EARLIEST = sort_keys.microseconds(datetime(1, 1, 4, tzinfo=UTC))
"""The earliest time that a row counts as having. The local date of an earlier one would overflow in some zones."""

S = TypeVar("S", bound=Item)

logger = logging.getLogger("daypack")


@dataclass(frozen=True)
class Bucket:
    """One local day, week or month. `bucket[section]` is that section's items in it, oldest first."""

    start: date
    _items: Mapping[str, list[Any]]

    def __getitem__(self, section: Section[S]) -> list[S]:
        return self._items[section.name]


class Days(Rollup[T]):
    """A section with one computed item per local day. The view keeps the newest; a read picks those in its window."""

    can_be_partial = True

    def __init__(
        self, name: str, item: type[T], function: Callable[[Bucket], T | None], of: Sequence[Any], last: int
    ) -> None:
        super().__init__(name, item)
        self.need(of)
        for section in self.needs:
            if not (isinstance(section, Collection) and (section.date_field or section.time_field)):
                raise self.mistake(
                    f"'{section.name}' has no days. Use a Collection with an EventTime field or a date as its key."
                )
        self._sources: Sequence[Collection[Any]] = self.needs  # type: ignore[assignment]
        self._function = function
        self.last, self.cap = last, Limit(max_items=last)
        self.declaration |= {"kind": "days", "of": sorted(need.name for need in self.needs), "function": function}

    def roll_up(self, user: RollupContext) -> dict[bytes, Row]:
        days = {
            _day_of(source, moment, user.zone)
            for source in self._sources
            for moment in (
                (moment for moment, _ in user.rows(source).timeline()) if user.zone_is_new else user.touched(source)
            )
        }
        emptied = {key: Row(b"") for key in user.rows(self).keys()} if user.zone_is_new else {}  # noqa: SIM118
        return emptied | {_key_of(day): Row(b"", self._figure(user, day)) for day in days}

    def _figure(self, user: RollupContext, day: date) -> tuple[bytes, Fields] | None:
        """Computes a day's item. Returns its status (such as `_PARTIAL`, or empty) and fields, or None for no item."""
        found = {source: _rows_on(day, source, user.rows(source), user.zone) for source in self._sources}
        if not any(rows for rows, _ in found.values()):
            return None
        is_whole = all(is_whole for _, is_whole in found.values())
        try:
            with SpecCode("section", self.name):
                items = {source.name: list(map(source.form.load, rows)) for source, (rows, _) in found.items()}
                with using_clock(lambda: datetime.combine(day, time(), user.zone)):
                    figure = self._function(Bucket(day, items))
                fields = None if figure is None else plain_result(figure, self.item)
        except Exception as error:
            # No event becomes a dead letter: picking the last one would make the result depend on the events' order.
            logger.warning("Section '%s' has no figure for a day: %s.", self.name, place_of(error))
            return _FAILED, {"\0place": place_of(error)}
        if fields is None:
            return None if is_whole else (_TOO_LARGE, {})
        if len(orjson.dumps(fields)) > MAX_EVENT_BYTES:
            return _TOO_LARGE, {}
        return b"" if is_whole else _PARTIAL, fields

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        shortfall, figure = fields
        return msgspec.msgpack.encode((key + shortfall, orjson.dumps(figure)))

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        figures, total = first_rows(rows, b"", self.last + SPARE_DAYS)
        return View([total], []).share(figures)

    def kept(self, context: ReadContext, layout: Layout) -> View:
        return super().read(context, layout)

    def window(self, kept: View, today: date, last: int) -> tuple[list[tuple[date, bytes]], bool]:
        """Returns (date, item JSON) for the `last` days up to `today`, newest first, and whether any is partial."""
        figures, newest, oldest = kept.rows(), _key_of(today), _key_of(today - timedelta(last - 1))
        if kept.totals[0] > len(figures) and figures[-1][0][:4] < oldest:
            raise BadRequest(
                f"now: {today} is too early. '{self.name}' keeps its days back to {_day_in(figures[-1][0])}, "
                "and `now` does not rewind the log."
            )
        inside = [(_day_in(key), key[4:], figure) for key, figure in figures if newest <= key[:4] <= oldest]
        for day, shortfall, figure in inside:
            if shortfall == _FAILED:
                [place] = orjson.loads(figure).values()
                raise SectionFailed(f"Section '{self.name}' has no figure for {day}: {place}.")
        shown = [(day, figure) for day, shortfall, figure in inside if shortfall != _TOO_LARGE]
        return shown, any(shortfall for _, shortfall, _ in inside)

    def read(self, context: ReadContext, layout: Layout) -> View:
        kept = context.kept_days(self)

        def render() -> View:
            figures, is_partial = self.window(kept, context.today, self.last)
            return layout.view_of([orjson.loads(figure) for _, figure in figures], is_partial=is_partial)

        return context.remembered((self, context.today, kept.digest, kept.totals[0]), render)


def _key_of(day: date) -> bytes:
    return (2**31 - day.toordinal()).to_bytes(4)  # Newest first.


def _day_in(key: bytes) -> date:
    return date.fromordinal(2**31 - int.from_bytes(key[:4]))


def _day_of(source: Collection[Any], moment: bytes, zone: ZoneInfo) -> date:
    number = sort_keys.integer_from(moment)
    if source.date_field:
        return date.fromordinal(number)
    return (sort_keys.EPOCH + max(number, _EARLIEST) * sort_keys.MICROSECOND).astimezone(zone).date()


def _rows_on(day: date, source: Collection[Any], rows: TimedRows, zone: ZoneInfo) -> tuple[list[bytes], bool]:
    """Returns the JSON of the day's rows, oldest first, and False if the row or byte limit left some out, else True."""
    if source.date_field:
        start, end = sort_keys.integer(day.toordinal()), sort_keys.integer(day.toordinal() + 1)
    else:
        start, end = min(_midnights(day, zone)), max(_midnights(day + timedelta(1), zone))
    found: list[bytes] = []
    room = MAX_DAY_BYTES
    for moment, fields in rows.timeline(start, end):
        if _day_of(source, moment, zone) == day:
            if len(found) == MAX_DAY_ROWS or ((room := room - len(fields)) < 0 and found):
                return found[::-1], False
            found.append(fields)
    return found[::-1], True


def _midnights(day: date, zone: ZoneInfo) -> list[bytes]:
    """Returns the day's first midnight in `zone` as two sort keys, which differ only if the clocks change then."""
    return [sort_keys.instant(datetime.combine(day, time(fold=fold), zone)) for fold in (0, 1)]
