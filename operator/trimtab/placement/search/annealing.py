"""Simulated annealing over a layer's positions and replica counts together."""

from typing import NamedTuple

import numpy as np

from trimtab.common.compiled import inner_kernel
from trimtab.placement.parameters import Cooling
from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANY_NODE, EVEN, Float32s, LayerProblem
from trimtab.placement.search.neighbourhood import (
    copy_slots,
    exchange_devices,
    exchange_slots,
    random_index,
    reassign_slot,
    spare_slot,
)
from trimtab.placement.search.replicas import keeps_shares
from trimtab.placement.search.state import (
    LEAST_NOISE,
    ONE,
    QUARTER,
    SearchState,
    initial_state,
    noise_span,
    overshoot,
    swap,
    sync,
    total_cost,
    update_thresholds,
)

GUMBEL = np.random.default_rng(0).gumbel(size=8192).astype(np.float32)
"""Noise that scans read from a random offset, which costs far less than drawing it."""


class MoveCost(NamedTuple):
    penalty: float = 0.0
    """The cost that a move must save."""
    most: int = 2**62
    """The most moves allowed."""
    growth: float = 0.0
    """What each move adds to the penalty on the next."""


@inner_kernel
def cost_of_moves(move_cost: MoveCost, moves: int) -> float:
    return moves * (move_cost.penalty + move_cost.growth * moves / 2)


class RatedTable(NamedTuple):
    """A table for one layer, with what it is worth and what it moves."""

    table: Ints
    expected_peak: float
    moves: int

    @classmethod
    def of(cls, layer: LayerProblem, state: SearchState) -> "RatedTable":
        return cls(state.table.copy(), update_thresholds(layer, state, 0.0), int(state.moves[-1]))

    def cost(self, move_cost: MoveCost) -> float:
        return self.expected_peak + cost_of_moves(move_cost, self.moves)


def rate(layer: LayerProblem, table: Ints) -> RatedTable:
    return RatedTable.of(layer, initial_state(layer, table))


def anneal(
    layer: LayerProblem,
    state: SearchState,
    cooling: Cooling,
    scans: float,
    move_cost: MoveCost,
    random: np.random.Generator,
) -> RatedTable:
    """Anneal `state` in place for so many scans, and return where it ends."""
    size = len(state.slot_cost)
    gumbel = GUMBEL if 2 * size <= len(GUMBEL) else np.resize(GUMBEL, 2 * size)
    saved = state.table.copy(), state.slot_cost.copy()
    _anneal(layer, state, cooling, int(scans), move_cost, gumbel, *saved, int(random.integers(2**31)))
    return RatedTable.of(layer, state)


def metropolis(
    layer: LayerProblem, table: Ints, steps: int, move_cost: MoveCost, random: np.random.Generator
) -> RatedTable:
    """Walk from the valid `table` by single changes, each judged by the whole cost; returns the best table met.

    On a small layer one change reshapes every peak, so thresholds that are held still mislead.
    """
    best = table.copy()
    _metropolis(layer, initial_state(layer, table), steps, move_cost, table.copy(), best, int(random.integers(2**31)))
    return rate(layer, best)


