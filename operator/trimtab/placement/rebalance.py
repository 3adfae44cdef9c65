"""`trimtab.rebalance_experts`: the solver behind the interface of DeepSeek's EPLB."""

from operator import index
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from trimtab.api.placement.spec import Algorithm
from trimtab.common.errors import InputError
from trimtab.engines.adapter import Dispatch
from trimtab.placement.eplb import eplb_table
from trimtab.placement.problem import Floats, Ints, Problem
from trimtab.placement.scoring import DeviceGroup, score
from trimtab.placement.solve import solve


def rebalance_experts(
    weight: ArrayLike,
    num_replicas: SupportsIndex,
    num_groups: SupportsIndex,
    num_nodes: SupportsIndex,
    num_gpus: SupportsIndex,
) -> tuple[Ints, Ints, Ints]:
    """Replicate and place experts, with the arguments and results of DeepSeek's `eplb.rebalance_experts`.

    Args:
        weight: Each expert's load [layers, experts], or better, in several windows [windows, layers, experts].
        num_replicas: Slots in a layer, over all GPUs.
        num_groups: Routing groups. If the nodes divide them, each group stays on one node.
        num_nodes: Nodes.
        num_gpus: GPUs, over all nodes.

    Returns:
        `physical_to_logical` [layers, num_replicas], the expert in each slot; `logical_to_physical` [layers, experts,
        most replicas], each expert's slots, padded with -1; and `replica_count` [layers, experts].

    Raises:
        ValueError: If a load is negative or not finite, or the numbers do not divide.
    """
    replicas, groups, nodes, gpus = map(index, (num_replicas, num_groups, num_nodes, num_gpus))
    counts = np.asarray(weight, np.float64)
    counts = counts[None] if counts.ndim == 2 else counts
    _check(counts, replicas, groups, nodes, gpus)
    if groups % nodes:
        groups = nodes = 1
    physical_to_logical = _place(counts, gpus, replicas // gpus, groups, nodes).reshape(-1, replicas)

    replica_count = np.array([np.bincount(layer) for layer in physical_to_logical], np.int64)
    logical_to_physical = np.full((*replica_count.shape, replica_count.max()), -1, np.int64)
    exists = np.arange(replica_count.max()) < replica_count[..., None]
    logical_to_physical[exists] = np.argsort(physical_to_logical, axis=1, kind="stable").ravel()
    return physical_to_logical, logical_to_physical, replica_count


def _check(counts: Floats, replicas: int, groups: int, nodes: int, gpus: int) -> None:
    if counts.ndim != 3 or not counts.size:
        raise ValueError("weight must be [layers, experts] or [windows, layers, experts], and not empty.")
    if not np.isfinite(counts).all() or counts.min() < 0:
        raise ValueError("weight has a load that is negative or not finite.")
    if min(groups, nodes, gpus) < 1:
        raise ValueError("num_groups, num_nodes and num_gpus must be at least 1.")
    if replicas < (experts := counts.shape[2]) or replicas % gpus:
        raise ValueError(
            f"num_replicas is {replicas}; it must be a multiple of the {gpus} GPUs, and {experts} or more."
        )
    if groups % nodes == 0 and (gpus % nodes or experts % groups):
        raise ValueError(f"{gpus} GPUs must divide among {nodes} nodes, and {experts} experts among {groups} groups.")


def _place(counts: Floats, gpus: int, slots: int, groups: int, nodes: int) -> Ints:
    """Level 1's table, but EPLB's in a layer where that does better with no expert twice on a GPU."""
    experts, group = counts.shape[2], DeviceGroup(np.arange(gpus), np.arange(gpus) * nodes // gpus, np.ones(gpus))
    greedy = eplb_table(counts.sum(axis=0), gpus, slots, groups, nodes)
    owners = np.arange(experts) * groups // experts if nodes > 1 else None
    try:
        table = solve(Problem(counts, gpus, slots, nodes=group.nodes, groups=owners), Algorithm.LEVEL1).table
    except InputError:  # a GPU has more slots than there are experts for it
        return greedy
    ours, theirs = (score(counts, rows, group, Dispatch.EVEN).peaks.sum(axis=0) for rows in (table, greedy))
    better = (theirs < ours) & np.diff(np.sort(greedy)).all(axis=(1, 2))
    table[better] = greedy[better]
    return table
