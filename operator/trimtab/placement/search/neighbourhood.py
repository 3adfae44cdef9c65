"""Random changes to a state's table. Each returns False, and changes nothing, if its pick would break a rule."""

import numpy as np

from trimtab.common.compiled import inner_kernel
from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANY_NODE, EVEN, LayerProblem
from trimtab.placement.search.replicas import holders_on_node, wants_own_node
from trimtab.placement.search.state import SearchState


@inner_kernel
def random_index(end: int) -> int:
    return int(np.random.random() * end)


@inner_kernel
def copy_slots(source: Ints, target: Ints) -> None:
    for slot in range(len(source)):  # numba takes seconds to compile a slice assignment
        target[slot] = source[slot]


@inner_kernel
def spare_slot(state: SearchState) -> int:
    """A slot whose expert has other replicas, if one is soon found."""
    for _ in range(64):
        slot = random_index(len(state.table))
        if state.replicas[state.table[slot]] > 1:
            break
    return slot


@inner_kernel
def reassign_slot(layer: LayerProblem, state: SearchState, rivals: int) -> bool:
    """Give a spare slot to another expert: the heaviest of up to `rivals`, so that any is possible."""
    table, loads = state.table, state.own[random_index(len(state.thresholds))]
    slot, winner = spare_slot(state), random_index(len(table))
    for _ in range(random_index(rivals)):
        rival = random_index(len(table))
        if loads[rival] > loads[winner]:
            winner = rival
    expert = table[winner]
    if state.replicas[table[slot]] == 1 or state.replicas[expert] >= layer.max_replicas[expert]:
        return False
    if not _admits(layer, state, slot // layer.slots, expert):
        return False
    # An even split's cost cannot tell the nodes apart, so there spreading is a rule.
    must_spread = layer.rule.kind == EVEN and wants_own_node(layer, expert, state.replicas[expert])
    if must_spread and holders_on_node(layer.nodes, state.holds[expert], layer.nodes[slot // layer.slots], 0)[0]:
        return False
    table[slot] = expert
    return True


@inner_kernel
def exchange_slots(layer: LayerProblem, state: SearchState, slot: int) -> bool:
    table, other = state.table, random_index(len(state.table))
    if not _admits(layer, state, slot // layer.slots, table[other]):
        return False
    if not _admits(layer, state, other // layer.slots, table[slot]):
        return False
    table[slot], table[other] = table[other], table[slot]
    return True


@inner_kernel
def exchange_devices(layer: LayerProblem, state: SearchState) -> bool:
    table, one, other = state.table, random_index(len(layer.slowdown)), random_index(len(layer.slowdown))
    if one == other:
        return False
    for pinned in layer.pinned_node:
        if pinned != ANY_NODE and layer.nodes[one] != layer.nodes[other]:
            return False
    for slot in range(one * layer.slots, (one + 1) * layer.slots):
        twin = slot + (other - one) * layer.slots
        table[slot], table[twin] = table[twin], table[slot]
    return True


@inner_kernel
def _admits(layer: LayerProblem, state: SearchState, device: int, expert: int) -> bool:
    return not state.holds[expert, device] and layer.pinned_node[expert] in (ANY_NODE, layer.nodes[device])
