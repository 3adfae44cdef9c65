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
from trimtab.placement.search.layer import Layer, Singles

LANES = 16  # rows of slots are padded, so that vector loops have no scalar tail
ZERO, QUARTER, HALF, ONE = np.array([0, 0.25, 0.5, 1], np.float32)
SPAN = np.float32(5.164)  # Beta(1, 3) noise spans this many standard deviations
HALF_TOP = np.float32(0.375)  # and three quarters of the span lie above its mean
LEAST_NOISE = 1e-5


class Layout(NamedTuple):
    table: Ints
    """The expert in each slot. After writing to it, call `sync`."""
    synced: Ints
    """The table that the sums below describe."""
    replicas: Ints
    """[experts]."""
    holds: NDArray[np.uint8]
    """[experts, devices]."""
    share: Singles
    """Of its expert's tokens [slots]."""
    own: Singles
    """Each slot's load [scenarios + 1, slots]; the last row is its variance."""
    rest: Singles
    """Likewise, for the other slots of its device."""
    load: Singles
    """Likewise, for each device [devices, scenarios + 1]."""
    slot_pace: Singles
    slot_cost: Singles
    """The cost of each slot's device."""
    thresholds: Singles
    """[scenarios]."""
    blur: Singles
    """A variance added to every device, which smooths the cost [1]."""
    moves: Ints
    """[1]."""
    stale: NDArray[np.uint8]
    """Scratch [devices]."""
    ranks: Ints
    """Scratch [experts]."""
    per_spans: Singles
    """Scratch [devices, scenarios]."""
    work: Singles
    """Scratch [5, slots or scenarios]."""


