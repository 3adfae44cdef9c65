"""Suits a table to SGLang's static dispatch, in which the first replica on a node takes nearly all of its senders.

Only whole devices trade places, so the table stays exactly as good under an even split.
"""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.problem import Floats, Ints, Problem

TRADES_PER_DEVICE = 60
MOST_TRADES = 8000


def spread_replicas(problem: Problem, table: Ints, seed: int) -> Ints:
    """`table` [layers, devices, slots] with each layer's devices in an order that evens out the static loads."""
    if problem.nodes is None or problem.nodes.max() == 0 or problem.devices * problem.slots == problem.experts:
        return table
    speeds = np.ones(problem.devices) if problem.speeds is None else problem.speeds
    count = min(TRADES_PER_DEVICE * problem.devices, MOST_TRADES)
    trades = np.random.default_rng(seed).integers(problem.devices, size=(count, 2))
    trades = trades[speeds[trades[:, 0]] == speeds[trades[:, 1]]]
    spread = np.array(table, dtype=np.int64, order="C")
    for layer, tokens in zip(spread, problem.counts.sum(axis=0, dtype=np.float64), strict=True):
        if tokens.any():
            loads = tokens * problem.devices / tokens.sum()
            _trade(layer, loads, np.bincount(layer.ravel()), problem.nodes, np.bincount(problem.nodes), speeds, trades)
    return spread


def precompile() -> None:
    spread_replicas(
        Problem(np.ones((1, 1, 1)), devices=2, slots=1, nodes=np.arange(2)), np.zeros((1, 2, 1), np.int64), 0
    )


@kernel
def _trade(
    layer: Ints, tokens: Floats, replicas: Ints, nodes: Ints, senders: Ints, speeds: Floats, trades: Ints
) -> None:
    """Make those of the `trades` [trades, 2] that help, in place."""
    best = _strain(layer, tokens, replicas, nodes, senders, speeds)
    for trade in range(len(trades)):
        _swap(layer, trades[trade, 0], trades[trade, 1])
        norm = _strain(layer, tokens, replicas, nodes, senders, speeds)
        if norm < best:
            best = norm
        else:
            _swap(layer, trades[trade, 0], trades[trade, 1])


@kernel
def _swap(layer: Ints, one: int, other: int) -> None:
    for slot in range(layer.shape[1]):
        layer[one, slot], layer[other, slot] = layer[other, slot], layer[one, slot]


@kernel
def _strain(layer: Ints, tokens: Floats, replicas: Ints, nodes: Ints, senders: Ints, speeds: Floats) -> float:
    """A high power of the devices' loads, which stands in for the peak. `senders` is by node; `nodes` ascend."""
    devices, slots = layer.shape
    first = np.zeros(len(tokens), np.int64)  # the expert's first slot on the latest node that has it
    claimed = np.zeros(len(tokens), np.int64)  # senders with a replica on their node
    local = np.zeros(devices * slots, np.int64)  # those that choose this slot
    for device in range(devices):
        for slot in range(slots):
            expert = layer[device, slot]
            if claimed[expert] and nodes[first[expert] // slots] == nodes[device]:
                local[device * slots + slot] = 1
                local[first[expert]] -= 1
            else:
                first[expert] = device * slots + slot
                local[first[expert]] = senders[nodes[device]]
                claimed[expert] += senders[nodes[device]]
    norm = 0.0
    for device in range(devices):
        load = 0.0
        for slot in range(slots):
            expert = layer[device, slot]
            load += tokens[expert] * (local[device * slots + slot] + (devices - claimed[expert]) / replicas[expert])
        norm += (load / devices / speeds[device]) ** 8
    return norm
