"""Reads a CSV of totals: a row for each layer, and a column for each expert."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import MAX_TITLE_ROWS, SEPARATORS, parse_matrix
from trimtab.common.errors import InputError
from trimtab.common.reading import read_text
from trimtab.hotness.limits import MAX_CSV_BYTES, MAX_CSV_CELLS, MAX_CSV_LINES

_LAYER_HEADING = re.compile(r"layer[ _-]?(\d+|id|idx|index)?")
_EXPERT_ID_HEADING = re.compile(r"expert[ _-]?(id|idx|index)?")


def read_matrix(path: Path) -> NDArray[np.float64]:
    text = read_text(path, MAX_CSV_BYTES)
    if text.count("\n") > MAX_CSV_LINES or sum(map(text.count, SEPARATORS + " ")) > MAX_CSV_CELLS:
        raise InputError(
            f"{path} has over {MAX_CSV_LINES:,} lines or {MAX_CSV_CELLS:,} cells, the limits for a CSV of totals; "
            "save one row for each layer or, if these are MindIE's counters, give their folder with its config."
        )
    if any(map(_heads_a_row_per_expert, text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS])):
        raise InputError(f"{path} has a row for each expert; save a row for each layer, with a column for each expert.")
    return parse_matrix(text, path)


def _heads_a_row_per_expert(line: str) -> bool:
    """Such as `layer,expert,count` or `,layer_0,layer_1`, whose rows would pass for layers."""
    headings = [cell.strip('" ') for cell in re.split(f"[{SEPARATORS}]", line.lower())]
    layers = sum(bool(_LAYER_HEADING.fullmatch(heading)) for heading in headings)
    return layers > 1 or (layers == 1 and any(map(_EXPERT_ID_HEADING.fullmatch, headings)))
