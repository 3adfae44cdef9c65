"""Ranks that the others wait for with no cause in sight, profiled or not; and unequal pipeline stages."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mean, median, median_low

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.capture import MAX_RANKS, CallKind, Floats
from trimtab.profiles.detectors.advice import ADVICE
from trimtab.profiles.detectors.fault import Fault, from_kernels
from trimtab.profiles.groups import CommGroup
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.replay import Fix
from trimtab.profiles.wording import duration, name_ranks, short

_MAX_TIMELINES = 4
_ROLES_ACROSS_STAGES = ("pp", "mp", "embd", "pos_embd", "default_group", "default_pg")


def find_late_ranks(job: ProfiledJob, explained: set[int]) -> Iterator[Fault]:
    """A rank that is late only because it waited elsewhere has waited as long as its peers; the culprit has not."""
    captures = job.captures.items()
    waits_less = job.excess({rank: _opening_wait(job, rank) - job.wait(rank) for rank in job.captures})
    calls_less = job.excess({rank: -sum(call.elapsed for call in own.calls) / own.step_count for rank, own in captures})
    computes_more = job.excess({rank: own.overlap.computing for rank, own in captures})
    for rank in sorted(job.captures.keys() - explained):
        lead, more = min(waits_less[rank], calls_less[rank]), computes_more[rank]
        has_more_work = more > max(lead, job.noise[rank]) / 2 and len(job.captures[rank].kernels)
        if (
            lead <= job.noise[rank] * (1 if has_more_work else thresholds.UNEXPLAINED_LAG_FACTOR)
            or job.caused_wait(rank) < lead / 2
        ):
            continue
        evidence = [f"It waits {duration(lead)} a step less than its peers."]
        if has_more_work:
            evidence.append(f"It computes {duration(more)} a step longer, and no like kernel is slower on it.")
            cause = f"Rank {rank} is late because it is given more work than its peers."
            advice = "Even out the ranks' input: sequence lengths, batch sizes, or work that one rank does alone."
        else:
            cause = f"Rank {rank} arrives late, and its profile does not show why."
            advice = f"Profile it again {ADVICE[job.platform].profile_fully}, and keep all its files."
        yield Fault(FindingKind.LATE_RANK, [rank], lead, cause, evidence, advice, Fix([from_kernels(job, rank, lead)]))


def _opening_wait(job: ProfiledJob, rank: int) -> float:
    """The rank's wait in its first call, which shows mostly whose profiler started last."""
    firsts = [
        (group.start[row, 0], group.wait[row, 0])
        for group in job.groups
        if group.calls and rank in group.ranks
        for row in [group.ranks.index(rank)]
    ]
    return float(min(firsts, default=(0, 0))[1]) / job.steps


def unexplained_time(job: ProfiledJob, group: CommGroup) -> float:
    """What even the last profiled member spends in the group's calls in a step, beyond its busiest link's transfers."""
    pipelined = any(other.role == "pp" for other in job.groups)
    complete = set(group.members) <= set(group.ranks) if group.members else job.is_complete
    if complete or not group.calls or (pipelined and group.role in _ROLES_ACROSS_STAGES):
        return 0
    links: dict[tuple[int, int], float] = defaultdict(float)
    for rank, transfers in group.transfers.items():
        for transfer in transfers:
            links[rank, transfer.target] += transfer.milliseconds * 1e3
    collective = [call.kind is CallKind.COLLECTIVE for call in group.calls]
    return (float(group.elapsed.min(axis=0)[collective].sum()) - max(links.values(), default=0)) / job.steps


def find_unprofiled_late_ranks(job: ProfiledJob, faults: list[Fault]) -> Iterator[Fault]:
    """A call opens with a notify wait for each peer, and the longest of them names the member that came last."""
    costs: dict[int, dict[int, Floats]] = defaultdict(dict)  # by late rank and by the group's place in job.groups
    waiting: dict[int, set[int]] = defaultdict(set)
    for place, rank in _timelines_to_open(job):
        group = job.groups[place]
        for late, cost in _waits_for_absent_members(job, group, rank).items():
            if cost.sum() / job.steps > job.noise[rank] and not _follows_a_culprit(job, late, group, faults):
                costs[late].setdefault(place, cost)
                waiting[late].add(rank)
    for late, by_group in costs.items():
        place, cost = max(by_group.items(), key=lambda item: item[1].sum())
        group = job.groups[place]
        evidence = [
            f"In {np.count_nonzero(cost):,} of {len(cost):,} calls of {group.name}, the longest notify wait of "
            f"{name_ranks(waiting[late])} is for it; the worst cost {duration(cost.max())} in "
            f"{short(group.calls[int(cost.argmax())].name)}.",
            "A mesh algorithm names the late rank itself; a ring names only the neighbour on the way to it.",
        ]
        if cost[0] > cost.sum() / 2:
            evidence.append(
                "Most of that is in the capture's first call, which a slow start of its profiler also causes."
            )
        yield Fault(
            FindingKind.LATE_RANK,
            [late],
            sum(float(cost.sum()) for cost in by_group.values()) / job.steps,
            f"The others wait for rank {late}, which was not profiled.",
            evidence,
            f"Profile rank {late} together with a fast rank, for several steps, and analyse again.",
            Fix(absent_waits=by_group),
        )


