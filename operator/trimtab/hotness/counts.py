"""What every reader does with its numbers: checks that they are counts, of all ranks, and enough to plan for."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import MAX_DEVICES
from trimtab.common.errors import InputError
from trimtab.hotness.limits import MAX_COUNT, check_model
from trimtab.hotness.model import Hotness

# Shares and averages are scaled up by powers of ten until a typical one is this large, so rounding costs nothing.
PRECISE_COUNT = 1000
# With fewer tokens for the mean expert, chance alone moves its count by over a tenth.
ENOUGH_TOKENS = 100


def checked_counts(values: NDArray[Any], source: object) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Whole numbers [windows, layers, experts], in the file's own integer type to save memory; and warnings."""
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(
            f"{source} holds an array of shape {values.shape}; save [layers, experts] or [windows, layers, experts]."
        )
    counts = values if values.ndim == 3 else values[None]
    check_model(counts.shape[1], counts.shape[2], source)
    if not (counts.min() >= 0 and float(counts.max()) <= MAX_COUNT):
        place = np.unravel_index(counts.argmax() if counts.min() >= 0 else counts.argmin(), counts.shape)
        window = f"window {place[0]}, " if values.ndim == 3 else ""
        raise InputError(
            f"{source}: {window}layer {place[1]}, expert {place[2]} has the count {counts[place]}; "
            "a count is a number from 0 to 2^53, so mend it or record again."
        )
    check_total(counts, source)
    if counts.dtype.kind != "f":
        return (counts.astype(np.int64) if counts.dtype.kind == "u" and counts.itemsize == 8 else counts), ()
    whole = counts.astype(np.int64)
    if np.array_equal(whole, counts):
        return whole, ()
    typical = max(float(counts.mean(dtype=np.float64)), 1e-30)
    scale = 10.0 ** max(0, int(np.ceil(np.log10(PRECISE_COUNT / typical))))
    np.rint(counts * np.float64(scale), out=whole, casting="unsafe")
    return whole, (f"{source} holds fractions, not token counts; they were multiplied by {scale:g} and rounded.",)


def require_traffic(hotness: Hotness, source: object) -> Hotness:
    """Refuses traffic that is too little to plan for, and warns of a small sample."""
    check_total(hotness.counts, source)
    per_expert = hotness.counts.sum(axis=(0, 2)).max(initial=0) / hotness.experts
    if per_expert == 0:
        raise InputError(f"{source}: every count is zero; record again while the engine is serving requests.")
    if per_expert < 1:
        raise InputError(f"{source} has too few tokens to plan for, not even one for each expert; record for longer.")
    if per_expert < ENOUGH_TOKENS:
        return hotness.warned(
            f"{source} has only {per_expert:.0f} tokens for the mean expert, so much of its skew may be chance; "
            "record for longer."
        )
    return hotness


def check_total(counts: NDArray[Any], source: object) -> None:
    """So that no later sum can overflow."""
    if counts.sum(dtype=np.float64) > 2.0**60:
        raise InputError(f"{source} counts over 2^60 tokens in all, which no recording does; check the file.")


def check_ranks(present: Collection[int], expected: int, source: object) -> None:
    if expected > MAX_DEVICES:
        raise InputError(f"{source} has over {MAX_DEVICES} ranks, which is the limit; check the file names.")
    if missing := [rank for rank in range(expected) if rank not in present]:
        raise InputError(
            f"{source}: {name_ranks(missing)} missing; gather the files of every rank, from all nodes of the instance."
        )


def name_ranks(ranks: list[int]) -> str:
    """Such as `ranks 2, 8-15 are`."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    names = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    listed = ", ".join(names[:8]) + (" and more" if len(names) > 8 else "")
    return f"rank {listed} is" if len(ranks) == 1 else f"ranks {listed} are"
