"""Slow chips, slow kernels, jittering operators and throttled clocks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from statistics import median_low

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.detectors.advice import ADVICE
from trimtab.profiles.detectors.fault import Fault, from_kernels
from trimtab.profiles.detectors.kernel_times import KernelComparison, compare_kernels, weighted_median
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.kernel_families import EXPERT_GROUP, KERNEL_GROUP
from trimtab.profiles.replay import Fix, Saving
from trimtab.profiles.wording import duration, name_ranks, short

_IDLE_MHZ = 800


def find_slow_compute(job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]]) -> Iterator[Fault]:
    chips = {rank: fault for rank, kernels in times.items() if (fault := _slow_chip(job, rank, kernels))}
    compared = [rank for rank, kernels in times.items() if any(one.expected for one in kernels.values())]
    for rank, kernels in times.items():
        fault = chips.get(rank) or _slow_kernel(job, rank, kernels) or _slow_total(job, rank, kernels)
        if not fault and chips and rank in compared and len(compared) == len(chips) + 1:
            fault = _slow_kernel_among_slow_chips(job, rank, {chip: times[chip] for chip in chips})
        if fault:
            yield fault


def is_slow_chip(kernels: Mapping[str, KernelComparison]) -> bool:
    """Whether most of the compared time is slow, in several types of kernel."""
    slow, share = _slow_types(kernels)
    widespread = (len(slow) >= 3 and share >= 0.5) or (len(slow) == 2 and share >= 0.9)
    return widespread and _slowdown(kernels) >= thresholds.SLOW_CHIP_RATIO


def _slow_types(kernels: Mapping[str, KernelComparison]) -> tuple[list[str], float]:
    """The types that are slow in most of their time, and their share of the compared time."""
    expected = sum(times.expected for times in kernels.values())
    slow = [name for name, times in kernels.items() if times.slow_expected > times.expected / 2]
    return slow, sum(kernels[name].expected for name in slow) / expected if expected else 0


def _slowdown(kernels: Mapping[str, KernelComparison]) -> float:
    return 1 + sum(times.excess for times in kernels.values()) / sum(times.expected for times in kernels.values())


def _slow_chip(job: ProfiledJob, rank: int, kernels: Mapping[str, KernelComparison]) -> Fault | None:
    if not is_slow_chip(kernels):
        return None
    (slow, share), ratio = _slow_types(kernels), _slowdown(kernels)
    speed, lost = round(100 / ratio), job.kernel_time(rank) * (1 - 1 / ratio)
    advice = f"{ADVICE[job.platform].check_chip}."
    if job.has_experts and not job.is_training:
        advice += (
            f" Until then, an ExpertPlacement gives it less work: list it in topology.deviceSpeeds with "
            f"speedPercent {speed}."
        )
    return Fault(
        FindingKind.SLOW_COMPUTE,
        [rank],
        lost,
        f"The chip of rank {rank} runs at {speed}% of its peers' speed.",
        [
            f"{len(slow)} types of kernel, {share:.0%} of the compared time, are slow: {costliest_kernels(kernels)}.",
            *_shape_caveat(job, rank, slow),
        ],
        advice,
        Fix([from_kernels(job, rank, lost)]),
        slowdown=ratio,
    )


def slow_kernels(job: ProfiledJob, rank: int, kernels: Mapping[str, KernelComparison]) -> dict[str, KernelComparison]:
    total = job.kernel_time(rank)
    slow = {
        name: times
        for name, times in kernels.items()
        if times.loss > thresholds.SLOW_KERNEL_SHARE * total and times.slowdown >= thresholds.SLOW_KERNEL_RATIO
    }
    return slow or _lone_slow_kernel(kernels, total)


def _slow_kernel(job: ProfiledJob, rank: int, kernels: Mapping[str, KernelComparison]) -> Fault | None:
    if not (slow := slow_kernels(job, rank, kernels)):
        return None
    lost = sum(times.loss for times in slow.values())
    name, worst = max(slow.items(), key=lambda item: item[1].loss)
    rest = [times for other, times in kernels.items() if other not in slow and times.expected]
    others = sum(times.excess for times in rest) / (sum(times.expected for times in rest) or 1)
    return Fault(
        FindingKind.SLOW_COMPUTE,
        [rank],
        lost,
        f"{short(name)} takes {worst.slowdown - 1:.0%} longer on rank {rank} than on its peers.",
        [
            f"Against like kernels on other ranks: {costliest_kernels(slow)}."
            + (f" Its other kernels are at {others:+.1%}." if rest else ""),
            *_shape_caveat(job, rank, slow),
        ],
        "Check whether the kernel's data differ on this rank (sequence lengths, masks). If not, compare its "
        f"{ADVICE[job.platform].software} or driver version with the other nodes', and time the kernel alone on this "
        "device.",
        Fix([from_kernels(job, rank, lost, job.captures[rank].kernels.named(slow.__contains__))]),
    )


def _lone_slow_kernel(kernels: Mapping[str, KernelComparison], total: float) -> dict[str, KernelComparison]:
    """A small loss is trusted if one type has most of it. Where many types are off, the ranks' data differ."""
    losses = {name: times.loss for name, times in kernels.items() if times.is_slow_throughout}
    least = max(thresholds.LONE_KERNEL_SHARE * total, sum(losses.values()) * 2 / 3)
    return {name: kernels[name] for name, loss in losses.items() if loss > least}


