"""Reads a CSV file's rows. It detects the separator and the header, which may come after a title."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

from pydantic import BaseModel

from daypack.importing.columns import Column, Records, columns_of, normalized
from daypack.projections.errors import BadEvents, Problem, bad_event
from daypack.projections.ingest.unreadable import why_compressed

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 30
_MAX_LINE_CHARS = 128_000


class CsvFile:
    """An open CSV file. Its header is whichever of the first 30 lines best matches one of the `records` models."""

    def __init__(self, file: "io.BufferedReader[Any]", records: Sequence[type[BaseModel]]) -> None:
        """Takes ownership of the file. Raises `BadEvents` unless the header matches exactly one of `records`."""
        if cause := why_compressed(file.peek()):
            raise bad_event(f"the file is {cause}")
        lines = _lines(file)
        top = list(islice(lines, _MAX_LINES_ABOVE_HEADER))
        candidates = [
            (above, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), record)
            for above, line in enumerate(top or [""])
            for separator in _SEPARATORS
            for record in records
        ]
        above, self.separator, header, self.record = max(candidates, key=lambda found: _match_score(found[2], found[3]))
        self._line = above + 1
        self._lines = chain(top[self._line :], lines)
        self._header = [normalized(cell) for cell in header]
        while self._header and not self._header[-1]:
            self._header.pop()
        self._wanted = self._find_columns()
        self.is_joined = False
        """Whether `rows` has met the header a second time, which means that two exports were concatenated."""
        if sum(_match_score(header, record)[0] for record in records) > 1:
            raise bad_event("has the columns of several kinds of file. Split it.", where=f"line {self._line}")
        self.looks_unedited = (above, self.separator) == (0, ",") and all(
            header[at] in column.names for at, column in self._wanted
        )

    def _find_columns(self) -> list[tuple[int, Column]]:
        wanted, problems = [], []
        for column in columns_of(self.record):
            names = set(map(normalized, column.names))
            places = [at for at, name in enumerate(self._header) if name in names]
            wanted += [(at, column) for at in places]
            if len(places) > 1 or (column.is_required and not places):
                cause = "two columns have this name" if places else "this column is missing"
                problems.append(Problem(column.name, cause, f"line {self._line}"))
        if problems:
            raise BadEvents(problems)
        return wanted

    def rows(self) -> Records:
        """Yields ("line N", row). A row is a dict for the record model, or a `BadEvents` if cells are lost or extra."""
        ends_line = True

        def lines() -> Iterator[str]:
            nonlocal ends_line
            for text in self._lines:
                ends_line = text.endswith(("\n", "\r"))
                yield text

        rows = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self._line
        try:
            for raw in rows:
                line = self._line + rows.line_num
                cells = [cell.strip() for cell in raw]
                if self._is_header(cells):
                    self.is_joined = True
                elif any(cells):
                    yield f"line {line}", self._row(cells, ends_line)
        except csv.Error as error:
            raise bad_event(f"not valid CSV ({error})", where=f"line {line + 1}") from None

    def _is_header(self, cells: list[str]) -> bool:
        pairs = zip(cells, self._header, strict=False)
        return len(cells) >= len(self._header) and all(normalized(cell) == name for cell, name in pairs)

    def _row(self, cells: list[str], ends_line: bool) -> dict[str, str | None] | BadEvents:
        if not ends_line and len(cells) < len(self._header):  # The file may stop inside this row's last cell.
            is_cut_short = any(at >= len(cells) - 1 for at, _ in self._wanted)
        else:
            is_cut_short = any(at >= len(cells) and column.may_be_blank for at, column in self._wanted)
        if is_cut_short or any(cells[len(self._header) :]):
            return bad_event(f"has {len(cells)} cells, but the header has {len(self._header)}")
        return {
            column.name: cells[at] or None
            for at, column in self._wanted
            if at < len(cells) and (cells[at] or (column.is_required and column.may_be_blank))
        }


def _match_score(header: list[str], record: type[BaseModel]) -> tuple[bool, int]:
    """Returns whether the header has every required column of the record, and how many of its columns it has."""
    names, columns = set(map(normalized, header)), columns_of(record)
    found = [column for column in columns if not names.isdisjoint(map(normalized, column.names))]
    return bool(found) and all(column in found for column in columns if column.is_required), len(found)


def _lines(file: IO[bytes]) -> Iterator[str]:
    with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_CHARS + 1), ""), 1):
                if len(line) > _MAX_LINE_CHARS:
                    raise bad_event(f"does not end within {_MAX_LINE_CHARS:,} characters", where=f"line {number}")
                yield line
        except UnicodeDecodeError:
            raise bad_event("the file is not UTF-8 text. Save it as CSV UTF-8.") from None
