"""Pipeline stages and communication groups in global ranks, and the members' calls matched with each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from trimtab.profiles import thresholds
from trimtab.profiles.alignment import pair_ends, same_calls, sets_ending_together
from trimtab.profiles.capture import MAX_RANKS, CallKind, Capture, CommCall, Floats, LinkTransfer, Membership
from trimtab.profiles.kernel_families import EXPERT_GROUP, KERNEL_GROUP
from trimtab.profiles.names import is_expert_work
from trimtab.profiles.wording import name_ranks, short

_PIPELINE_ROLES = ("pp", "pipeline_model_parallel_group")
EXPERT_ROLES = ("ep", "exp", "mc2", "expert_model_parallel_group")
_TENSOR_ROLES = ("tp", "tensor_model_parallel_group")


@dataclass(frozen=True)
class CommGroup:
    key: str
    role: str
    members: tuple[int | None, ...]
    """Global ranks by rank within the group; None where unknown. Empty if even the size is unknown."""
    transfers: dict[int, list[LinkTransfer]]
    """By the profiled member that sent them."""
    ranks: list[int]
    """The profiled members."""
    calls: list[CommCall]
    """The instances: calls that all of `ranks` recorded, as the first of them did."""
    start: Floats
    """[ranks, instances], each rank on its own clock."""
    elapsed: Floats
    """[ranks, instances]"""

    @cached_property
    def wait(self) -> Floats:
        """[ranks, instances]. Members end together, so whoever spent least came last; this needs no common clock.

        The profiler's own wait time covers only a call's main stream, and is often zero for a long wait.
        """
        least: Floats = self.elapsed.min(axis=0, initial=np.inf)
        return self.elapsed - least

    @cached_property
    def caused_waits(self) -> dict[int, float]:
        """For each rank, how long the median other member waited, over the calls to which that rank came last."""
        if len(self.ranks) < 2 or not self.calls:
            return dict.fromkeys(self.ranks, 0.0)
        others = np.median(np.sort(self.wait, axis=0)[1:], axis=0)
        totals = np.bincount(self.wait.argmin(axis=0), others, len(self.ranks))
        return dict(zip(self.ranks, totals.tolist(), strict=True))

    def by_operation(self) -> dict[str, "CommGroup"]:
        """The group with only the calls of each operation."""
        places = defaultdict(list)
        for place, call in enumerate(self.calls):
            places[call.operation].append(place)
        return {
            operation: replace(
                self, calls=[self.calls[at] for at in own], start=self.start[:, own], elapsed=self.elapsed[:, own]
            )
            for operation, own in places.items()
        }

    def of(self, ranks: set[int]) -> "CommGroup":
        """As if only these ranks had been profiled."""
        rows = [row for row, rank in enumerate(self.ranks) if rank in ranks]
        return replace(
            self, ranks=[self.ranks[row] for row in rows], start=self.start[rows], elapsed=self.elapsed[rows]
        )

    @property
    def name(self) -> str:
        if self.key == EXPERT_GROUP:
            return "the expert group"
        if self.key == KERNEL_GROUP:
            return f"the group of {name_ranks(self.ranks)}"
        return short(f"group {self.key[-3:]}" + (f" ({self.role})" if self.role else ""))

    def member(self, index: int) -> int | None:
        return self.members[index] if 0 <= index < len(self.members) else None


def find_groups(captures: Mapping[int, Capture], stages: Mapping[int, int]) -> list[CommGroup]:
    calls: dict[tuple[str, object], dict[int, list[CommCall]]] = defaultdict(lambda: defaultdict(list))
    transfers: dict[tuple[str, object], dict[int, list[LinkTransfer]]] = defaultdict(lambda: defaultdict(list))
    declared = sorted({pair for capture in captures.values() for pair in capture.groups.items()})
    hashes = {call.group for capture in captures.values() for call in capture.calls if len(call.group) > 3}
    for rank, capture in captures.items():
        own = {key: group for key, group in declared if rank in group.ranks} | capture.groups
        identity = {
            key: _identify(key, own, hashes, stages[rank])
            for key in {call.group for call in capture.calls} | {transfer.group for transfer in capture.transfers}
        }
        for call in capture.calls:
            calls[identity[call.group]][rank].append(call)
        for transfer in capture.transfers:
            transfers[identity[transfer.group]][rank].append(transfer)
    groups = []
    for key, scope in dict.fromkeys([*calls, *transfers]):
        sent, made = dict(transfers[key, scope]), calls[key, scope]
        known = scope if isinstance(scope, Membership) else None
        members = known.ranks if known else _infer_members(sent, set(captures))
        if not known or len(members) > 1:
            group = CommGroup(key, known.role if known else "", members, sent, *_match_calls(made, len(members)))
            groups += [group] if members else _split_by_ends(group)
    return groups


def _split_by_ends(group: CommGroup) -> list[CommGroup]:
    """Kernels that name no group may belong to several, such as each replica's tensor-parallel one."""
    if len(group.calls) < thresholds.MIN_ALIGNED_CALLS or group.calls[0].numbered:
        return [group]
    sets = sets_ending_together(group.start + group.elapsed)
    return [group.of({group.ranks[row] for row in rows}) for rows in sets] if min(map(len, sets)) > 1 else [group]