def lay_out(layer: Layer, table: Ints) -> Layout:
    """A layout of a copy of `table`."""
    experts, scenarios = layer.traffic.scenarios.shape
    devices, size = len(layer.pace), len(table)
    padded = -(-size // LANES) * LANES
    layout = Layout(
        table=table.copy(),
        synced=np.full(size, EMPTY, np.int64),
        replicas=np.zeros(experts, np.int64),
        holds=np.zeros((experts, devices), np.uint8),
        share=np.zeros(size, np.float32),
        own=np.zeros((scenarios + 1, padded), np.float32),
        rest=np.zeros((scenarios + 1, padded), np.float32),
        load=np.zeros((devices, scenarios + 1), np.float32),
        slot_pace=np.resize(np.repeat(layer.pace, layer.slots), padded),
        slot_cost=np.zeros(padded, np.float32),
        thresholds=np.ones(scenarios, np.float32),
        blur=np.full(1, LEAST_NOISE**2, np.float32),
        moves=np.zeros(1, np.int64),
        stale=np.zeros(devices, np.uint8),
        ranks=np.zeros(experts, np.int64),
        per_spans=np.zeros((devices, scenarios), np.float32),
        work=np.zeros((5, max(padded, scenarios)), np.float32),
    )
    sync(layer, layout)
    return layout


def expected_peak(layer: Layer, table: Ints) -> float:
    """The cost of a table: its imbalance, if the traffic has no noise."""
    return settle(layer, lay_out(layer, table), 0.0)


@kernel
def noise_span(variance: np.float32, pace: np.float32, blur: np.float32) -> np.float32:
    span: np.float32 = SPAN * np.sqrt(variance * pace * pace + blur)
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
def price_device(layer: Layer, layout: Layout, device: int) -> None:
    weights, noisiness, pace = layer.traffic.weights, layer.traffic.noisiness, layer.pace[device]
    variance, cost, span, per_span = layout.load[device, len(weights)], ZERO, ONE, ONE
    for row in range(len(weights)):
        if row == 0 or noisiness[row] != noisiness[row - 1]:
            span = noise_span(variance * noisiness[row], pace, layout.blur[0])
            per_span = ONE / span
        cost += weights[row] * overshoot(layout.load[device, row] * pace - layout.thresholds[row], span, per_span)
    for slot in range(device * layer.slots, (device + 1) * layer.slots):
        layout.slot_cost[slot] = QUARTER * cost


@kernel
def add_up_device(layer: Layer, layout: Layout, device: int) -> None:
    scenarios, variance = layer.traffic.scenarios, layer.traffic.variance
    last = scenarios.shape[1]
    first, end = np.uint64(device * layer.slots), np.uint64((device + 1) * layer.slots)
    for row in range(last + 1):
        layout.load[device, row] = 0
    for slot in range(first, end):
        expert, share = layout.table[slot], layout.share[slot]
        for row in range(last):
            layout.own[row, slot] = scenarios[expert, row] * share
            layout.load[device, row] += scenarios[expert, row] * share
        layout.own[last, slot] = variance[expert] * share * share
        layout.load[device, last] += layout.own[last, slot]
    for row in range(last + 1):
        for slot in range(first, end):
            layout.rest[row, slot] = layout.load[device, row] - layout.own[row, slot]
    price_device(layer, layout, device)


@kernel
def sync(layer: Layer, layout: Layout) -> None:
    """Bring the sums up to date after any change to the table."""
    table, synced = layout.table, layout.synced
    for slot in range(len(table)):
        if table[slot] != synced[slot] and synced[slot] != EMPTY:
            device = slot // layer.slots
            layout.holds[synced[slot], device] = 0
            layout.replicas[synced[slot]] -= 1
            layout.moves[0] -= layer.is_move[synced[slot], device]
            layout.ranks[synced[slot]] = 1
    for slot in range(len(table)):
        if table[slot] != synced[slot]:
            device = slot // layer.slots
            layout.holds[table[slot], device] = layout.stale[device] = 1
            layout.replicas[table[slot]] += 1
            layout.moves[0] += layer.is_move[table[slot], device]
            layout.ranks[table[slot]] = 1
            synced[slot] = table[slot]
    for slot in range(len(table)):
        expert = table[slot]
        if layout.ranks[expert]:  # counts from 1 for the experts that changed
            share = replica_share(layout.ranks[expert] - 1, layout.replicas[expert], layer.senders)
            layout.ranks[expert] = (layout.ranks[expert] + 1) % (layout.replicas[expert] + 1)
            layout.stale[slot // layer.slots] |= share != layout.share[slot]
            layout.share[slot] = share
    for device in range(len(layer.pace)):
        if layout.stale[device]:
            layout.stale[device] = 0
            add_up_device(layer, layout, device)


@kernel
def swap(layer: Layer, layout: Layout, one: int, other: int) -> None:
    """Exchange two slots' experts, where both keep their shares."""
    for slot, target in ((one, other), (other, one)):
        expert, source, device = layout.synced[slot], slot // layer.slots, target // layer.slots
        layout.table[target] = expert
        layout.holds[expert, source], layout.holds[expert, device] = 0, 1
        layout.moves[0] += np.int64(layer.is_move[expert, device]) - np.int64(layer.is_move[expert, source])
    layout.synced[one], layout.synced[other] = layout.table[one], layout.table[other]
    layout.share[one], layout.share[other] = layout.share[other], layout.share[one]
    add_up_device(layer, layout, one // layer.slots)
    add_up_device(layer, layout, other // layer.slots)


@kernel
def total_cost(layer: Layer, layout: Layout) -> float:
    """The devices' part of the cost."""
    total = 0.0
    for device in range(len(layer.pace)):
        total += layout.slot_cost[device * layer.slots]
    return total


@kernel
def settle(layer: Layer, layout: Layout, blur: float) -> float:
    """Move each threshold to where one device is expected above it, which is best; returns the whole cost."""
    weights, noisiness, thresholds = layer.traffic.weights, layer.traffic.noisiness, layout.thresholds
    last, load, per_spans = len(weights), layout.load, layout.per_spans
    layout.blur[0] = max(blur, LEAST_NOISE) ** 2
    thresholds.fill(-np.inf)
    for device, pace in enumerate(layer.pace):
        for row in range(last):
            span = noise_span(load[device, last] * noisiness[row], pace, layout.blur[0])
            per_spans[device, row] = ONE / span
            thresholds[row] = max(thresholds[row], load[device, row] * pace - QUARTER * span)
    above, slope = layout.work[0], layout.work[1]
    for _ in range(4):  # Newton's method from below, on the cube root of `above`, which is nearly linear
        for row in range(last):
            above[row] = slope[row] = 0
        for device, pace in enumerate(layer.pace):
            for row in range(last):
                part = reach(load[device, row] * pace - thresholds[row], per_spans[device, row])
                above[row] += part * part * part
                slope[row] += part * part * per_spans[device, row]
        settled = True
        for row in range(last):
            if above[row] > 1.02:
                thresholds[row] += (above[row] - above[row] ** (2 / 3)) / slope[row]
                settled = False
        if settled:
            break
    cost = 0.0
    for row in range(last):
        cost += np.float64(weights[row]) * thresholds[row]
    for device in range(len(layer.pace)):
        price_device(layer, layout, device)
    return cost + total_cost(layer, layout)
