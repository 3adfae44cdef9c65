"""One layer's problem, in the form that compiled code reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.placement.problem import Ints

Float32s = NDArray[np.float32]

ANY_NODE = -1
"""The pinned node of an expert that any node may hold."""

EVEN, MODULO, NEAREST = range(3)


class TrafficModel(NamedTuple):
    """The traffic to expect: one of a few scenarios, plus noise. A mean device gets a load of 1.

    The noise is a factor model: a few patterns that move many experts at once, and a variance of each expert's own.
    """

    loads: Float32s
    """[experts, scenarios + factors]: each scenario's load, then one standard deviation of each factor."""
    weights: Float32s
    """[scenarios], adding up to 1."""
    variance: Float32s
    """[experts]."""
    mean: Float32s
    """[experts]."""

    @classmethod
    def of(
        cls, scenarios: NDArray[Any], weights: NDArray[Any], variance: NDArray[Any], factors: NDArray[Any] | None = None
    ) -> "TrafficModel":
        """From `scenarios` [scenarios, experts] and `factors` [factors, experts]."""
        loads = scenarios if factors is None else np.concatenate([scenarios, factors])
        parts = (loads.T, weights, variance, (scenarios * weights[:, None]).sum(axis=0))
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    @property
    def scenarios(self) -> Float32s:
        return self.loads[:, : len(self.weights)]


class ReplicaRule(NamedTuple):
    """How senders choose among an expert's replicas."""

    kind: int
    """EVEN, MODULO or NEAREST."""
    senders: int
    by_residue: Float32s
    """For MODULO: the share of senders whose key is j mod n [n, j]."""
    expert_shift: int
    """For MODULO: 1 if the expert's id is added to the key, and else 0."""
    node_senders: Ints
    """For NEAREST: [nodes]."""
    draw_variance: float
    """For NEAREST: how much of the variance of the far senders' random choices counts."""
    spread: bool
    """Whether an expert's replicas should lie on different nodes."""


class LayerProblem(NamedTuple):
    """The search writes a table for it as one row of slots, device after device."""

    traffic: TrafficModel
    rule: ReplicaRule
    slots: int
    slowdown: Float32s
    """Time per unit of load [devices]: the mean speed over the device's own."""
    nodes: Ints
    """[devices], numbered from 0."""
    pinned_node: Ints
    """The node that must hold all replicas of each expert [experts], or ANY_NODE."""
    max_replicas: Ints
    """[experts]."""
    is_move: NDArray[np.uint8]
    """Whether the expert would be new to the device [experts, devices]; all 0 without a previous table."""
    max_arrivals: Ints
    """The most experts that may be new to each device [devices]."""
