"""What a profile cannot show, and the setting that would."""

from collections.abc import Callable, Collection, Iterator, Mapping

from trimtab.profiles import thresholds
from trimtab.profiles.capture import Capture, Platform
from trimtab.profiles.detectors.kernel_times import KernelComparison, routed_work
from trimtab.profiles.detectors.lateness import unexplained_time
from trimtab.profiles.detectors.links import MeasuredLink
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.kernel_families import family_of
from trimtab.profiles.wording import duration, name_ranks

_LEVEL1 = "profile with profiler_level=ProfilerLevel.Level1"

_GAPS: tuple[tuple[Callable[[Capture], object], str], ...] = (
    (
        lambda capture: not capture.overlap.computing,
        "Computing and idle time of {}: keep step_trace_time.csv or kernel_details.csv.",
    ),
    (
        lambda capture: not len(capture.kernels),
        "Kernel times of {}: keep kernel_details.csv or the profiler's database.",
    ),
    (
        lambda capture: len(capture.kernels) and not capture.kernels.has_shapes and _is_ascend(capture),
        f"Whether the kernels of {{}} have equal shapes: {_LEVEL1} and record_shapes=True.",
    ),
    (
        lambda capture: not capture.transfers and _is_ascend(capture),
        f"The links of {{}}: {_LEVEL1}, and keep communication_matrix.json or analysis.db.",
    ),
    (
        lambda capture: len(capture.kernels) and not capture.kernels.has_shapes and not _is_ascend(capture),
        "Whether the kernels of {} have equal shapes: profile with the CPU activity and record_shapes=True.",
    ),
    (
        lambda capture: not _is_ascend(capture),
        "Links and clocks of {}: Kineto records neither.",
    ),
    (
        lambda capture: not capture.read_timeline,
        "Launch times and the AI Core clock of {}: keep trace_view.json or the profiler's database.",
    ),
    (
        lambda capture: any(map(_is_fused, {call.operation for call in capture.calls})),
        "The work inside fused kernels on {}, such as DispatchFFNCombine or MatmulAllReduce: it cannot be told from "
        "their waiting, and counts as communication; profile with that fusion turned off.",
    ),
    (
        lambda capture: not capture.steps,
        "Time per step on {}: the whole capture counts as one step; give the profiler a schedule and call step().",
    ),
)


def _is_ascend(capture: Capture) -> bool:
    return capture.platform is Platform.ASCEND


def _is_fused(operation: str) -> bool:
    return bool((family := family_of(operation)) and family.fused)


def shows_enough(job: ProfiledJob) -> bool:
    """Whether a slow rank would have shown: most ranks were compared, and no other can be keeping them waiting."""
    absent = job.absent_ranks()
    if len(job.captures) < max(2, len(absent)) or not job.step_time:
        return False
    if absent and not any(group.calls for group in job.groups):
        return False
    return not _unseen_wait(job)


def find_not_judged(
    job: ProfiledJob,
    times: Mapping[int, Mapping[str, KernelComparison]],
    links: list[MeasuredLink],
    uneven: Collection[str],
) -> Iterator[str]:
    yield from _absent_ranks(job)
    if len(job.captures) == 1:
        yield "How this rank compares with others: profile at least two, and better all."
    else:
        if alone := [rank for rank in job.captures if not job.peers(rank)]:
            yield f"Host speed of {name_ranks(alone)}: profile a second rank of the same pipeline stage."
        met = {rank for group in job.groups if group.calls and len(group.ranks) > 1 for rank in group.ranks}
        if strangers := job.captures.keys() - met:
            ascend = f"{_LEVEL1}, and keep communication.json or analysis.db"
            fix = ascend if job.platform is Platform.ASCEND else "profile all ranks at once"
            yield f"Who waits for {name_ranks(strangers)}: no call is shared with another profiled rank; {fix}."
        yield from _uncompared_kernels(job, times, uneven)
    for lacks, message in _GAPS:
        if ranks := [rank for rank, capture in job.captures.items() if lacks(capture)]:
            yield message.format(name_ranks(ranks))
    if lone := [link.source for link in links if not link.compared]:
        yield f"Some links of {name_ranks(lone)}: no other link carried like traffic, or its receiver is absent."
    if doubtful := [link.source for link in links if link.mostly_waits and not link.is_slow]:
        yield f"Some RDMA links of {name_ranks(doubtful)}: much of their time is waiting for the receiver."
    if brief := [link.source for link in links if link.looks_slow and not link.is_slow]:
        yield f"Some links of {name_ranks(brief)}: slow, but in too few operations to be sure; profile more steps."


def _uncompared_kernels(
    job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]], uneven: Collection[str]
) -> Iterator[str]:
    shares = {}
    for rank, capture in job.captures.items():
        kernels = capture.kernels
        if total := kernels.duration[~routed_work(kernels)].sum():
            in_turn = kernels.duration[kernels.named(uneven.__contains__)].sum()  # compared call by call
            compared = sum(one.compared for name, one in times[rank].items() if name not in uneven)
            shares[rank] = 1 - (compared * capture.step_count + in_turn) / total
    if ranks := [rank for rank, share in shares.items() if share > thresholds.UNCOMPARED_KERNEL_SHARE]:
        yield (
            f"Up to {max(shares.values()):.0%} of the kernel time of {name_ranks(ranks)}: no other rank lists kernels "
            "of those types and shapes; profile a second rank with the same work."
        )


def _absent_ranks(job: ProfiledJob) -> Iterator[str]:
    if absent := job.absent_ranks():
        beyond = "" if job.world_size else ", and of any further ones, since the job's size is not recorded"
        yield f"The chips and hosts of {name_ranks(absent)}{beyond}: no profile is here; profile every rank."
    if unseen := _unseen_wait(job):
        time, name = unseen
        other_way = ", or at Level1 with the whole timeline" if job.platform is Platform.ASCEND else ""
        yield (
            f"Whether an unprofiled rank is late: even the last profiled one spends {duration(time)} a step in "
            f"calls, the most in {name}. Profile every rank{other_way}."
        )


def _unseen_wait(job: ProfiledJob) -> tuple[float, str] | None:
    """How long a rank may wait unseen for unprofiled ones in a step, and the likeliest group; None if not long."""
    times: dict[int, list[tuple[float, str]]] = {rank: [] for rank in job.captures}
    for group in job.groups:
        if not any(_shows_notify_waits(job, rank) for rank in group.ranks):
            time = max(unexplained_time(job, group), 0), group.name
            for rank in group.ranks:
                times[rank].append(time)
    worst = max(((sum(time for time, _ in own), max(own)[1]) for own in times.values() if own), default=(0, ""))
    share = thresholds.ABSENT_RANK_CALL_SHARE if job.absent_ranks() else thresholds.UNEXPLAINED_CALL_SHARE
    return worst if worst[0] > share * job.step_time else None


def _shows_notify_waits(job: ProfiledJob, rank: int) -> bool:
    damaged = rank in job.timelines and job.timelines[rank].warnings
    return job.captures[rank].has_notify_waits and not damaged
