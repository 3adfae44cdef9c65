"""The captures of one job, set side by side."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from statistics import median, median_low

from trimtab.common.errors import InputError
from trimtab.common.progress import Progress
from trimtab.profiles import thresholds
from trimtab.profiles.capture import MAX_RANKS, CallKind, Capture, RankTimeline
from trimtab.profiles.groups import CommGroup, find_groups, find_pipeline_pairs, find_stages
from trimtab.profiles.hidden_waits import count_idle_as_waiting, waiting_kernels
from trimtab.profiles.kernel_families import function_name
from trimtab.profiles.names import is_expert_work, is_training_work
from trimtab.profiles.overlap import count_as_calls
from trimtab.profiles.wording import short

MAX_TIMELINES = 8
"""A timeline takes seconds to read, and the verdict needs only a few."""


class ProfiledJob:
    def __init__(
        self,
        captures: Mapping[int, Capture],
        warnings: list[str],
        progress: Progress,
        known_ranks: Collection[int] = (),
    ) -> None:
        """`known_ranks` are those of a rank table. Waiting that the captures show as something else is made calls."""
        self.captures = captures
        self.platform = next(iter(captures.values())).platform
        self.stages = find_stages(captures)
        self.by_stage: dict[int, list[int]] = {}
        for rank, stage in self.stages.items():
            self.by_stage.setdefault(stage, []).append(rank)
        self.steps = min((len(capture.steps) for capture in captures.values() if capture.steps), default=1)
        self.step_time = median([capture.overlap.step for capture in captures.values() if capture.overlap.step] or [0])
        """Zero if there is nothing but the communication matrix."""
        self.timelines: dict[int, RankTimeline] = {}
        """Those that have been opened."""
        self._warnings = warnings
        self._progress = progress
        self._known_ranks = known_ranks
        self._count_waiting_kernels_as_calls()
        self.groups, self.pipeline_pairs = self._match_calls()
        if count_idle_as_waiting(captures, self.groups + self.pipeline_pairs):
            self.groups, self.pipeline_pairs = self._match_calls()

    def _count_waiting_kernels_as_calls(self) -> None:
        stages = ([self.captures[rank] for rank in ranks] for ranks in self.by_stage.values())
        names = {name for peers in stages for name in waiting_kernels(peers)}
        for capture in self.captures.values():
            count_as_calls(capture, capture.kernels.named(names.__contains__))
        self._warnings += [
            f"{short(function_name(name))} is counted as communication: it ends together on the ranks, however "
            "early it starts."
            for name in sorted(names)
        ]

    def _match_calls(self) -> tuple[list[CommGroup], list[CommGroup]]:
        groups = find_groups(self.captures, self.stages)
        tolerance = thresholds.SAME_END_TIME + min(thresholds.CLOCK_DRIFT * self.step_time, thresholds.MAX_CLOCK_DRIFT)
        return groups, find_pipeline_pairs(self.captures, self.by_stage, groups, tolerance)

    @cached_property
    def kernel_names(self) -> set[str]:
        return {signature.name for capture in self.captures.values() for signature in capture.kernels.operators}

    @property
    def has_step_marks(self) -> bool:
        return all(capture.steps for capture in self.captures.values())

    @property
    def is_training(self) -> bool:
        return any(map(is_training_work, self.kernel_names))

    @property
    def has_experts(self) -> bool:
        exchanges = (call.kind is CallKind.EXPERT_EXCHANGE for group in self.groups for call in group.calls[:1])
        return any(map(is_expert_work, self.kernel_names)) or any(exchanges)

    def kernel_time(self, rank: int) -> float:
        """The summed durations of the rank's kernels in a step."""
        return float(self.captures[rank].kernels.duration.sum()) / self.captures[rank].step_count

    def peers(self, rank: int) -> list[int]:
        """The other ranks that do the same work."""
        return [other for other in self.by_stage[self.stages[rank]] if other != rank]

    def excess(self, values: Mapping[int, float]) -> dict[int, float]:
        """Each rank's value over its stage's lower median, which holds even when half the ranks are slow."""
        usual = {
            stage: median_low([values[rank] for rank in ranks if rank in values] or [0])
            for stage, ranks in self.by_stage.items()
        }
        return {rank: value - usual[self.stages[rank]] for rank, value in values.items()}

    @cached_property
    def noise(self) -> dict[int, float]:
        """How far each rank may lag its peers in a step and be healthy. Hosts are the noisy part."""
        noise: dict[int, float] = {}
        for ranks in self.by_stage.values():
            free = [self.captures[rank].overlap.free for rank in ranks]
            usual = median_low(free)
            spread = 1.48 * median(abs(time - usual) for time in free) if len(ranks) >= 8 else 0
            allowed = max(
                thresholds.FREE_TIME_SHARE * usual,
                thresholds.FREE_TIME_SIGMAS * spread,
                thresholds.MIN_LAG_STEP_SHARE * self.step_time,
            )
            noise |= dict.fromkeys(ranks, min(allowed, thresholds.MAX_LAG_STEP_SHARE * self.step_time))
        return noise

    def timeline(self, rank: int) -> RankTimeline:
        """Read the rank's timeline, once. It is empty if the rank has none, or too many are open."""
        read = self.captures[rank].read_timeline
        if rank not in self.timelines and read and len(self.timelines) < MAX_TIMELINES:
            self._progress(f"Reading the timeline of rank {rank}", len(self.timelines), len(self.timelines) + 1)
            try:
                self.timelines[rank] = read()
            except InputError as error:
                self.timelines[rank] = RankTimeline(warnings=[f"Left out: {error}"])
            self._warnings += self.timelines[rank].warnings
        return self.timelines.get(rank) or RankTimeline()

    @cached_property
    def world_size(self) -> int | None:
        sizes = [capture.world_size for capture in self.captures.values() if capture.world_size]
        return max(sizes, default=len(self._known_ranks) or None)

    @property
    def is_complete(self) -> bool:
        """Whether every rank is known to have been profiled."""
        return len(self.captures) >= (self.world_size or MAX_RANKS)

    def absent_ranks(self) -> set[int]:
        """The ranks that were not profiled. Without the job's size, those on the nodes that its links reach."""
        size = self.world_size
        if not size:
            members = {rank for group in self.groups for rank in group.members if rank is not None}
            size, node = 1 + max(members.union(self.captures)), self._node_size()
            size += -size % node
        return set(range(size)) - self.captures.keys()

    def _node_size(self) -> int:
        """How many ranks one reaches without RDMA, itself included, in a job that has both kinds of link; else 1."""
        sent = [transfers for group in self.groups for transfers in group.transfers.values()]
        if not any(link.transport == "RDMA" for transfers in sent for link in transfers):
            return 1
        return max(len({own[0].source, *(link.target for link in own if link.transport != "RDMA")}) for own in sent)

    @cached_property
    def waits(self) -> dict[CallKind, dict[int, float]]:
        """How long each rank waits in a step."""
        waits = {kind: dict.fromkeys(self.captures, 0.0) for kind in CallKind}
        met: dict[int, set[float]] = defaultdict(set)
        for group in self.groups:
            for kind in {call.kind for call in group.calls}:
                totals = group.wait[:, [call.kind is kind for call in group.calls]].sum(axis=1)
                for rank, total, starts in zip(group.ranks, totals.tolist(), group.start, strict=True):
                    waits[kind][rank] += total / self.steps
                    met[rank].update(starts.tolist() if kind is CallKind.POINT_TO_POINT else ())
        for rank, capture in self.captures.items():
            waits[CallKind.POINT_TO_POINT][rank] += _unmatched_transfer_wait(capture, met[rank])
        return waits

    def wait(self, rank: int) -> float:
        return sum(waits[rank] for waits in self.waits.values())

    def caused_wait(self, rank: int) -> float:
        """How long others wait in a step in the calls to which this rank comes last."""
        return sum(group.caused_waits.get(rank, 0) for group in self.groups) / self.steps


def _unmatched_transfer_wait(capture: Capture, matched: set[float]) -> float:
    """Where the other end is unknown, the rank's quickest transfer of the type stands for one with no wait."""
    elapsed = defaultdict(list)
    for call in capture.calls:
        if call.kind is CallKind.POINT_TO_POINT and call.start not in matched:
            elapsed[call.operation].append(call.elapsed)
    return sum(sum(times) - min(times) * len(times) for times in elapsed.values()) / capture.step_count
