"""Derived sections, which a pure function computes from other sections and the time when a packet is read."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal, TypeVar

from daypack.projections.errors import DaypackError, SectionFailed, SpecError
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.bounds import Limit
from daypack.projections.schema.defaults import using_clock
from daypack.projections.schema.items import First, Item, Last, require_count
from daypack.projections.sections.base import ReadContext, Section, T, needs_in
from daypack.projections.sections.days import Bucket, Days
from daypack.projections.sections.record import Record
from daypack.projections.sections.results import plain_result, returned_item
from daypack.projections.user_functions.calls import place_of
from daypack.projections.user_functions.time_limits import SpecCode, TimeLimit
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import View

S = TypeVar("S", bound=Item)

_LONGEST_DAYS = {"week": 7, "month": 31}


class Views:
    """The argument of a derived section's function. It gives the time, and the items of the sections in `needs`.

    Items are whole, with hidden fields and unclipped text. A section that is withheld for privacy is empty.
    A view holds only a section's first items. If the function asks for more, its result is reported as partial.
    """

    def __init__(self, context: ReadContext, owner: Section[Any]) -> None:
        self._context = context
        self._owner = owner
        self._by_key: dict[str, dict[bytes, bytes]] = {}
        self.is_partial = False
        """Whether anything that the function has read so far was incomplete, which makes its result partial."""

    @property
    def today(self) -> date:
        """The date in the user's time zone."""
        return self._context.today

    @property
    def now(self) -> datetime:
        """The time in the user's time zone. A section that uses it is computed anew for every packet."""
        self._context.clock_readers.add(self._owner.name)
        return self._context.now.astimezone(self._context.zone)

    def __getitem__(self, section: Section[S]) -> list[S]:
        """Returns the section's items in order. If its view lacks some, the derived section is marked as partial."""
        rows = self._rows(section)
        self.is_partial |= self._lacks_rows(section, len(rows))
        return [self._item(section, row) for _, row in rows]

    def first(self, section: Section[S]) -> list[S]:
        """Returns the items in the section's view. Unlike `views[section]`, it does not mark the result as partial
        just because the section has more items."""
        return [section.form.load(row) for _, row in self._rows(section)]

    def one(self, section: Section[S]) -> S | None:
        """The item of a record or of a derived object, or the first of a list. None if there is none."""
        rows = self._rows(section)
        return self._item(section, rows[0][1]) if rows else None

    def get(self, section: Section[S], *key: object) -> S | None:
        """Returns the item with this key, or None. A miss marks the result as partial if the view lacks some items."""
        if section.key is None or len(key) != len(section.key):
            names = ", ".join(section.key or ()) or "no field"
            raise self._owner.mistake(f"views.get has {len(key)} values, and the key of '{section.name}' is {names}.")
        if section.name not in self._by_key:
            self._by_key[section.name] = dict(self._rows(section))
        rows = self._by_key[section.name]
        try:
            values = {name: section.form.value_of(name, given) for name, given in zip(section.key, key, strict=True)}
        except ValueError:
            return None  # No row can have such a key.
        if None in values.values():
            return None
        [encoded] = section.encode_keys([values])
        if encoded in rows:
            return self._item(section, rows[encoded])
        self.is_partial |= self._lacks_rows(section, len(rows))
        return None

    def total(self, section: Section[Any]) -> int:
        """Returns how many items the section has, including those that its view does not hold."""
        if isinstance(section, Record):
            return len(self._rows(section))
        self.is_partial |= self._context.is_partial(self._needed(section))
        return self._context.total(section)

    def days(self, section: Section[S], last: int | None = None) -> dict[date, S]:
        """Returns a day section's items by date, oldest first, for its whole window or for the `last` days."""
        days = self._needed(section)
        if not isinstance(days, Days) or not 0 < (last or days.last) <= days.last:
            raise self._owner.mistake(
                f"'{section.name}' has no figures for {last or 'any'} days. Use @buckets(per='day')."
            )
        figures, is_partial = days.window(self._context.kept_days(days), self.today, last or days.last)
        self.is_partial |= is_partial
        return {day: section.form.load(figure) for day, figure in reversed(figures)}

    def _rows(self, section: Section[Any]) -> list[tuple[bytes, bytes]]:
        view = self._context.view(self._needed(section))
        self.is_partial |= self._context.is_partial(section)
        rows = view.rows() if view else []
        return [] if isinstance(section, Record) and rows and rows[0][1] == b"{}" else rows

    def _lacks_rows(self, section: Section[Any], kept: int) -> bool:
        return not isinstance(section, Record) and kept < self._context.total(section)

    def _item(self, section: Section[S], row: bytes) -> S:
        self.is_partial |= not section.is_whole(row)
        item: S = section.form.load(row)
        return item

    def _needed(self, section: Section[Any]) -> Section[Any]:
        if section not in self._owner.needs:
            raise self._owner.mistake(f"it reads '{section.name}'. Add that to its needs.")
        return section


