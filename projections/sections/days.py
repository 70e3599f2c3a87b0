"""A figure for each of a user's local days, from the rows of that day."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import orjson

from daypack.projections import ordering
from daypack.projections.errors import BadRequest, SectionFailed
from daypack.projections.events import MAX_EVENT_BYTES
from daypack.projections.fields import Limit
from daypack.projections.functions import place_of, plain_result, returned_item
from daypack.projections.items import Item
from daypack.projections.layout import Layout
from daypack.projections.row_store import SectionRows
from daypack.projections.rows import Row
from daypack.projections.sections.base import Rollup, Rows, Section, T, first_rows
from daypack.projections.sections.collection import Collection
from daypack.projections.views import View

if TYPE_CHECKING:
    from daypack.projections.reading import Reading
    from daypack.projections.user_rows import UserRows

SPARE_DAYS = 3
"""Kept beyond the window: events may be dated a day ahead, and zones are up to 26 hours apart."""
MAX_DAY_BYTES = 32 << 20

_FAILED = "\0failed"
_AROUND_MIDNIGHT = timedelta(hours=3)
"""Where clocks go back across midnight, a day is not one stretch of time."""
_EARLIEST = ordering.microseconds(datetime(1, 1, 4, tzinfo=UTC))
"""A handler may take a time from the data. Before this, some zone's day would be off the calendar."""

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
    """Its view keeps the figures of the newest days that have one. The window is applied at reading."""

    def __init__(self, name: str, function: Callable[[Bucket], T | None], of: Sequence[Any], last: int) -> None:
        super().__init__(name, returned_item(name, function)[0])
        self.need(of)
        for section in self.needs:
            if not (isinstance(section, Collection) and (section.date_field or section.time_field)):
                raise self.mistake(
                    f"'{section.name}' has no days. Use a Collection with an EventTime field or a date as its key."
                )
        self._sources: Sequence[Collection[Any]] = tuple(of)
        self._function = function
        self.last = last

    def declaration(self) -> dict[str, Any]:
        of = sorted(source.name for source in self._sources)
        return super().declaration() | {"kind": "days", "of": of, "function": self._function}

    def layout(self) -> Layout:
        return Layout(self.name, self.fields, is_list=True, cap=Limit(max_items=self.last))

    def roll_up(self, user: "UserRows") -> dict[bytes, Row]:
        days = {
            _day_of(source, moment, user.zone)
            for source in self._sources
            for moment in (
                (moment for moment, _ in user.rows(source).timeline()) if user.zone_is_new else user.touched(source)
            )
        }
        emptied = {key: Row(b"") for key in user.rows(self).keys()} if user.zone_is_new else {}  # noqa: SIM118
        return emptied | {_key_of(day): Row(b"", self._figure(user, day)) for day in days}

    def _figure(self, user: "UserRows", day: date) -> Any:
        try:
            items = {
                source.name: list(_items_on(day, source, user.rows(source), user.zone)) for source in self._sources
            }
            figure = self._function(Bucket(day, items)) if any(items.values()) else None
            fields = None if figure is None else plain_result(figure, self.item)
            if len(orjson.dumps(fields)) > MAX_EVENT_BYTES:
                raise OverflowError("the figure is larger than an event may be")
        except Exception as error:
            # No one event is to blame, and blaming the last would make the result depend on their order.
            logger.warning("Section '%s' has no figure for a day: %s.", self.name, place_of(error))
            return {_FAILED: place_of(error)}
        return fields

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        return msgspec.msgpack.encode((key, orjson.dumps(fields)))

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        figures, total = first_rows(rows, b"", self.last + SPARE_DAYS)
        return View([total], []).share(figures)

    def kept(self, reading: "Reading", layout: Layout) -> View:
        return super().read(reading, layout)

    def window(self, kept: View, today: date, last: int) -> list[tuple[date, bytes]]:
        """Returns the figures of the `last` days up to `today`, newest first, as JSON."""
        figures, newest, oldest = kept.rows(), _key_of(today), _key_of(today - timedelta(last - 1))
        if kept.totals[0] > len(figures) and figures[-1][0] < oldest:
            raise BadRequest(
                f"now: {today} is too early. '{self.name}' keeps its days back to {_day_in(figures[-1][0])}, "
                "and `now` does not rewind the log."
            )
        inside = [(_day_in(key), figure) for key, figure in figures if newest <= key <= oldest]
        for day, figure in inside:
            if figure.startswith(b'{"\\u0000'):
                raise SectionFailed(f"Section '{self.name}' has no figure for {day}: {orjson.loads(figure)[_FAILED]}.")
        return inside

    def read(self, reading: "Reading", layout: Layout) -> View:
        kept = reading.kept_days(self)

        def render() -> View:
            return layout.view_of([orjson.loads(figure) for _, figure in self.window(kept, reading.today, self.last)])

        return reading.remembered((self, reading.today, kept.digest, kept.totals[0]), render)


def _key_of(day: date) -> bytes:
    return (2**31 - day.toordinal()).to_bytes(4)  # Newest first.


def _day_in(key: bytes) -> date:
    return date.fromordinal(2**31 - int.from_bytes(key))


def _day_of(source: Collection[Any], moment: bytes, zone: ZoneInfo) -> date:
    number = ordering.integer_from(moment)
    if source.date_field:
        return date.fromordinal(number)
    return (ordering.EPOCH + max(number, _EARLIEST) * ordering.MICROSECOND).astimezone(zone).date()


def _items_on(day: date, source: Collection[Any], rows: SectionRows, zone: ZoneInfo) -> Iterator[Item]:
    if source.date_field:
        start, end = ordering.integer(day.toordinal()), ordering.integer(day.toordinal() + 1)
    else:
        midnight = datetime.combine(day, time(), zone)
        start, end = (
            ordering.instant(midnight - _AROUND_MIDNIGHT),
            ordering.instant(midnight + timedelta(1) + _AROUND_MIDNIGHT),
        )
    room = MAX_DAY_BYTES
    for moment, fields in rows.timeline(start, end):
        if _day_of(source, moment, zone) == day:
            if (room := room - len(fields)) < 0:
                raise OverflowError("the day has too many rows")
            yield source.item.model_validate_json(fields, by_name=True)
