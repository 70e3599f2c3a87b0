"""The sections that are not plain rows: `Latest`, `Groups`, `Totals` and `Input`."""

import json
from dataclasses import dataclass
from fractions import Fraction
from math import floor

from tests.reference.language.comparing import in_order, key_of, listed
from tests.reference.language.items import First, Last, event_time, field_types, shown
from tests.reference.language.reading import model_of, names_in_data, read, read_key
from tests.reference.language.sections import Content, Section


class Latest(Section):
    def __init__(self, name, item, *, put_on, show, field="items"):
        super().__init__(name, item, show)
        self.readers[put_on] = lambda data: [[read(item, one, fills_time=False) for one in data[field]]]

    def content(self, request):
        return Content(self.from_list(self.writes[-1][0] if self.writes else []))


class Input(Section):
    def __init__(self, name, item, *, show, order=None):
        super().__init__(name, item, show)
        self.order = listed(order)

    def compared_fields(self):
        return [(self.item, term.lstrip("-")) for term in self.order]

    def content(self, request):
        event_time.set(request.now)
        items = [read(self.item, one, fills_time=False) for one in request.inputs[self.name]]
        return Content(in_order(items, self.order) if self.order else self.from_list(items))


class Groups(Section):
    def __init__(self, name, item, *, key, put_on, show, entry_key=None, delete_on=None):
        super().__init__(name, item, show, key)
        [self.list_name] = item.model_fields.keys() - set(self.key)
        [entries] = field_types(item)[self.list_name]
        self.entry, self.bound, self.entry_key = entries.inner[0].base, entries.mark(First | Last), listed(entry_key)
        self._only_the_keys = names_in_data(item) - names_in_data(self.entry)
        self.readers = {put_on: self._put, delete_on: self._delete}

    def compared_fields(self):
        return super().compared_fields() + [(self.entry, name) for name in self.entry_key]

    def _put(self, data):
        entry = read(self.entry, {name: data[name] for name in data.keys() - self._only_the_keys})
        return [(read_key(self.item, self.key, data), vars(entry), entry)]

    def _delete(self, data):
        return [(read_key(self.item, self.key, data), read_key(self.entry, self.entry_key, data), None)]

    def content(self, request):
        entries, groups = {}, {}
        for number, ((key, values, entry), _, _) in enumerate(self.writes):
            place = key_of(key, self.key), key_of(values, self.entry_key) or number
            entries.pop(place, None)
            if entry:
                entries[place] = key, entry
        for (group, _), (key, entry) in reversed(entries.items()):
            groups.setdefault(group, key | {self.list_name: []})[self.list_name].append(entry)
        for values in groups.values() if isinstance(self.bound, Last) else []:
            values[self.list_name].reverse()
        return Content([model_of(self.item, values) for values in groups.values()])

    def whole(self, item):
        entries, count = getattr(item, self.list_name), self.bound.max_items
        kept = entries[-count:] if isinstance(self.bound, Last) else entries[:count]
        return model_of(self.item, vars(item) | {self.list_name: kept}), len(kept) == len(entries)


class Count:
    def of(self, added):
        return len(added)


@dataclass(frozen=True)
class Sum:
    field: str
    decimals: int = 6

    def amounts(self, added):
        values = [shown(getattr(one, self.field)) for one in added]
        return [Fraction(str(+value)) for value in values if value is not None]

    def of(self, added):
        return sum(self.amounts(added))


class Mean(Sum):
    def of(self, added):
        amounts = self.amounts(added)
        return sum(amounts) / len(amounts) if amounts else None


class Totals(Section):
    def __init__(self, name, item, *, of, add_on, key, order, show):
        super().__init__(name, item, show, key)
        self.order = listed(order)
        self.added = of
        self.readers[add_on] = self._add

    def _add(self, data):
        added = read(self.added, data)
        marks = [types[0].mark(Sum) for types in field_types(self.item).values()]
        if any(abs(amount) > 10**12 for mark in marks if mark for amount in mark.amounts([added])):
            raise ValueError("the amount is too large")
        return [added]

    def content(self, request):
        by_key = {}
        for added, _, _ in self.writes:
            by_key.setdefault(key_of(vars(added), self.key), []).append(added)
        exact = in_order([self._figures(by_key[key]) for key in sorted(by_key)], self.order, dict)
        return Content([model_of(self.item, {name: self._rounded(name, row) for name in row}) for row in exact])

    def _figures(self, added):
        spellings = [{name: getattr(one, name) for name in self.key} for one in added]
        figures = {name: types[0].mark(Count | Sum) for name, types in field_types(self.item).items()}
        key = min(spellings, key=lambda key: json.dumps(shown(list(key.values())), ensure_ascii=False))
        return key | {name: figure.of(added) for name, figure in figures.items() if figure}

    def _rounded(self, name, row):
        first = field_types(self.item)[name][0]
        if row[name] is None or not first.mark(Sum):
            return row[name]
        unit = Fraction(1, 10 ** first.mark(Sum).decimals)
        return first.base(floor(row[name] / unit + Fraction(1, 2)) * unit)
