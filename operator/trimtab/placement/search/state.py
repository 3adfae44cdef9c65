"""A layer's table with the running sums that make a change cheap to judge.

The cost of a table is a bound on its expected peak. For any threshold t,

    E[max_d load_d] <= t + sum_d E[max(load_d - t, 0)]

and without noise the two sides meet at the best t. With one threshold for each scenario held still, the bound is a sum
over devices, so a swap is judged by looking at two of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.placement.problem import EMPTY, Ints
from trimtab.placement.search.layer import Float32s, LayerProblem

LANES = 16  # rows of slots are padded, so that vector loops have no scalar tail
ZERO, QUARTER, HALF, ONE = np.array([0, 0.25, 0.5, 1], np.float32)
SPAN = np.float32(5.164)  # Beta(1, 3) noise spans this many standard deviations
HALF_TOP = np.float32(0.375)  # and three quarters of the span lie above its mean
LEAST_NOISE = 1e-5


class SearchState(NamedTuple):
    table: Ints
    """The expert in each slot. After writing to it, call `sync`."""
    synced: Ints
    """The table that the sums below describe."""
    replicas: Ints
    """[experts]."""
    holds: NDArray[np.uint8]
    """[experts, devices]."""
    share: Float32s
    """Of its expert's tokens [slots]."""
    own: Float32s
    """Each slot's load [scenarios + 1, slots]; the last row is its variance."""
    rest: Float32s
    """Likewise, for the other slots of its device."""
    load: Float32s
    """Likewise, for each device [devices, scenarios + 1]."""
    slot_slowdown: Float32s
    slot_cost: Float32s
    """The cost of each slot's device."""
    thresholds: Float32s
    """[scenarios]."""
    smoothing: Float32s
    """A variance added to every device, which smooths the cost [1]."""
    moves: Ints
    """[1]."""
    stale: NDArray[np.uint8]
    """Scratch [devices]."""
    ranks: Ints
    """Scratch [experts]."""
    per_spans: Float32s
    """Scratch [devices, scenarios]."""
    work: Float32s
    """Scratch [5, slots or scenarios]."""


