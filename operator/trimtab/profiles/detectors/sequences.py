"""Uneven sequence lengths: each rank in turn gets a long batch, and the others wait for it.

A long batch differs from jitter in that it is long more than once: forwards and backwards, or in layer after layer.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.capture import Floats, KernelList
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.detectors.kernel_times import routed_work
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.names import is_attention
from trimtab.profiles.replay import Fix, Saving
from trimtab.profiles.wording import duration, name_ranks, short

_MAX_CORRELATED = 6


@dataclass(frozen=True)
class UnevenKernel:
    """A kernel whose time changes from call to call on most ranks of one stage. The arrays are [ranks, calls]."""

    name: str
    ranks: list[int]
    middle: Floats
    duration: Floats
    relative: Floats
    """The duration over the median rank's in that call, allowing for the speed of the rank's chip."""

    @property
    def surplus(self) -> Floats:
        """What each call takes beyond what it would with the work shared evenly."""
        surplus: Floats = self.duration * (1 - self.relative.mean(axis=0) / self.relative)
        return surplus


def find_uneven_kernels(job: ProfiledJob) -> list[UnevenKernel]:
    """The kernels whose times follow the lengths of the ranks' sequences."""
    found = []
    for ranks in job.by_stage.values():
        varying = sorted(_varying_kernels(job, ranks), key=lambda kernel: -kernel.duration.sum())
        if _repeats(varying[:_MAX_CORRELATED]):
            found += varying
    return found


def _varying_kernels(job: ProfiledJob, stage: list[int]) -> Iterator[UnevenKernel]:
    ranks = [rank for rank in stage if len(job.captures[rank].kernels)]
    by_name: dict[str, list[KernelList]] = defaultdict(list)
    for kernels in (job.captures[rank].kernels for rank in ranks):
        for name, own in kernels[~routed_work(kernels)].by_name().items():
            by_name[name].append(own)
    ratios = {}
    for name, lists in by_name.items():
        if len(lists) == len(ranks) > 1 and len({len(own) for own in lists}) == 1:
            times = np.array([own.duration for own in lists]).clip(1e-3)
            if times.mean() >= thresholds.LONG_KERNEL_TIME:
                ratios[name] = times / np.sort(times, axis=0)[(len(ranks) - 1) // 2]
    paces = [np.median(ratio, axis=1) for name, ratio in ratios.items() if not is_attention(name)]
    for name, ratio in ratios.items():
        lists = by_name[name]
        if is_attention(name) and paces:  # it may follow the lengths throughout a short capture
            relative = ratio / np.median(paces, axis=0)[:, None]
        else:
            relative = ratio / np.median(ratio, axis=1, keepdims=True)
        if _varies(relative) and (is_attention(name) or not _same_shapes(lists)):
            start, times = np.array([own.start for own in lists]), np.array([own.duration for own in lists])
            yield UnevenKernel(name, ranks, start + times / 2, times, relative)


def _varies(relative: Floats) -> bool:
    """Whether half the ranks of [ranks, calls] stray, and not all by one steady factor, as a slow kernel would."""
    straying = relative[
        np.maximum(abs(relative - 1).mean(axis=1), relative.std(axis=1)) > thresholds.SEQUENCE_DEVIATION
    ]
    return len(straying) >= max(2, len(relative) / 2) and bool(straying.std() > thresholds.SEQUENCE_DEVIATION)


def _same_shapes(lists: list[KernelList]) -> bool:
    """Equal shapes mean equal work, except in attention, where a mask decides."""
    shapes = {frozenset(own.operators[index].shapes for index in set(own.operator.tolist())) for own in lists}
    return len(shapes) == 1 and all(shapes.pop())


def _repeats(kernels: list[UnevenKernel]) -> bool:
    """Whether long calls come together: in two kernels, or in consecutive calls of an attention kernel."""
    correlations = (_correlation(one.relative, other.relative) for one, other in combinations(kernels, 2))
    if any(correlation > thresholds.SEQUENCE_CORRELATION for correlation in correlations):
        return True
    return any(is_attention(one.name) and _comes_in_runs(one.relative) for one in kernels)


def _comes_in_runs(relative: Floats) -> bool:
    """Whether nearly every call of [ranks, calls] that strays has a neighbour that strays as far."""
    level = np.pad(abs(np.diff(np.log(relative))) < 2 * thresholds.SEQUENCE_DEVIATION, ((0, 0), (1, 1)))
    straying = abs(relative - 1) > 2 * thresholds.SEQUENCE_DEVIATION
    in_runs = np.count_nonzero((level[:, :-1] | level[:, 1:])[straying])
    return bool(in_runs > thresholds.SEQUENCE_RUN_SHARE * straying.sum())


def _correlation(one: Floats, other: Floats) -> float:
    """Of two arrays [ranks, calls], capped so that one outlier in both proves nothing; 0 if they cannot be paired."""
    calls = min(one.shape[1], other.shape[1])
    if calls * len(one) < thresholds.SEQUENCE_MIN_CALLS or one.shape[1] % calls or other.shape[1] % calls:
        return 0
    means = [values.reshape(len(one), calls, -1).mean(axis=2).ravel() for values in (one, other)]
    first, second = (np.minimum(values, np.quantile(values, 0.9)) for values in means)
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0


def _lost(job: ProfiledJob, kernels: list[UnevenKernel]) -> float:
    """The surplus of each step's busiest rank, in the stage where that is largest."""
    by_stage: dict[int, list[Floats]] = defaultdict(list)
    for kernel in kernels:
        by_step = [part.sum(axis=1) for part in np.array_split(kernel.surplus, job.steps, axis=1)]
        by_stage[job.stages[kernel.ranks[0]]].append(np.array(by_step))
    return max((float(np.sum(parts, axis=0).max(axis=1).mean()) for parts in by_stage.values()), default=0)


def find_sequence_imbalance(job: ProfiledJob, kernels: list[UnevenKernel]) -> Iterator[Fault]:
    if (lost := _lost(job, kernels)) <= thresholds.SEQUENCE_STEP_SHARE * job.step_time:
        return
    worst = max(kernels, key=lambda kernel: kernel.surplus.clip(0).sum())
    longest = {worst.ranks[row] for row in worst.duration.argmax(axis=0).tolist()}
    yield Fault(
        FindingKind.SEQUENCE_IMBALANCE,
        list(job.captures),
        lost,
        "The ranks get batches of uneven work, as from uneven sequence lengths; no card is to blame.",
        [
            f"{short(worst.name)} takes {duration(float(np.median(worst.duration)))} in the median call and up to "
            f"{duration(worst.duration.max())}; it is longest on {name_ranks(longest)}"
            + (" in turn." if len(longest) > 1 else "."),
            "A batch that is long once is long again, in its other pass or its next layer, which jitter is not.",
        ],
        "Share sequences between ranks by their work, which in attention grows with the square of the length: "
        "balance packed batches by that sum, or bucket by length.",
        Fix([Saving(*row) for one in kernels for row in zip(one.ranks, one.middle, one.surplus, strict=True)]),
        job_wide=True,
    )
