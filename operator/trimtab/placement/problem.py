"""What a placement solver is given, and what it returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

EMPTY = -1
"""A slot that holds no expert."""
MIN_FORECAST_WINDOWS = 3


@dataclass(frozen=True)
class Problem:
    """Experts to place on devices with equal numbers of slots. Devices that hold no routed expert are left out."""

    counts: NDArray[Any]
    """Tokens [windows, layers, experts]. A mixed shared expert is one more expert, the last."""
    devices: int
    slots: int
    """Per device: at most one per expert, and enough for all experts over all devices."""
    senders: int | None = None
    """Sender r of these uses replica r mod n, replicas being numbered by device. None: replicas share evenly."""
    tensor_parallel: int = 1
    """With t above 1, that sender uses replica (r mod t + r div t + expert) mod n instead."""
    node_senders: Ints | None = None
    """The senders on each node [nodes], if instead each uses a replica on its own device, or else on its own node."""
    spread_replicas: bool = False
    """Whether to keep an expert's replicas on different nodes, even though they share evenly."""
    speeds: Floats | None = None
    """Relative speed [devices]; a device's time is its load over its speed."""
    nodes: Ints | None = None
    """The node of each device [devices], ascending from 0. None: all on one."""
    one_fabric: bool = False
    """Whether crossing nodes is about as cheap as staying inside one (A3), or goes over RoCE (A2)."""
    groups: Ints | None = None
    """The routing group of each expert [experts], or -1 for none. All replicas of a group stay on one node."""
    samples: NDArray[Any] | None = None
    """The experts chosen by sampled tokens [samples, senders, layers, k]; negative where there is none."""
    previous: Ints | None = None
    """The live table [layers, devices, any number of slots]; may have EMPTY slots, duplicates and missing experts."""
    max_moves: int | None = None
    """How many slots, over all layers, may get an expert that `previous` did not have on their device.

    Moves that a valid table cannot do without are made even where they pass this.
    """
    max_moves_per_device: int | None = None
    """Likewise, for one device in one layer."""
    move_cost: float = 0.0
    """Moving a share m of a layer's slots must lower its imbalance by this times m squared."""
    horizon: int | None = None
    """How many windows the table will serve, if `counts` is in time order and they follow it. None: it is a sample."""
    max_replicas: Ints | None = None
    """The most replicas that each expert may have [layers, experts]."""
    mixed: bool = False
    """Whether the last expert is the shared one, which belongs to no node's block."""

    @property
    def layers(self) -> int:
        return int(self.counts.shape[1])

    @property
    def experts(self) -> int:
        return int(self.counts.shape[2])


@dataclass(frozen=True)
class Solution:
    table: Ints
    """Expert ids [layers, devices, slots]: every expert in every layer, and none twice on a device."""
    timed_out: bool = False
    """Whether the safety time limit cut the search short, so that another run may give another table."""
    expected_gain: float = 0.0
    """The share by which the traffic model expects the imbalance to fall from the previous table's."""
