"""Leaves a capture of any format with its whole steps only, and with communication apart from computation."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.profiles import thresholds
from trimtab.profiles.capture import Capture, Floats, Indexes, KernelList, RankTimeline
from trimtab.profiles.kernel_families import family_of
from trimtab.profiles.overlap import count_as_calls, device_tasks, mean_overlap, measure_overlap

_ROUNDING = 1.0  # microseconds by which the files of one capture disagree


def clean(capture: Capture) -> None:
    _drop_mistimed_tasks(capture)
    _keep_whole_steps(capture)
    capture.calls.sort(key=lambda call: call.start)
    _set_breakdown(capture)
    count_as_calls(capture, capture.kernels.named(family_of))
    if not capture.overlap.step and not capture.transfers:
        reasons = " ".join(warning.removeprefix("Left out: ") for warning in capture.warnings[:2])
        raise InputError(reasons or f"{capture.path} holds no device activity; profile with the NPU or CUDA activity.")


def _drop_mistimed_tasks(capture: Capture) -> None:
    """A profiler that misses one end of a task writes zero for it, or whatever was in memory."""
    start, duration = device_tasks(capture).T
    if len(timed := start[start > 0]) >= thresholds.MIN_TIMED_TASKS:
        first, last = np.quantile(timed, [0.1, 0.9], method="nearest")
        reach = max(10 * (last - first), thresholds.LONGEST_PAUSE)
        near = timed[(timed > first - reach) & (timed < last + reach)]
        span = max(near[-1] - near[0], float(np.quantile(duration, 0.9)))
        earliest = near[0] if near[0] > span else 0  # some traces count from their first task
        outlasted = near[-min(thresholds.MIN_TIMED_TASKS, len(near))]

        def is_possible(start: Floats, duration: Floats) -> NDArray[np.bool_]:
            latest_end = np.where(start < outlasted, near[-1] + span, last + reach)
            return np.asarray((start >= earliest) & (start + duration <= latest_end))

        kernels, calls = capture.kernels, np.array([call[:2] for call in capture.calls]).reshape(-1, 2)
        capture.kernels = kernels[is_possible(kernels.start, kernels.duration)]
        capture.calls = [call for call, kept in zip(capture.calls, is_possible(*calls.T), strict=True) if kept]
        capture.lost_tasks += len(start) - len(capture.kernels) - len(capture.calls)
    if capture.lost_tasks:
        capture.warnings.append(
            f"Left out: {capture.lost_tasks:,} of the events in {capture.path}, whose times are zero or impossible."
        )


def _keep_whole_steps(capture: Capture) -> None:
    """The device lags the host, so a task belongs to the step that launched it, unless its start fits better."""
    marks, launches = capture.marks, RankTimeline(capture.launches)
    capture.marks, capture.launches = {}, {}
    start = device_tasks(capture)[:, 0]
    if not marks or not len(start):
        return
    names = sorted(marks, key=marks.__getitem__)
    begin, end = np.array([marks[name] for name in names]).T
    launched = launches.launch_times(start)
    choices = (_whole_step_of(times, begin, end[-1]) for times in (np.where(launched > 0, launched, start), start))
    step = max(choices, key=lambda step: (np.count_nonzero(step >= 0), -len(np.unique(step))))
    if not len(inside := np.flatnonzero(step >= 0)):
        capture.steps = frozenset(names)
        return
    whole = np.unique(step[inside])
    capture.steps = frozenset(names[at] for at in whole)
    for at, following in pairwise(whole):
        if names[at].isdecimal() and names[following] != str(int(names[at]) + 1):
            capture.unrecorded += max(begin[following] - end[at], 0)
    first = start[inside[0]] - _ROUNDING if inside[0] else -np.inf
    last = start[inside[-1]] + _ROUNDING if inside[-1] < len(start) - 1 else np.inf
    capture.kernels = capture.kernels[(capture.kernels.start >= first) & (capture.kernels.start <= last)]
    capture.calls = [call for call in capture.calls if first <= call.start <= last]


def _whole_step_of(times: Floats, begin: Floats, end: float) -> Indexes:
    """Each task's step; -1 outside the marks, and in a step that is all but empty or was cut off."""
    step = np.where(times <= end, np.searchsorted(begin - _ROUNDING, times, side="right") - 1, -1)
    counts = np.bincount(step[step >= 0], minlength=len(begin))
    whole = counts > thresholds.EMPTY_STEP_SHARE * counts.max()
    if len(places := np.flatnonzero(whole)) > 1:
        whole[places[-1]] = counts[places[-1]] >= thresholds.PARTIAL_STEP_SHARE * counts[places[:-1]].min()
    return np.where((step >= 0) & whole[step], step, -1)


def _set_breakdown(capture: Capture) -> None:
    """Take the profiler's own, for the steps that were kept, if there is one that no mistimed task has entered."""
    measured = measure_overlap(capture)
    rows = [(step, parts) for step, parts in capture.reported if parts.computing or parts.exposed]
    rows = [(step, parts) for step, parts in rows if step in capture.steps] or rows
    if not rows or capture.lost_tasks:
        capture.overlap = measured
        return
    capture.overlap = mean_overlap([parts for _, parts in rows])
    capture.steps = frozenset(step for step, _ in rows if step) or capture.steps
    if len(capture.kernels) and measured.computing < thresholds.LISTED_KERNEL_SHARE * capture.overlap.computing:
        capture.kernels = KernelList.of([])
        capture.warnings.append(
            f"Left out: the kernels of {capture.path}, which add up to only "
            f"{measured.computing / capture.overlap.computing:.0%} of its computing time; "
            "copy or export the capture again."
        )
