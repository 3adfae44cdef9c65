"""A true lower bound on imbalance: no table that the engine loads, with no expert twice on a device, does better."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.engines.adapter import Dispatch
from trimtab.engines.table import Slots
from trimtab.placement.scoring import DeviceGroup, Floats


def lower_bound(
    counts: NDArray[Any], slots: int, group: DeviceGroup, dispatch: Dispatch, max_replicas: Slots | None = None
) -> float:
    """For `counts` [windows, layers, experts] on the routed devices of `group`, each with `slots` slots.

    `max_replicas` [layers, experts] is the engine's limit, if it has one.

    A window's peak is at least its mean; at least its hottest replica plus the coldest ones that could fill up that
    device; and at least the coldest replicas on the slowest device. A layer's peaks also add up to at least the peak
    of its summed windows, which is the stronger bound when other experts are cold in each window.
    """
    speeds = group.speeds[group.routed]
    spare = len(speeds) * slots - counts.shape[2]
    replicas = np.arange(1, min(len(speeds), spare + 1) + 1)
    if dispatch is Dispatch.RANK_MODULO and group.tensor_parallel == 1:
        most, least = -(-group.size // replicas) / group.size, group.size // replicas[-1] / group.size
    else:  # an uneven rule may leave a replica with no sender
        most, least = 1 / replicas, 1 / replicas[-1] if dispatch is Dispatch.EVEN or not spare else 0.0
    peaks = 0.0
    for index, layer in enumerate(counts.transpose(1, 0, 2)):
        by_expert = np.vstack([layer, layer.sum(axis=0)], dtype=np.float64)
        loads = np.sort(by_expert, axis=1)
        hottest = _hottest_replica(loads, most, spare)
        if max_replicas is not None:
            capped = by_expert * most[np.minimum(max_replicas[index], len(most)) - 1]
            hottest = np.maximum(hottest, capped.max(axis=1))
        hottest = hottest + loads[:, : slots - 1].sum(axis=1) * least
        coldest = loads[:, :slots].sum(axis=1) * least
        floors = np.max([loads.sum(axis=1) / speeds.sum(), hottest / speeds.max(), coldest / speeds.min()], axis=0)
        peaks += max(floors[:-1].sum(), floors[-1])
    total = counts.sum(dtype=np.float64) / speeds.sum()
    return max(float(peaks / total), 1.0) if total else 1.0


def _hottest_replica(loads: Floats, shares: Floats, spare: int) -> Floats:
    """The least that the hottest replica can carry, for each row of ascending `loads` [windows, experts].

    The busiest of an expert's n replicas gets `shares[n - 1]` of its load. Each spare slot strikes out one of those
    products, so the largest that is left is the answer.
    """
    # The i-th hottest expert with n replicas has i x n products above it; past the spare slots it cannot matter.
    hotter, extra = np.nonzero(np.arange(1, loads.shape[1] + 1)[:, None] * np.arange(1, len(shares) + 1) <= spare + 1)
    products = loads[:, -1 - hotter] * shares[extra]
    at_most_replicas: Floats = loads[:, -1] * shares[-1]
    if products.shape[1] <= spare:
        return at_most_replicas
    return np.maximum(at_most_replicas, np.partition(products, -1 - spare, axis=1)[:, -1 - spare])
