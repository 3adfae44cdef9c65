"""DeepSeek's published EPLB method, the baseline that engines ship: replicate greedily, then pack greedily.

It sees only each expert's total, assumes that replicas share evenly, and may put an expert twice on a device.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.placement.problem import Ints

Weights = NDArray[np.float32]  # as in the original, so that ties fall the same way


def eplb_table(totals: NDArray[Any], devices: int, slots: int, groups: int = 1, nodes: int = 1) -> Ints:
    """Place `totals` [layers, experts]; returns [layers, devices, slots].

    Each of `groups` runs of consecutive experts stays on one node, if everything divides among the `nodes`.
    """
    if groups % nodes or devices % nodes or totals.shape[1] % groups:
        groups = nodes = 1
    tables = []
    for loads in totals.astype(np.float32):
        members = np.arange(len(loads)).reshape(groups, -1)
        for held in _pack(loads[members].sum(axis=1), nodes):
            experts = members[held].ravel()
            replicas = _replicate(loads[experts], devices // nodes * slots)
            shares = (loads[experts] / np.bincount(replicas).astype(np.float32))[replicas]
            tables.append(experts[replicas[_pack(shares, devices // nodes)]])
    return np.array(tables, np.int64).reshape(len(totals), devices, slots)


def _replicate(loads: Weights, slots: int) -> Ints:
    """Every expert once, and then each spare slot to the one whose replicas carry most [slots]."""
    chosen, counts, each = list(range(len(loads))), np.ones(len(loads), np.float32), loads.copy()
    while len(chosen) < slots:
        chosen.append(expert := int(each.argmax()))
        counts[expert] += 1
        each[expert] = loads[expert] / counts[expert]
    return np.array(chosen)


def _pack(loads: Weights, bins: int) -> Ints:
    """Deal the items, heaviest first, each to the lightest bin with room; returns them as [bins, items a bin]."""
    size = len(loads) // bins
    if size == 1:
        return np.arange(bins)[:, None]
    contents: list[list[int]] = [[] for _ in range(bins)]
    lightest = [(np.float32(0), index) for index in range(bins)]
    for item in np.argsort(-loads, kind="stable").tolist():
        load, index = heapq.heappop(lightest)
        contents[index].append(item)
        if len(contents[index]) < size:
            heapq.heappush(lightest, (load + loads[item], index))
    return np.array(contents)
