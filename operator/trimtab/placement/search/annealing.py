"""Simulated annealing over a layer's positions and replica counts together."""

from typing import NamedTuple

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANYWHERE, Layer, Singles
from trimtab.placement.search.neighbourhood import below, copy_slots, exchange_slots, hand_over_slot, spare_slot
from trimtab.placement.search.state import (
    LEAST_NOISE,
    ONE,
    QUARTER,
    Layout,
    lay_out,
    noise_span,
    overshoot,
    replica_share,
    settle,
    swap,
    sync,
    total_cost,
)

FIRST_BLUR, LAST_BLUR = 0.25, 0.06  # as shares of the excess imbalance


class Schedule(NamedTuple):
    first_heat: float
    """Temperatures, as shares of one device's part in the excess imbalance, or of the price if there is one."""
    last_heat: float
    kicks: float = 0.0
    """The share of the work that goes to changing replica counts; it pays only when cold."""


class MoveRule(NamedTuple):
    price: float = 0.0
    """The cost that a move must save."""
    most: int = 2**62


def anneal(
    layer: Layer, table: Ints, schedule: Schedule, scans: int, rule: MoveRule, random: np.random.Generator
) -> Ints:
    """From the valid `table` to one near a local optimum. A scan, the unit of work, tries one slot against all."""
    layout = lay_out(layer, table)
    jitter = random.gumbel(size=len(table) + 512).astype(np.float32)
    _anneal(layer, layout, schedule, scans, rule, jitter, int(random.integers(2**31)))
    return layout.table


