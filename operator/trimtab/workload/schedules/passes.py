"""What a schedule must say, and what follows from that for every schedule."""

from collections import Counter
from collections.abc import Hashable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Protocol


class PassKind(IntEnum):
    FORWARD = 0
    BACKWARD = 1
    WEIGHTS = 2
    """The weight gradients, in a schedule that takes them out of the backward pass."""


class Turn(NamedTuple):
    """A pass of a chunk's next micro-batch; a chunk takes its micro-batches in order."""

    kind: PassKind
    chunk: int


class Pass(NamedTuple):
    kind: PassKind
    chunk: int
    micro_batch: int


Route = tuple[tuple[int, int], ...]
"""The stage and chunk that hold each piece of the model, from the embedding to the loss."""


class Schedule(Hashable, Protocol):
    @property
    def routes(self) -> tuple[Route, ...]:
        """One for each copy of the model in the pipeline. They share the micro-batches equally."""

    @property
    def round_size(self) -> int:
        """Micro-batches after which the steady part of the order repeats."""

    @property
    def kinds(self) -> tuple[PassKind, ...]:
        """The passes that a chunk runs for a micro-batch. The last frees its activations and ends its gradients."""

    @property
    def pairs_passes(self) -> bool:
        """Whether it runs a forward and a backward pass together, each hiding the other's traffic."""

    def order(self, stage: int, micro_batches: int) -> list[Turn]: ...


def passes(schedule: Schedule, stage: int, micro_batches: int) -> Iterator[Pass]:
    """A stage's order, with each chunk's micro-batches numbered from 0."""
    done = Counter[Turn]()
    for turn in schedule.order(stage, micro_batches):
        yield Pass(*turn, done[turn])
        done[turn] += 1


class Handoff(NamedTuple):
    """The result of one turn, which another needs. Between two stages it is sent."""

    sender: int
    sent: Turn
    receiver: int
    fed: Turn


@lru_cache(maxsize=256)
def handoffs(schedule: Schedule) -> tuple[Handoff, ...]:
    """Along each route to the loss, and back."""
    found: list[Handoff] = []
    for route in schedule.routes:
        there = [(stage, Turn(PassKind.FORWARD, chunk)) for stage, chunk in route]
        path = there + [(stage, Turn(PassKind.BACKWARD, chunk)) for stage, chunk in reversed(route)]
        found += [Handoff(*one, *following) for one, following in pairwise(path)]
    return tuple(found)


@lru_cache(maxsize=4096)
def in_flight(schedule: Schedule, stage: int, micro_batches: int) -> frozenset[tuple[int, ...]]:
    """For each chunk, the micro-batches whose activations it holds; at each moment when the stage holds the most."""
    order, frees = schedule.order(stage, micro_batches), schedule.kinds[-1]
    held = [0] * (1 + max(turn.chunk for turn in order))
    total, most, peaks = 0, 0, set[tuple[int, ...]]()
    for kind, chunk in order:
        change = (kind is PassKind.FORWARD) - (kind is frees)
        held[chunk] += change
        total += change
        if total > most:
            most, peaks = total, set()
        if total == most:
            peaks.add(tuple(held))
    return frozenset(peaks)
