"""Reads `.npy` and `.npz` files without trusting their headers."""

import io
import math
import tokenize
import warnings
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.hotness.formats.archive import read_member
from trimtab.hotness.limits import check_claim

MAGIC = b"\x93NUMPY"
ARRAY_NAMES = ("counts", "logical_count")


def parse_npy(content: bytes, source: object) -> NDArray[Any]:
    stream = io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers written by Python 2
            old = np.lib.format.read_magic(stream) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
        if dtype.kind not in "iuf":
            raise InputError(f"{source} holds {dtype!s:.40} values; save the counts as an array of numbers.")
        check_claim(shape, dtype.itemsize, len(content) - stream.tell(), source)
        values = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
        return values.reshape(shape, order="F" if by_column else "C")
    except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise InputError(f"{source} has a damaged array header; copy or save it again.") from error


def read_npz(archive: zipfile.ZipFile, source: object) -> tuple[str, NDArray[Any]]:
    """The array of counts and its name. An archive's only array will do under any name."""
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError(f"{source} is an archive, but neither .npz nor .pt; unpack it and give the folder.")
    chosen = [name for name in ARRAY_NAMES if name in names] or names
    if chosen[0] not in ARRAY_NAMES and len(names) > 1:
        raise InputError(
            f"{source} has the arrays {', '.join(names)[:200]}, but none called counts; "
            "save the traffic as counts[windows, layers, experts]."
        )
    return chosen[0], parse_npy(read_member(archive, f"{chosen[0]}.npy"), source)
