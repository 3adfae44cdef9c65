"""Reads a CSV of totals: a row for each layer, and a column for each expert."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import SEPARATORS, parse_cells, parse_grid
from trimtab.common.errors import InputError
from trimtab.common.reading import read_text
from trimtab.hotness.formats.matrix import parse_matrix
from trimtab.hotness.limits import MAX_CSV_BYTES, MAX_CSV_CELLS, MAX_CSV_LINES


def read_matrix(path: Path, cells: str | None = None, by_engine: bool = False) -> NDArray[np.float64]:
    """The range `cells` as it stands, or else the counts that the file's structure shows.

    An engine writes no ids or margins, so its file is all counts while it holds nothing but whole numbers.
    """
    text = read_text(path, MAX_CSV_BYTES)
    if text.count("\n") > MAX_CSV_LINES or sum(map(text.count, SEPARATORS + " ")) > MAX_CSV_CELLS:
        raise InputError(
            f"{path} has over {MAX_CSV_LINES:,} lines or {MAX_CSV_CELLS:,} cells, the limits for a CSV of totals; "
            "save one row for each layer or, if these are MindIE's counters, give their folder with its config."
        )
    if by_engine and not cells and re.fullmatch(r"[\d\s]+", text) and text.strip():
        grid = parse_grid(text, path, bare=True)
        return grid.numbers(range(len(grid.rows[0].cells)))
    return parse_cells(text, path, cells) if cells else parse_matrix(text, path)


def read_totals(path: Path, cells: str | None) -> NDArray[np.float64]:
    """[layers, experts] from a file that is a whole recording."""
    values = read_matrix(path, cells)
    if values.shape[1] == 1:
        if len(values) > 2 and (np.diff(values, axis=0) == 1).all():
            raise InputError(f"{path} has only a column that counts up, and no counts; save it again with them.")
        return values.T
    return values
