"""Uneven expert load. Token counts are not in a profile, so the time of the experts' kernels stands for them."""

from collections.abc import Iterator, Mapping

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.capture import CallKind, Floats
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.detectors.kernel_times import routed_work
from trimtab.profiles.groups import EXPERT_ROLES, CommGroup
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.replay import Fix, Saving
from trimtab.profiles.wording import duration, name_ranks

_SERVING_ADVICE = (
    "Record the experts' hotness and create an ExpertPlacement (or run `trimtab place`), which spreads hot experts "
    "and gives them replicas."
)
_TRAINING_ADVICE = (
    "Balance the router: raise its auxiliary loss or its bias's update rate, or cap the experts' capacity. Once the "
    "model is served, an ExpertPlacement can spread the hot experts."
)


def find_expert_imbalance(job: ProfiledJob, slowdowns: Mapping[int, float]) -> Iterator[Fault]:
    """Find ranks with hot experts. `slowdowns` are those of slow chips, whose experts are slow without being hot."""
    for group in _expert_groups(job):
        work = _work_by_layer(job, group) / np.array([[slowdowns.get(rank, 1)] for rank in group.ranks])
        usual = np.sort(work, axis=0)[(len(work) - 1) // 2]
        busiest, mean = float(work.max(axis=0).sum()), float(work.mean(axis=0).sum())
        lost = (busiest - mean) / job.steps
        if (
            busiest <= thresholds.EXPERT_IMBALANCE_RATIO * usual.sum()
            or lost < thresholds.EXPERT_STEP_SHARE * job.step_time
        ):
            continue
        surplus = (work - thresholds.EVEN_EXPERT_RATIO * usual).clip(0).sum(axis=1)
        rows = [
            row for row in np.argsort(-surplus).tolist() if surplus[row] >= thresholds.HOT_RANK_SHARE * surplus.max()
        ]
        ranks, top = [group.ranks[row] for row in rows], rows[0]
        passes = work[:, work.any(axis=0)]
        yield Fault(
            FindingKind.EXPERT_IMBALANCE,
            ranks,
            lost,
            f"The experts on {name_ranks(ranks)} get more tokens than the rest.",
            [
                f"The busiest rank of each layer spends {duration(busiest / job.steps)} a step in experts and the "
                f"mean rank {duration(mean / job.steps)}: an imbalance of {busiest / mean:.2f}.",
                f"Rank {ranks[0]} is the busiest in {np.count_nonzero(passes.argmax(axis=0) == top):,} of "
                f"{passes.shape[1]:,} passes through a layer; its other kernels do not explain that.",
            ],
            _TRAINING_ADVICE if job.is_training else _SERVING_ADVICE,
            Fix(list(_evened(group, work))),
        )


def _evened(group: CommGroup, work: Floats) -> Iterator[Saving]:
    """Every rank's `work` [ranks, calls - 1], brought to the mean."""
    for rank, start, surplus in zip(group.ranks, np.sort(group.start), work - work.mean(axis=0), strict=True):
        yield Saving(rank, start[1:] - 1, surplus)


def _expert_groups(job: ProfiledJob) -> list[CommGroup]:
    """For each rank with experts, the group that most plainly carries their tokens."""

    def plainness(group: CommGroup) -> tuple[bool, bool, bool, int]:
        exchanges = group.calls[0].kind is CallKind.EXPERT_EXCHANGE
        all_to_all = any("alltoall" in call.operation.lower().replace("_", "") for call in group.calls)
        return exchanges, group.role.lower() in EXPERT_ROLES, all_to_all, len(group.calls)

    unserved = {rank for rank, capture in job.captures.items() if routed_work(capture.kernels).any()}
    chosen = []
    for group in sorted((group for group in job.groups if group.calls and unserved), key=plainness, reverse=True):
        if len(unserved.intersection(group.ranks)) > 1:
            chosen.append(group.of(unserved))
            unserved -= set(group.ranks)
    return chosen


def _work_by_layer(job: ProfiledJob, group: CommGroup) -> Floats:
    """[ranks, calls - 1]: expert time between one call and the next."""
    work = np.zeros((len(group.ranks), len(group.calls) + 1))
    for row, rank in enumerate(group.ranks):
        kernels = job.captures[rank].kernels
        experts = kernels[routed_work(kernels)]
        np.add.at(work[row], np.searchsorted(np.sort(group.start[row]), experts.start), experts.duration)
    return work[:, 1:-1]  # captures do not begin and end together