def _slow_kernel_among_slow_chips(
    job: ProfiledJob, rank: int, chips: Mapping[int, Mapping[str, KernelComparison]]
) -> Fault | None:
    """With no healthy peer, a slow chip stands in for one, if it is evenly slow in all types of kernel but one.

    A low clock is not: it spares the kernels that wait for memory, and those must not be blamed on the other rank.
    """
    slowdowns = {}
    for chip, kernels in chips.items():
        expected, excess = np.array([(one.expected, one.excess) for one in kernels.values() if one.expected]).T
        if len(expected) < thresholds.EVEN_CHIP_MIN_TYPES:
            return None
        slowdowns[chip] = 1 + weighted_median(excess / expected, expected)
    kernels = compare_kernels(job, slowdowns)[rank]
    least = thresholds.LONE_KERNEL_SHARE * job.kernel_time(rank)
    if sum(times.is_slow_throughout and times.loss > least for times in kernels.values()) > 1:
        return None
    if fault := _slow_kernel(job, rank, kernels):
        fault.evidence.append(
            f"That is after allowing for the slow chip of {name_ranks(chips)}, which may instead spare this kernel; "
            "profile a third rank to be sure."
        )
    return fault


def _slow_total(job: ProfiledJob, rank: int, kernels: Mapping[str, KernelComparison]) -> Fault | None:
    """Compare computing time as a whole, for a rank whose kernels are missing, or whose peers' are."""
    peers = [peer for peer in job.peers(rank) if job.captures[peer].overlap.computing]
    waits_in_kernels = any(group.key in (EXPERT_GROUP, KERNEL_GROUP) for group in job.groups)
    if not peers or waits_in_kernels or any(times.expected for times in kernels.values()):
        return None
    listed = [job.captures[one].kernels for one in (rank, *peers)]
    if len(listed[0]) and any(len(other) and other.has_shapes == listed[0].has_shapes for other in listed[1:]):
        return None  # both have kernels, and no two are alike: the work differs
    own = job.captures[rank].overlap.computing
    usual = median_low(job.captures[peer].overlap.computing for peer in peers)
    if own < thresholds.SLOW_TOTAL_RATIO * usual:
        return None
    return Fault(
        FindingKind.SLOW_COMPUTE,
        [rank],
        own - usual,
        f"Rank {rank} computes {own / usual - 1:.0%} longer than the others of its stage.",
        [f"{duration(own)} a step against {duration(usual)}. Without kernel lists, more work looks the same."],
        "Add the ranks' kernel_details.csv to tell a slow chip from more work. "
        f"{ADVICE[job.platform].check_chip} if it is slow.",
        Fix([from_kernels(job, rank, own - usual)]),
    )


