"""A column's dates and numbers, however they are spelled."""

import io
import json
from datetime import date, datetime, time

import pytest

from daypack import BadEvents, Item, Spec, source
from daypack.importing.importer import from_file
from daypack.specs.study import open_gaps


class Row(Item):
    at: datetime | None = None
    day: date | None = None
    clock: time | None = None
    amount: float | None = None
    count: int | None = None


@source("rows", date_order="mdy")
def rows(row: Row):
    yield {"subject": "ada", "data": row.model_dump()}


SPEC = Spec("rows", budget=999, sections=[open_gaps], sources=[rows])


def read(column, *cells, **options):
    file = io.BytesIO("\n".join([column, *(f'"{cell}"' for cell in cells)]).encode())
    events = [event for _, event in from_file(SPEC, file, "rows", **options)]
    for event in events:
        if isinstance(event, BadEvents):
            raise event
    return [json.loads(event)["data"][column.lower()] for event in events]


@pytest.mark.parametrize(
    "cell",
    [
        *("2016-04-05T18:30:00", "2016-04-05 18:30", "2016/4/5 6:30 pm", "20160405 18:30", "05.04.2016 18:30"),
        *("5.4.16 18:30", "5. 4. 2016, 18:30", "5 Apr 2016 6:30PM", "05-APR-16 18:30", "4/5/2016 6:30:00 PM"),
        *("Tuesday, April 5th, 2016 at 6:30\u202fp.m.", "Apr. 5, 2016 18:30:00.000"),
    ],
)
def test_a_time_is_read_in_any_spelling_that_leaves_no_doubt(cell):
    assert read("at", cell) == ["2016-04-05T18:30:00"]


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("day", ["4/5/2016", "13/5/2016"], ["2016-05-04", "2016-05-13"]),
        ("day", ["04/05/2016", "04/13/2016"], ["2016-04-05", "2016-04-13"]),
        ("day", ["04/04/2016", "2016-04-05 00:00"], ["2016-04-04", "2016-04-05"]),
        ("at", ["2016-04-05 18:30+02:00", "1459881000"], ["2016-04-05T18:30:00+02:00", "2016-04-05T18:30:00Z"]),
        ("clock", ["12:05 AM", "12:05 PM", "7 pm", "5:17"], ["00:05:00", "12:05:00", "19:00:00", "05:17:00"]),
        ("amount", ["1,234", "0,5", "1.234", "1 234,5"], [1.234, 0.5, 1234, 1234.5]),
        ("amount", ["1,234", "1,234.5", "1.234", "2e3"], [1234, 1234.5, 1.234, 2000]),
        ("count", ["12,000", "13,162"], [12000, 13162]),
        ("count", ["12.000", "13.162"], [12000, 13162]),
    ],
)
def test_the_whole_column_settles_what_one_cell_leaves_open(column, cells, expected):
    assert read(column, *cells) == expected


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("day", ["04/05/2016"], "'04/05/2016' could be 5 April 2016 or 4 May 2016. Say which with --date-order"),
        ("DAY", ["4/5/2016"], "--date-order dmy or mdy"),
        ("at", ["4/5/2016 18:30"], "--date-order dmy or mdy"),
        ("day", ["16-04-13"], "--date-order dmy or ymd"),
        ("day", ["13/4/2016", "4/13/2016"], "'4/13/2016' is not dmy, as the column's other dates are"),
        ("day", ["42465"], "'42465' is not a date"),
        ("at", ["42465.77"], "is not a date"),
        ("day", ["30 Feb 2016"], "is not a date"),
        ("clock", ["13:00 PM"], "is not a time"),
        ("clock", ["0.75"], "is not a time"),
        ("amount", ["1,234"], "could have a decimal comma or a thousands separator"),
        ("amount", ["0,5", "0.5", "1.234"], "could have a decimal point or a thousands separator"),
        ("amount", ["1,2,3"], "valid number"),
    ],
)
def test_what_stays_in_doubt_is_refused_with_its_value_and_the_fix(column, cells, message):
    with pytest.raises(BadEvents, match=message):
        read(column, *cells)


def test_a_given_order_settles_the_doubt_and_is_held_to():
    assert read("day", "4/5/2016", date_order="dmy") == ["2016-05-04"]
    with pytest.raises(BadEvents, match="is not dmy, as --date-order says"):
        read("day", "4/13/2016", date_order="dmy")