@inner_kernel
def _anneal(
    layer: LayerProblem,
    state: SearchState,
    cooling: Cooling,
    scans: int,
    move_cost: MoveCost,
    gumbel: Float32s,
    saved: Ints,
    saved_cost: Float32s,
    seed: int,
) -> None:
    np.random.seed(seed)  # numba keeps a generator for each thread
    size, sweep = len(state.table), max(min(len(state.table), scans // cooling.sweeps), 4)
    excess = max(update_thresholds(layer, state, 0.0) - 1, LEAST_NOISE)
    done = recounting = 0
    while done < scans:
        elapsed = done / scans
        smoothing = excess * _between(cooling.initial_smoothing, cooling.final_smoothing, elapsed)
        excess = max(update_thresholds(layer, state, smoothing) - 1 - 2 * smoothing, 0.5 * excess, LEAST_NOISE)
        penalty = move_cost.penalty + move_cost.growth * state.moves[-1]
        temperature = _between(cooling.initial_temperature, cooling.final_temperature, elapsed) * (elapsed < 0.95)
        temperature *= 1.5 * penalty if penalty else excess / len(layer.slowdown)
        end = done + sweep
        while done < end:
            if recounting < cooling.recount_share * done and elapsed < 0.9:
                work = _recount_step(layer, state, move_cost, temperature, gumbel, saved, saved_cost)
                done, recounting = done + work, recounting + work
            else:
                slot = random_index(size)
                for _ in range(cooling.tournament - 1):
                    rival = random_index(size)
                    slot = rival if state.slot_cost[rival] > state.slot_cost[slot] else slot
                _scan(layer, state, move_cost, slot, temperature, gumbel)
                done += 1


@inner_kernel
def _between(first: float, last: float, elapsed: float) -> float:
    return float(first * (last / first) ** elapsed)


@inner_kernel
def _swap_costs(layer: LayerProblem, state: SearchState, slot: int) -> None:
    """Put in `state.work[0]` what swapping `slot` with each slot would add to the cost. This is the SIMD hot loop."""
    own, rest, slowdowns, work = state.own, state.rest, state.slot_slowdown, state.work
    weights, last = layer.traffic.weights, len(own) - 1
    size, slowdown, smoothing = len(slowdowns), slowdowns[slot], state.smoothing[0]
    change, span_here, span_there, per_span_here, per_span_there = work[0], work[1], work[2], work[3], work[4]
    mine, others, cost = own[last, slot], rest[last, slot], state.slot_cost[slot]
    for other in range(size):  # the spans hold variances at first
        change[other] = -cost - state.slot_cost[other]
        span_here[other] = others + own[last, other]
        span_there[other] = rest[last, other] + mine
    for row in range(len(weights), last):
        mine, others = own[row, slot], rest[row, slot]
        for other in range(size):
            here, there = others + own[row, other], rest[row, other] + mine
            span_here[other] += here * here
            span_there[other] += there * there
    for other in range(size):
        span = noise_span(span_here[other], slowdown, smoothing)
        span_here[other], per_span_here[other] = span, slowdown / span
    for other in range(size):
        span = noise_span(span_there[other], slowdowns[other], smoothing)
        span_there[other], per_span_there[other] = span, ONE / span
    for row in range(len(weights)):
        threshold, weight = state.thresholds[row], QUARTER * weights[row]
        mine, gap = own[row, slot], rest[row, slot] - threshold / slowdown
        for other in range(size):
            here = overshoot(gap + own[row, other], per_span_here[other])
            there = overshoot((rest[row, other] + mine) * slowdowns[other] - threshold, per_span_there[other])
            change[other] += weight * (span_here[other] * here + span_there[other] * there)


@inner_kernel
def _scan(
    layer: LayerProblem, state: SearchState, move_cost: MoveCost, slot: int, temperature: float, gumbel: Float32s
) -> None:
    """Make one of the swaps of `slot`, or none, each with its Boltzmann probability (the Gumbel-max trick)."""
    _swap_costs(layer, state, slot)
    change, table, is_move, holds, moves = state.work[0], state.table, layer.is_move, state.holds, state.moves
    size, device, expert = len(table), slot // layer.slots, table[slot]
    draws = gumbel[random_index(len(gumbel) - size) :]
    penalty = move_cost.penalty + move_cost.growth * moves[-1]
    best, chosen, refund = -temperature * draws[slot] - 1e-8, slot, penalty * (1 + is_move[expert, device])
    for other in range(size):
        change[other] -= np.float32(temperature) * draws[other]
    for other in range(device * layer.slots, (device + 1) * layer.slots):
        change[other] = np.inf
    bar = np.float32(best + refund)
    any_swap_keeps_shares = layer.rule.kind == EVEN and not layer.rule.spread
    for other in range(size):
        if change[other] >= bar:
            continue
        there, incoming = other // layer.slots, table[other]
        moves_here = np.int64(is_move[incoming, device]) - np.int64(is_move[expert, device])
        moves_there = np.int64(is_move[expert, there]) - np.int64(is_move[incoming, there])
        value = change[other] + penalty * (moves_here + moves_there)
        if value >= best or holds[expert, there] or holds[incoming, device]:
            continue
        if (
            moves[-1] + moves_here + moves_there > move_cost.most
            or moves[device] + moves_here > layer.max_arrivals[device]
            or moves[there] + moves_there > layer.max_arrivals[there]
        ):
            continue
        pinned = max(layer.pinned_node[expert], layer.pinned_node[incoming]) != ANY_NODE
        if pinned and layer.nodes[there] != layer.nodes[device]:
            continue
        if any_swap_keeps_shares or (
            keeps_shares(layer, holds[expert], expert, state.replicas[expert], device, there)
            and keeps_shares(layer, holds[incoming], incoming, state.replicas[incoming], there, device)
        ):
            best, chosen, bar = value, other, np.float32(value + refund)
    if chosen != slot:
        swap(layer, state, slot, chosen)


@inner_kernel
def _within_limits(layer: LayerProblem, state: SearchState, move_cost: MoveCost) -> bool:
    within = state.moves[-1] <= move_cost.most
    for device in range(len(layer.max_arrivals)):
        within &= state.moves[device] <= layer.max_arrivals[device]
    return bool(within)


@inner_kernel
def _recount_step(
    layer: LayerProblem,
    state: SearchState,
    move_cost: MoveCost,
    temperature: float,
    gumbel: Float32s,
    saved: Ints,
    saved_cost: Float32s,
) -> int:
    """Change replica counts or shares, repair the devices that suffer, and keep or undo it all. Returns the work."""
    table = state.table
    for slot in range(len(table)):
        saved[slot], saved_cost[slot] = table[slot], state.slot_cost[slot]
    reorder = layer.rule.kind != EVEN and np.random.random() < 0.2
    if not (exchange_slots(layer, state, spare_slot(state)) if reorder else reassign_slot(layer, state, 32)):
        return 1
    limit = total_cost(layer, state) + cost_of_moves(move_cost, state.moves[-1])
    limit -= temperature * np.log(1 - np.random.random())
    sync(layer, state)
    offset, scans = random_index(layer.slots), 0
    if _within_limits(layer, state, move_cost):
        repairs = min(4 * layer.slots, 24)
        for scans in range(repairs + 1):
            if total_cost(layer, state) + cost_of_moves(move_cost, state.moves[-1]) <= limit:
                return 2 + scans
            worst = 0
            for slot in range(0, len(table), layer.slots):
                if state.slot_cost[slot] - saved_cost[slot] > state.slot_cost[worst] - saved_cost[worst]:
                    worst = slot
            if scans < repairs:
                _scan(layer, state, move_cost, worst + (offset + scans) % layer.slots, 0.0, gumbel)
    copy_slots(saved, table)
    sync(layer, state)
    return 4 + scans


@inner_kernel
def _metropolis(
    layer: LayerProblem, state: SearchState, steps: int, move_cost: MoveCost, current: Ints, best: Ints, seed: int
) -> None:
    np.random.seed(seed)
    table = state.table
    cost = least = update_thresholds(layer, state, 0.0) + cost_of_moves(move_cost, state.moves[-1])
    cycle = steps // max(steps // (150 * len(table)), 1)  # from hot to cold, again and again
    for step in range(steps):
        temperature = (least - 1 + 0.05) * 0.015 ** (step % cycle / cycle)
        draw = np.random.random()
        if draw < 0.05:
            changed = exchange_devices(layer, state)
        elif draw < 0.4:
            changed = reassign_slot(layer, state, 2)
        else:
            changed = exchange_slots(layer, state, random_index(len(table)))
        if not changed:
            continue
        sync(layer, state)
        new = np.inf
        if _within_limits(layer, state, move_cost):
            new = update_thresholds(layer, state, 0.0) + cost_of_moves(move_cost, state.moves[-1])
        if new > cost - temperature * np.log(1 - np.random.random()):
            copy_slots(current, table)
            sync(layer, state)
            continue
        cost = new
        copy_slots(table, current)
        if cost < least - 1e-7:
            least = cost
            copy_slots(table, best)
