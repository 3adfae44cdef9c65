"""A layer's table with the running sums that make a change cheap to judge.

The cost of a table is a bound on its expected peak. For any threshold t,

    E[max_d load_d] <= t + sum_d E[max(load_d - t, 0)]

and without noise the two sides meet at the best t. With one threshold for each scenario held still, the bound is a sum
over devices, so a swap is judged by looking at two of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import inner_kernel
from trimtab.placement.problem import EMPTY, Ints
from trimtab.placement.search.layer import Float32s, LayerProblem
from trimtab.placement.search.replicas import replica_share

LANES = 16  # rows of slots are padded, so that vector loops have no scalar tail
ZERO, QUARTER, ONE = np.array([0, 0.25, 1], np.float32)
SPAN = np.float32(5.164)  # Beta(1, 3) noise spans this many standard deviations
TOP = np.float32(0.75)  # and this much of the span lies above its mean
LEAST_NOISE = 1e-5


class SearchState(NamedTuple):
    """Sums have a row for each scenario, one for each factor, and one for the remaining variance."""

    table: Ints
    """The expert in each slot. After writing to it, call `sync`."""
    synced: Ints
    """The table that the sums below describe."""
    replicas: Ints
    """[experts]."""
    holds: NDArray[np.uint8]
    """[experts, devices]."""
    share: Float32s
    """Of its expert's tokens [2, slots]: the mean and the variance."""
    own: Float32s
    """Each slot's part in the sums [rows, slots]."""
    rest: Float32s
    """The sums over the other slots of its device [rows, slots]."""
    load: Float32s
    """The sums over each device [devices, rows]."""
    slot_slowdown: Float32s
    slot_cost: Float32s
    """The cost of each slot's device."""
    thresholds: Float32s
    """[scenarios]."""
    smoothing: Float32s
    """A variance added to every device, which smooths the cost [1]."""
    moves: Ints
    """The experts that are new to each device, and then their total [devices + 1]."""
    stale: NDArray[np.uint8]
    """Scratch [devices + experts]."""
    spans: Float32s
    """Of each device's noise [devices]."""
    work: Float32s
    """Scratch [5, slots or scenarios]."""


