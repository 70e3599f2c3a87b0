"""Parses dates and times in their common spellings. It never guesses between day-first and month-first."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from daypack.projections.errors import quoted

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: str(at) for at, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?|(?=\s*[ap]))"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|utc|gmt)?"
)
_TIME = re.compile(_CLOCK)
_MOMENT = re.compile(rf"(?P<day>.+?)(?:(?:t|,?\s+(?:at\s+)?){_CLOCK})?")
_PART = r"(\d+|[a-z]+)(?:st|nd|rd|th)?"
_DAY = re.compile(rf"{_PART}([-/., ]+){_PART}[-/., ]+(\d+)\.?|(\d{{4}})()(\d\d)(\d\d)")
_UNIX_TIME = re.compile(r"\d{9,13}(\.\d+)?")
_PADDED_OR_RESPELLED = re.compile(r"^0|/0|[-.]|/\d\d\b(?!/)| \d+:\d\d(?!:\d\d [AP]M)")
_ORDERS = ("dmy", "mdy", "ymd")
_MAX_CHARS = 80


class DateReader:
    """Parses one column's dates. Call `see` on every cell, to learn the order of day and month, and then `read`."""

    def __init__(self, kind: type, given: str | None, native: str | None) -> None:
        """`given` is --date-order. `native` is the `@source`'s `date_order`, ignored if a cell looks reformatted."""
        self._kind, self._given, self._native = kind, given, native
        self._orders = {given} if given else set(_ORDERS)

    def see(self, cell: str) -> None:
        readings = _readings(cell)
        if "any" not in readings:
            self._orders = self._orders & readings.keys() or self._orders
            if _PADDED_OR_RESPELLED.search(cell):
                self._native = None

    def read(self, cell: str) -> str:
        """Returns the cell in ISO 8601 (a Unix time is unchanged), or raises a `ValueError` that says how to fix it."""
        if self._kind is time:
            return _time_in(cell)
        if self._kind is datetime and _UNIX_TIME.fullmatch(cell):
            return cell
        readings = _readings(cell)
        if not readings:
            raise ValueError(f"{quoted(cell)} is not a date. Write it as 2016-04-12, or 2016-04-12 18:30.")
        orders = {self._native} if self._native in self._orders else self._orders
        found = sorted({moment for order, moment in readings.items() if order in orders or order == "any"})
        if not found:
            others = "--date-order says" if self._given else "the column's other dates are"
            raise ValueError(f"{quoted(cell)} is not {' or '.join(sorted(self._orders))}, as {others}. Correct it.")
        if len(found) > 1:
            days = " or ".join(f"{moment.day} {moment:%B %Y}" for moment in found)
            flags = " or ".join(sorted(orders & readings.keys()))
            raise ValueError(f"{quoted(cell)} could be {days}. Say which with --date-order {flags}.")
        return (found[0] if self._kind is datetime else found[0].date()).isoformat()


def _readings(cell: str) -> dict[str, datetime]:
    """Returns the cell's date under each order that fits it, such as "dmy". The key is "any" if there is no doubt."""
    moment = _MOMENT.fullmatch(_WEEKDAY.sub("", " ".join(cell.lower().split()))) if len(cell) <= _MAX_CHARS else None
    day = moment and _DAY.fullmatch(moment["day"])
    if not (moment and day):
        return {}
    first, mark, second, third = (part for part in day.groups() if part is not None)
    if len(first) == 4 and first.isdigit():
        layouts = {"any": (first, second, third)}
    elif first.isalpha():
        layouts = {"any": (third, first, second)}
    elif second.isalpha():
        layouts = {"any": (third, second, first)}
    else:
        layouts = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    readings = {}
    for order, (year, month, number) in layouts.items():
        with suppress(ValueError):
            full_year = datetime.strptime(year, "%Y" if len(year) == 4 else "%y").year
            on = date(full_year, int(_MONTH_NUMBERS.get(month, month)), int(number))
            if len(number) <= 2:
                readings[order] = datetime.combine(on, _clock(moment) if moment["hour"] else time())
    if mark.startswith(".") and "dmy" in layouts:  # With dots, the day comes first.
        return {"any": readings["dmy"]} if "dmy" in readings else {}
    return readings


def _time_in(cell: str) -> str:
    with suppress(ValueError):
        if found := _TIME.fullmatch(cell.lower()):
            return _clock(found).isoformat()
    raise ValueError(f"{quoted(cell)} is not a time. Write it as 18:30 or 6:30 PM.")


def _clock(found: re.Match[str]) -> time:
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    zone = (found["zone"].lstrip("utcgmz") or "Z") if found["zone"] else ""
    return time.fromisoformat(f"{hour:02}:{found['minute'] or '00'}{found['second'] or ''}{zone}")
