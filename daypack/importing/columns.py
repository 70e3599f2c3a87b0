"""Treats the fields of a `@source`'s record model as columns, and rewrites their dates and numbers in JSON's form."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from pydantic import AliasChoices, BaseModel

from daypack.importing.dates import DateReader
from daypack.importing.decimals import NumberReader
from daypack.projections.errors import BadEvents, Problem
from daypack.projections.storage.temp_buffer import TempBuffer

Records = Iterator[tuple[str, Any]]
"""Pairs of a place, such as "line 3", and the record there: JSON values, or a `BadEvents` if it is unreadable."""


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]
    kinds: frozenset[Any]
    is_required: bool

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def may_be_blank(self) -> bool:
        return NoneType in self.kinds or not self.is_required


@cache
def columns_of(record: type[BaseModel]) -> list[Column]:
    columns = []
    for name, info in record.model_fields.items():
        alias = info.validation_alias
        names = tuple(
            one for one in (alias.choices if isinstance(alias, AliasChoices) else [alias]) if type(one) is str
        )
        columns.append(Column(names or (name,), frozenset(_kinds(info.annotation)), info.is_required()))
    return columns


def _kinds(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _kinds(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _kinds(member)
    else:
        yield get_origin(annotation) or annotation


def normalized(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def date_readers(columns: Iterable[Column], given: str | None, native: str | None) -> dict[str, DateReader]:
    return {
        name: DateReader(kind, given, native)
        for column in columns
        for kind in column.kinds & {date, datetime, time}
        for name in column.names
    }


def number_readers(columns: Iterable[Column], separator: str) -> dict[str, NumberReader]:
    marks = {","} if separator == ";" else set()  # Spreadsheets use semicolons where the comma is the decimal mark.
    return {
        column.name: NumberReader(marks, float not in column.kinds)
        for column in columns
        if column.kinds & {int, float} and str not in column.kinds
    }


def with_json_spellings(records: Records, readers: Mapping[str, DateReader | NumberReader]) -> Records:
    """Yields the records with dates and numbers in JSON's form. A first pass over them learns each column's format."""
    if not readers:
        yield from records
        return

    def cells(record: Any) -> list[str]:
        return [name for name in readers if isinstance(record.get(name), str)] if isinstance(record, dict) else []

    def seen() -> Iterator[tuple[bytes, bytes]]:
        for where, record in records:
            for name in cells(record):
                readers[name].see(record[name])
            failed = isinstance(record, BadEvents)
            yield where.encode(), msgspec.json.encode((record.problems, None) if failed else ([], record))

    with closing(TempBuffer()) as waiting:
        waiting.extend(seen())
        for where, encoded in waiting:
            problems, record = msgspec.json.decode(encoded, type=tuple[list[Problem], Any])
            for name in cells(record):
                try:
                    record[name] = readers[name].read(record[name])
                except ValueError as error:
                    problems.append(Problem(name, str(error)))
            yield where.decode(), BadEvents(problems) if problems else record
