"""What each check of the method returns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles.capture import Floats
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.overlap import device_tasks, idle_before
from trimtab.profiles.replay import Fix, Saving


@dataclass
class Fault:
    """A finding in the making: later checks add to its evidence."""

    kind: FindingKind
    ranks: list[int]
    lost: float
    """Microseconds a step, on those ranks."""
    cause: str
    evidence: list[str]
    advice: str
    fix: Fix = field(default_factory=Fix)
    job_wide: bool = False
    """Whether the ranks share it, so that none of them is to blame."""
    slowdown: float | None = None
    """For a slow chip: its kernels' time over its peers'."""
    gain: float | None = None
    """Microseconds by which the job's step would be shorter without this fault alone."""


def from_kernels(job: ProfiledJob, rank: int, time: float, weights: Floats | NDArray[np.bool_] | float = 1) -> Saving:
    """`time` a step, taken out of the rank's kernels in proportion to their durations times `weights` [kernels]."""
    kernels = job.captures[rank].kernels
    if not len(kernels):  # all that is known of them is that they lie between the calls
        return from_idle_time(job, rank, time)
    return _spread(job, rank, time, kernels.start + kernels.duration / 2, kernels.duration * weights)


def from_idle_time(job: ProfiledJob, rank: int, time: float) -> Saving:
    """`time` a step, taken out of the gaps between the rank's tasks in proportion to their lengths."""
    tasks = device_tasks(job.captures[rank])
    idle = idle_before(tasks)
    return _spread(job, rank, time, tasks[:, 0] - idle / 2, idle)


def _spread(job: ProfiledJob, rank: int, time: float, middle: Floats, weights: Floats) -> Saving:
    return Saving(rank, middle, weights * (time * job.captures[rank].step_count / (weights.sum() or 1)))
