"""Pairs a slow rank's tasks with a fast peer's, backwards from a call, to find where their timelines diverge."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from trimtab.common.wording import counted
from trimtab.profiles import thresholds
from trimtab.profiles.capture import Floats, HostCall
from trimtab.profiles.detectors.host import unlaunched_idle
from trimtab.profiles.groups import CommGroup
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.overlap import idle_before
from trimtab.profiles.wording import duration, short

MAX_TASKS = 20_000
_LEVEL_SHARE = 0.1
"""The share of the final lag under which two ranks count as level."""
_SKIPS = sorted(product(range(9), repeat=2), key=sum)
_LEAD_IN = 3


class DeviceTask(NamedTuple):
    """Times count from the end of the call, the one moment that the two ranks' clocks share."""

    name: str
    is_call: bool
    start: float
    duration: float
    idle_before: float
    launched: float
    """NaN if unknown, as is the next."""
    unlaunched: float
    """The part of `idle_before` in which the task had not been launched."""


@dataclass(frozen=True)
class Divergence:
    slow: int
    fast: int
    instance: str
    pairs: list[tuple[DeviceTask, DeviceTask]]
    """The slow and the fast rank's tasks, from where they were last level up to the call."""
    lead_in: list[tuple[DeviceTask, DeviceTask]]
    """A few before that, for the picture."""
    stall: HostCall | None
    """What the slow rank's host was doing in the gap that grew most."""

    @property
    def lag(self) -> float:
        return _lag(self.pairs[-1])

    def kernel_growth(self) -> dict[str, float]:
        """How much of the lag each kernel name adds, for those that add a tenth or more; most first."""
        growth: dict[str, float] = defaultdict(float)
        for slow, fast in self.pairs[:-1]:
            growth[slow.name] += 0 if slow.is_call else slow.duration - fast.duration
        ranked = sorted(growth.items(), key=lambda item: -item[1])
        return {name: added for name, added in ranked if added >= _LEVEL_SHARE * self.lag}

    def describe(self) -> str:
        idle = sum(slow.idle_before - fast.idle_before for slow, fast in self.pairs[1:])
        unlaunched = np.nansum([slow.unlaunched - fast.unlaunched for slow, fast in self.pairs[1:]])
        kernels = sum(slow.duration - fast.duration for slow, fast in self.pairs[:-1] if not slow.is_call)
        calls = sum(slow.duration - fast.duration for slow, fast in self.pairs[:-1] if slow.is_call)
        names = ", ".join(
            f"{short(name)} {duration(min(added, self.lag))}" for name, added in list(self.kernel_growth().items())[:3]
        )
        host = f"; the longest while the host was in {short(self.stall.name)}" if self.stall else ""
        parts = [
            (kernels, "in longer kernels" + (f" ({names})" if names else "")),
            (idle, "in idle gaps" + (f" (launches were late{host})" if unlaunched > idle / 2 else "")),
            (calls, "in earlier communication"),
            (_lag(self.pairs[0]), "before the first task that could be paired"),
        ]
        # Where the rank also catches up, or streams overlap, the parts are more than the gap that is left.
        if sum(max(time, 0) for time, _ in parts) > (1 + _LEVEL_SHARE) * self.lag:
            causes = f", and it falls behind most {max(parts)[1].partition(' (')[0]}, making some of that up elsewhere."
        else:
            notable = [(time, words) for time, words in sorted(parts)[::-1] if time > _LEVEL_SHARE * self.lag]
            shown = [f"{duration(min(time, self.lag))} {words}" for time, words in notable]
            causes = f", and the gap is made of {' and '.join(shown)}." if shown else "."
        tasks = len(self.pairs) - 1
        return (
            f"Rank {self.slow} reaches {self.instance} {duration(self.lag)} after rank {self.fast}. They part at "
            f"{short(self.pairs[0][0].name)}, {counted(tasks, 'task')} earlier{causes}"
        )


def find_divergence(job: ProfiledJob, slow: int, peers: set[int]) -> Divergence | None:
    """None unless the rank keeps one of the `peers` waiting, and the kernels of both are known."""
    healthy = {peer for peer in peers if len(job.captures[peer].kernels)}
    worst = _worst_instance(job, slow, healthy) if len(job.captures[slow].kernels) else None
    if worst is None:
        return None
    group, instance, fast = worst
    pairs = _pair_backwards(*(_tasks_up_to(job, group, instance, rank) for rank in (slow, fast)))
    level = [at for at, pair in enumerate(pairs) if _lag(pair) <= _LEVEL_SHARE * _lag(pairs[-1])]
    parting = min(level[-1], len(pairs) - 1) if level else 0
    gap = max(pairs[parting:], key=lambda pair: pair[0].idle_before - pair[1].idle_before)[0]
    stall = _host_call_during(job, slow, gap, _end(group, instance, slow))
    name = short(group.calls[instance].name)
    return Divergence(slow, fast, name, pairs[parting:], pairs[max(parting - _LEAD_IN, 0) : parting], stall)


