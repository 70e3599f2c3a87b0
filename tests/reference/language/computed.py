"""Days, weeks, months and derived sections, computed from the models of other sections."""

from datetime import datetime, timedelta
from types import NoneType
from typing import get_args, get_origin, get_type_hints

from tests.reference.language.comparing import comparable, key_of
from tests.reference.language.reading import checked
from tests.reference.language.rows import EVERY
from tests.reference.language.sections import Content, Section


class Bucket(dict):
    """The items of each section in one day, week or month."""

    start = None


class Buckets(Section):
    def __init__(self, name, function, per, last, of):
        super().__init__(name, get_type_hints(function)["return"], last)
        self.function, self.per, self.needs = function, per, of
        for section in of:
            section.is_counted_in_days = True

    def _start(self, day):
        return {"day": day, "week": day - timedelta(day.weekday()), "month": day.replace(day=1)}[self.per]

    def _dated(self, section, request, first_day):
        """Returns the local date of each of a section's items, and the item, oldest first."""
        if self.per != "day":
            return Views(request).days(section, (request.today - first_day).days + 1).items()
        items = sorted(section.rows(), key=lambda row: comparable(row.values[section.date_field]))
        times = [(row.values[section.date_field], section.model(row)) for row in items]
        return [(at.astimezone(request.zone).date() if isinstance(at, datetime) else at, item) for at, item in times]

    def figures(self, request, last=None):
        """Returns the window's figures by their first day, newest first."""
        starts, figures = [self._start(request.today)], {}
        while len(starts) < (last or self.show):
            starts.append(self._start(starts[-1] - timedelta(1)))
        dated = {section: list(self._dated(section, request, starts[-1])) for section in self.needs}
        for start in starts:
            bucket = Bucket({one: [item for day, item in dated[one] if self._start(day) == start] for one in dated})
            bucket.start = start
            if any(bucket.values()):
                figures[start] = self.function(bucket)
        return figures

    def content(self, request):
        try:
            return Content(list(self.figures(request).values()))
        except ZeroDivisionError:
            return Content([], has_failed=True)


def buckets(name, *, per, last, of):
    return lambda function: Buckets(name, function, per, last, of)


class Views:
    """What a derived function reads. It notes whether any answer was incomplete."""

    def __init__(self, request):
        self._request, self.is_partial = request, False
        self.now, self.today = request.now.astimezone(request.zone), request.today

    def _kept(self, section):
        """Returns the items that a section keeps, each with whether it is whole, and whether there are no others."""
        content = self._request.visible(section)
        if content.has_failed:
            raise ZeroDivisionError
        self.is_partial |= content.is_partial
        kept = content.items[: max(section.kept, sum(content.pinned))]
        return [section.whole(item) for item in kept], len(kept) == len(content.items)

    def _taken(self, kept, is_all=True):
        self.is_partial |= not (is_all and all(is_whole for _, is_whole in kept))
        return [item for item, _ in kept]

    def __getitem__(self, section):
        return self._taken(*self._kept(section))

    def first(self, section):
        return [item for item, _ in self._kept(section)[0]]

    def one(self, section):
        return next(iter(self._taken(self._kept(section)[0][:1])), None)

    def get(self, section, *key):
        kept, is_all = self._kept(section)
        found = [each for each in kept if key_of(vars(each[0]), section.key) == tuple(map(comparable, key))]
        return next(iter(self._taken(found, is_all or found)), None)

    def total(self, section):
        self._kept(section)
        return len(self._request.visible(section).items)

    def days(self, section, last=None):
        figures = {} if section.name in self._request.private else section.figures(self._request, last)
        return {day: self._request.without_private(section, figures[day]) for day in sorted(figures)}


class Derived(Section):
    def __init__(self, name, function, needs, show):
        returns = get_type_hints(function)["return"]
        [item] = set(get_args(returns) or [returns]) - {NoneType}
        super().__init__(name, item, show)
        self.function, self.needs, self.is_list = function, needs, get_origin(returns) is list
        self.kept = EVERY

    def content(self, request):
        views = Views(request)
        try:
            result = self.function(views)
        except ZeroDivisionError:
            return Content([], has_failed=True)
        items = result if self.is_list else [result] * (result is not None)
        return Content(self.from_list([checked(item) for item in items]), is_partial=views.is_partial)


def derived(name, *, needs, show=1):
    return lambda function: Derived(name, function, needs, show)
