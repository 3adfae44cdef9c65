"""What is simulated, before it is folded: programs, and the streams of operations that they post."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.simulation.network.routing import Loads
from trimtab.simulation.network.tables import Table
from trimtab.workload.operations import Group


class OperationPhase(NamedTuple):
    """One phase of an operation."""

    delay: float
    volume: float = 0
    shape: int = 0
    """Which of its stream's shapes it has."""


@dataclass(eq=False)
class Stream:
    """Channels that do the same, such as a job's tensor-parallel groups. Without shapes it only synchronises."""

    job: int
    group: Group | None
    ranks: NDArray[np.int64]
    """[channels, members]."""
    shapes: list[Loads] = field(default_factory=list)
    """For each pattern of flows that it uses, the links that each channel loads."""
    operations: list[tuple[OperationPhase, ...]] = field(default_factory=list)

    def channels_of(self, ranks: NDArray[np.int64]) -> NDArray[np.int64]:
        order = np.argsort(self.ranks, axis=None, kind="stable")
        places: NDArray[np.int64] = order[np.searchsorted(self.ranks.ravel(), ranks, sorter=order)]
        return np.floor_divide(places, self.ranks.shape[1], dtype=np.int64)


class Program(NamedTuple):
    """What some ranks of a job all do, each as an actor."""

    job: int
    ranks: NDArray[np.int64]
    slowdowns: NDArray[np.float64]
    """For each rank, the factor on the time of its work."""
    instructions: Table
    streams: list[Stream]
    """The stream that each slot of its instructions refers to."""
    starts_at: float = 0
