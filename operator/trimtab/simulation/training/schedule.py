"""Plays the pipeline schedule on passes of known length.

A micro-batch travels a route: forward through every chunk of the model, then backward through them again. Each
chunk and direction is a leg of that route, and takes its micro-batches in order.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trimtab.workload.pipeline import round_size, warmup

SETTLING_ROUNDS = 2  # one to fill the pipeline, and one at the steady pace


class Leg(NamedTuple):
    stage: int
    seconds: float
    send: float
    """From the end of a pass until the next leg has its result."""
    blocked: float
    """From the end of a pass until its stage is free."""
    not_before: float
    """No pass ends before this time, at which its weights have arrived."""


class Played(NamedTuple):
    starts: list[list[float]]
    """[legs, micro-batches played]"""
    free: list[float]
    """When each stage is done with them."""
    round_size: int
    skipped_seconds: float
    """What the micro-batches that were not played would add, at the steady pace."""


def legs_of(stage: int, stages: int, chunks: int) -> tuple[range, range]:
    """Where on the route each chunk of a stage runs forward, and where backward."""
    half = stages * chunks
    return range(stage, half, stages), range(2 * half - 1 - stage, half - 1, -stages)


def play(route: Sequence[Leg], ready: Sequence[float], micro_batches: int, most_played: int = 0) -> Played:
    """`ready` is when each stage can start. Plays `most_played` micro-batches, or enough to find the steady pace."""
    stages, chunks = len(ready), len(route) // (2 * len(ready))
    size = round_size(stages, chunks, micro_batches)
    played = min(micro_batches, max(SETTLING_ROUNDS, most_played // size) * size)
    free = list(ready)
    starts: list[list[float]] = [[] for _ in route]
    arrivals = [[0.0] * played] + [[] for _ in route]
    legs = [(*leg, starts[at], arrivals[at], arrivals[at + 1]) for at, leg in enumerate(route)]
    for at in _turns(stages, chunks, size, played):  # the hot loop: comparisons beat max() twofold
        stage, seconds, send, blocked, not_before, started, arrived, onward = legs[at]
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
    return Played(starts, free, size, skipped * _pace(route, starts, size) if skipped else 0)


def _pace(route: Sequence[Leg], starts: list[list[float]], size: int) -> float:
    """Seconds for each micro-batch: as the last round reached the model's end, or the slowest stage's if more."""
    busy = defaultdict[int, float](float)
    for leg in route:
        busy[leg.stage] += leg.seconds + leg.blocked
    at_the_end = starts[len(route) // 2]  # the first backward leg, which no wait for weights can follow
    return max((at_the_end[-1] - at_the_end[-1 - size]) / size, *busy.values())


@lru_cache(maxsize=64)
def _turns(stages: int, chunks: int, size: int, micro_batches: int) -> list[int]:
    """The leg of every pass, in an order that keeps each stage's own and puts a pass after the one that feeds it.

    At turn t, stage s runs its forward pass number t - s, and then the backward pass that is its warm-up behind.
    """
    stage, index = np.arange(stages)[:, None], np.arange(chunks * micro_batches)
    ahead = np.array([warmup(one, stages, chunks, size) for one in range(stages)])[:, None]
    first_leg = index // size % chunks * stages
    legs = np.stack([first_leg + stage, stages * chunks + first_leg + (stages - 1 - stage)])
    turns = np.stack([index + stage, index + stage + ahead])
    in_order: list[int] = legs.ravel()[np.argsort(turns * 2 * stages * chunks + legs, axis=None)].tolist()
    return in_order
