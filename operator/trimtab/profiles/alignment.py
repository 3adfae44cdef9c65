"""Lines up the calls of ranks whose clocks differ and whose captures begin at different calls.

All of it rests on one fact: the members of a call end together.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trimtab.profiles import thresholds
from trimtab.profiles.capture import Floats, Indexes

COMPARED_CALLS = 48
_INTERVAL_TOLERANCE = 3.0  # microseconds


def same_calls(ends: Floats, reference: Floats) -> tuple[Indexes, Indexes]:
    """The places of the same calls in `ends` and in `reference`, which is no shorter; those may lie beyond its ends."""
    shift = _shift_between(ends, reference)
    if len(ends) < len(reference):  # one may be missing from the middle
        middle = len(ends) // 2
        offsets = (
            reference[np.clip(middle + shift, 0, len(reference) - 1)] - ends[middle],
            reference[0] - ends[0],
            reference[-1] - ends[-1],
        )
        own, theirs = pair_ends(ends, reference, offsets, thresholds.SAME_END_TIME)
        if len(own) > 0.9 * len(ends):
            return own, theirs
    return np.arange(len(ends)), np.arange(len(ends)) + shift


def _shift_between(ends: Floats, reference: Floats) -> int:
    """The place in `reference`, which is no shorter, of the first of `ends`: where the intervals between them agree."""
    length = min(COMPARED_CALLS, len(ends) // 2)
    if length < 3:
        return 0
    first = (len(ends) - length) // 2
    offsets = sliding_window_view(reference, length) - ends[first : first + length]
    misfit = abs(np.diff(offsets)).mean(axis=1)
    if len(ends) == len(reference) and misfit[first] <= 3 * misfit.min() + _INTERVAL_TOLERANCE:
        return 0
    fitting = np.flatnonzero(misfit <= 1.5 * misfit.min() + _INTERVAL_TOLERANCE)
    return int(fitting[abs(offsets[fitting, 0]).argmin()]) - first


def pair_ends(ends: Floats, others: Floats, offsets: Iterable[float], tolerance: float) -> tuple[Indexes, Indexes]:
    """The places of the ends that coincide, under the first of the clock offsets that pairs the most."""

    def paired(offset: float) -> tuple[Indexes, Indexes]:
        partner, back = _nearest(others, ends + offset), _nearest(ends + offset, others)
        mutual = back[partner] == np.arange(len(ends))
        own = np.flatnonzero(mutual & (abs(others[partner] - ends - offset) <= tolerance))
        return own, partner[own]

    return max(map(paired, offsets), key=lambda places: len(places[0]))


def _nearest(values: Floats, wanted: Floats) -> Indexes:
    order = np.argsort(values, kind="stable")
    return order[np.searchsorted((values[order][1:] + values[order][:-1]) / 2, wanted)]


def sets_ending_together(ends: Floats) -> list[list[int]]:
    """The rows of `ends` [ranks, calls], in sets whose intervals between ends agree."""
    intervals = np.diff(ends[:, :COMPARED_CALLS])
    sets, left = [], np.arange(len(ends))
    while len(left):
        together = abs(intervals[left] - intervals[left[0]]).mean(axis=1) <= thresholds.END_JITTER
        sets.append(left[together].tolist())
        left = left[~together]
    return sets
