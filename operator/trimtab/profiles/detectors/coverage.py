"""What a profile cannot show, and the setting that would."""

from collections.abc import Callable, Iterator, Mapping

from trimtab.profiles import thresholds
from trimtab.profiles.capture import Capture
from trimtab.profiles.detectors.kernel_times import KernelComparison, routed_work
from trimtab.profiles.detectors.lateness import unexplained_time
from trimtab.profiles.detectors.links import MeasuredLink
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.names import is_fused_expert_layer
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
        lambda capture: len(capture.kernels) and not capture.kernels.has_shapes and not capture.from_kineto,
        f"Whether the kernels of {{}} have equal shapes: {_LEVEL1} and record_shapes=True.",
    ),
    (
        lambda capture: not capture.transfers and not capture.from_kineto,
        f"The links of {{}}: {_LEVEL1}, and keep communication_matrix.json or analysis.db.",
    ),
    (
        lambda capture: capture.from_kineto,
        "Links, clocks and kernel shapes of {}, and who among unprofiled ranks is late: Kineto records none of these.",
    ),
    (
        lambda capture: not capture.read_timeline,
        "Launch times and the AI Core clock of {}: keep trace_view.json or the profiler's database.",
    ),
    (
        lambda capture: any(map(is_fused_expert_layer, {call.operation for call in capture.calls})),
        "Expert load on {}: DispatchFFNCombine mixes waiting with work; profile with that fusion turned off.",
    ),
    (
        lambda capture: not capture.steps,
        "Time per step on {}: the whole capture counts as one step; give the profiler a schedule and call step().",
    ),
)


def find_not_judged(
    job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]], links: list[MeasuredLink]
) -> Iterator[str]:
    yield from _absent_ranks(job)
    if len(job.captures) == 1:
        yield "How this rank compares with others: profile at least two, and better all."
    else:
        if alone := [rank for rank in job.captures if not job.peers(rank)]:
            yield f"Host speed of {name_ranks(alone)}: profile a second rank of the same pipeline stage."
        met = {rank for group in job.groups if group.calls and len(group.ranks) > 1 for rank in group.ranks}
        if strangers := job.captures.keys() - met:
            yield (
                f"Who waits for {name_ranks(strangers)}: no call is shared with another profiled rank; {_LEVEL1}, "
                "and keep communication.json or analysis.db."
            )
        yield from _uncompared_kernels(job, times)
    for lacks, message in _GAPS:
        if ranks := [rank for rank, capture in job.captures.items() if lacks(capture)]:
            yield message.format(name_ranks(ranks))
    if lone := [link.source for link in links if not link.compared]:
        yield f"Some links of {name_ranks(lone)}: no other link carried like traffic, or its receiver is absent."
    if doubtful := [link.source for link in links if link.mostly_waits and not link.is_slow]:
        yield f"Some RDMA links of {name_ranks(doubtful)}: much of their time is waiting for the receiver."
    if brief := [link.source for link in links if link.looks_slow and not link.is_slow]:
        yield f"Some links of {name_ranks(brief)}: slow, but in too few operations to be sure; profile more steps."


def _uncompared_kernels(job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]]) -> Iterator[str]:
    shares = {}
    for rank, capture in job.captures.items():
        if total := capture.kernels.duration[~routed_work(capture.kernels)].sum() / capture.step_count:
            shares[rank] = 1 - sum(one.compared for one in times[rank].values()) / total
    if ranks := [rank for rank, share in shares.items() if share > thresholds.UNCOMPARED_KERNEL_SHARE]:
        yield (
            f"Up to {max(shares.values()):.0%} of the kernel time of {name_ranks(ranks)}: no other rank lists kernels "
            "of those types and shapes; profile a second rank with the same work."
        )


def _absent_ranks(job: ProfiledJob) -> Iterator[str]:
    if absent := job.absent_ranks():
        yield f"The chips and hosts of {name_ranks(absent)}: no profile is here; profile every rank."
    unseen = [
        (unexplained_time(job, group), group.name)
        for group in job.groups
        if not any(_shows_notify_waits(job, rank) for rank in group.ranks)
    ]
    time, name = max(unseen, default=(0, ""))
    if time > thresholds.UNEXPLAINED_CALL_SHARE * job.step_time:
        yield (
            f"Whether an unprofiled rank is late: even the last profiled one spends {duration(time)} a step in "
            f"calls of {name}. Profile every rank, or at Level1 with the whole timeline."
        )


def _shows_notify_waits(job: ProfiledJob, rank: int) -> bool:
    damaged = rank in job.timelines and job.timelines[rank].warnings
    return job.captures[rank].has_notify_waits and not damaged