def find_jitter(job: ProfiledJob, times: Mapping[int, Mapping[str, KernelComparison]]) -> Iterator[Fault]:
    jittery: dict[str, list[int]] = defaultdict(list)
    lost = {rank: sum(one.spike_excess for one in kernels.values()) for rank, kernels in times.items()}
    for rank, kernels in times.items():
        if lost[rank] > thresholds.JITTER_SHARE * job.captures[rank].overlap.computing:
            _, name = max((one.spike_excess, name) for name, one in kernels.items())
            jittery[name].append(rank)
    for name, ranks in jittery.items():
        excess, usual = max(times[rank][name].worst_spike for rank in ranks)
        spikes = sum(times[rank][name].spikes for rank in ranks)
        yield Fault(
            FindingKind.OPERATOR_JITTER,
            ranks,
            max(lost[rank] for rank in ranks),
            f"Some calls of {short(name)} take far longer than the rest, on {name_ranks(ranks)}.",
            [f"Long calls: {spikes:,}. The worst took {duration(usual + excess)}; the usual is {duration(usual)}."],
            "See what runs beside the long calls: a collective or a copy that competes for memory bandwidth, or "
            "another process on the device. If nothing does, check whether their data differ.",
            Fix([_without_spikes(job, rank, lost[rank], times[rank]) for rank in ranks]),
        )


def _without_spikes(job: ProfiledJob, rank: int, lost: float, times: Mapping[str, KernelComparison]) -> Saving:
    kernels = job.captures[rank].kernels
    surplus = np.zeros(len(kernels))
    for index, signature in enumerate(kernels.operators):
        if signature.name in times and times[signature.name].spikes and (calls := kernels.operator == index).any():
            usual = np.median(kernels.duration[calls])
            spikes = calls & (kernels.duration > thresholds.SPIKE_RATIO * usual)
            surplus[spikes] = 1 - usual / kernels.duration[spikes]
    return from_kernels(job, rank, lost, surplus)


def find_throttling(job: ProfiledJob, faults: list[Fault]) -> Iterator[Fault]:
    """Find low clocks in the timelines that are open. A low clock is added to the rank's SlowCompute, if it has one."""
    peak = max((mhz for timeline in job.timelines.values() for _, mhz in timeline.clock), default=0)
    for rank, timeline in sorted(job.timelines.items()):
        capture = job.captures[rank]
        samples = sorted(sample for sample in timeline.clock if sample[1] and sample[1] != _IDLE_MHZ)
        if not samples or not capture.kernels.duration.any():
            continue
        since, mhz = np.array(samples).T
        in_force = mhz[(np.searchsorted(since, capture.kernels.start, side="right") - 1).clip(0)]
        clock = float(np.average(in_force, weights=capture.kernels.duration))
        if clock >= thresholds.THROTTLED_CLOCK_SHARE * peak:
            continue
        evidence = f"The AI Core clock of rank {rank} averaged {clock:.0f} MHz under load, against {peak:.0f} MHz."
        if known := [fault for fault in faults if fault.kind is FindingKind.SLOW_COMPUTE and fault.ranks == [rank]]:
            known[0].cause += " Its clock is throttled."
            known[0].evidence.append(evidence)
        else:
            lost = capture.overlap.computing * (1 - clock / peak)
            cause = f"The AI Core clock of rank {rank} is throttled."
            advice, fix = f"{ADVICE[job.platform].check_chip}.", Fix([from_kernels(job, rank, lost)])
            yield Fault(FindingKind.SLOW_COMPUTE, [rank], lost, cause, [evidence], advice, fix, slowdown=peak / clock)


def costliest_kernels(kernels: Mapping[str, KernelComparison]) -> str:
    ranked = sorted(kernels.items(), key=lambda item: -item[1].loss)[:3]
    return ", ".join(
        f"{short(name)} {times.slowdown - 1:+.0%} ({duration(times.loss)} a step)"
        for name, times in ranked
        if times.loss
    )


def _shape_caveat(job: ProfiledJob, rank: int, names: Collection[str]) -> list[str]:
    if any(signature.shapes for signature in job.captures[rank].kernels.operators if signature.name in names):
        return []
    return ["Shapes were not recorded, so the rank may instead have been given more work."]
