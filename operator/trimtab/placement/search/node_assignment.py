"""Which node must hold each expert."""

import numpy as np

from trimtab.common.errors import InputError
from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.layer import ANYWHERE, Layer

MISFIT = 1e9
"""The cost of each expert that a node has too many or too few."""


def block_homes(layer: Layer, groups: Ints) -> Ints:
    """Each node keeps a block of consecutive groups, in proportion to its devices."""
    homes = _to_experts(_blocks(layer, groups), groups)
    if _misfit(layer, groups, np.bincount(homes[groups >= 0], minlength=layer.nodes.max() + 1)).any():
        raise InputError(
            f"C2LBDynamic keeps a block of experts on each of the {layer.nodes.max() + 1} nodes, but a block does not "
            f"suit its node's devices of {layer.slots} slots; change the redundant experts or the nodes, or use C2LB."
        )
    return homes


def balanced_homes(layer: Layer, groups: Ints) -> Ints:
    """Whole groups on nodes, with the nodes' loads as level as exchanges make them."""
    loads = np.zeros((groups.max() + 1, len(layer.traffic.weights)))
    np.add.at(loads, groups[groups >= 0], layer.traffic.scenarios[groups >= 0])
    return _exchange(layer, groups, _blocks(layer, groups), loads)


def present_homes(layer: Layer, groups: Ints, table: Ints) -> Ints:
    """Each group on the node where `table` [devices, slots] has most of it, as far as it fits there."""
    devices, slots = np.nonzero(np.isin(table, np.flatnonzero(groups >= 0)))
    held = np.zeros((groups.max() + 1, layer.nodes.max() + 1))
    np.add.at(held, (groups[table[devices, slots]], layer.nodes[devices]), 1)
    return _exchange(layer, groups, held.argmax(axis=1), np.zeros((len(held), len(layer.traffic.weights))))


def _blocks(layer: Layer, groups: Ints) -> Ints:
    sizes, devices = np.bincount(groups[groups >= 0]), np.bincount(layer.nodes)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.asarray(np.searchsorted(np.cumsum(devices) / devices.sum(), middles))


def _to_experts(group_homes: Ints, groups: Ints) -> Ints:
    return np.where(groups >= 0, group_homes[groups], ANYWHERE)


def _misfit(layer: Layer, groups: Ints, experts: Ints, nodes: Ints | slice = slice(None)) -> Ints:
    """By how many these numbers of experts overflow their nodes, or fail to fill one device there."""
    room, fewest = np.bincount(layer.nodes)[nodes] * layer.slots, layer.slots - np.count_nonzero(groups < 0)
    misfit: Ints = np.maximum(experts - room, 0) + np.maximum(fewest - experts, 0)
    return misfit


def _exchange(layer: Layer, groups: Ints, homes: Ints, loads: Floats) -> Ints:
    """Swap or move groups with `loads` [groups, scenarios] between nodes, for as long as that helps."""
    count, speeds = len(homes), np.bincount(layer.nodes, 1 / layer.pace)
    # An empty group on each node makes a move one more swap. A group's last column is its number of experts.
    homes = np.concatenate([homes, np.arange(len(speeds))])
    parts = np.pad(np.column_stack([loads, np.bincount(groups[groups >= 0])]), [(0, len(speeds)), (0, 0)])
    totals = np.zeros((len(speeds), parts.shape[1]))
    np.add.at(totals, homes, parts)

    def cost(sums: Floats, nodes: Ints) -> Floats:
        strain = ((sums[:, :-1] / speeds[nodes, None]) ** 4 * layer.traffic.weights).sum(axis=1) * speeds[nodes]
        return np.asarray(
            np.minimum(strain, MISFIT / 4) + MISFIT * _misfit(layer, groups, sums[:, -1].astype(np.int64), nodes)
        )

    improved = True
    while improved:
        improved = False
        for group in range(count):
            here, leaving = np.full(len(homes), homes[group]), parts[group] - parts
            gains = cost(totals[here], here) - cost(totals[here] - leaving, here)
            gains += cost(totals[homes], homes) - cost(totals[homes] + leaving, homes)
            other = np.where(homes == here, 0, gains).argmax()
            if homes[other] != homes[group] and gains[other] > 1e-4:
                totals[homes[group]] -= leaving[other]
                totals[homes[other]] += leaving[other]
                homes[group], homes[other] = homes[other], homes[group] if other < count else homes[other]
                improved = True
    if _misfit(layer, groups, totals[:, -1].astype(np.int64)).any():
        raise InputError(
            f"{count} routing groups cannot be kept whole on {len(speeds)} nodes with {layer.slots} slots a device; "
            "use a number of nodes that divides the groups, or no routing groups."
        )
    return _to_experts(homes, groups)
