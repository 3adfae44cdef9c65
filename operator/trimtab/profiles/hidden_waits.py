"""Finds waiting that a profile shows as something else: as a kernel of unknown name, or as idle time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trimtab.profiles import thresholds
from trimtab.profiles.alignment import COMPARED_CALLS, same_calls
from trimtab.profiles.capture import Capture, Floats, KernelList
from trimtab.profiles.groups import CommGroup
from trimtab.profiles.overlap import device_tasks, idle_before, measure_overlap, replace_calls

_ROUNDING = 1.0  # microseconds
_TRIED_WAITERS = 2


def waiting_kernels(captures: Sequence[Capture]) -> Iterator[str]:
    """The names of the kernels that end together on these peers, and so are longest where they began first."""
    by_name: dict[str, list[KernelList]] = defaultdict(list)
    for capture in captures:
        for name, kernels in capture.kernels.by_name().items():
            by_name[name].append(kernels)
    for name, lists in by_name.items():
        if len(lists) > 1 and any(_is_wait(*_side_by_side(some)) for some in (lists, *_likely_pairs(lists))):
            yield name


def _likely_pairs(lists: list[KernelList]) -> Iterator[list[KernelList]]:
    """The ranks on which the kernel is longest, each with every rank that it may have waited for.

    All ranks together do not show a wait if one lacks a call, or is the only profiled member of its group.
    """
    timed = [(float(own.duration.mean()), own) for own in lists if len(own) >= thresholds.MIN_ALIGNED_CALLS / 2]
    for longest, waiter in sorted(timed, key=lambda one: -one[0])[:_TRIED_WAITERS]:
        limit = min(longest - thresholds.MIN_HIDDEN_WAIT, longest / thresholds.SLOW_SHAPE_RATIO)
        yield from ([waiter, own] for time, own in timed if time < limit)


def _side_by_side(lists: list[KernelList]) -> tuple[Floats, Floats]:
    """Start and end [ranks, calls] of some calls from the middle of those that all ranks recorded."""
    fullest = max(lists, key=len)
    places = np.tile(np.arange(len(fullest)), (len(lists), 1))
    for row, own in zip(places, lists, strict=True):
        if len(own) < len(fullest):
            at, theirs = same_calls(own.end, fullest.end)
            inside = (theirs >= 0) & (theirs < len(fullest))
            row[:] = -1
            row[theirs[inside]] = at[inside]
    places = places[:, (places >= 0).all(axis=0)]
    first = max(places.shape[1] - COMPARED_CALLS, 0) // 2
    chosen = [own[row[first : first + COMPARED_CALLS]] for row, own in zip(places, lists, strict=True)]
    return np.array([own.start for own in chosen]), np.array([own.end for own in chosen])


def _is_wait(start: Floats, end: Floats) -> bool:
    """Where clocks differ, the intervals between calls stand in for their times."""
    duration = end - start
    if not duration.size or np.ptp(duration, axis=0).mean() < thresholds.MIN_HIDDEN_WAIT:
        return False
    calls = start.shape[1]
    few, many = thresholds.WAIT_START_RATIOS
    if _ends_are_tied(start, end, duration, many):
        return True
    ratio = many if calls >= thresholds.MIN_ALIGNED_CALLS else few
    return calls >= thresholds.MIN_ALIGNED_CALLS / 2 and _ends_are_tied(np.diff(start), np.diff(end), duration, ratio)


def _ends_are_tied(start: Floats, end: Floats, duration: Floats, ratio: float) -> bool:
    """Whether every rank ends with some other, and one such pair starts `ratio` times further apart."""
    waits = False
    for row in range(len(end)):
        ends_apart, starts_apart, longer = (abs(times - times[row]).mean(axis=1) for times in (end, start, duration))
        together = ends_apart <= thresholds.END_JITTER
        if np.count_nonzero(together) < 2:
            return False
        staggered = starts_apart > ratio * ends_apart + _ROUNDING
        waits |= bool((together & staggered & (longer >= thresholds.MIN_HIDDEN_WAIT)).any())
    return waits


def count_idle_as_waiting(captures: Mapping[int, Capture], groups: Sequence[CommGroup]) -> bool:
    """Start each call when its rank was ready for it, if the profile starts calls only once all members are.

    That is so where hosts wait for each other before they launch. Returns whether it was so here.
    """
    groups = [one for one in groups if one.calls and all(len(captures[rank].kernels) for rank in one.ranks)]
    gaps = {}
    for rank in {rank for group in groups for rank in group.ranks}:
        tasks = device_tasks(captures[rank])
        gaps[rank] = tasks[:, 0], idle_before(tasks)
    early = []
    for group in groups:
        rows = zip(group.ranks, group.start, strict=True)
        idle = np.array([gaps[rank][1][np.searchsorted(gaps[rank][0], start)] for rank, start in rows])
        early.append(idle - idle.min(axis=0))
    if sum(group.wait.sum() for group in groups) >= thresholds.SHOWN_WAIT_SHARE * sum(one.sum() for one in early):
        return False
    by_start: dict[int, dict[float, float]] = defaultdict(dict)
    for group, times in zip(groups, early, strict=True):
        for rank, start, time in zip(group.ranks, group.start.tolist(), times.tolist(), strict=True):
            by_start[rank].update(zip(start, time, strict=True))
    for rank, ready in by_start.items():
        calls = []
        for call in captures[rank].calls:
            time = ready.pop(call.start, 0)  # of a send and a receive that start together, only one waits
            calls.append(call._replace(start=call.start - time, elapsed=call.elapsed + time))
        replace_calls(captures[rank], calls, measure_overlap(captures[rank]))
    return True
