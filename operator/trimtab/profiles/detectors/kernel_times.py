"""Sets each rank's kernels against kernels that do the same work, on other ranks and on its own."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from trimtab.profiles import thresholds
from trimtab.profiles.capture import Floats, KernelList, KernelSignature
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.names import is_attention, is_expert_work


@dataclass
class KernelComparison:
    """One rank's kernels of one name, in microseconds a step."""

    compared: float = 0
    """What those that have counterparts on other ranks take here."""
    expected: float = 0
    """What they take on the median rank."""
    excess: float = 0
    """What they steadily take here beyond that; may be negative."""
    slow_expected: float = 0
    slow_excess: float = 0
    """The same two, over only the shapes that are slower than noise explains."""
    ratios: list[tuple[float, float]] = field(default_factory=list)
    """For each shape, its time over the median rank's, and one over the variance that noise gives that ratio."""
    repeated_or_long: bool = False
    """Whether more than a single short call was compared, which may take four times as long by chance."""
    spike_excess: float = 0
    """What single calls took beyond the rank's own usual time."""
    spikes: int = 0
    worst_spike: tuple[float, float] = (0, 0)
    """The excess of the worst one, and the usual duration."""

    @cached_property
    def is_slow_throughout(self) -> bool:
        """Pools all shapes, so that many short calls can show what none of them does alone."""
        if not self.repeated_or_long or self.excess <= 0:
            return False
        ratios, weights = np.array(self.ratios).T
        ratio = min(np.average(ratios, weights=weights), weighted_median(ratios, weights))
        return bool(ratio >= max(thresholds.SLOW_TYPE_RATIO, 1 + thresholds.SLOW_TYPE_SIGMAS / np.sqrt(weights.sum())))

    @property
    def loss(self) -> float:
        """The excess that noise does not explain."""
        return self.excess if self.is_slow_throughout else max(min(self.slow_excess, self.excess), 0)

    @property
    def slowdown(self) -> float:
        """The time of the calls that make up `loss`, over their peers'."""
        return 1 + (self.excess / self.expected if self.is_slow_throughout else self.slow_excess / self.slow_expected)


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def routed_work(kernels: KernelList) -> NDArray[np.bool_]:
    """Kernels whose time follows the tokens routed to the rank: the experts' matmuls, and the activation between."""
    expert = np.pad(kernels.named(is_expert_work), 2)
    return expert[2:-2] | ((expert[:-4] | expert[1:-3]) & (expert[3:-1] | expert[4:]))


def compare_kernels(
    job: ProfiledJob, slowdowns: Mapping[int, float] | None = None, uneven: Collection[str] = ()
) -> dict[int, dict[str, KernelComparison]]:
    """Kernel times by rank and name. The durations of a rank in `slowdowns` are first divided by its factor.

    The kernels named in `uneven` follow the ranks' input, so they have no spikes, and are slow only beyond doubt.
    """
    times: dict[int, dict[str, KernelComparison]] = {rank: defaultdict(KernelComparison) for rank in job.captures}
    for (operator, _), durations in _like_kernels(job).items():
        if operator.name in uneven and is_attention(operator.name):
            continue
        if slowdowns:
            durations = {rank: calls / slowdowns.get(rank, 1) for rank, calls in durations.items()}
        if not operator.shapes:
            durations = _called_equally_often(job, durations)
        if operator.name in uneven:
            durations = _evened(durations)
        if len(durations) > 1:
            _add_excess(job, durations, durations, {rank: times[rank][operator.name] for rank in durations})
        by_count: dict[int, list[int]] = defaultdict(list)
        for rank, calls in durations.items():
            by_count[len(calls)].append(rank)
        for count, ranks in by_count.items():
            if count >= thresholds.SPIKE_MIN_CALLS and (operator.shapes or len(ranks) > 1):
                calls = np.array([durations[rank] for rank in ranks])
                _add_spikes(calls, [times[rank][operator.name] for rank in ranks], job.steps)
    return times


def compare_with_baseline(
    job: ProfiledJob, baseline: ProfiledJob, uneven: Collection[str]
) -> dict[int, dict[str, KernelComparison]]:
    """Kernel times by rank and name, against the baseline's. Work that moves between ranks is compared in total."""
    routed = (own.kernels[routed_work(own.kernels)].by_name() for own in job.captures.values())
    pooled = set(uneven).union(*routed)
    times: dict[int, dict[str, KernelComparison]] = {rank: defaultdict(KernelComparison) for rank in job.captures}
    known = _like_kernels(baseline, pooled)
    for key, durations in _like_kernels(job, pooled).items():
        if before := known.get(key):
            if key[0].name in pooled:
                durations, before = _pooled(durations), _pooled(before)
            _add_excess(job, durations, before, {rank: times[rank][key[0].name] for rank in durations})
    return times


def _pooled(durations: dict[int, Floats]) -> dict[int, Floats]:
    """Each call as long as the mean of all ranks' calls."""
    mean = np.concatenate(list(durations.values())).mean()
    return {rank: np.full(len(calls), mean) for rank, calls in durations.items()}