def initial_state(layer: LayerProblem, table: Ints) -> SearchState:
    """Build the running sums for a copy of `table`."""
    experts, scenarios = layer.traffic.scenarios.shape
    devices, size = len(layer.slowdown), len(table)
    padded = -(-size // LANES) * LANES
    state = SearchState(
        table=table.copy(),
        synced=np.full(size, EMPTY, np.int64),
        replicas=np.zeros(experts, np.int64),
        holds=np.zeros((experts, devices), np.uint8),
        share=np.zeros(size, np.float32),
        own=np.zeros((scenarios + 1, padded), np.float32),
        rest=np.zeros((scenarios + 1, padded), np.float32),
        load=np.zeros((devices, scenarios + 1), np.float32),
        slot_slowdown=np.resize(np.repeat(layer.slowdown, layer.slots), padded),
        slot_cost=np.zeros(padded, np.float32),
        thresholds=np.ones(scenarios, np.float32),
        smoothing=np.full(1, LEAST_NOISE**2, np.float32),
        moves=np.zeros(1, np.int64),
        stale=np.zeros(devices, np.uint8),
        ranks=np.zeros(experts, np.int64),
        per_spans=np.zeros((devices, scenarios), np.float32),
        work=np.zeros((5, max(padded, scenarios)), np.float32),
    )
    sync(layer, state)
    return state


def expected_peak(layer: LayerProblem, table: Ints) -> float:
    """The cost of a table: its imbalance, if the traffic has no noise."""
    return update_thresholds(layer, initial_state(layer, table), 0.0)


@kernel
def noise_span(variance: np.float32, slowdown: np.float32, smoothing: np.float32) -> np.float32:
    span: np.float32 = SPAN * np.sqrt(variance * slowdown * slowdown + smoothing)
    return span


@kernel
def reach(gap: np.float32, per_span: np.float32) -> np.float32:
    """The share of the noise's span that takes a device over the threshold; its cube is the chance of that."""
    half: np.float32 = gap * (HALF * per_span) + HALF_TOP
    return half + abs(half)


@kernel
def overshoot(gap: np.float32, span: np.float32, per_span: np.float32) -> np.float32:
    """Four times E[max(gap + noise, 0)], or more where the device is sure to be over the threshold."""
    part = reach(gap, per_span)
    return span * ((part * part) * (part * part))


@kernel
def replica_share(rank: int, replicas: int, senders: int) -> np.float32:
    if senders == 0 or replicas == 1:
        return np.float32(1) / np.float32(replicas)
    return np.float32((senders - rank + replicas - 1) // replicas) / np.float32(senders)


@kernel
def update_device_cost(layer: LayerProblem, state: SearchState, device: int) -> None:
    weights, noise_scale, slowdown = layer.traffic.weights, layer.traffic.noise_scale, layer.slowdown[device]
    variance, cost, span, per_span = state.load[device, len(weights)], ZERO, ONE, ONE
    for row in range(len(weights)):
        if row == 0 or noise_scale[row] != noise_scale[row - 1]:
            span = noise_span(variance * noise_scale[row], slowdown, state.smoothing[0])
            per_span = ONE / span
        cost += weights[row] * overshoot(state.load[device, row] * slowdown - state.thresholds[row], span, per_span)
    for slot in range(device * layer.slots, (device + 1) * layer.slots):
        state.slot_cost[slot] = QUARTER * cost


@kernel
def add_up_device(layer: LayerProblem, state: SearchState, device: int) -> None:
    scenarios, variance = layer.traffic.scenarios, layer.traffic.variance
    last = scenarios.shape[1]
    first, end = np.uint64(device * layer.slots), np.uint64((device + 1) * layer.slots)
    for row in range(last + 1):
        state.load[device, row] = 0
    for slot in range(first, end):
        expert, share = state.table[slot], state.share[slot]
        for row in range(last):
            state.own[row, slot] = scenarios[expert, row] * share
            state.load[device, row] += scenarios[expert, row] * share
        state.own[last, slot] = variance[expert] * share * share
        state.load[device, last] += state.own[last, slot]
    for row in range(last + 1):
        for slot in range(first, end):
            state.rest[row, slot] = state.load[device, row] - state.own[row, slot]
    update_device_cost(layer, state, device)


@kernel
def sync(layer: LayerProblem, state: SearchState) -> None:
    """Bring the sums up to date after any change to the table."""
    table, synced = state.table, state.synced
    for slot in range(len(table)):
        if table[slot] != synced[slot] and synced[slot] != EMPTY:
            device = slot // layer.slots
            state.holds[synced[slot], device] = 0
            state.replicas[synced[slot]] -= 1
            state.moves[0] -= layer.is_move[synced[slot], device]
            state.ranks[synced[slot]] = 1
    for slot in range(len(table)):
        if table[slot] != synced[slot]:
            device = slot // layer.slots
            state.holds[table[slot], device] = state.stale[device] = 1
            state.replicas[table[slot]] += 1
            state.moves[0] += layer.is_move[table[slot], device]
            state.ranks[table[slot]] = 1
            synced[slot] = table[slot]
    for slot in range(len(table)):
        expert = table[slot]
        if state.ranks[expert]:  # counts from 1 for the experts that changed
            share = replica_share(state.ranks[expert] - 1, state.replicas[expert], layer.senders)
            state.ranks[expert] = (state.ranks[expert] + 1) % (state.replicas[expert] + 1)
            state.stale[slot // layer.slots] |= share != state.share[slot]
            state.share[slot] = share
    for device in range(len(layer.slowdown)):
        if state.stale[device]:
            state.stale[device] = 0
            add_up_device(layer, state, device)


@kernel
def swap(layer: LayerProblem, state: SearchState, one: int, other: int) -> None:
    """Exchange two slots' experts, where both keep their shares."""
    for slot, target in ((one, other), (other, one)):
        expert, source, device = state.synced[slot], slot // layer.slots, target // layer.slots
        state.table[target] = expert
        state.holds[expert, source], state.holds[expert, device] = 0, 1
        state.moves[0] += np.int64(layer.is_move[expert, device]) - np.int64(layer.is_move[expert, source])
    state.synced[one], state.synced[other] = state.table[one], state.table[other]
    state.share[one], state.share[other] = state.share[other], state.share[one]
    add_up_device(layer, state, one // layer.slots)
    add_up_device(layer, state, other // layer.slots)


@kernel
def total_cost(layer: LayerProblem, state: SearchState) -> float:
    """The devices' part of the cost."""
    total = 0.0
    for device in range(len(layer.slowdown)):
        total += state.slot_cost[device * layer.slots]
    return total


@kernel
def update_thresholds(layer: LayerProblem, state: SearchState, smoothing: float) -> float:
    """Move each threshold to where one device is expected above it, which is best; returns the whole cost."""
    weights, noise_scale, thresholds = layer.traffic.weights, layer.traffic.noise_scale, state.thresholds
    last, load, per_spans = len(weights), state.load, state.per_spans
    state.smoothing[0] = max(smoothing, LEAST_NOISE) ** 2
    thresholds.fill(-np.inf)
    for device, slowdown in enumerate(layer.slowdown):
        for row in range(last):
            span = noise_span(load[device, last] * noise_scale[row], slowdown, state.smoothing[0])
            per_spans[device, row] = ONE / span
            thresholds[row] = max(thresholds[row], load[device, row] * slowdown - QUARTER * span)
    above, slope = state.work[0], state.work[1]
    for _ in range(4):  # Newton's method from below, on the cube root of `above`, which is nearly linear
        for row in range(last):
            above[row] = slope[row] = 0
        for device, slowdown in enumerate(layer.slowdown):
            for row in range(last):
                part = reach(load[device, row] * slowdown - thresholds[row], per_spans[device, row])
                above[row] += part * part * part
                slope[row] += part * part * per_spans[device, row]
        converged = True
        for row in range(last):
            if above[row] > 1.02:
                thresholds[row] += (above[row] - above[row] ** (2 / 3)) / slope[row]
                converged = False
        if converged:
            break
    cost = 0.0
    for row in range(last):
        cost += np.float64(weights[row]) * thresholds[row]
    for device in range(len(layer.slowdown)):
        update_device_cost(layer, state, device)
    return cost + total_cost(layer, state)