def _worst_instance(job: ProfiledJob, slow: int, healthy: set[int]) -> tuple[CommGroup, int, int] | None:
    """The group, instance and peer at which the rank is latest through its own doing, not by waiting elsewhere."""
    groups = [
        group for group in job.groups if group.calls and slow in group.ranks and healthy.intersection(group.ranks)
    ]
    if not groups:
        return None
    victims = max(groups, key=lambda group: group.caused_waits[slow])
    by_wait = sorted(zip(victims.wait.sum(axis=1).tolist(), victims.ranks, strict=True))
    peers = [rank for _, rank in by_wait if rank in healthy]
    fast = peers[len(peers) // 2]  # the very fastest is so by luck
    groups = [group for group in groups if fast in group.ranks]
    (slow_inside, slow_elsewhere), (fast_inside, fast_elsewhere) = (_times(job, groups, rank) for rank in (slow, fast))
    own_lag = fast_inside - slow_inside - (slow_elsewhere - fast_elsewhere).clip(0)
    group, instance = [(group, at) for group in groups for at in range(len(group.calls))][own_lag.argmax()]
    return (group, instance, fast) if own_lag.max() > thresholds.END_JITTER else None


def _times(job: ProfiledJob, groups: list[CommGroup], rank: int) -> tuple[Floats, Floats]:
    """For the groups' instances, end to end: the rank's time in each, and in other calls since the one before."""
    start = np.concatenate([group.start[group.ranks.index(rank)] for group in groups])
    inside = np.concatenate([group.elapsed[group.ranks.index(rank)] for group in groups])
    begun, elapsed = np.array([call[:2] for call in job.captures[rank].calls]).T
    order, elsewhere = np.argsort(start, kind="stable"), -inside
    elsewhere[order] += np.diff(elapsed.cumsum()[np.searchsorted(begun, start[order])], prepend=0)
    return inside, elsewhere


def _end(group: CommGroup, instance: int, rank: int) -> float:
    row = group.ranks.index(rank)
    return float(group.start[row, instance] + group.elapsed[row, instance])


def _tasks_up_to(job: ProfiledJob, group: CommGroup, instance: int, rank: int) -> list[DeviceTask]:
    """In order of start; the last is the call itself."""
    capture, row = job.captures[rank], group.ranks.index(rank)
    arrival, end = group.start[row, instance], _end(group, instance, rank)
    kernels = capture.kernels[capture.kernels.start < arrival][-MAX_TASKS:]
    since = kernels.start[0] if len(kernels) == MAX_TASKS else 0
    rows = sorted(
        [
            *zip(
                kernels.start.tolist(), kernels.duration.tolist(), kernels.names(), [False] * len(kernels), strict=True
            ),
            *(
                (call.start, call.elapsed, call.operation, True)
                for call in capture.calls
                if since <= call.start < arrival
            ),
            (arrival, group.elapsed[row, instance], group.calls[instance].operation, True),
        ]
    )
    times = np.array([row[:2] for row in rows])
    start, idle, timeline = times[:, 0], idle_before(times), job.timeline(rank)
    columns = start - end, times[:, 1], idle, timeline.launch_times(start) - end, unlaunched_idle(timeline, start, idle)
    return [DeviceTask(*row[2:], *values) for row, values in zip(rows, np.column_stack(columns).tolist(), strict=True)]


def _pair_backwards(slow: list[DeviceTask], fast: list[DeviceTask]) -> list[tuple[DeviceTask, DeviceTask]]:
    """By name, from the end, stepping over the few tasks that only one of them has."""
    pairs = []
    left, right = len(slow) - 1, len(fast) - 1
    while True:
        for skip_left, skip_right in _SKIPS:
            here, there = left - skip_left, right - skip_right
            if min(here, there) >= 0 and slow[here].name == fast[there].name:
                pairs.append((slow[here], fast[there]))
                left, right = here - 1, there - 1
                break
        else:
            return pairs[::-1]


def _lag(pair: tuple[DeviceTask, DeviceTask]) -> float:
    return pair[0].start - pair[1].start


def _host_call_during(job: ProfiledJob, rank: int, task: DeviceTask, origin: float) -> HostCall | None:
    """The innermost one that fills most of the gap before the task, with its time counted from `origin`."""
    end = task.start + origin
    filling = [
        call
        for call in job.timeline(rank).host_calls
        if min(call.start + call.duration, end) - max(call.start, end - task.idle_before) > task.idle_before / 2
        and not call.name.startswith("ProfilerStep")
    ]
    inner = min(filling, key=lambda call: call.duration, default=None)
    return inner._replace(start=inner.start - origin) if inner else None
