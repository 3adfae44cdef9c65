"""One layer's problem, in the form that compiled code reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.placement.problem import Ints

Singles = NDArray[np.float32]

ANYWHERE = -1
"""The home of an expert that any node may hold."""


class Traffic(NamedTuple):
    """The traffic to expect: one of a few scenarios, plus independent noise on each expert. A mean device gets 1."""

    scenarios: Singles
    """Load [experts, scenarios]."""
    weights: Singles
    """[scenarios], adding up to 1."""
    variance: Singles
    """Of the noise [experts]."""
    noisiness: Singles
    """What each scenario multiplies the variance by [scenarios]; equal values are best kept together."""


class Layer(NamedTuple):
    """The search writes a table for it as one row of slots, device after device."""

    traffic: Traffic
    slots: int
    senders: int
    """0 where replicas share evenly."""
    pace: Singles
    """Time per unit of load [devices]: the mean speed over the device's own."""
    nodes: Ints
    """[devices], numbered from 0."""
    homes: Ints
    """The node that must hold all replicas of each expert [experts], or ANYWHERE."""
    max_replicas: Ints
    """[experts]."""
    is_move: NDArray[np.uint8]
    """Whether the expert would be new to the device [experts, devices]; all 0 without a previous table."""
