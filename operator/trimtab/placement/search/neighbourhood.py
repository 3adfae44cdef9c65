"""Random changes to a layout's table. Each returns False, and changes nothing, if its pick would break a rule."""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANYWHERE, Layer
from trimtab.placement.search.state import Layout


@kernel
def below(end: int) -> int:
    return int(np.random.random() * end)


@kernel
def copy_slots(source: Ints, target: Ints) -> None:
    for slot in range(len(source)):  # numba takes seconds to compile a slice assignment
        target[slot] = source[slot]


@kernel
def spare_slot(layout: Layout) -> int:
    """A slot whose expert has other replicas, if one is soon found."""
    for _ in range(64):
        slot = below(len(layout.table))
        if layout.replicas[layout.table[slot]] > 1:
            break
    return slot


@kernel
def hand_over_slot(layer: Layer, layout: Layout, rivals: int) -> bool:
    """Give a spare slot to another expert: the heaviest of up to `rivals`, so that any is possible."""
    table, loads = layout.table, layout.own[below(len(layout.thresholds))]
    slot, winner = spare_slot(layout), below(len(table))
    for _ in range(below(rivals)):
        rival = below(len(table))
        if loads[rival] > loads[winner]:
            winner = rival
    expert = table[winner]
    if layout.replicas[table[slot]] == 1 or layout.replicas[expert] >= layer.max_replicas[expert]:
        return False
    if not _admits(layer, layout, slot // layer.slots, expert):
        return False
    table[slot] = expert
    return True


@kernel
def exchange_slots(layer: Layer, layout: Layout, slot: int) -> bool:
    table, other = layout.table, below(len(layout.table))
    if not _admits(layer, layout, slot // layer.slots, table[other]):
        return False
    if not _admits(layer, layout, other // layer.slots, table[slot]):
        return False
    table[slot], table[other] = table[other], table[slot]
    return True


@kernel
def exchange_devices(layer: Layer, layout: Layout) -> bool:
    table, one, other = layout.table, below(len(layer.pace)), below(len(layer.pace))
    if one == other or (layer.nodes[one] != layer.nodes[other] and layer.homes.max() != ANYWHERE):
        return False
    for slot in range(one * layer.slots, (one + 1) * layer.slots):
        twin = slot + (other - one) * layer.slots
        table[slot], table[twin] = table[twin], table[slot]
    return True


@kernel
def _admits(layer: Layer, layout: Layout, device: int, expert: int) -> bool:
    return not layout.holds[expert, device] and layer.homes[expert] in (ANYWHERE, layer.nodes[device])
