"""Splits a step into computing, exposed communication, hidden communication and free time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.profiles.capture import CallKind, Capture, CommCall, Floats, StepBreakdown
from trimtab.profiles.kernel_families import EXPERT_GROUP, KERNEL_GROUP, family_of, function_name

_GROUPS = {CallKind.EXPERT_EXCHANGE: EXPERT_GROUP, CallKind.COLLECTIVE: KERNEL_GROUP}


def mean_overlap(steps: Sequence[StepBreakdown]) -> StepBreakdown:
    return StepBreakdown(*np.mean(steps, axis=0).tolist())


def measure_overlap(capture: Capture) -> StepBreakdown:
    """The breakdown of the mean step, from the device's tasks."""
    compute, communication = np.column_stack([capture.kernels.start, capture.kernels.duration]), _spans(capture.calls)
    tasks = np.vstack([compute, communication])
    computing, busy = _covered(compute), _covered(tasks)
    exposed = busy - computing
    parts = (computing, exposed, _covered(communication) - exposed, idle_before(tasks).sum() - capture.unrecorded)
    return StepBreakdown(*(max(float(part), 0) / capture.step_count for part in parts))


def count_as_calls(capture: Capture, chosen: NDArray[np.bool_]) -> None:
    """Make calls of the `chosen` [kernels], which wait for other ranks, though profilers count them as computing."""
    if not chosen.any():
        return
    before, waiting = measure_overlap(capture), capture.kernels[chosen]
    names = {signature.name for signature in waiting.operators}
    families = {name: family_of(name) for name in names}
    kinds = {name: family.kind if family else CallKind.COLLECTIVE for name, family in families.items()}
    operations = {name: function_name(name) for name in names}
    calls = [
        CommCall(start, elapsed, operations[name], operations[name], kinds[name], _GROUPS[kinds[name]], numbered=False)
        for name, start, elapsed in zip(waiting.names(), waiting.start.tolist(), waiting.duration.tolist(), strict=True)
    ]
    capture.kernels = capture.kernels[~chosen]
    replace_calls(capture, capture.calls + calls, before)


def replace_calls(capture: Capture, calls: list[CommCall], before: StepBreakdown) -> None:
    """Set the calls, and move the breakdown, which may be the profiler's own, as far as the measured one moves."""
    capture.calls = sorted(calls, key=lambda call: call.start)
    moved = np.add(capture.overlap, np.subtract(measure_overlap(capture), before))
    capture.overlap = StepBreakdown(*moved.clip(0).tolist())


def device_tasks(capture: Capture) -> Floats:
    """[tasks, 2]: start and duration of all kernels and calls, in order of start."""
    tasks = np.vstack([np.column_stack([capture.kernels.start, capture.kernels.duration]), _spans(capture.calls)])
    return tasks[np.argsort(tasks[:, 0], kind="stable")]


def idle_before(tasks: Floats) -> Floats:
    """For [tasks, 2] of start and duration: how long nothing had run when each started, in order of start."""
    start, duration = tasks[np.argsort(tasks[:, 0], kind="stable")].T
    start = start - start[:1]  # near zero, a float is exact to well under a nanosecond
    return np.concatenate([start[:1], (start[1:] - np.maximum.accumulate(start + duration)[:-1]).clip(0)])


def _covered(tasks: Floats) -> float:
    if not len(tasks):
        return 0.0
    return float((tasks[:, 0] - tasks[:, 0].min() + tasks[:, 1]).max() - idle_before(tasks).sum())


def _spans(calls: Sequence[CommCall]) -> Floats:
    return np.array([call[:2] for call in calls]).reshape(-1, 2)
