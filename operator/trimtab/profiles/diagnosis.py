"""The method, in order: kernels, experts, hosts, late ranks, links, stages, and where timelines diverge."""

from dataclasses import dataclass

from trimtab.profiles.detectors.compute import find_jitter, find_slow_compute, find_throttling
from trimtab.profiles.detectors.coverage import find_not_judged
from trimtab.profiles.detectors.divergence import Divergence, find_divergence
from trimtab.profiles.detectors.experts import find_expert_imbalance
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.detectors.host import find_idle_job, find_idle_ranks
from trimtab.profiles.detectors.kernel_times import compare_kernels
from trimtab.profiles.detectors.lateness import find_late_ranks, find_stage_imbalance, find_unprofiled_late_ranks
from trimtab.profiles.detectors.links import MeasuredLink, find_slow_links, measure_links
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.wording import duration

MAX_DIVERGENCES = 2


@dataclass(frozen=True)
class Diagnosis:
    job: ProfiledJob
    faults: list[Fault]
    """Costliest first."""
    links: list[MeasuredLink]
    divergences: list[Divergence]
    not_judged: list[str]


def diagnose(job: ProfiledJob) -> Diagnosis:
    times = compare_kernels(job)
    faults = [*find_slow_compute(job, times), *find_jitter(job, times)]
    faults += find_expert_imbalance(job, {fault.ranks[0]: fault.slowdown for fault in faults if fault.slowdown})
    faults += find_idle_ranks(job)
    faults += list(find_late_ranks(job, _suspects(faults)))
    faults += list(find_unprofiled_late_ranks(job, faults))
    divergences = _add_waiting(job, faults)

    links = measure_links(job)
    faults += find_slow_links(job, links)
    if len(job.captures) == 1:
        job.timeline(*job.captures)  # with no peer, only its clock can show a slow chip
    faults += list(find_throttling(job, faults))
    faults += [*find_stage_imbalance(job, faults), *find_idle_job(job)]
    return Diagnosis(job, _costliest_first(faults), links, divergences, list(find_not_judged(job, times, links)))


def _add_waiting(job: ProfiledJob, faults: list[Fault]) -> list[Divergence]:
    """Add to the evidence what each slow rank costs the others and, for the worst, where it fell behind."""
    divergences: dict[int, Divergence] = {}
    for fault in _costliest_first(faults):
        rank = fault.ranks[0]
        if caused_wait := job.caused_wait(rank):
            group = max(
                (group for group in job.groups if rank in group.ranks), key=lambda group: group.caused_waits[rank]
            )
            fault.evidence.append(
                f"Where rank {rank} arrives last, others wait {duration(caused_wait)} a step, the most in {group.name}."
            )
        wanted = len(divergences) < MAX_DIVERGENCES and rank in job.captures and rank not in divergences
        if wanted and (divergence := find_divergence(job, rank, _suspects(faults))):
            divergences[rank] = divergence
            fault.evidence.append(divergence.describe())
    return list(divergences.values())


def _suspects(faults: list[Fault]) -> set[int]:
    return {rank for fault in faults for rank in fault.ranks}


def _costliest_first(faults: list[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: (-fault.lost, fault.ranks))
