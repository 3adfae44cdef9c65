"""Splits a step into computing, exposed communication, hidden communication and free time."""

from collections.abc import Sequence

import numpy as np

from trimtab.profiles.capture import CallKind, Capture, CommCall, Floats, StepBreakdown


def mean_overlap(steps: Sequence[StepBreakdown]) -> StepBreakdown:
    return StepBreakdown(*np.mean(steps, axis=0).tolist())


def measure_overlap(capture: Capture) -> StepBreakdown:
    """From the device's tasks, by the profiler's own rules: so dispatch and combine count as computing."""
    exchanges = _spans([call for call in capture.calls if call.kind is CallKind.EXPERT_EXCHANGE])
    compute = np.vstack([np.column_stack([capture.kernels.start, capture.kernels.duration]), exchanges])
    communication = _spans([call for call in capture.calls if call.kind is not CallKind.EXPERT_EXCHANGE])
    tasks = np.vstack([compute, communication])
    computing, busy = _covered(compute), _covered(tasks)
    exposed = busy - computing
    parts = (computing, exposed, _covered(communication) - exposed, idle_before(tasks).sum())
    return StepBreakdown(*(max(float(part), 0) / capture.step_count for part in parts))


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
