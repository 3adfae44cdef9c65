"""Reads CSV as people really save it: any common separator, a title above the header, blank lines, `1234.0`."""

import csv
import io
import math
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50
HEAD_CHARACTERS = 1 << 18

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '\u00a0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class CsvRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Columns:
    """Some columns of a file, by the names that were asked for."""

    source: object
    separator: str
    lines: list[int]
    """The line on which each row ends, for messages."""
    cells: dict[str, list[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def without(self, rows: Container[int]) -> Self:
        kept = [row for row in range(len(self)) if row not in rows]
        cells = {name: [column[row] for row in kept] for name, column in self.cells.items()}
        return replace(self, lines=[self.lines[row] for row in kept], cells=cells)

    def text(self, name: str) -> list[str]:
        return self.cells[name]

    def numbers(self, name: str, blank: float | None = None) -> NDArray[np.float64]:
        """Finite numbers. An empty or `N/A` cell gives `blank`, or is an error without it."""
        with suppress(ValueError):
            values = np.array(self.cells[name], np.float64)
            if np.isfinite(values).all():
                return values
        return np.array(
            [
                blank
                if blank is not None and cell.lower() in ("", "n/a", "na", "nan", "-")
                else _required_number(cell, self.separator, f"{self.source}, line {line}, column {name}")
                for line, cell in zip(self.lines, self.cells[name], strict=True)
            ],
            np.float64,
        )


def parse_columns(text: str, source: object, required: Sequence[str], optional: Sequence[str] = ()) -> Columns:
    """The header is the first row with every required name, in any letter case, spacing and punctuation."""
    separator, header = _find_header(text, source, required)
    headings = [_plain(cell) for cell in header.cells]
    places = {name: headings.index(_plain(name)) for name in (*required, *optional) if _plain(name) in headings}
    width = max(places.values()) + 1
    columns = Columns(source, separator, [], {name: [] for name in places})
    for line, cells in _rows(text, separator, source):
        if line <= header.line or cells == header.cells:  # files that were joined repeat their header
            continue
        if len(cells) < width or any(cell.strip() for cell in cells[len(headings) :]):
            raise _ragged(source, line, len(cells), len(headings))
        columns.lines.append(line)
        for name, place in places.items():
            columns.cells[name].append(cells[place].strip())
    return columns


@dataclass(frozen=True)
class Grid:
    """The rows of a file that is mostly numbers, all of one length, below any title and header."""

    source: object
    separator: str
    header: list[str]
    """A heading for each column, or none. A header that is itself mostly numbers is the first of `rows`."""
    rows: list[CsvRow]

    def is_number(self, cell: str) -> bool:
        return _number(cell, self.separator) is not None

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """[rows, columns] of finite numbers."""
        cells = [(row.line, column, row.cells[column]) for row in self.rows for column in columns]
        pointed = [(line, cell) for line, _, cell in cells if "." in cell]
        if len(pointed) < len(cells) and all(_GROUPED.fullmatch(cell) for _, cell in pointed):
            for line, cell in pointed:  # among whole numbers, `12.345` is as likely twelve thousand as twelve
                if _AMBIGUOUS.fullmatch(cell.replace(".", ",")):
                    raise _ambiguous(cell, f"{self.source}, line {line}")
        values = [
            _required_number(cell, self.separator, f"{self.source}, line {line}, column {column + 1}")
            for line, column, cell in cells
        ]
        return np.array(values, np.float64).reshape(len(self.rows), len(columns))


def parse_grid(text: str, source: object, first_line: int = 1, bare: bool = False) -> Grid:
    """`bare` text is known to have no title or header, like a piece of a file that starts at `first_line`."""
    separator = _likeliest_separator(text, source)
    whole = list(_rows(text, separator, source))
    rows = [CsvRow(line + first_line - 1, _trimmed(cells)) for line, cells in whole]
    header, rows = ([], rows) if bare and rows else _split_header(rows, separator, source)
    width = max(len(rows[0].cells), len(header))
    for row in rows:
        if len(row.cells) != width:
            raise _ragged(source, row.line, len(row.cells), width)
    blanks = [""] * (width - len(header)) if header else []
    ends_blank = any(len(cells) >= width and _trimmed(cells) == header for _, cells in whole[:MAX_TITLE_ROWS])
    return Grid(source, separator, header + blanks if ends_blank else blanks + header, rows)


def parse_cells(text: str, source: object, cells: str) -> NDArray[np.float64]:
    """The numbers in a range such as `B2:I4`, named as a spreadsheet shows them. Blank lines in it are passed over."""
    (left, top), (right, bottom) = map(_place, cells.split(":"))
    separator = _likeliest_separator(text, source)
    rows = [row for row in _rows(text, separator, source) if top <= row.line <= bottom]
    if left > right or not rows or rows[-1].line < bottom or min(len(row.cells) for row in rows) < right:
        raise InputError(f"{source} does not fill the cells {cells}; name the first count's cell and then the last's.")
    return Grid(source, separator, [], rows).numbers(range(left - 1, right))


def column_letters(number: int) -> str:
    """A for 1, and AA for 27."""
    return column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


def _place(cell: str) -> tuple[int, int]:
    """The column and row of a cell such as `B2`, from 1."""
    letters = cell.upper().rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return column, int(cell[len(letters) :])


def _rows(text: str, separator: str, source: object) -> Iterator[CsvRow]:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield CsvRow(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: not CSV ({error}); check its quotes.") from error


def _head(text: str, separator: str, source: object) -> list[CsvRow]:
    rows: list[CsvRow] = []
    with suppress(InputError):  # under the wrong separator, a whole line is one huge cell
        rows.extend(islice(_rows(text[:HEAD_CHARACTERS], separator, source), MAX_TITLE_ROWS))
    return rows


def _find_header(text: str, source: object, required: Sequence[str]) -> tuple[str, CsvRow]:
    missing = list(required)
    for separator in SEPARATORS:
        for row in _head(text, separator, source):
            headings = set(map(_plain, row.cells))
            absent = [name for name in required if _plain(name) not in headings]
            if not absent:
                return separator, row
            missing = min(missing, absent, key=len)
    raise InputError(f"{source} has no column {', '.join(missing)}; give the file with its header row.")


def _likeliest_separator(text: str, source: object) -> str:
    """The one that yields the most numbers. Commas lose to any other that splits every row, as in `1,5;2,5`."""

    def merit(separator: str) -> tuple[bool, int]:
        rows = _head(text, separator, source)
        numbers = [sum(_number(cell, ",") is not None for cell in row.cells) for row in rows]
        splits = bool(rows) and separator != "," and len(_trimmed(rows[-1].cells)) > 1 and numbers[-1] > 1
        return splits, sum(numbers)

    return max(SEPARATORS + " ", key=merit)


def _split_header(rows: list[CsvRow], separator: str, source: object) -> tuple[list[str], list[CsvRow]]:
    """The header's cells, if there is one, and the rows of numbers below it."""
    rows = [row for row in rows if len(row.cells) > 1 or not row.cells[0].startswith("#")]
    for start, row in enumerate(rows[:MAX_TITLE_ROWS]):
        values = row.cells[1:] or row.cells
        numbers = sum(_number(cell, ",") is not None for cell in values)
        below = len(rows[min(start + 1, len(rows) - 1)].cells)
        is_title = len(row.cells) < below and _number(row.cells[0], separator) is None
        is_damaged = _number(row.cells[0], separator) is not None and len(row.cells) >= below
        numbers_the_rest = below > 3 and row.cells == list(map(str, range(below - 1)))  # as pandas prints a frame
        if (2 * numbers >= len(values) or is_damaged) and not (is_title or numbers_the_rest):
            headers = [above.cells for above in reversed(rows[:start]) if _is_header(above.cells, row.cells)]
            # A row of units, or of headings for groups of columns, repeats itself.
            return max(headers, key=lambda cells: len(set(cells)), default=[]), rows[start:]
    raise InputError(f"{source} holds no rows of numbers; check that it is the right file.")


def _is_header(above: list[str], cells: list[str]) -> bool:
    """Rather than a title. R and pandas may give a label column no heading at all."""
    numbered = sum(re.search(r"\d", cell) is not None for cell in above)
    unheaded_labels = len(above) == len(cells) - 1 and (
        len(above) > 3 or numbered > 1 or _number(cells[0], ",") is None
    )
    last_columns_empty = len(cells) < len(above) < 2 * numbered
    return len(above) == len(cells) or unheaded_labels or last_columns_empty


def _number(cell: str, separator: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        if cell.endswith(",") or (separator != "," and _AMBIGUOUS.fullmatch(cell)):
            return None
        grouped = _GROUPED.fullmatch(cell)
        try:
            value = float((cell.replace(grouped[1], "") if grouped else cell).replace(",", "."))
        except ValueError:
            return None
    return value if math.isfinite(value) else None


def _required_number(cell: str, separator: str, where: str) -> float:
    if (value := _number(cell, separator)) is not None:
        return value
    if _AMBIGUOUS.fullmatch(cell):
        raise _ambiguous(cell, where)
    raise InputError(f"{where}: {cell[:40]!r} is not a number; mend it there.")


def _ambiguous(cell: str, where: str) -> InputError:
    return InputError(f"{where}: the mark in {cell!r} may be for decimals or thousands; save numbers without it.")


def _ragged(source: object, line: int, cells: int, expected: int) -> InputError:
    return InputError(
        f"{source}, line {line} has {cells} columns where {expected} are expected; "
        "mend or delete that line, or copy the file again if it was cut off."
    )


def _trimmed(cells: list[str]) -> list[str]:
    """Without padding, and without the empty cells that a spreadsheet leaves at the end of a row."""
    cells = [cell.strip() for cell in cells]
    while not cells[-1]:
        cells.pop()
    return cells


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
