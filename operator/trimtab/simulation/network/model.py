"""What is simulated, before it is folded: programs, and the streams of operations that they post."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.simulation.collectives.traffic import PhaseFlows
from trimtab.simulation.network.routing import Loads, Router
from trimtab.simulation.network.tables import Table
from trimtab.workload.operations import Group, Transfer


class OperationPhase(NamedTuple):
    """One phase of an operation."""

    delay: float
    volume: float = 0
    shape: int = 0
    """Which of its stream's shapes it has."""


class MessageOrder(NamedTuple):
    """Cuts each flow of a shape into messages, which wait for those of other flows."""

    steps: int = 1
    """The messages of each flow."""
    leaders: NDArray[np.int64] = np.empty(0, np.int64)
    followers: NDArray[np.int64] = np.empty(0, np.int64)
    """A step of a flow starts when the step before has ended on each of its leaders."""
    waiting: NDArray[np.int64] = np.empty(0, np.int64)
    """The flows that wait for their leaders' same step instead."""


class Messages(NamedTuple):
    """A shape flow by flow, as Packet mode needs it."""

    nodes: NDArray[np.int64]
    """[channels, members]."""
    flows: PhaseFlows
    order: MessageOrder = MessageOrder()
    sizes: NDArray[np.float64] | None = None
    """A factor on the volume of each channel."""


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
    messages: list[Messages] = field(default_factory=list)
    """One for each shape."""
    transfers: list[Transfer] = field(default_factory=list)
    """What each operation does, if it is a job's."""

    def first_delay(self, phase: OperationPhase) -> float:
        """The part of a phase's delay that comes before its first step. In Packet mode each step waits for its own."""
        return phase.delay / self.messages[phase.shape].order.steps if self.messages else phase.delay

    def add_shape(self, router: Router, messages: Messages) -> int:
        """Routes a pattern of flows, and returns its number."""
        loads = router.route(messages.nodes, messages.flows)
        if messages.sizes is not None:
            loads = loads._replace(weights=loads.weights * messages.sizes[loads.groups])
        self.shapes.append(loads)
        self.messages.append(messages)
        return len(self.shapes) - 1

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