def initial_state(layer: LayerProblem, table: Ints) -> SearchState:
    """Build the running sums for a copy of `table`."""
    experts, rows = len(layer.traffic.loads), layer.traffic.loads.shape[1] + 1
    devices, size, scenarios = len(layer.slowdown), len(table), len(layer.traffic.weights)
    padded = -(-size // LANES) * LANES
    state = SearchState(
        table=table.copy(),
        synced=np.full(size, EMPTY, np.int64),
        replicas=np.zeros(experts, np.int64),
        holds=np.zeros((experts, devices), np.uint8),
        share=np.zeros((2, size), np.float32),
        own=np.zeros((rows, padded), np.float32),
        rest=np.zeros((rows, padded), np.float32),
        load=np.zeros((devices, rows), np.float32),
        slot_slowdown=layer.slowdown[np.arange(padded) // layer.slots % devices],
        slot_cost=np.zeros(padded, np.float32),
        thresholds=np.ones(scenarios, np.float32),
        smoothing=np.full(1, LEAST_NOISE**2, np.float32),
        moves=np.zeros(devices + 1, np.int64),
        stale=np.zeros(devices + experts, np.uint8),
        spans=np.zeros(devices, np.float32),
        work=np.zeros((5, max(padded, scenarios)), np.float32),
    )
    sync(layer, state)
    return state


def expected_peak(layer: LayerProblem, table: Ints) -> float:
    """The cost of a table: its imbalance, if the traffic has no noise."""
    return update_thresholds(layer, initial_state(layer, table), 0.0)


@inner_kernel
def noise_span(variance: np.float32, slowdown: np.float32, smoothing: np.float32) -> np.float32:
    """The width of the noise on a device's time. Rounding may leave the `variance` of its load just below 0."""
    span: np.float32 = SPAN * np.sqrt(abs(variance) * slowdown * slowdown + smoothing)
    return span


@inner_kernel
def reach(gap: np.float32, per_span: np.float32) -> np.float32:
    """The share of the noise's span that takes a device over the threshold; its cube is the chance of that."""
    part: np.float32 = gap * per_span + TOP
    return part if part > ZERO else ZERO


@inner_kernel
def overshoot(gap: np.float32, per_span: np.float32) -> np.float32:
    """E[max(gap + noise, 0)] in quarters of the span, or more where the device is sure to be over the threshold."""
    part = reach(gap, per_span)
    return (part * part) * (part * part)


@inner_kernel
def _update_span(layer: LayerProblem, state: SearchState, device: int) -> None:
    load, last = state.load, state.load.shape[1] - 1
    variance = load[device, last]
    for row in range(len(layer.traffic.weights), last):
        variance += load[device, row] * load[device, row]
    state.spans[device] = noise_span(variance, layer.slowdown[device], state.smoothing[0])


@inner_kernel
def _update_cost(layer: LayerProblem, state: SearchState, device: int) -> None:
    weights, slowdown, per_span, cost = layer.traffic.weights, layer.slowdown[device], ONE / state.spans[device], ZERO
    for row in range(len(weights)):
        cost += weights[row] * overshoot(state.load[device, row] * slowdown - state.thresholds[row], per_span)
    for slot in range(device * layer.slots, (device + 1) * layer.slots):
        state.slot_cost[slot] = QUARTER * state.spans[device] * cost


@inner_kernel
def _update_slot(layer: LayerProblem, state: SearchState, slot: int) -> None:
    traffic, expert, share = layer.traffic, state.table[slot], state.share[0, slot]
    rows = traffic.loads.shape[1]
    for row in range(rows):
        state.own[row, slot] = traffic.loads[expert, row] * share
    mean = traffic.mean[expert]
    state.own[rows, slot] = traffic.variance[expert] * share * share + mean * mean * state.share[1, slot]


@inner_kernel
def _update_device(layer: LayerProblem, state: SearchState, device: int) -> None:
    first, end = np.uint64(device * layer.slots), np.uint64((device + 1) * layer.slots)
    for row in range(len(state.own)):
        total = ZERO
        for slot in range(first, end):
            total += state.own[row, slot]
        for slot in range(first, end):
            state.rest[row, slot] = total - state.own[row, slot]
        state.load[device, row] = total
    _update_span(layer, state, device)
    _update_cost(layer, state, device)


@inner_kernel
def _count(layer: LayerProblem, state: SearchState, expert: int, device: int, change: int) -> None:
    """Note that a device gains (1) or loses (-1) an expert."""
    state.holds[expert, device] = change > 0
    state.replicas[expert] += change
    state.moves[device] += change * layer.is_move[expert, device]
    state.moves[-1] += change * layer.is_move[expert, device]


@inner_kernel
def sync(layer: LayerProblem, state: SearchState) -> None:
    """Bring the sums up to date after any change to the table."""
    table, synced, devices = state.table, state.synced, len(layer.slowdown)
    stale_devices, stale_experts = state.stale[:devices], state.stale[devices:]
    for slot in range(len(table)):
        if table[slot] != synced[slot] and synced[slot] != EMPTY:
            _count(layer, state, synced[slot], slot // layer.slots, -1)
            stale_experts[synced[slot]] = 1
    for slot in range(len(table)):
        if table[slot] != synced[slot]:
            _count(layer, state, table[slot], slot // layer.slots, 1)
            stale_experts[table[slot]] = 1
    for slot in range(len(table)):
        expert = table[slot]
        if stale_experts[expert]:
            device = slot // layer.slots
            share, variance = replica_share(layer, state.holds[expert], expert, state.replicas[expert], device)
            if expert != synced[slot] or share != state.share[0, slot] or variance != state.share[1, slot]:
                synced[slot], state.share[0, slot], state.share[1, slot] = expert, share, variance
                _update_slot(layer, state, slot)
                stale_devices[device] = 1
    for device in range(devices):
        if stale_devices[device]:
            _update_device(layer, state, device)
    for index in range(len(state.stale)):
        state.stale[index] = 0


@inner_kernel
def swap(layer: LayerProblem, state: SearchState, one: int, other: int) -> None:
    """Exchange two slots' experts, where all replicas keep their shares."""
    for slot, target in ((one, other), (other, one)):
        state.table[target] = state.synced[slot]
        _count(layer, state, state.synced[slot], slot // layer.slots, -1)
        _count(layer, state, state.synced[slot], target // layer.slots, 1)
    state.synced[one], state.synced[other] = state.table[one], state.table[other]
    for rows in (state.share, state.own):
        for row in range(len(rows)):
            rows[row, one], rows[row, other] = rows[row, other], rows[row, one]
    _update_device(layer, state, one // layer.slots)
    _update_device(layer, state, other // layer.slots)


@inner_kernel
def total_cost(layer: LayerProblem, state: SearchState) -> float:
    """The devices' part of the cost."""
    total = 0.0
    for device in range(len(layer.slowdown)):
        total += state.slot_cost[device * layer.slots]
    return total


@inner_kernel
def update_thresholds(layer: LayerProblem, state: SearchState, smoothing: float) -> float:
    """Move each threshold to where one device is expected above it, which is best; returns the whole cost."""
    weights, thresholds, load, spans = layer.traffic.weights, state.thresholds, state.load, state.spans
    scenarios = len(weights)
    state.smoothing[0] = max(smoothing, LEAST_NOISE) ** 2
    for row in range(scenarios):
        thresholds[row] = -np.inf
    for device, slowdown in enumerate(layer.slowdown):
        _update_span(layer, state, device)
        for row in range(scenarios):
            thresholds[row] = max(thresholds[row], load[device, row] * slowdown - QUARTER * spans[device])
    for _ in range(4):
        if not _raise_thresholds(layer, state):
            break
    cost = 0.0
    for row in range(scenarios):
        cost += np.float64(weights[row]) * thresholds[row]
    for device in range(len(layer.slowdown)):
        _update_cost(layer, state, device)
    return cost + total_cost(layer, state)


@inner_kernel
def _raise_thresholds(layer: LayerProblem, state: SearchState) -> bool:
    """One step of Newton's method from below, on the cube root of the devices above, which is nearly linear."""
    thresholds, load, spans, above, slope = state.thresholds, state.load, state.spans, state.work[0], state.work[1]
    scenarios = len(thresholds)
    for row in range(scenarios):
        above[row] = slope[row] = 0
    for device, slowdown in enumerate(layer.slowdown):
        per_span = ONE / spans[device]
        for row in range(scenarios):
            part = reach(load[device, row] * slowdown - thresholds[row], per_span)
            above[row] += part * part * part
            slope[row] += part * part * per_span
    raised = False
    for row in range(scenarios):
        if above[row] > 1.02:
            thresholds[row] += (above[row] - above[row] ** (2 / 3)) / slope[row]
            raised = True
    return raised