@kernel
def _anneal(
    layer: Layer, layout: Layout, schedule: Schedule, scans: int, rule: MoveRule, jitter: Singles, seed: int
) -> None:
    np.random.seed(seed)  # numba keeps a generator for each thread
    size, sweep = len(layout.table), max(min(len(layout.table), scans // 32), 4)
    saved, saved_cost = layout.table.copy(), layout.slot_cost.copy()
    excess = max(settle(layer, layout, 0.0) - 1, LEAST_NOISE)
    done = kicked = 0
    while done < scans:
        elapsed = done / scans
        blur = excess * FIRST_BLUR * (LAST_BLUR / FIRST_BLUR) ** elapsed
        excess = max(settle(layer, layout, blur) - 1 - 2 * blur, 0.5 * excess, LEAST_NOISE)
        heat = schedule.first_heat * (schedule.last_heat / schedule.first_heat) ** elapsed if elapsed < 0.95 else 0.0
        heat *= 1.5 * rule.price if rule.price else excess / len(layer.pace)
        end = done + sweep
        while done < end:
            if kicked < schedule.kicks * done and elapsed < 0.9:
                work = _kick(layer, layout, rule, heat, jitter, saved, saved_cost)
                done, kicked = done + work, kicked + work
            else:
                one, other = below(size), below(size)
                slot = one if layout.slot_cost[one] > layout.slot_cost[other] else other
                _scan(layer, layout, rule, slot, heat, jitter)
                done += 1


@kernel
def _swap_costs(layer: Layer, layout: Layout, slot: int) -> Singles:
    """What swapping `slot` with each other slot would add to the cost. Nearly all time is spent here, in SIMD."""
    own, rest, paces, work = layout.own, layout.rest, layout.slot_pace, layout.work
    weights, noisiness = layer.traffic.weights, layer.traffic.noisiness
    last, size, pace, blur, cost = len(weights), len(paces), paces[slot], layout.blur[0], layout.slot_cost[slot]
    change: Singles = work[0]
    span_here, per_span_here, span_there, per_span_there = work[1], work[2], work[3], work[4]
    for other in range(size):
        change[other] = -cost - layout.slot_cost[other]
    for row in range(last):
        if row == 0 or noisiness[row] != noisiness[row - 1]:
            mine, others, scale = own[last, slot], rest[last, slot], noisiness[row]
            for other in range(size):
                span = noise_span((others + own[last, other]) * scale, pace, blur)
                span_here[other], per_span_here[other] = span, ONE / span
            for other in range(size):
                span = noise_span((rest[last, other] + mine) * scale, paces[other], blur)
                span_there[other], per_span_there[other] = span, ONE / span
        mine, others = own[row, slot], rest[row, slot]
        threshold, weight = layout.thresholds[row], QUARTER * weights[row]
        for other in range(size):
            here = (others + own[row, other]) * pace - threshold
            there = (rest[row, other] + mine) * paces[other] - threshold
            change[other] += weight * (
                overshoot(here, span_here[other], per_span_here[other])
                + overshoot(there, span_there[other], per_span_there[other])
            )
    return change


@kernel
def _scan(layer: Layer, layout: Layout, rule: MoveRule, slot: int, heat: float, jitter: Singles) -> None:
    """Make one of the swaps of `slot`, or none, each with its Boltzmann probability (the Gumbel-max trick)."""
    change = _swap_costs(layer, layout, slot)
    table, is_move, holds = layout.table, layer.is_move, layout.holds
    size, device, expert = len(table), slot // layer.slots, table[slot]
    draws = jitter[below(len(jitter) - size) :]
    for other in range(size):
        change[other] -= np.float32(heat) * draws[other]
    best, chosen = -heat * draws[slot] - 1e-8, slot
    refund = rule.price * (1 + is_move[expert, device])
    for other in range(size):
        if change[other] - refund >= best:
            continue
        there, incoming = other // layer.slots, table[other]
        moves = np.int64(is_move[expert, there] + is_move[incoming, device])
        moves -= np.int64(is_move[expert, device] + is_move[incoming, there])
        value = change[other] + rule.price * moves
        if value >= best or holds[expert, there] or holds[incoming, device]:
            continue
        if layout.moves[0] + moves > rule.most:
            continue
        if layer.nodes[there] != layer.nodes[device] and max(layer.homes[expert], layer.homes[incoming]) != ANYWHERE:
            continue
        if layer.senders == 0 or (
            _keeps_share(layer, layout, slot, there) and _keeps_share(layer, layout, other, device)
        ):
            best, chosen = value, other
    if chosen != slot:
        swap(layer, layout, slot, chosen)


@kernel
def _keeps_share(layer: Layer, layout: Layout, slot: int, target: int) -> bool:
    """Whether a replica would serve as many senders on `target`, where it may have another rank among its fellows."""
    expert = layout.table[slot]
    if layout.replicas[expert] == 1:
        return True
    rank = -1 if slot // layer.slots < target else 0
    for device in range(target):
        rank += layout.holds[expert, device]
    return bool(replica_share(rank, layout.replicas[expert], layer.senders) == layout.share[slot])


@kernel
def _kick(
    layer: Layer, layout: Layout, rule: MoveRule, heat: float, jitter: Singles, saved: Ints, saved_cost: Singles
) -> int:
    """Change replica counts or ranks, mend the devices that suffer, and keep the whole or undo it. Returns the work."""
    table = layout.table
    for slot in range(len(table)):
        saved[slot], saved_cost[slot] = table[slot], layout.slot_cost[slot]
    reorder = layer.senders > 0 and np.random.random() < 0.2
    if not (exchange_slots(layer, layout, spare_slot(layout)) if reorder else hand_over_slot(layer, layout, 32)):
        return 1
    limit = total_cost(layer, layout) + rule.price * layout.moves[0] - heat * np.log(1 - np.random.random())
    sync(layer, layout)
    offset, repairs = below(layer.slots), min(4 * layer.slots, 24)
    for scans in range(repairs + 1):
        if layout.moves[0] > rule.most:
            break
        if total_cost(layer, layout) + rule.price * layout.moves[0] <= limit:
            return 2 + scans
        worst = 0
        for slot in range(0, len(table), layer.slots):
            if layout.slot_cost[slot] - saved_cost[slot] > layout.slot_cost[worst] - saved_cost[worst]:
                worst = slot
        if scans < repairs:
            _scan(layer, layout, rule, worst + (offset + scans) % layer.slots, 0.0, jitter)
    copy_slots(saved, table)
    sync(layer, layout)
    return 4 + scans
