"""A table for programs."""

import csv
import io
from collections.abc import Iterable, Sequence


def csv_table(rows: Iterable[Sequence[object]]) -> bytes:
    """The first row is the header."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
