"""What a fix would win: replays the ranks' waiting for each other, with the time of some faults taken out.

Only shifts are tracked: how much later than in the profile each thing happens. So clocks need not agree, and a replay
with nothing taken out gives the profile itself. A call ends when its last member has arrived, and holds up a rank only
if no kernel was running there when it ended.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trimtab.profiles import thresholds
from trimtab.profiles.capture import CallKind, Capture, Floats
from trimtab.profiles.groups import CommGroup
from trimtab.profiles.job import ProfiledJob


class Saving(NamedTuple):
    """Time taken out of one rank's work, or added to it if negative. The arrays are [pieces of work]."""

    rank: int
    middle: Floats
    """Its start would not do: that may lie a little before the end of the call that it follows."""
    time: Floats


@dataclass
class Fix:
    """What the profile would lack without one fault. The dictionaries hold [instances] by place in `job.groups`."""

    savings: list[Saving] = field(default_factory=list)
    transfers: dict[int, Floats] = field(default_factory=dict)
    """By how much calls would be shorter on every member."""
    absent_waits: dict[int, Floats] = field(default_factory=dict)
    """How long the last profiled member waits for one that was not profiled."""


def replay(job: ProfiledJob, fixes: Sequence[Fix], chosen: Floats) -> Floats | None:
    """The time that a step would gain [cases], where `chosen` [fixes, cases] is 1 for the fixes made in each case.

    None if the profile does not show who waits for whom.
    """
    groups = [*job.groups, *job.pipeline_pairs]
    if not job.step_time or not _shows_dependencies(job, groups):
        return None
    calls = _CallEnds(groups, fixes, chosen)
    shifts = {rank: np.zeros(chosen.shape[1]) for rank in job.captures}
    running = {
        rank: _run(shifts[rank], *_events(job.captures[rank], rank, groups, fixes, chosen), calls) for rank in shifts
    }
    blocked: dict[int, int] = {}
    while running:
        before = blocked
        blocked = {rank: call for rank, run in running.items() if (call := next(run, None)) is not None}
        running = {rank: running[rank] for rank in blocked}
        if blocked and blocked == before and all(calls.missing[call] > 0 for call in blocked.values()):
            calls.missing[min(blocked.values())] = 0  # calls that were paired wrongly wait for each other
    lengths = np.array([[job.captures[rank].overlap.step] for rank in shifts])
    replayed = lengths + np.array(list(shifts.values())) / job.steps
    gains: Floats = (lengths.max() - replayed.max(axis=0)).clip(0, job.step_time)
    return gains


def _shows_dependencies(job: ProfiledJob, groups: list[CommGroup]) -> bool:
    shared = [group for group in groups if len(group.ranks) > 1 and group.calls]
    linked = {rank for group in shared for rank in group.ranks}
    paired = any(call.kind is CallKind.POINT_TO_POINT for group in shared for call in group.calls)
    return len(job.captures) == 1 or (linked >= job.captures.keys() and (paired or len(job.by_stage) == 1))


