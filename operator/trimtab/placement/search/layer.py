"""One layer's problem, in the form that compiled code reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.placement.problem import Ints

Float32s = NDArray[np.float32]

ANY_NODE = -1
"""The pinned node of an expert that any node may hold."""


class TrafficModel(NamedTuple):
    """The traffic to expect: one of a few scenarios, plus independent noise on each expert. A mean device gets 1."""

    scenarios: Float32s
    """Load [experts, scenarios]."""
    weights: Float32s
    """[scenarios], adding up to 1."""
    variance: Float32s
    """Of the noise [experts]."""
    noise_scale: Float32s
    """What each scenario multiplies the variance by [scenarios]; equal values are best kept together."""


class LayerProblem(NamedTuple):
    """The search writes a table for it as one row of slots, device after device."""

    traffic: TrafficModel
    slots: int
    senders: int
    """0 where replicas share evenly."""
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
