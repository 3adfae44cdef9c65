"""Assigns routing groups, or blocks of experts, to nodes."""

from contextlib import suppress

import numpy as np

from trimtab.common.errors import InputError
from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.layer import ANY_NODE, LayerProblem

INFEASIBLE = 1e9
"""The cost of each expert that a node has too many or too few."""


def block_assignment(layer: LayerProblem, groups: Ints) -> Ints:
    """Each node keeps a block of consecutive groups, in proportion to its devices."""
    pinned = _to_experts(_blocks(layer, groups), groups)
    if _violation(layer, groups, np.bincount(pinned[groups >= 0], minlength=layer.nodes.max() + 1)).any():
        raise InputError(
            f"C2LBDynamic keeps a block of experts on each of the {layer.nodes.max() + 1} nodes, but a block does not "
            f"suit its node's devices of {layer.slots} slots; change the redundant experts or the nodes, or use C2LB."
        )
    return pinned


def balanced_assignment(layer: LayerProblem, groups: Ints) -> Ints:
    """Whole groups on nodes, with the nodes' loads as level as exchanges make them."""
    loads = np.zeros((groups.max() + 1, len(layer.traffic.weights)))
    np.add.at(loads, groups[groups >= 0], layer.traffic.scenarios[groups >= 0])
    pinned = _exchange(layer, groups, _blocks(layer, groups), loads)
    replicas, room = np.ceil(layer.traffic.mean[groups >= 0] + 1e-9), np.bincount(layer.nodes) * layer.slots
    if (np.bincount(pinned[groups >= 0], replicas, len(room)) > room).any():
        # A node that took on more groups has no slots left for its hot experts.
        with suppress(InputError):
            return _exchange(layer, groups, _blocks(layer, groups), loads, swaps_only=True)
    return pinned


def current_assignment(layer: LayerProblem, groups: Ints, table: Ints) -> Ints:
    """Each group on the node where `table` [devices, slots] has most of it, as far as it fits there."""
    devices, slots = np.nonzero(np.isin(table, np.flatnonzero(groups >= 0)))
    held = np.zeros((groups.max() + 1, layer.nodes.max() + 1))
    np.add.at(held, (groups[table[devices, slots]], layer.nodes[devices]), 1)
    return _exchange(layer, groups, held.argmax(axis=1), np.zeros((len(held), len(layer.traffic.weights))))


def _blocks(layer: LayerProblem, groups: Ints) -> Ints:
    sizes, devices = np.bincount(groups[groups >= 0]), np.bincount(layer.nodes)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.asarray(np.searchsorted(np.cumsum(devices) / devices.sum(), middles))


def _to_experts(group_nodes: Ints, groups: Ints) -> Ints:
    return np.where(groups >= 0, group_nodes[groups], ANY_NODE)


def _violation(layer: LayerProblem, groups: Ints, experts: Ints, nodes: Ints | slice = slice(None)) -> Ints:
    """By how many these numbers of experts overflow their nodes, or fail to fill one device there."""
    room, fewest = np.bincount(layer.nodes)[nodes] * layer.slots, layer.slots - np.count_nonzero(groups < 0)
    violation: Ints = np.maximum(experts - room, 0) + np.maximum(fewest - experts, 0)
    return violation


def _exchange(layer: LayerProblem, groups: Ints, pinned: Ints, loads: Floats, swaps_only: bool = False) -> Ints:
    """Swap or move groups with `loads` [groups, scenarios] between nodes, for as long as that helps."""
    count, speeds = len(pinned), np.bincount(layer.nodes, 1 / layer.slowdown)
    # An empty group on each node makes a move one more swap. A group's last column is its number of experts.
    pinned = np.concatenate([pinned, np.arange(len(speeds))])
    parts = np.pad(np.column_stack([loads, np.bincount(groups[groups >= 0])]), [(0, len(speeds)), (0, 0)])
    totals = np.zeros((len(speeds), parts.shape[1]))
    np.add.at(totals, pinned, parts)

    def cost(sums: Floats, nodes: Ints) -> Floats:
        norm = ((sums[:, :-1] / speeds[nodes, None]) ** 4 * layer.traffic.weights).sum(axis=1) * speeds[nodes]
        return np.asarray(
            np.minimum(norm, INFEASIBLE / 4)
            + INFEASIBLE * _violation(layer, groups, sums[:, -1].astype(np.int64), nodes)
        )

    improved = True
    while improved:
        improved = False
        for group in range(count):
            here, leaving = np.full(len(pinned), pinned[group]), parts[group] - parts
            gains = cost(totals[here], here) - cost(totals[here] - leaving, here)
            gains += cost(totals[pinned], pinned) - cost(totals[pinned] + leaving, pinned)
            other = np.where(pinned == here, 0, gains)[: count if swaps_only else None].argmax()
            if pinned[other] != pinned[group] and gains[other] > 1e-4:
                totals[pinned[group]] -= leaving[other]
                totals[pinned[other]] += leaving[other]
                pinned[group], pinned[other] = pinned[other], pinned[group] if other < count else pinned[other]
                improved = True
    if _violation(layer, groups, totals[:, -1].astype(np.int64)).any():
        raise InputError(
            f"{count} routing groups cannot be kept whole on {len(speeds)} nodes with {layer.slots} slots a device; "
            "use a number of nodes that divides the groups, or no routing groups."
        )
    return _to_experts(pinned, groups)
