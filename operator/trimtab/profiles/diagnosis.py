"""The method, in order: sequences, kernels, experts, hosts, late ranks, links, stages, the baseline, and the replay."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trimtab.common.errors import InputError
from trimtab.profiles import thresholds
from trimtab.profiles.detectors.baseline import TimeDifference, differences, find_regressions, times_by_name
from trimtab.profiles.detectors.compute import find_jitter, find_slow_compute, find_throttling
from trimtab.profiles.detectors.coverage import find_not_judged, shows_enough
from trimtab.profiles.detectors.divergence import Divergence, find_divergence
from trimtab.profiles.detectors.experts import find_expert_imbalance
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.detectors.host import find_idle_job, find_idle_ranks
from trimtab.profiles.detectors.kernel_times import compare_kernels
from trimtab.profiles.detectors.lateness import find_late_ranks, find_stage_imbalance, find_unprofiled_late_ranks
from trimtab.profiles.detectors.links import MeasuredLink, find_slow_links, measure_links
from trimtab.profiles.detectors.sequences import find_sequence_imbalance, find_uneven_kernels
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.replay import replay
from trimtab.profiles.wording import duration, name_ranks

MAX_DIVERGENCES = 2
MAX_REPLAYED_ALONE = 12


@dataclass(frozen=True)
class Diagnosis:
    job: ProfiledJob
    faults: list[Fault]
    """Costliest first."""
    gain: float | None
    """Microseconds by which a step would be shorter without any of them."""
    links: list[MeasuredLink]
    divergences: list[Divergence]
    not_judged: list[str]
    shows_enough: bool
    """Whether a job without faults may be called healthy."""


class RankPair(NamedTuple):
    ranks: tuple[int, int]
    differences: list[TimeDifference]
    """From the first rank to the second."""
    divergence: Divergence | None


def diagnose(job: ProfiledJob, baseline: ProfiledJob | None = None) -> Diagnosis:
    uneven = find_uneven_kernels(job)
    uneven_names = {kernel.name for kernel in uneven}
    times = compare_kernels(job, uneven=uneven_names)
    faults = [*find_sequence_imbalance(job, uneven), *find_slow_compute(job, times), *find_jitter(job, times)]
    faults += find_expert_imbalance(job, {fault.ranks[0]: fault.slowdown for fault in faults if fault.slowdown})
    faults += find_idle_ranks(job)
    faults += list(find_late_ranks(job, {rank for fault in faults for rank in fault.ranks}))
    faults += list(find_unprofiled_late_ranks(job, faults))
    divergences = _add_waiting(job, [fault for fault in faults if not fault.job_wide])

    links = measure_links(job)
    faults += find_slow_links(job, links)
    if len(job.captures) == 1:
        job.timeline(*job.captures)  # with no peer, only its clock can show a slow chip
    faults += list(find_throttling(job, faults))
    faults += [*find_stage_imbalance(job, faults), *find_idle_job(job)]
    if baseline:
        faults += list(find_regressions(job, baseline, uneven_names, links, faults))

    faults = _costliest_first(faults)
    for fault in faults:  # kernels that run side by side can add up to more than a step
        fault.lost = min(fault.lost, job.step_time or fault.lost)
    not_judged = list(find_not_judged(job, times, links, uneven_names))
    return Diagnosis(job, faults, _add_gains(job, faults), links, divergences, not_judged, shows_enough(job))


def compare_ranks(job: ProfiledJob, first: int, second: int) -> RankPair:
    """Where two ranks' steps go, and where the one that keeps the other waiting longer falls behind."""
    if absent := {first, second} - job.captures.keys():
        raise InputError(f"There is no profile of {name_ranks(absent)}; compare two of {name_ranks(job.captures)}.")
    both = (find_divergence(job, slow, {fast}) for slow, fast in ((first, second), (second, first)))
    divergence = max(filter(None, both), key=lambda one: one.lag, default=None)
    return RankPair((first, second), differences(times_by_name(job, [first]), times_by_name(job, [second])), divergence)


def _add_waiting(job: ProfiledJob, faults: list[Fault]) -> list[Divergence]:
    """Add to the evidence what each slow rank costs the others and, for the worst, where it fell behind."""
    divergences: dict[int, Divergence] = {}
    suspects = {rank for fault in faults for rank in fault.ranks}
    for fault in _costliest_first(faults):
        rank = fault.ranks[0]
        if (caused_wait := job.caused_wait(rank)) > thresholds.NOTABLE_WAIT_SHARE * fault.lost:
            group = max((one for one in job.groups if rank in one.ranks), key=lambda one: one.caused_waits[rank])
            fault.evidence.append(
                f"Where rank {rank} arrives last, others wait {duration(caused_wait)} a step, the most in {group.name}."
            )
        wanted = len(divergences) < MAX_DIVERGENCES and rank in job.captures and rank not in divergences
        if wanted and (divergence := find_divergence(job, rank, set(job.peers(rank)) - suspects)):
            divergences[rank] = divergence
            fault.evidence.append(divergence.describe())
    return list(divergences.values())


def _add_gains(job: ProfiledJob, faults: list[Fault]) -> float | None:
    """Give the costliest faults the gain of fixing each alone, and return that of fixing all."""
    alone = min(len(faults), MAX_REPLAYED_ALONE)
    cases = np.column_stack([np.eye(len(faults), alone), np.ones(len(faults))])
    if not faults or (gains := replay(job, [fault.fix for fault in faults], cases)) is None:
        return None
    for fault, gain in zip(faults[:alone], gains.tolist(), strict=False):
        fault.gain = gain
    return float(gains[-1])


def _costliest_first(faults: list[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: (-fault.lost, fault.ranks))