def _identify(key: str, own: dict[str, Membership], hashes: set[str], stage: int) -> tuple[str, object]:
    """What tells this group from every other: its key, and its members if they are declared."""
    if roles := {EXPERT_GROUP: EXPERT_ROLES, KERNEL_GROUP: _TENSOR_ROLES}.get(key):
        return key, next((one for one in own.values() if one.role.lower() in roles and len(one.ranks) > 1), stage)
    if key not in own and len(key) == 3:  # kernel lists give only the end of the hash
        fitting = [whole for whole in own if whole.endswith(key)] or [whole for whole in hashes if whole.endswith(key)]
        key = fitting[0] if len(fitting) == 1 else key
    return key, own.get(key)


def _infer_members(sent: dict[int, list[LinkTransfer]], profiled: set[int]) -> tuple[int | None, ...]:
    """A rank is the source of all its own transfers, which gives its place in the group."""
    places = {transfers[0].source: rank for rank, transfers in sent.items()}
    ends = [end for transfers in sent.values() for link in transfers for end in (link.source, link.target)]
    size = 1 + max((end for end in ends if end < MAX_RANKS), default=-1)
    outsiders = profiled.intersection(range(size)) - set(sent)
    if not outsiders and all(place == rank for place, rank in places.items()):
        return tuple(range(size))
    return tuple(map(places.get, range(size)))


def _match_calls(made: Mapping[int, list[CommCall]], size: int) -> tuple[list[int], list[CommCall], Floats, Floats]:
    # In a longer pipeline, equally numbered transfers of two ranks need not be with each other.
    pair = max(size, len(made)) <= 2
    made = {
        rank: kept
        for rank, calls in made.items()
        if (kept := [call for call in calls if call.kind is not CallKind.POINT_TO_POINT or (pair and call.numbered)])
    }
    if not made:
        return [], [], np.empty((0, 0)), np.empty((0, 0))
    fullest = max(made.values(), key=len)
    keyed = {rank: _by_instance(calls, fullest) for rank, calls in made.items()}
    seen = Counter(key for calls in keyed.values() for key in calls)
    usual = {key for key, count in seen.items() if count > len(made) / 2}
    keyed = {rank: calls for rank, calls in keyed.items() if 2 * len(usual.intersection(calls)) >= len(usual)}
    common = usual.intersection(*keyed.values())
    first = next(iter(keyed.values()))
    order = [key for key in first if key in common]
    times = np.array([[calls[key][:2] for key in order] for calls in keyed.values()]).reshape(len(keyed), -1, 2)
    return list(keyed), [first[key] for key in order], times[..., 0], times[..., 1]


def _by_instance(calls: list[CommCall], reference: list[CommCall]) -> dict[object, CommCall]:
    if calls[0].numbered and len({call.name for call in calls}) == len(calls):
        return {call.name: call for call in calls}
    own, theirs = same_calls(_ends(calls), _ends(reference))  # a replayed graph repeats its names
    return {(place, calls[at].operation): calls[at] for at, place in zip(own.tolist(), theirs.tolist(), strict=True)}


