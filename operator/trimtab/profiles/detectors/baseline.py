"""What got slower than in a good run. Unlike a comparison of peers, this finds what all ranks share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from statistics import mean, median_low
from typing import NamedTuple

from trimtab.api.analysis.spec import FindingKind, Part
from trimtab.common.wording import some
from trimtab.profiles import thresholds
from trimtab.profiles.capture import CallKind
from trimtab.profiles.detectors.advice import ADVICE
from trimtab.profiles.detectors.compute import costliest_kernels, is_slow_chip, slow_kernels
from trimtab.profiles.detectors.fault import Fault, from_idle_time, from_kernels
from trimtab.profiles.detectors.kernel_times import KernelComparison, compare_with_baseline
from trimtab.profiles.detectors.links import MeasuredLink, measure_links
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.kernel_families import function_name
from trimtab.profiles.replay import Fix
from trimtab.profiles.wording import duration, name_ranks, short

Times = dict[tuple[Part, str], float]
"""Microseconds a step, by part of the step and name."""


class TimeDifference(NamedTuple):
    part: Part
    name: str
    before: float
    after: float


def times_by_name(job: ProfiledJob, ranks: list[int]) -> Times:
    """Where the mean step of these ranks goes. Communication is without the waits for profiled ranks."""
    times: Times = defaultdict(float)
    for rank in ranks:
        capture = job.captures[rank]
        share = 1 / len(ranks) / capture.step_count
        for name, kernels in capture.kernels.by_name().items():
            times[Part.KERNEL, function_name(name)] += float(kernels.duration.sum()) * share
        times[Part.FREE, ""] += capture.overlap.free / len(ranks)
        times[Part.WAIT, ""] += job.wait(rank) / len(ranks)
    for group in job.groups:
        if members := len(set(ranks).intersection(group.ranks)):
            for operation, calls in group.by_operation().items():
                least = float(calls.elapsed.min(axis=0).sum()) / job.steps
                times[Part.COMMUNICATION, operation] += least * members / len(ranks)
    return times


def differences(before: Times, after: Times) -> list[TimeDifference]:
    """What grew most comes first."""
    rows = [TimeDifference(*key, before.get(key, 0), after.get(key, 0)) for key in before | after]
    return sorted((row for row in rows if row.before or row.after), key=lambda row: row.before - row.after)


def find_regressions(
    job: ProfiledJob, baseline: ProfiledJob, uneven: set[str], links: list[MeasuredLink], faults: list[Fault]
) -> list[Fault]:
    """What is slower than in `baseline`, beyond what the `faults` of single ranks explain."""
    times = compare_with_baseline(job, baseline, uneven)
    found = list(_slower_kernels(job, times, _losses(faults, FindingKind.SLOW_COMPUTE)))
    if job.has_step_marks and baseline.has_step_marks:  # or else the captures may be of any length
        on_links = sum(fault.lost for fault in faults if fault.fix.absent_waits or fault.fix.transfers)
        found += _more_work(job, baseline, times)
        found += _more_idle_time(job, baseline, _losses(faults, FindingKind.HOST_BOUND, FindingKind.LATE_RANK))
        found += _slower_communication(job, baseline, links, on_links)
    for fault in found:
        fault.job_wide = 2 * len(fault.ranks) > len(job.captures)
    return found


def _losses(faults: list[Fault], *kinds: FindingKind) -> Counter[int]:
    losses: Counter[int] = Counter()
    for fault in faults:
        losses.update(dict.fromkeys(fault.ranks, round(fault.lost) * (fault.kind in kinds)))
    return losses


def _slower_kernels(
    job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]], explained: Counter[int]
) -> Iterator[Fault]:
    slow, lost = {}, {}
    for rank, kernels in times.items():
        slow[rank] = dict(kernels) if is_slow_chip(kernels) else slow_kernels(job, rank, kernels)
        loss = sum(one.excess for one in slow[rank].values()) - explained[rank]
        if loss > thresholds.REGRESSION_STEP_SHARE * job.step_time:
            lost[rank] = loss
    if not lost:
        return
    typical = sorted(lost, key=lost.__getitem__)[len(lost) // 2]
    name, worst = max(slow[typical].items(), key=lambda item: item[1].excess)
    if is_slow_chip(times[typical]):
        share = sum(one.excess for one in slow[typical].values()) / sum(one.expected for one in slow[typical].values())
        cause = f"Most kernels take {share:.0%} longer on {name_ranks(lost)} than in the baseline."
    else:
        cause = f"{short(name)} takes {worst.slowdown - 1:.0%} longer on {name_ranks(lost)} than in the baseline."
    evidence = [f"On rank {typical}, against like kernels of the baseline: {costliest_kernels(slow[typical])}."]
    if not job.captures[typical].kernels.has_shapes:
        evidence.append("Shapes were not recorded, so they may instead have been given more work.")
    savings = [
        from_kernels(job, rank, time, job.captures[rank].kernels.named(slow[rank].__contains__))
        for rank, time in lost.items()
    ]
    advice = (
        f"Compare the two runs' {ADVICE[job.platform].software}, driver and library versions, and their power caps "
        "and clocks."
    )
    yield Fault(FindingKind.SLOW_COMPUTE, list(lost), lost[typical], cause, evidence, advice, Fix(savings))


def _more_work(
    job: ProfiledJob, baseline: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]]
) -> Iterator[Fault]:
    """Kernel time that grew though like kernels did not: there are more of them, or others, or larger ones."""
    grown: dict[int, float] = {}
    for stage, ranks in job.by_stage.items():
        now = [job.kernel_time(rank) - sum(one.excess for one in times[rank].values()) for rank in ranks]
        before = [baseline.kernel_time(rank) for rank in baseline.by_stage.get(stage, ())]
        if any(now) and any(before):
            growth = median_low(filter(None, now)) - median_low(filter(None, before))
            if growth > thresholds.MORE_WORK_STEP_SHARE * job.step_time:
                grown |= dict.fromkeys(ranks, growth)
    if not grown:
        return
    stages = {job.stages[rank] for rank in grown}
    earlier = [rank for rank, stage in baseline.stages.items() if stage in stages]
    changes = differences(times_by_name(baseline, earlier), times_by_name(job, list(grown)))
    kernels = [row for row in changes if row.part is Part.KERNEL and row.after > row.before]
    yield Fault(
        FindingKind.MORE_WORK,
        sorted(grown),
        max(grown.values()),
        f"More kernels, or other or larger ones, run on {name_ranks(grown)} than in the baseline.",
        [f"In a step: {some([_grew(short(row.name), row.before, row.after) for row in kernels[:3]])}."],
        "Compare the two runs' batch sizes, sequence lengths, recomputation and fused kernels.",
        Fix([from_kernels(job, rank, time) for rank, time in grown.items()]),
    )


def _more_idle_time(job: ProfiledJob, baseline: ProfiledJob, explained: Counter[int]) -> Iterator[Fault]:
    usual = {
        stage: median_low(known)
        for stage, ranks in baseline.by_stage.items()
        if (known := [own.free for own in (baseline.captures[rank].overlap for rank in ranks) if own.computing])
    }
    lost = {
        rank: excess
        for rank, capture in job.captures.items()
        if capture.overlap.computing and job.stages[rank] in usual
        if (excess := capture.overlap.free - usual[job.stages[rank]] - explained[rank]) > job.noise[rank]
    }
    if lost:
        typical = sorted(lost, key=lost.__getitem__)[len(lost) // 2]
        before, after = usual[job.stages[typical]], job.captures[typical].overlap.free
        yield Fault(
            FindingKind.HOST_BOUND,
            list(lost),
            lost[typical],
            f"The devices of {name_ranks(lost)} stand idle longer than in the baseline.",
            [f"In a step of rank {typical}: {_grew('free time', before, after)}."],
            "Compare the two runs' data loading, CPU limits and affinity, logging and graph mode. A higher profiler "
            "level, or recording stacks, slows the host too.",
            Fix([from_idle_time(job, rank, time) for rank, time in lost.items()]),
        )


def _slower_communication(
    job: ProfiledJob, baseline: ProfiledJob, links: list[MeasuredLink], explained: float
) -> Iterator[Fault]:
    now, before = (times_by_name(one, list(one.captures)) for one in (job, baseline))
    slower = {
        row.name: row
        for row in differences(before, now)
        if row.part is Part.COMMUNICATION and row.after > thresholds.SLOWER_CALL_RATIO * row.before
    }
    lost = sum(row.after - row.before for row in slower.values()) - explained
    if lost <= thresholds.MIN_LAG_STEP_SHARE * job.step_time or not any(group.calls for group in baseline.groups):
        return
    shares = {name: 1 - row.before / row.after for name, row in slower.items()}
    transfers = {
        place: group.elapsed.min(axis=0) * [shares.get(call.operation, 0) for call in group.calls]
        for place, group in enumerate(job.groups)
        if any(call.operation in slower for call in group.calls)
    }
    growth = some([_grew(short(name), row.before, row.after) for name, row in slower.items()])
    evidence = [f"In a step, on the member that comes last: {growth}."]
    (size, bandwidths), (size_before, bandwidths_before) = (
        _traffic(job, links),
        _traffic(baseline, measure_links(baseline)),
    )
    evidence += [
        f"{transport} links carry {bandwidth:.1f} GB/s, against {bandwidths_before[transport]:.1f} GB/s."
        for transport, bandwidth in bandwidths.items()
        if transport in bandwidths_before
    ]
    if job.absent_ranks():
        evidence.append("A late rank that was not profiled looks the same.")
    ranks = sorted({rank for place in transfers for rank in job.groups[place].ranks})
    if size > thresholds.SLOWER_CALL_RATIO * size_before > 0:
        kind, cause = FindingKind.MORE_WORK, f"The ranks send {size / size_before - 1:.0%} more than in the baseline."
        advice = "Compare the two runs' batch sizes, parallel sizes and data types."
    else:
        kind, cause = FindingKind.SLOW_LINK, f"{short(next(iter(slower)))} takes longer than in the baseline."
        advice = (
            "Compare the two runs' nodes, and their communication library's version and settings; look for other "
            f"traffic on the fabric, and {ADVICE[job.platform].check_links}."
        )
    yield Fault(kind, ranks, lost, cause, evidence, advice, Fix(transfers=transfers))


def _traffic(job: ProfiledJob, links: list[MeasuredLink]) -> tuple[float, dict[str, float]]:
    """The megabytes that a rank sends in a step, or 0 if that is unknown; and the median GB/s of each transport."""
    sizes = [
        sum(link.megabytes for link in own.transfers if link.source != link.target)
        or sum(call.megabytes for call in own.calls if call.kind is not CallKind.POINT_TO_POINT)
        for own in job.captures.values()
    ]
    transports = sorted({link.transport for link in links})
    bandwidths = {name: median_low(link.bandwidth for link in links if link.transport == name) for name in transports}
    return mean(sizes) / job.steps, bandwidths


def _grew(name: str, before: float, after: float) -> str:
    return f"{name} from {duration(before)} to {duration(after)}"
