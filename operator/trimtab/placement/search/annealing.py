"""Simulated annealing over a layer's positions and replica counts together."""

from typing import NamedTuple

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.parameters import Cooling
from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANY_NODE, Float32s, LayerProblem
from trimtab.placement.search.neighbourhood import (
    copy_slots,
    exchange_devices,
    exchange_slots,
    random_index,
    reassign_slot,
    spare_slot,
)
from trimtab.placement.search.state import (
    LEAST_NOISE,
    ONE,
    QUARTER,
    SearchState,
    initial_state,
    noise_span,
    overshoot,
    replica_share,
    swap,
    sync,
    total_cost,
    update_thresholds,
)


class MoveCost(NamedTuple):
    penalty: float = 0.0
    """The cost that a move must save."""
    most: int = 2**62
    """The most moves allowed."""


def anneal(
    layer: LayerProblem, table: Ints, cooling: Cooling, scans: int, move_cost: MoveCost, random: np.random.Generator
) -> Ints:
    """Anneal the valid `table` for `scans` scans, and return the table that it ends at."""
    state = initial_state(layer, table)
    gumbel = random.gumbel(size=len(table) + 512).astype(np.float32)
    _anneal(layer, state, cooling, scans, move_cost, gumbel, int(random.integers(2**31)))
    return state.table