class Derived(Section[T]):
    reads_rows = True

    def __init__(
        self,
        name: str,
        item: type[T],
        function: Callable[[Views], Any],
        *,
        is_list: bool,
        needs: Sequence[Section[Any]],
        show: int | First | Last | None = None,
        structural: bool = False,
        declared: object = None,
    ) -> None:
        """If `function` only wraps the user's function, pass `declared`, which the fingerprint hashes instead."""
        super().__init__(name, item, structural=structural)
        self.need(needs)
        self.is_list = is_list
        self.cap = self.cap_from(show) if is_list else Limit()
        self._function = function
        needed = sorted(need.name for need in self.needs)
        self.declaration |= {"kind": "derived", "needs": needed, "function": declared or function}

    @property
    def can_be_partial(self) -> bool:
        return bool(self.needs)

    def read(self, context: ReadContext, layout: Layout) -> View | None:
        views = Views(context, self)
        key = (self, context.today, *map(context.version, self.needs))
        return context.remembered(
            key, lambda: self._compute(views, layout), lambda: self.name not in context.clock_readers
        )

    def _compute(self, views: Views, layout: Layout) -> View | None:
        try:
            with using_clock(lambda: views.now), TimeLimit(), SpecCode("section", self.name):
                result = self._function(views)
                results = (result or ()) if self.is_list else [result]
                items = [plain_result(item, self.item) for item in results if item is not None]
            if self.structural and len(items) > (self.cap.max_items or 1):
                raise OverflowError("a structural list is longer than `show`")
            if not (items or self.is_list or views.is_partial):
                return None
            return layout.view_of(items[::-1] if self.cap.from_end else items, is_partial=views.is_partial)
        except DaypackError:
            raise
        except Exception as error:
            raise SectionFailed(f"Section '{self.name}' could not be computed: {place_of(error)}.") from error


@checked
def derived(
    name: str, *, needs: Sequence[Section[Any]] = (), show: int | First | Last | None = None, structural: bool = False
) -> Callable[[Callable[[Views], T | list[T] | None]], Section[T]]:
    """Makes a section from a pure function that returns an item, a list (capped by `show`), or None for no section."""
    needs = needs_in(name, needs)

    @checked
    def declare(function: Callable[[Views], T | list[T] | None]) -> Section[T]:
        item, is_list = returned_item(name, function)
        return Derived(name, item, function, is_list=is_list, needs=needs, show=show, structural=structural)

    return declare


@checked
def buckets(
    name: str, *, per: Literal["day", "week", "month"], last: int, of: Sequence[Section[Any]]
) -> Callable[[Callable[[Bucket], T | None]], Section[T]]:
    """Turns a pure function into a section with an item for each of the `last` days, weeks or months, newest first.

    The function gets one `Bucket`. A local day's holds rows of the collections in `of`. A week's (from Monday) or a
    month's holds the items of the day sections in `of`, up to today. Buckets with nothing in them are left out.
    """
    of = needs_in(name, of)
    if not of:
        raise SpecError(f"Section '{name}': it is made of nothing. Name its sections, as in of=[meals].")
    require_count(f"Section '{name}': last", last)
    if per not in ("day", *_LONGEST_DAYS):
        raise SpecError(f"Section '{name}': per is {per!r}. Choose from: day, week, month.")

    @checked
    def declare(function: Callable[[Bucket], T | None]) -> Section[T]:
        item, is_list = returned_item(name, function)
        if is_list:
            raise SpecError(f"Section '{name}': a {per} has one figure, not a list. Have its function return an Item.")
        if per == "day":
            return Days(name, item, function, of, last)

        def figures(views: Views) -> list[T | None]:
            return [function(bucket) for bucket in _longer_buckets(views, of, per, last)]

        section: Section[T] = Derived(name, item, figures, is_list=True, needs=of, show=last, declared=[per, function])
        days = last * _LONGEST_DAYS[per]
        for need in of:
            if not isinstance(need, Days) or need.last < days:
                raise section.mistake(
                    f"it is made of {days} days of '{need.name}'. Give it a @buckets(per='day', last={days}) section."
                )
        return section

    return declare


def _longer_buckets(views: Views, of: Sequence[Section[Any]], per: str, last: int) -> Iterator[Bucket]:
    def start_of(day: date) -> date:
        return day.replace(day=1) if per == "month" else day - timedelta(day.weekday())

    starts = [start_of(views.today)]
    while len(starts) < last:
        starts.append(start_of(starts[-1] - timedelta(1)))
    items: dict[date, dict[str, list[Any]]] = {start: {section.name: [] for section in of} for start in starts}
    for section in of:
        for day, figure in views.days(section, (views.today - starts[-1]).days + 1).items():
            items[start_of(day)][section.name].append(figure)
    return (Bucket(start, found) for start, found in items.items() if any(found.values()))