class _CallEnds:
    """The shift of each call's end; calls are numbered through all groups."""

    def __init__(self, groups: list[CommGroup], fixes: Sequence[Fix], chosen: Floats) -> None:
        firsts = _first_numbers(groups)
        self.missing = [len(group.ranks) for group in groups for _ in group.calls]
        """How many members have yet to arrive."""
        self._arrived = np.full((len(self.missing), chosen.shape[1]), -np.inf)
        self._shorter = np.zeros_like(self._arrived)
        self._absent = np.zeros_like(self._arrived)
        """The wait for unprofiled members that remains."""
        self._firsts = set(firsts)
        for fix, made in zip(fixes, chosen, strict=True):
            for place, times in (*fix.transfers.items(), *fix.absent_waits.items()):
                self._shorter[firsts[place] : firsts[place + 1]] += np.outer(times, made)
            for place, times in fix.absent_waits.items():
                self._absent[firsts[place] : firsts[place + 1]] += np.outer(times, 1 - made)
        self._has_absent = set(np.flatnonzero(self._absent.any(axis=1)).tolist())
        self._ends = np.zeros_like(self._arrived)

    def arrive(self, call: int, shift: Floats) -> None:
        np.maximum(self._arrived[call], shift, out=self._arrived[call])
        self.missing[call] -= 1
        end = self._arrived[call] - self._shorter[call]
        if call in self._has_absent:  # that member takes as long as ever from the group's call before
            end = np.maximum(end - self._absent[call], np.where(self._absent[call], self._previous(call), -np.inf))
        self._ends[call] = end

    def _previous(self, call: int) -> Floats | float:
        return 0 if call in self._firsts else self._ends[call - 1]

    def end(self, call: int) -> Floats:
        shift: Floats = self._ends[call]
        return shift


def _first_numbers(groups: list[CommGroup]) -> list[int]:
    return [0, *np.cumsum([len(group.calls) for group in groups], dtype=int).tolist()]


def _run(shift: Floats, events: Floats, saved: Floats, calls: _CallEnds) -> Iterator[int]:
    """Move one rank's `shift` [cases] through its events, yielding each call for as long as it has to wait for it."""
    for (_, is_end, number, slack), gain in zip(map(np.ndarray.tolist, events), saved, strict=False):
        call = int(number)
        shift -= gain
        if is_end:
            while calls.missing[call] > 0:
                yield call
            np.maximum(calls.end(call), shift - slack, out=shift)
        else:
            calls.arrive(call, shift - slack)
    shift -= saved[-1]


def _events(
    capture: Capture, rank: int, groups: list[CommGroup], fixes: Sequence[Fix], chosen: Floats
) -> tuple[Floats, Floats]:
    """A rank's arrivals and exposed ends [events, 4], and the time saved before each and after all [events + 1, cases].

    The columns are the time, whether it is an end, the call's number, and how long the rank waited for it.
    """
    parts = [
        (group.start[row], group.elapsed[row], group.wait[row], first + np.arange(len(group.calls)))
        for group, first in zip(groups, _first_numbers(groups), strict=False)
        if group.calls and rank in group.ranks
        for row in [group.ranks.index(rank)]
    ]
    start, elapsed, wait, number = np.hstack([np.empty((4, 0)), *parts])
    end = start + elapsed
    exposed = _exposed(capture, start, end)
    arrivals = np.column_stack([start, np.zeros_like(start), number, wait])
    ends = np.column_stack([end, np.ones_like(end), number, exposed])[exposed > 0]
    events = np.vstack([arrivals, ends])
    # A call may start at the very moment at which the one before it ends.
    events = events[
        np.argsort(events[:, 0] - np.append(np.zeros(len(start)), ends[:, 3].clip(max=2) / 2), kind="stable")
    ]
    saved = np.zeros((len(events) + 1, chosen.shape[1]))
    for fix, made in zip(fixes, chosen, strict=True):
        for saving in (saving for saving in fix.savings if saving.rank == rank):
            before = np.searchsorted(events[:, 0], saving.middle)
            saved += np.outer(np.bincount(before, saving.time, len(saved)), made)
    return events, saved


def _exposed(capture: Capture, start: Floats, end: Floats) -> Floats:
    """For how long no kernel had run when each call ended. After a long wait, kernels may resume a little early."""
    computed_until = np.append(-np.inf, np.maximum.accumulate(capture.kernels.end))
    at_end, just_before = (
        end - np.maximum(computed_until[np.searchsorted(capture.kernels.start, end - early)], start)
        for early in (1, 2 * thresholds.SAME_END_TIME)
    )
    exposed: Floats = np.where(just_before > 10 * thresholds.SAME_END_TIME, np.maximum(just_before, at_end), at_end)
    return exposed