@kernel
def _anneal(
    layer: LayerProblem,
    state: SearchState,
    cooling: Cooling,
    scans: int,
    move_cost: MoveCost,
    gumbel: Float32s,
    seed: int,
) -> None:
    np.random.seed(seed)  # numba keeps a generator for each thread
    size, sweep = len(state.table), max(min(len(state.table), scans // 32), 4)
    saved, saved_cost = state.table.copy(), state.slot_cost.copy()
    excess = max(update_thresholds(layer, state, 0.0) - 1, LEAST_NOISE)
    done = recounting = 0
    while done < scans:
        elapsed = done / scans
        smoothing = excess * _between(cooling.initial_smoothing, cooling.final_smoothing, elapsed)
        excess = max(update_thresholds(layer, state, smoothing) - 1 - 2 * smoothing, 0.5 * excess, LEAST_NOISE)
        temperature = (
            _between(cooling.initial_temperature, cooling.final_temperature, elapsed) if elapsed < 0.95 else 0.0
        )
        temperature *= 1.5 * move_cost.penalty if move_cost.penalty else excess / len(layer.slowdown)
        end = done + sweep
        while done < end:
            if recounting < cooling.recount_share * done and elapsed < 0.9:
                work = _recount_step(layer, state, move_cost, temperature, gumbel, saved, saved_cost)
                done, recounting = done + work, recounting + work
            else:
                one, other = random_index(size), random_index(size)
                slot = one if state.slot_cost[one] > state.slot_cost[other] else other
                _scan(layer, state, move_cost, slot, temperature, gumbel)
                done += 1


@kernel
def _between(first: float, last: float, elapsed: float) -> float:
    return float(first * (last / first) ** elapsed)


@kernel
def _swap_costs(layer: LayerProblem, state: SearchState, slot: int) -> Float32s:
    """What swapping `slot` with each other slot would add to the cost. Nearly all time is spent here, in SIMD."""
    own, rest, slowdowns, work = state.own, state.rest, state.slot_slowdown, state.work
    weights, noise_scale = layer.traffic.weights, layer.traffic.noise_scale
    last, size, slowdown, smoothing, cost = (
        len(weights),
        len(slowdowns),
        slowdowns[slot],
        state.smoothing[0],
        state.slot_cost[slot],
    )
    change: Float32s = work[0]
    span_here, per_span_here, span_there, per_span_there = work[1], work[2], work[3], work[4]
    for other in range(size):
        change[other] = -cost - state.slot_cost[other]
    for row in range(last):
        if row == 0 or noise_scale[row] != noise_scale[row - 1]:
            mine, others, scale = own[last, slot], rest[last, slot], noise_scale[row]
            for other in range(size):
                span = noise_span((others + own[last, other]) * scale, slowdown, smoothing)
                span_here[other], per_span_here[other] = span, ONE / span
            for other in range(size):
                span = noise_span((rest[last, other] + mine) * scale, slowdowns[other], smoothing)
                span_there[other], per_span_there[other] = span, ONE / span
        mine, others = own[row, slot], rest[row, slot]
        threshold, weight = state.thresholds[row], QUARTER * weights[row]
        for other in range(size):
            here = (others + own[row, other]) * slowdown - threshold
            there = (rest[row, other] + mine) * slowdowns[other] - threshold
            change[other] += weight * (
                overshoot(here, span_here[other], per_span_here[other])
                + overshoot(there, span_there[other], per_span_there[other])
            )
    return change


@kernel
def _scan(
    layer: LayerProblem, state: SearchState, move_cost: MoveCost, slot: int, temperature: float, gumbel: Float32s
) -> None:
    """Make one of the swaps of `slot`, or none, each with its Boltzmann probability (the Gumbel-max trick)."""
    change = _swap_costs(layer, state, slot)
    table, is_move, holds = state.table, layer.is_move, state.holds
    size, device, expert = len(table), slot // layer.slots, table[slot]
    draws = gumbel[random_index(len(gumbel) - size) :]
    for other in range(size):
        change[other] -= np.float32(temperature) * draws[other]
    best, chosen = -temperature * draws[slot] - 1e-8, slot
    refund = move_cost.penalty * (1 + is_move[expert, device])
    for other in range(size):
        if change[other] - refund >= best:
            continue
        there, incoming = other // layer.slots, table[other]
        moves = np.int64(is_move[expert, there] + is_move[incoming, device])
        moves -= np.int64(is_move[expert, device] + is_move[incoming, there])
        value = change[other] + move_cost.penalty * moves
        if value >= best or holds[expert, there] or holds[incoming, device]:
            continue
        if state.moves[0] + moves > move_cost.most:
            continue
        if (
            layer.nodes[there] != layer.nodes[device]
            and max(layer.pinned_node[expert], layer.pinned_node[incoming]) != ANY_NODE
        ):
            continue
        if layer.senders == 0 or (
            _keeps_share(layer, state, slot, there) and _keeps_share(layer, state, other, device)
        ):
            best, chosen = value, other
    if chosen != slot:
        swap(layer, state, slot, chosen)


@kernel
def _keeps_share(layer: LayerProblem, state: SearchState, slot: int, target: int) -> bool:
    """Whether a replica would serve as many senders on `target`, where it may have another rank among its fellows."""
    expert = state.table[slot]
    if state.replicas[expert] == 1:
        return True
    rank = -1 if slot // layer.slots < target else 0
    for device in range(target):
        rank += state.holds[expert, device]
    return bool(replica_share(rank, state.replicas[expert], layer.senders) == state.share[slot])


@kernel
def _recount_step(
    layer: LayerProblem,
    state: SearchState,
    move_cost: MoveCost,
    temperature: float,
    gumbel: Float32s,
    saved: Ints,
    saved_cost: Float32s,
) -> int:
    """Change replica counts or ranks, repair the devices that suffer, and keep or undo it all. Returns the work."""
    table = state.table
    for slot in range(len(table)):
        saved[slot], saved_cost[slot] = table[slot], state.slot_cost[slot]
    reorder = layer.senders > 0 and np.random.random() < 0.2
    if not (exchange_slots(layer, state, spare_slot(state)) if reorder else reassign_slot(layer, state, 32)):
        return 1
    limit = total_cost(layer, state) + move_cost.penalty * state.moves[0] - temperature * np.log(1 - np.random.random())
    sync(layer, state)
    offset, repairs = random_index(layer.slots), min(4 * layer.slots, 24)
    for scans in range(repairs + 1):
        if state.moves[0] > move_cost.most:
            break
        if total_cost(layer, state) + move_cost.penalty * state.moves[0] <= limit:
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


def metropolis(layer: LayerProblem, table: Ints, steps: int, move_cost: MoveCost, random: np.random.Generator) -> Ints:
    """Walk from the valid `table` by single changes, each judged by the whole cost; returns the best table met.

    On a small layer one change reshapes every peak, so thresholds that are held still mislead.
    """
    return _metropolis(layer, initial_state(layer, table), steps, move_cost, int(random.integers(2**31)))


@kernel
def _metropolis(layer: LayerProblem, state: SearchState, steps: int, move_cost: MoveCost, seed: int) -> Ints:
    np.random.seed(seed)
    table, current, best = state.table, state.table.copy(), state.table.copy()
    cost = least = update_thresholds(layer, state, 0.0) + move_cost.penalty * state.moves[0]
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
        new = (
            update_thresholds(layer, state, 0.0) + move_cost.penalty * state.moves[0]
            if state.moves[0] <= move_cost.most
            else np.inf
        )
        if new > cost - temperature * np.log(1 - np.random.random()):
            copy_slots(current, table)
            sync(layer, state)
            continue
        cost = new
        copy_slots(table, current)
        if cost < least - 1e-7:
            least = cost
            copy_slots(table, best)
    return best
