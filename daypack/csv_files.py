"""Reads the rows of a CSV file as people really save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, get_args

from pydantic import BaseModel

from daypack.projections.errors import BadEvents, Problem

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 30
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def csv_records(file: IO[bytes], record: type[BaseModel]) -> Iterator[tuple[str, dict[str, str] | BadEvents]]:
    """Yields each row, by the names of `record`'s fields, after the line where it stands."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    columns = {_folded(info.alias or name): (info.alias or name, info) for name, info in record.model_fields.items()}
    line = 0
    try:
        top = list(islice(text, _MAX_LINES_ABOVE_HEADER))
        above, separator, header = _find_header(top, columns)
        line = above + 1
        wanted = [(at, *columns[name]) for at, name in enumerate(header) if name in columns]
        numbers = {name for _, name, info in wanted if _is_number(info.annotation)}
        rows = csv.reader(chain(top[above + 1 :], text), delimiter=separator, skipinitialspace=True, strict=True)
        for cells in rows:
            line = above + 1 + rows.line_num
            cells = [cell.strip() for cell in cells]
            if not any(cells) or _repeats(header, cells):
                continue
            try:
                if any(cells[len(header) :]):
                    raise BadEvents([Problem("", f"has {len(cells)} cells, but the header has {len(header)}")])
                row = {name: cells[at] for at, name, _ in wanted if at < len(cells) and cells[at]}
                yield f"line {line}", row | {name: _number(name, row[name]) for name in numbers & row.keys()}
            except BadEvents as error:
                yield f"line {line}", error
    except UnicodeDecodeError:
        raise BadEvents([Problem("", "the file is not UTF-8 text. Save it as CSV UTF-8.")]) from None
    except csv.Error as error:
        raise BadEvents([Problem("", f"not valid CSV ({error})", f"line {line + 1}")]) from None
    finally:
        if not file.closed:  # If reading stopped early, the file may be closed by now.
            text.detach()


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Whether a row is the header again, as where two exports were joined."""
    return len(cells) >= len(header) and all(_folded(cell) == name for cell, name in zip(cells, header, strict=False))


def _find_header(top: list[str], columns: dict[str, Any]) -> tuple[int, str, list[str]]:
    """The header is the first line that, with some separator, names the most columns."""
    candidates = [
        (above, separator, [_folded(cell) for cell in next(csv.reader([line], delimiter=separator), [])])
        for above, line in enumerate(top)
        for separator in _SEPARATORS
    ]
    above, separator, header = max(candidates, key=lambda found: len(columns.keys() & found[2]), default=(0, ",", []))
    problems = [
        Problem(
            name,
            "this column is missing" if key not in header else "two columns have this name",
            f"line {above + 1}",
        )
        for key, (name, info) in columns.items()
        if header.count(key) > 1 or (info.is_required() and key not in header)
    ]
    if problems:
        raise BadEvents(problems)
    while header and not header[-1]:
        header.pop()
    return above, separator, header


def _is_number(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_is_number, get_args(annotation)))


def _number(column: str, cell: str) -> str:
    if "," not in cell or not _DECIMAL_COMMA.fullmatch(cell):
        return cell
    if _COULD_BE_THOUSANDS.fullmatch(cell):
        cause = f"'{cell}' could have a decimal comma or a thousands separator. Save numbers without separators."
        raise BadEvents([Problem(column, cause)])
    return cell.replace(",", ".")
