"""Parses numbers such as 1,234.5 and 1.234,5. It never guesses between a decimal mark and a thousands separator."""

import re

from daypack.projections.errors import quoted

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_SPELLINGS = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} '\u2019\xa0\u202f]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class NumberReader:
    """Parses one column's numbers. Call `see` on every cell of the file, to learn the decimal mark, and then `read`."""

    def __init__(self, file_marks: set[str], is_integer: bool) -> None:
        """`file_marks` collects the decimal marks ("." or ",") seen in any column. All of a file's readers share it."""
        self._marks: set[str] = set()
        self._file_marks, self._is_integer = file_marks, is_integer

    def see(self, cell: str) -> None:
        marks = [] if cell.isdigit() else _marks_that_fit(cell)
        if self._is_integer and (ambiguous := _AMBIGUOUS.fullmatch(cell)) and not cell.endswith("000"):
            marks.remove(ambiguous[1])
        if len(marks) == 1:
            self._marks.update(marks)
            self._file_marks.update(marks)

    def read(self, cell: str) -> str:
        """Returns the number in JSON's form, or other text unchanged. Raises `ValueError` if its mark is ambiguous."""
        if cell.isdigit() or not (marks := _marks_that_fit(cell)):
            return cell
        if ambiguous := _AMBIGUOUS.fullmatch(cell):
            if len(self._marks) == 1:
                marks = list(self._marks)
            elif ambiguous[1] == "," or "," in self._file_marks:
                name = "comma" if ambiguous[1] == "," else "point"
                raise ValueError(
                    f"{quoted(cell)} could have a decimal {name} or a thousands separator. "
                    "Save numbers without separators, or with another number of decimals."
                )
        return re.sub(rf"[^-+\deE{marks[0]}]", "", cell).replace(",", ".")


def _marks_that_fit(cell: str) -> list[str]:
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