def _evened(durations: dict[int, Floats]) -> dict[int, Floats]:
    """Each call as long as the usual one, but on ranks that stand out and whose shortest calls are longer than it."""
    medians = {rank: float(np.median(calls)) for rank, calls in durations.items()}
    usual = median_low(medians.values())
    limit = usual + thresholds.SLOW_TYPE_SIGMAS * 1.48 * median_low(abs(time - usual) for time in medians.values())
    slow = {rank for rank, calls in durations.items() if medians[rank] > limit and np.quantile(calls, 0.1) > usual}
    return {rank: np.full(len(calls), medians[rank] if rank in slow else usual) for rank, calls in durations.items()}


def _like_kernels(
    job: ProfiledJob, pooled: Collection[str] | None = None
) -> dict[tuple[KernelSignature, int | None], dict[int, Floats]]:
    """Durations by rank. With shapes, like kernels are found in any stage; without, only in the same one.

    Routed work is left out, unless `pooled` is given: the kernels named there are alike whatever their shapes.
    """
    like: dict[tuple[KernelSignature, int | None], dict[int, Floats]] = defaultdict(dict)
    for rank, capture in job.captures.items():
        kernels = capture.kernels
        if pooled is None:
            kernels = kernels[~routed_work(kernels)]
        else:
            for name, own in kernels[kernels.named(pooled.__contains__)].by_name().items():
                like[KernelSignature(name), job.stages[rank]][rank] = own.duration.clip(1e-3)
            kernels = kernels[~kernels.named(pooled.__contains__)]
        durations = kernels.duration[np.argsort(kernels.operator, kind="stable")]
        counts, totals = np.bincount(kernels.operator), np.bincount(kernels.operator, kernels.duration)
        ends = counts.cumsum()
        for index in np.flatnonzero(totals > thresholds.NEGLIGIBLE_KERNEL_SHARE * totals.sum()).tolist():
            operator = kernels.operators[index]
            stage = None if operator.shapes else job.stages[rank]
            like[operator, stage][rank] = durations[ends[index] - counts[index] : ends[index]]
    return like


def _called_equally_often(job: ProfiledJob, durations: dict[int, Floats]) -> dict[int, Floats]:
    counts = {rank: len(calls) / job.captures[rank].step_count for rank, calls in durations.items()}
    usual = median_low(counts.values())
    return {rank: calls for rank, calls in durations.items() if abs(counts[rank] - usual) <= 0.05 * usual}


def _add_excess(
    job: ProfiledJob, durations: dict[int, Floats], reference: dict[int, Floats], times: dict[int, KernelComparison]
) -> None:
    """A rank is slower only if both mean and median say so: spikes move the one, two kinds of call the other."""
    means, medians = _averages(durations)
    usual = (means, medians) if reference is durations else _averages(reference)
    usual_mean, usual_median = (median_low(values.values()) for values in usual)  # half may be slow
    variance = 2 * (
        thresholds.KERNEL_NOISE_SHARE**2 + (thresholds.KERNEL_NOISE_TIME / usual_mean) ** 2
    )  # of one call over another
    for rank, calls in durations.items():
        ratio = min(means[rank] / usual_mean, medians[rank] / usual_median if usual_median else np.inf)
        expected = usual_mean * len(calls) / job.captures[rank].step_count
        times[rank].compared += expected * means[rank] / usual_mean
        times[rank].expected += expected
        times[rank].excess += expected * (ratio - 1)
        times[rank].repeated_or_long |= (
            bool(times[rank].ratios) or len(calls) > 1 or usual_mean >= thresholds.LONG_KERNEL_TIME
        )
        times[rank].ratios.append((ratio, len(calls) / variance))
        if ratio >= thresholds.SLOW_SHAPE_RATIO and usual_mean * (ratio - 1) >= thresholds.SLOW_SHAPE_TIME:
            times[rank].slow_expected += expected
            times[rank].slow_excess += expected * (ratio - 1)


def _averages(durations: dict[int, Floats]) -> tuple[dict[int, float], dict[int, float]]:
    """Each rank's mean and lower median."""
    means = {rank: float(calls.mean()) for rank, calls in durations.items()}
    return means, {rank: float(np.sort(calls)[(len(calls) - 1) // 2]) for rank, calls in durations.items()}


def _add_spikes(calls: Floats, times: list[KernelComparison], steps: int) -> None:
    """`calls` [ranks, calls]. A call that is long on every rank is different work, and no spike."""
    usual = np.broadcast_to(np.median(calls, axis=1, keepdims=True), calls.shape)
    if len(calls) > 1:
        usual = usual * np.sort(calls / usual.clip(1e-3), axis=0)[(len(calls) - 1) // 2].clip(1)
    excess = np.where(
        (calls > thresholds.SPIKE_RATIO * usual) & (calls - usual > thresholds.SPIKE_TIME), calls - usual, 0
    )
    for row in np.flatnonzero(excess.any(axis=1)).tolist():
        worst = excess[row].argmax()
        times[row].spike_excess += float(excess[row].sum()) / steps
        times[row].spikes += int(np.count_nonzero(excess[row]))
        times[row].worst_spike = max(times[row].worst_spike, (float(excess[row, worst]), float(usual[row, worst])))
