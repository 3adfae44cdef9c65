"""Pipeline stages and communication groups in global ranks, and the members' calls matched with each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trimtab.profiles.capture import MAX_RANKS, CallKind, Capture, CommCall, Floats, LinkTransfer, Membership
from trimtab.profiles.names import EXPERT_GROUP, is_expert_work
from trimtab.profiles.wording import short

_PIPELINE_ROLES = ("pp", "pipeline_model_parallel_group")
EXPERT_ROLES = ("ep", "exp", "mc2")
_MATCHED_INTERVALS = 48
_INTERVAL_TOLERANCE = 3.0  # microseconds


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
            groups.append(CommGroup(key, known.role if known else "", members, sent, *_match_calls(made, len(members))))
    return groups


def _identify(key: str, own: dict[str, Membership], hashes: set[str], stage: int) -> tuple[str, object]:
    """What tells this group from every other: its key, and its members if they are declared."""
    if key == EXPERT_GROUP:
        return key, next((group for group in own.values() if group.role in EXPERT_ROLES), stage)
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
    shift = _shift(calls, reference)  # a replayed graph repeats its names
    return {(place + shift, call.operation): call for place, call in enumerate(calls)}


def _shift(calls: list[CommCall], reference: list[CommCall]) -> int:
    """The place in `reference` of the first call: captures begin at different calls, and clocks differ.

    Members end together, so the intervals between ends are the same on every member.
    """
    ends, known = (np.array([call.start + call.elapsed for call in some]) for some in (calls, reference))
    length = min(_MATCHED_INTERVALS, len(ends) // 2)
    if length < 3:
        return 0
    first = (len(ends) - length) // 2
    offsets = sliding_window_view(known, length) - ends[first : first + length]
    misfit = abs(np.diff(offsets)).mean(axis=1)
    if len(ends) == len(known) and misfit[first] <= 3 * misfit.min() + _INTERVAL_TOLERANCE:
        return 0
    fitting = np.flatnonzero(misfit <= 1.5 * misfit.min() + _INTERVAL_TOLERANCE)
    return int(fitting[abs(offsets[fitting, 0]).argmin()]) - first


def find_stages(captures: Mapping[int, Capture]) -> dict[int, int]:
    """The pipeline stage of each rank: as declared, or else numbered by the ranks' work, in order of rank."""
    declared = {
        rank: stage
        for capture in captures.values()
        for group in capture.groups.values()
        if group.role.lower() in _PIPELINE_ROLES
        for stage, rank in enumerate(group.ranks)
    }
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
