"""The binary form of packed hotness and of the collector's answers: a JSON header and some integer arrays.

    the line `<kind> <version>`, then one zlib stream of:
    a line of JSON: {"header": ..., "shapes": [...]}
    for each array: its steps along the first axis, zigzag-coded in 8 bytes, stored as eight planes of one byte each

Neighbouring windows are alike, so most planes are runs of zeros, and the rest is close to the data's entropy.
A header may gain fields within one version, since collectors are upgraded later than the operator, or earlier.
"""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trimtab.api.base import Model
from trimtab.common.errors import InputError
from trimtab.common.reading import refuse_newer
from trimtab.hotness.limits import MAX_COUNT
from trimtab.hotness.model import Counts

MAX_HEADER_BYTES = 1 << 20
MAX_AXES = 4

Header = TypeVar("Header", bound=Model)


def encode(kind: bytes, header: Model, arrays: Sequence[NDArray[Any]], version: int = 1) -> bytes:
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    first = json.dumps({"header": header.dump(), "shapes": [array.shape for array in arrays]}, separators=(",", ":"))
    pieces = [b"%s %d\n" % (kind, version), deflater.compress(first.encode() + b"\n")]
    for array in arrays:
        steps = array.astype(np.int64)
        steps[1:] -= array[:-1]
        planes = ((steps << 1) ^ (steps >> 63)).astype("<i8", copy=False).ravel().view(np.uint8).reshape(-1, 8).T
        pieces += [deflater.compress(plane.tobytes()) for plane in planes]
    return b"".join([*pieces, deflater.flush()])


def decode(
    kind: bytes, content: bytes, header_type: type[Header], max_cells: int, source: object, newest: int = 1
) -> tuple[Header, list[Counts]]:
    """Unpacks no more than `max_cells` numbers, whatever the content claims or holds."""
    first, _, stream = content.partition(b"\n")
    if not first.startswith(kind + b" "):
        raise InputError(f"{source} is not {kind.decode()} data; check where it comes from.")
    try:
        refuse_newer({"formatVersion": int(first[len(kind) :][:20])}, newest, source)
        inflater = zlib.decompressobj()
        line, _, body = inflater.decompress(stream, MAX_HEADER_BYTES).partition(b"\n")
        document = json.loads(line)
        shapes = [_shape(shape) for shape in document["shapes"]]
        cells = sum(map(math.prod, shapes))
        if cells > max_cells:
            raise InputError(f"{source} unpacks to over {max_cells:,} numbers, which is the limit; use fewer windows.")
        body += inflater.decompress(inflater.unconsumed_tail, max(1, 8 * cells - len(body) + 1))
        if len(body) != 8 * cells or not inflater.eof:
            raise ValueError("wrong length")
        return header_type.from_stored(document["header"]), _arrays(body, shapes)
    except (zlib.error, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{source} is cut off or damaged; make or copy it again.") from error


def _shape(shape: Any) -> list[int]:
    if not 1 <= len(shape) <= MAX_AXES or not all(type(size) is int and 0 < size < 2**31 for size in shape):
        raise ValueError("not a shape")
    return list(shape)


def _arrays(body: bytes, shapes: list[list[int]]) -> list[Counts]:
    arrays, offset = [], 0
    for shape in shapes:
        planes = np.frombuffer(body, np.uint8, 8 * math.prod(shape), offset).reshape(8, -1)
        array = planes.T.copy().view("<i8").reshape(shape)
        array >>= 1  # in place throughout, as this may be large
        np.invert(array, out=array, where=(planes[0] & 1).view(bool).reshape(shape))
        np.cumsum(array, axis=0, out=array)
        if array.min() < 0 or array.max() > MAX_COUNT:
            raise ValueError("not counts")
        arrays.append(array)
        offset += planes.size
    return arrays
