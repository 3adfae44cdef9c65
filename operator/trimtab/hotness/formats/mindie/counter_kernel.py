"""Parses counter rows several times faster than NumPy does. Worth importing numba for only with a large dump."""

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.hotness.model import Counts

MAX_DIGITS = 15
_ZERO, _NINE, _COMMA, _RETURN, _NEWLINE = b"09,\r\n"


def parse_plain(lines: bytes, slots: int) -> Counts | None:
    """[rows, slots], or None unless the lines are exactly as MindIE writes them."""
    values = np.empty(len(lines) // 2, np.int64)
    count = _parse(np.frombuffer(lines, np.uint8), slots, values)
    return values[:count].reshape(-1, slots) if count > 0 else None


def precompile() -> None:
    parse_plain(b"0\n", 1)


@kernel
def _parse(text: NDArray[np.uint8], slots: int, values: Counts) -> int | np.int64:
    if len(text) == 0 or text[-1] != _NEWLINE:  # which then ends every scan below
        return -1
    at, count = np.uint64(0), np.uint64(0)  # unsigned, to spare the test for a negative index
    one, end = np.uint64(1), np.uint64(len(text))
    while at < end:
        for slot in range(slots):
            start, value = at, 0
            while _ZERO <= text[at] <= _NINE:
                value = 10 * value + (int(text[at]) - _ZERO)
                at += one
            if at == start or at - start > MAX_DIGITS:
                return -1
            if slot == slots - 1 and text[at] == _RETURN:
                at += one
            if text[at] != (_NEWLINE if slot == slots - 1 else _COMMA):
                return -1
            values[count] = value
            count += one
            at += one
    return np.int64(count)
