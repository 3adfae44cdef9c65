"""Rates a table on traffic. It shares no code with the solvers, so that a fault of theirs cannot hide in the score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import InstanceTopology
from trimtab.engines.adapter import Dispatch
from trimtab.engines.table import Slots
from trimtab.fabric.hardware import PRESETS

Floats = NDArray[np.float64]
USUAL_TOP_K = 8  # DeepSeek-V3, the only model that MindIE mixes a shared expert into


@dataclass(frozen=True, eq=False)
class DeviceGroup:
    """The devices of a table. All of them send tokens; the first `shared` hold no routed expert."""

    ranks: NDArray[np.int64]
    nodes: NDArray[np.int64]
    speeds: Floats
    shared: int = 0
    tensor_parallel: int = 1
    """With t above 1, rank-modulo dispatch goes by r mod t + r div t + expert in place of the rank r."""

    @classmethod
    def of(cls, topology: InstanceTopology, ranks: Sequence[int], shared: int = 0) -> Self:
        numbers = np.array(ranks, dtype=np.int64)
        if topology.nodes is None:
            nodes = numbers // PRESETS[topology.hardware].devices_per_node
        else:
            nodes = numbers * min(topology.nodes, topology.devices) // topology.devices
        percents = {speed.device: speed.speed_percent for speed in topology.device_speeds}
        speeds = np.array([percents.get(rank, 100) / 100 for rank in ranks])
        return cls(numbers, nodes, speeds, shared, topology.tensor_parallel)

    @property
    def size(self) -> int:
        return len(self.ranks)

    @property
    def routed(self) -> slice:
        return slice(self.shared, None)


@dataclass(frozen=True, eq=False)
class Score:
    """Loads are tokens over speed, so they stand for time."""

    peaks: Floats
    """[windows, layers]: the busiest device's load."""
    means: Floats
    """[windows, layers]: the load that every device would have in perfect balance."""
    devices: Floats
    """[layers, routed devices]: load summed over all windows."""
    ranks: NDArray[np.int64]
    """Of those devices."""

    @property
    def imbalance(self) -> float:
        total = self.means.sum()
        return float(self.peaks.sum() / total) if total else 1.0

    def part(self, windows: NDArray[np.int64], layers: NDArray[np.int64]) -> "Score":
        cells = np.ix_(windows, layers)
        return Score(self.peaks[cells], self.means[cells], self.devices[layers], self.ranks)

    def by_layer(self) -> Floats:
        """NaN for a layer with no load."""
        return ratio(self.peaks.sum(axis=0), self.means.sum(axis=0))


def ratio(loads: Floats, means: Floats) -> Floats:
    return loads / np.where(means > 0, means, np.nan)


def score(counts: NDArray[Any], slots: Slots, group: DeviceGroup, dispatch: Dispatch) -> Score:
    """Rate `slots` [layers, routed devices, slots] on `counts` [windows, layers, experts].

    A device may hold an expert twice, and a negative id is an empty slot.
    """
    windows, layers, _ = counts.shape
    speeds = group.speeds[group.routed]
    peaks, devices = np.empty((windows, layers)), np.empty(slots.shape[:2])
    for index, layer in enumerate(slots):
        tokens = counts[:, index].T.astype(np.float64, order="C")[layer]
        loads = np.einsum("dsw,ds->dw", tokens, slot_shares(layer, group, dispatch) / speeds[:, None])
        peaks[:, index], devices[index] = loads.max(axis=0), loads.sum(axis=1)
    return Score(peaks, counts.sum(axis=2, dtype=np.float64) / speeds.sum(), devices, group.ranks[group.routed])


def slot_shares(layer: Slots, group: DeviceGroup, dispatch: Dispatch) -> Floats:
    """The share of its expert's tokens that each slot of `layer` [devices, slots] gets, all ranks sending alike."""
    experts = layer.ravel()
    replica, replicas = _number_within(experts)
    if dispatch is Dispatch.EVEN:
        shares = 1 / replicas
    elif dispatch is Dispatch.RANK_MODULO and group.tensor_parallel > 1:
        shares = _keyed_senders(group, (replica - experts) % replicas, replicas) / group.size
    elif dispatch is Dispatch.RANK_MODULO:
        shares = (group.size // replicas + (replica < group.size % replicas)) / group.size
    else:
        shares = _nearest_senders(layer, group, replicas) / group.size
    return np.where(experts < 0, 0, shares).reshape(layer.shape)


def _keyed_senders(group: DeviceGroup, residues: NDArray[np.int64], replicas: NDArray[np.int64]) -> Floats:
    """For each slot, the ranks r for which r mod t + r div t leaves its residue, modulo its expert's replicas."""
    ranks, senders = np.arange(group.size), np.empty(len(replicas))
    keys = ranks % group.tensor_parallel + ranks // group.tensor_parallel
    for count in np.unique(replicas):
        senders[replicas == count] = np.bincount(keys % count, minlength=count)[residues[replicas == count]]
    return senders


def _nearest_senders(layer: Slots, group: DeviceGroup, replicas: NDArray[np.int64]) -> Floats:
    """A sender takes the first replica on its device, or else the first on its node. The others are dealt out evenly.

    A node that has every replica is no nearer to one than to another, so its senders are dealt out too.
    """
    experts = layer.ravel() + 1
    device = np.repeat(np.arange(group.shared, group.size), layer.shape[1])
    node = group.nodes[device]
    holds = _number_within(experts * group.size + device)[0] == 0
    _, neighbourhood = np.unique(experts * (node.max() + 1) + node, return_inverse=True)
    place_on_node, on_node = _number_within(neighbourhood)
    neighbours = np.bincount(group.nodes)[node] - np.bincount(neighbourhood, holds)[neighbourhood]
    senders = holds + np.where((place_on_node == 0) & (on_node < replicas), neighbours, 0)
    dealt: Floats = senders + (group.size - np.bincount(experts, senders)[experts]) / replicas
    return dealt


def _number_within(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each key, how many equal ones come before it, and how many there are in all."""
    order = np.argsort(keys, kind="stable")
    first, end = (np.searchsorted(keys[order], keys, side) for side in ("left", "right"))
    return np.argsort(order) - first, end - first


def with_shared_expert(counts: NDArray[np.int64], top_k: int) -> NDArray[np.int64]:
    """Add the shared expert as the last one. Every token visits it once, and `top_k` routed experts."""
    return np.concatenate([counts, (counts.sum(axis=2, keepdims=True) + top_k // 2) // top_k], axis=2)


def default_slots(layers: int, experts: int, devices: int, mixed: bool = False) -> Slots:
    """What engines do without a table: consecutive experts, no replicas, and a mixed shared expert on every device."""
    layer = np.full((devices, -(-experts // devices)), -1, dtype=np.int64)
    for device, block in enumerate(np.array_split(np.arange(experts), devices)):
        layer[device, : len(block)] = block
    if mixed:
        layer = np.pad(layer, ((0, 0), (0, 1)), constant_values=experts)
    return np.broadcast_to(layer, (layers, *layer.shape))


def count_moves(old: Slots, old_places: NDArray[np.int64], new: Slots, new_places: NDArray[np.int64]) -> Slots:
    """For each layer, the slots of `new` whose expert `old` did not have in the same place.

    A place is given for each device: its rank to count moves, or its node to count those that cross nodes.
    """
    span = max(old.max(), new.max()) + 2
    before, after = old_places[:, None] * span + old + 1, new_places[:, None] * span + new + 1
    return np.array([np.isin(now, then, invert=True).sum() for then, now in zip(before, after, strict=True)])