def _ends(calls: list[CommCall]) -> Floats:
    return np.array([call.start + call.elapsed for call in calls])


def find_pipeline_pairs(
    captures: Mapping[int, Capture], by_stage: Mapping[int, list[int]], groups: list[CommGroup], tolerance: float
) -> list[CommGroup]:
    """Neighbours in a pipeline as groups of two, for the transfers that `groups` could not match by number."""
    declared = {
        one.ranks for own in captures.values() for one in own.groups.values() if one.role.lower() in _PIPELINE_ROLES
    }
    pipelines = sorted(declared) or list(zip(*(by_stage[stage] for stage in sorted(by_stage)), strict=False))
    matched = {rank for group in groups if any(map(_is_transfer, group.calls)) for rank in group.ranks}
    transfers = {rank: _distinct_transfers(own) for rank, own in captures.items() if rank not in matched}
    pairs = []
    for ranks in pipelines:
        around = [(ranks[-1], ranks[0])] if len(ranks) > 2 else []  # an interleaved schedule closes the ring
        for pair in (*pairwise(ranks), *around):
            if not all(transfers.get(rank) for rank in pair):
                continue
            ends, others = (_ends(transfers[rank]) for rank in pair)
            enough = max(2, thresholds.MIN_PAIRED_SHARE * min(len(ends), len(others)))
            places = pair_ends(ends, others, [clock_offset(groups, *pair) or 0], tolerance)
            if (
                len(places[0]) < enough and pair not in around
            ):  # a steady pipeline fits false offsets too, so guess last
                places = pair_ends(ends, others, (others[:12] - ends[:3, None]).ravel(), thresholds.SAME_END_TIME)
            if len(places[0]) >= enough:
                calls = [[transfers[rank][at] for at in own] for rank, own in zip(pair, places, strict=True)]
                times = np.array([[call[:2] for call in own] for own in calls])
                pairs.append(CommGroup("", "pp", pair, {}, list(pair), calls[0], times[..., 0], times[..., 1]))
    return pairs


def _distinct_transfers(capture: Capture) -> list[CommCall]:
    """A send and a receive that end together are one exchange, for which the longer stands."""
    by_end = {round(call.start + call.elapsed): call for call in reversed(capture.calls) if _is_transfer(call)}
    return list(reversed(by_end.values()))


def _is_transfer(call: CommCall) -> bool:
    return call.kind is CallKind.POINT_TO_POINT


def clock_offset(groups: list[CommGroup], rank: int, other: int) -> float | None:
    """How far the other rank's clock is ahead, by the ends of the calls of a group that has both."""
    for group in groups:
        if group.calls and rank in group.ranks and other in group.ranks:
            ends = group.start + group.elapsed
            return float(np.median(ends[group.ranks.index(other)] - ends[group.ranks.index(rank)]))
    return None


def find_stages(captures: Mapping[int, Capture]) -> dict[int, int]:
    """The pipeline stage of each rank: as declared, or else numbered by the ranks' work, in order of rank."""
    declared = {
        rank: stage
        for capture in captures.values()
        for group in capture.groups.values()
        if group.role.lower() in _PIPELINE_ROLES
        for stage, rank in enumerate(group.ranks)
    }
    declared = {rank: own.position.pipeline for rank, own in captures.items() if own.position} | declared
    if declared.keys() >= captures.keys():
        return {rank: declared[rank] for rank in captures}
    if not any(call.kind is CallKind.POINT_TO_POINT for capture in captures.values() for call in capture.calls):
        return dict.fromkeys(captures, 0)
    with_kernels = all(len(capture.kernels) for capture in captures.values())
    stages: dict[frozenset[tuple[str, int]], int] = {}
    return {rank: stages.setdefault(_work(capture, with_kernels), len(stages)) for rank, capture in captures.items()}


def _work(capture: Capture, with_kernels: bool) -> frozenset[tuple[str, int]]:
    counts = Counter(call.operation for call in capture.calls)
    if with_kernels:
        counts.update(capture.kernels[~capture.kernels.named(is_expert_work)].names())
    return frozenset((name, round(count / capture.step_count)) for name, count in counts.items())
