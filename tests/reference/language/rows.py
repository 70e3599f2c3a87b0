"""Records and collections: writes are applied one by one, in order, to rows in a dict."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_type_hints

from tests.reference.language.comparing import comparable, in_order, key_of, listed
from tests.reference.language.items import event_time, event_time_fields, field_types
from tests.reference.language.reading import (
    ABSENT,
    checked,
    checked_values,
    defaults,
    model_of,
    read,
    read_key,
    read_parameter,
    read_some,
    read_values,
)
from tests.reference.language.sections import Content, Section

EVERY = 10**9


@dataclass
class Write:
    values: dict
    layer: int = 0


class Put(Write):
    def __init__(self, item, layer=0):
        super().__init__(dict(vars(checked(item))), layer)


class Patch(Write):
    pass


class Delete(Write):
    pass


class Pin:
    def __init__(self, name, **wanted):
        self.name, self.wanted = name, wanted

    def holds(self, values):
        def folded(value):
            kind, plain = comparable(value)
            return kind, plain.casefold() if isinstance(plain, str) else plain

        return any(folded(values[name]) in map(folded, wanted) for name, wanted in self.wanted.items())


@dataclass
class Row:
    values: dict
    last_write: int
    """The rank of its event."""


class Collection(Section):
    is_counted_in_days = False

    def __init__(self, name, item, *, order="newest", pins=(), version=None, structural=False, **options):
        events = {action: options.pop(f"{action}_on", None) for action in ("put", "patch", "delete")}
        super().__init__(name, item, **options)
        self.order, self.pins, self.version, self.is_patched = listed(order), pins, listed(version), events["patch"]
        self.has_handlers = False
        self.readers = {
            events["put"]: lambda data: self._checked([Put(read(item, data))]),
            events["patch"]: lambda data: self._checked([Patch(read_some(item, data))]),
            events["delete"]: lambda data: self._checked([Delete(read_key(item, self.key + self.version, data))]),
        }

    def on(self, event_type):
        def register(handler):
            parameter = get_type_hints(handler)["item"]

            def writes_of(data):
                result = handler(read_parameter(parameter, data))
                writes = result if isinstance(result, list) else [result] * (result is not None)
                for write in writes:  # If the parameter is the row's own class, its validators have run.
                    write.values = (checked_values if parameter is self.item else read_values)(self.item, write.values)
                return self._checked(writes)

            self.readers[event_type] = writes_of
            self.has_handlers = True

        return register

    @property
    def date_field(self):
        dates = [name for name in self.key if [one.base for one in field_types(self.item)[name]] == [date]]
        return next(iter(dates + event_time_fields(self.item)))

    def compared_fields(self):
        order = [term.lstrip("-") for term in self.order if term not in ("newest", "oldest")]
        pinned = [name for pin in self.pins for name in pin.wanted]
        return [(self.item, name) for name in (*self.key, *self.version, *order, *pinned)]

    def _checked(self, writes):
        for write in writes:
            if not isinstance(write, Put):
                for name in (*self.key, *self.version):
                    if write.values.get(name) is None or write.values[name] is ABSENT:
                        raise ValueError(f"{name} is missing")
            is_dated = self.is_counted_in_days and not isinstance(write, Delete) and self.date_field in self.key
            if is_dated and write.values[self.date_field] > (event_time.get() + timedelta(days=1)).date():
                raise ValueError("the date is over a day ahead")
        return writes

    def _row_key(self, write, number):
        is_keyless = not self.key or any(write.values[name] is None for name in self.key)
        return ((4, number),) if is_keyless else key_of(write.values, self.key)

    def rows(self):
        """Returns the rows that show, in the order of their keys. Rows without one come last, oldest first."""
        layers = {}
        by_version = sorted(self.writes, key=lambda each: key_of(each[0].values, self.version))
        for number, (write, rank, time) in enumerate(by_version):
            rows = layers.setdefault(self._row_key(write, number), {})
            if isinstance(write, Delete):
                for layer in range(write.layer + 1):
                    rows.pop(layer, None)
            elif isinstance(write, Put):
                rows[write.layer] = Row(write.values, rank)
            elif write.values:
                event_time.set(time)
                before = rows[write.layer].values if write.layer in rows else defaults(self.item)
                rows[write.layer] = Row(before | write.values, rank)
        whole = [
            {layer: row for layer, row in layers[key].items() if not any(v is ABSENT for v in row.values.values())}
            for key in sorted(layers)
        ]
        return [rows[max(rows)] for rows in whole if rows]

    def model(self, row):
        return model_of(self.item, row.values)

    def content(self, request):
        rows = self.rows()
        if self.order in (["newest"], ["oldest"]):
            rows.sort(key=lambda row: row.last_write, reverse=self.order == ["newest"])
        else:
            rows = in_order(rows, self.order, lambda row: row.values)
        tiers = [[] for _ in range(len(self.pins) + 1)]
        for row in rows:
            tier = next((number for number, pin in enumerate(self.pins) if pin.holds(row.values)), -1)
            tiers[tier].append(self.model(row))
        return Content([item for tier in tiers for item in tier], tuple(map(len, tiers[:-1])))


class Record(Collection):
    is_list = False

    def __init__(self, name, item, *, counts=None, **options):
        super().__init__(name, item, **options)
        self.counts = counts or {}

    def _row_key(self, write, number):
        return ()

    def values(self):
        """While the record is missing, its fields have their defaults, or are ABSENT."""
        return next((row.values for row in self.rows()), None) or defaults(self.item, has_time=False)

    def content(self, request):
        values = self.values()
        is_whole = self.rows() or not any(field.is_required() for field in self.item.model_fields.values())
        values = {name: None if value is ABSENT else value for name, value in values.items()}
        return Content([model_of(self.item, values)] if is_whole else [])
