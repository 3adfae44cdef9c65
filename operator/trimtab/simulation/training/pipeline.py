"""Plays a pipeline schedule on passes of known length."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from trimtab.workload.schedules.passes import PassKind, Schedule, Turn, handoffs

SETTLING_ROUNDS = 2  # one to fill the pipeline, and one at the steady pace

StageTurn = tuple[int, Turn]


class PassTime(NamedTuple):
    seconds: float
    send: float = 0
    """From the end of the pass until the one that it feeds has its result."""
    blocked: float = 0
    """From the end of the pass until its stage is free."""
    not_before: float = 0
    """The pass does not end before this time, at which its weights have arrived."""


class Played(NamedTuple):
    starts: Mapping[StageTurn, list[float]]
    """Of each micro-batch that was played."""
    free: list[float]
    """When each stage is done with them."""
    skipped: int
    """The micro-batches that were not played."""
    skipped_seconds: float
    """What they would add, at the steady pace."""


def play(
    schedule: Schedule,
    times: Mapping[StageTurn, PassTime],
    ready: Sequence[float],
    micro_batches: int,
    most_played: int = 0,
) -> Played:
    """`ready` is when each stage can start. Plays `most_played` micro-batches, or enough to find the steady pace."""
    size = schedule.round_size
    played = min(micro_batches, max(SETTLING_ROUNDS, most_played // size) * size)
    turns, sequence = _in_sequence(schedule, len(ready), played)
    starts: dict[StageTurn, list[float]] = {turn: [] for turn in turns}
    results: dict[StageTurn, list[float]] = {turn: [] for turn in turns}
    inputs = {(one.receiver, one.fed): results[one.sender, one.sent] for one in handoffs(schedule)}
    at_once, free = [0.0] * played, list(ready)
    rows = [(turn[0], *times[turn], starts[turn], inputs.get(turn, at_once), results[turn]) for turn in turns]
    for at in sequence:  # the hot loop: comparisons beat max() twofold
        stage, seconds, send, blocked, not_before, started, arrived, onward = rows[at]
        start = arrived[len(started)]
        if start < free[stage]:
            start = free[stage]
        end = start + seconds
        if end < not_before:
            end = not_before
        started.append(start)
        onward.append(end + send)
        free[stage] = end + blocked
    skipped = micro_batches - played
    return Played(starts, free, skipped, skipped * _pace(schedule, times, starts) if skipped else 0)


def _pace(schedule: Schedule, times: Mapping[StageTurn, PassTime], starts: Mapping[StageTurn, list[float]]) -> float:
    """Seconds for each micro-batch: as the last round reached the model's end, or the slowest stage's if more."""
    routes, size = schedule.routes, schedule.round_size
    busy = defaultdict[int, float](float)
    for (stage, _), time in times.items():
        busy[stage] += (time.seconds + time.blocked) / len(routes)
    stage, chunk = routes[0][-1]
    at_the_end = starts[stage, Turn(PassKind.BACKWARD, chunk)]  # no wait for weights can follow this pass
    return max((at_the_end[-1] - at_the_end[-1 - size // len(routes)]) / size, *busy.values())


@lru_cache(maxsize=128)
def _in_sequence(schedule: Schedule, stages: int, micro_batches: int) -> tuple[list[StageTurn], list[int]]:
    """The distinct turns, and every pass as an index into them: in its stage's order, and after the one feeding it."""
    orders = [schedule.order(stage, micro_batches) for stage in range(stages)]
    turns = [(stage, turn) for stage, order in enumerate(orders) for turn in dict.fromkeys(order)]
    index: list[dict[Turn, int]] = [{} for _ in orders]
    for at, (stage, turn) in enumerate(turns):
        index[stage][turn] = at
    queues = [deque(map(own.__getitem__, order)) for own, order in zip(index, orders, strict=True)]
    waiting_inputs, feeds = [micro_batches] * len(turns), {}
    for one in handoffs(schedule):
        feeds[index[one.sender][one.sent]] = fed = index[one.receiver][one.fed]
        waiting_inputs[fed] = 0
    sequence, woken = [], deque(range(stages))
    while woken:
        queue = queues[woken.popleft()]
        while queue and waiting_inputs[queue[0]]:
            sequence.append(at := queue.popleft())
            waiting_inputs[at] -= 1
            if at in feeds:
                waiting_inputs[feeds[at]] += 1
                woken.append(turns[feeds[at]][0])
    assert not any(queues), "the schedule's stages wait for each other"
    return turns, sequence
