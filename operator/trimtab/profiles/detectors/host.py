"""Devices that stand idle, and whether the host is why."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.capture import Capture, Floats, RankTimeline
from trimtab.profiles.detectors.fault import Fault, from_idle_time
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.overlap import device_tasks, idle_before
from trimtab.profiles.replay import Fix
from trimtab.profiles.wording import duration

_HOST_ADVICE = (
    "Look at that host: other processes on its cores, CPU affinity and frequency, data loading, Python's garbage "
    "collection, and calls that wait for the device, such as .item()."
)


def unlaunched_idle(timeline: RankTimeline, start: Floats, idle: Floats) -> Floats:
    """The part of the idle time before each task in which it had not been launched yet; NaN where unknown."""
    return np.clip(idle - (start - timeline.launch_times(start)) + thresholds.HOST_CLOCK_ERROR, 0, idle)


def find_idle_ranks(job: ProfiledJob) -> Iterator[Fault]:
    excess = job.excess({rank: own.overlap.free for rank, own in job.captures.items() if own.overlap.computing})
    lead = job.excess({rank: -job.wait(rank) for rank in job.captures})
    for rank in sorted(excess, key=lambda rank: -excess[rank]):
        # Without step marks, a capture that merely ran longer has more free time too.
        beyond_noise = excess[rank] - _left_by_lost_tasks(job.captures[rank]) > job.noise[rank]
        if beyond_noise and (job.captures[rank].steps or lead[rank] > excess[rank] / 2):
            typical = min((peer for peer in job.peers(rank) if peer in excess), key=lambda peer: abs(excess[peer]))
            yield _idle_rank(job, rank, typical, excess[rank])


def _left_by_lost_tasks(capture: Capture) -> float:
    """The most idle time in a step that may only be where tasks are missing from the profile."""
    if not capture.lost_tasks:
        return 0
    return float(np.sort(idle_before(device_tasks(capture)))[-capture.lost_tasks :].sum()) / capture.step_count


def _idle_rank(job: ProfiledJob, rank: int, peer: int, excess: float) -> Fault:
    free, fix = job.captures[rank].overlap.free, Fix([from_idle_time(job, rank, excess)])
    evidence = [f"Its device is idle for {duration(free)} a step, its peers' for {duration(free - excess)}."]
    own = _late_launch_time(job, rank)
    usual = None if own is None else _late_launch_time(job, peer)
    if own is None:
        evidence.append("Its launch times were not read, so the host is inferred from the idle time alone.")
    else:
        against = "" if usual is None else f", against {duration(usual)} on rank {peer}"
        evidence.append(f"For {duration(own)} of that, the next task had not been launched{against}.")
        if own - (usual or 0) < excess / 3:
            cause = f"The device of rank {rank} stands idle although its host launches in time."
            advice = "Open its timeline at the gaps: look for copies, event waits and other processes on the device."
            return Fault(FindingKind.LATE_RANK, [rank], excess, cause, evidence, advice, fix)
    cause = f"The host of rank {rank} launches kernels late, and its device waits for them."
    return Fault(FindingKind.HOST_BOUND, [rank], excess, cause, evidence, _HOST_ADVICE, fix)


def find_idle_job(job: ProfiledJob) -> Iterator[Fault]:
    """Find a job whose hosts are all too slow, so that no rank stands out."""
    shares = [(own.overlap.free / own.overlap.step, rank) for rank, own in job.captures.items() if own.overlap.step]
    share, rank = min(shares, default=(0, 0))
    late = _late_launch_time(job, rank) if share > thresholds.IDLE_JOB_SHARE else None
    if late and late > thresholds.IDLE_JOB_SHARE * job.captures[rank].overlap.step:
        yield Fault(
            FindingKind.HOST_BOUND,
            list(job.captures),
            late,
            "Every profiled device spends most of its time waiting for its host to launch kernels.",
            [f"Even rank {rank} is idle {share:.0%} of the time; for {duration(late)} a step, nothing was launched."],
            "Launch fewer and larger kernels: graph mode, fused operators or a larger batch. Profiling with stacks "
            "slows the host too, and a server without requests looks the same.",
            Fix([from_idle_time(job, one, late) for one in job.captures]),
            job_wide=True,
        )


def _late_launch_time(job: ProfiledJob, rank: int) -> float | None:
    """How long the device waits for launches in a step; None if the timeline does not cover most idle time."""
    capture = job.captures[rank]
    if not len(capture.kernels):
        return None
    tasks = device_tasks(capture)
    idle = idle_before(tasks)
    late = unlaunched_idle(job.timeline(rank), tasks[:, 0], idle)
    known = float(idle[np.isfinite(late)].sum())
    if known <= 0.7 * idle.sum():
        return None
    return min(float(np.nansum(late)) / capture.step_count, capture.overlap.free)