def _timelines_to_open(job: ProfiledJob) -> list[tuple[int, int]]:
    """The groups, by place, and the members whose timelines are worth opening."""
    chosen = []
    for time, place in sorted(
        ((unexplained_time(job, group), at) for at, group in enumerate(job.groups)), reverse=True
    ):
        able = [rank for rank in job.groups[place].ranks if job.captures[rank].has_notify_waits]
        chosen += [(place, rank) for rank in able[:2] if time > job.noise[rank]]
    allowed = list(dict.fromkeys(rank for _, rank in chosen))[:_MAX_TIMELINES]
    return [(place, rank) for place, rank in chosen if rank in allowed]


def _waits_for_absent_members(job: ProfiledJob, group: CommGroup, rank: int) -> dict[int, Floats]:
    """By absent rank, [instances]: how long after the last profiled member it came."""
    row = group.ranks.index(rank)
    begun, lasted, peer = np.array(sorted(job.timeline(rank).notify_waits)).reshape(-1, 3).T
    costs: dict[int, Floats] = defaultdict(lambda: np.zeros(len(group.calls)))
    for instance, (start, elapsed) in enumerate(zip(group.start[row], group.elapsed[row], strict=True)):
        first, last = np.searchsorted(begun, [start - 1, start + min(100 + 0.05 * elapsed, elapsed)])
        inside = np.where(begun[first:last] + lasted[first:last] <= start + elapsed + 1, lasted[first:last], 0)
        if inside.any() and group.calls[instance].kind is CallKind.COLLECTIVE:
            index = int(peer[first + inside.argmax()])
            late = group.member(index) if group.members else index
            if late is not None and late not in job.captures and 0 <= late < (job.world_size or MAX_RANKS):
                costs[late][instance] = max(inside.max() - group.wait[row, instance], 0)
    return costs


def _follows_a_culprit(job: ProfiledJob, late: int, seen_in: CommGroup, faults: list[Fault]) -> bool:
    """Whether the rank waits, in another group, for one that is known to be slow."""
    culprits = {rank for fault in faults if not fault.job_wide for rank in fault.ranks} - set(seen_in.members)
    return any(late in group.members and culprits.intersection(group.members) for group in job.groups)


def find_stage_imbalance(job: ProfiledJob, faults: list[Fault]) -> Iterator[Fault]:
    slow = {fault.ranks[0]: fault.lost for fault in faults if fault.kind is FindingKind.SLOW_COMPUTE}
    own = {
        rank: capture.overlap.computing - slow.get(rank, 0)
        for rank, capture in job.captures.items()
        if capture.overlap.computing
    }
    by_stage = job.by_stage
    work = {}
    for stage, ranks in by_stage.items():
        if known := [rank for rank in ranks if rank in own]:  # a slow rank's time is an estimate, so it comes last
            work[stage] = median_low([own[rank] for rank in known if rank not in slow] or [own[rank] for rank in known])
    if not work:
        return
    heaviest, lightest = max(work, key=work.__getitem__), min(work, key=work.__getitem__)
    if work[heaviest] > thresholds.STAGE_RATIO * work[lightest] > 0:
        even = mean(work.values())
        waited = median(job.waits[CallKind.POINT_TO_POINT][rank] for rank in by_stage[lightest])
        yield Fault(
            FindingKind.STAGE_IMBALANCE,
            list(by_stage[heaviest]),
            work[heaviest] - even,
            f"The pipeline stage of {name_ranks(by_stage[heaviest])} has the most work; no card is to blame.",
            [
                f"It computes {duration(work[heaviest])} a step, against {duration(work[lightest])} "
                f"in the stage of {name_ranks(by_stage[lightest])}.",
                f"The lighter stage waits {duration(waited)} a step in pipeline transfers.",
            ],
            "Move layers from that stage to a lighter one. The last stage also holds the output layer and the loss, "
            "so it should get fewer.",
            Fix([from_kernels(job, rank, work[stage] - even) for rank, stage in job.stages.items() if stage in work]),
            job_wide=True,
        )
