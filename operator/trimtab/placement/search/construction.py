"""Valid tables to start from: made from nothing, or from a previous table with as few moves as it takes."""

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import inner_kernel, kernel
from trimtab.common.errors import InputError
from trimtab.placement.problem import EMPTY, Floats, Ints
from trimtab.placement.search.layer import ANY_NODE, LayerProblem
from trimtab.placement.search.replicas import wants_own_node


def fill(layer: LayerProblem, margin: float = 2.0, kept: Ints | None = None) -> Ints:
    """Complete the slots `kept`, if any. Spare slots go by each expert's mean plus `margin` standard deviations."""
    need, devices = _need(layer, margin), np.arange(len(layer.slowdown))
    if layer.rule.spread:  # one device of each node in turn
        devices = np.argsort(devices - np.searchsorted(layer.nodes, layer.nodes), kind="stable")
    starts = [] if kept is None else [kept.copy()]
    if layer.rule.spread:
        starts.append(_with_hot_experts(layer, need))
    for table in (*starts, np.full((len(devices), layer.slots), EMPTY, np.int64)):
        if _fill(layer, table, need, np.lexsort((-need, layer.pinned_node == ANY_NODE)), devices):
            return table.ravel()
    raise InputError("The slots cannot be filled without an expert twice on a device; use fewer redundant experts.")


def fill_fewest_replicas(layer: LayerProblem) -> Ints | None:
    """Give hot experts just enough replicas to fit a device each, and waste the other slots on cold ones, if possible.

    Where a few experts take nearly all tokens, more replicas than devices would force two of them together.
    """
    mean = layer.traffic.mean
    enough = np.where(mean > 0.5, np.ceil(mean - 1e-4).astype(np.int64), layer.max_replicas)
    return _try_to_fill(layer._replace(max_replicas=np.minimum(enough, layer.max_replicas)))


def pin_hot_experts(layer: LayerProblem) -> LayerProblem | None:
    """The layer with each very hot expert pinned to a node, if there is such an expert and that is possible.

    Under nearest dispatch, a replica takes a whole node's senders unless its node has all the others too.
    """
    need, nodes = _need(layer, 1.0), layer.nodes.max() + 1
    hot = np.flatnonzero(_is_very_hot(layer, need) & (layer.pinned_node == ANY_NODE))
    pinned = layer.pinned_node.copy()
    pinned[hot[np.argsort(-need[hot], kind="stable")]] = np.arange(len(hot)) % nodes
    layer = layer._replace(pinned_node=pinned)
    return layer if hot.size and _try_to_fill(layer) is not None else None


def repair(layer: LayerProblem, previous: Ints) -> Ints:
    """A valid table that keeps what it can of `previous` [devices, any number of slots]."""
    kept = np.full((len(previous), max(previous.shape[1], layer.slots)), EMPTY, np.int64)
    replicas = np.zeros(len(layer.max_replicas), np.int64)
    _keep(layer, np.ascontiguousarray(previous, np.int64), kept, replicas)
    kept = np.ascontiguousarray(kept[:, : layer.slots])
    return kept.ravel() if replicas.all() and kept.min() != EMPTY else fill(layer, kept=kept)


@kernel
def keep_slots(table: Ints, previous: Ints) -> Ints:
    """Order each device of `table` [devices, slots] so that experts which stay are in the slots that they had."""
    ordered = table.copy()
    for device, row in enumerate(ordered):
        for slot in range(min(len(row), previous.shape[1]) - 1, -1, -1):
            for place in range(len(row)):
                if row[place] == previous[device, slot]:
                    row[place], row[slot] = row[slot], row[place]
                    break
    return ordered


def _need(layer: LayerProblem, margin: float) -> Floats:
    traffic = layer.traffic
    variance = (np.square(traffic.scenarios - traffic.mean[:, None]) * traffic.weights).sum(axis=1, dtype=np.float64)
    variance += traffic.variance + np.square(traffic.loads[:, len(traffic.weights) :]).sum(axis=1)
    need: Floats = traffic.mean + margin * np.sqrt(variance) + 1e-9
    return need


def _is_very_hot(layer: LayerProblem, need: Floats) -> NDArray[np.bool_]:
    """Whether one replica on each node would hardly do [experts]."""
    hot: NDArray[np.bool_] = need > 0.8 * (layer.nodes.max() + 1)
    return hot


def _with_hot_experts(layer: LayerProblem, need: Floats) -> Ints:
    """An empty table [devices, slots], but for the very hot experts that are pinned, with their due of spare slots.

    Filling the other experts in first would leave the spare slots scattered over all nodes.
    """
    table = np.full((len(layer.nodes), layer.slots), EMPTY, np.int64)
    hot = np.flatnonzero(_is_very_hot(layer, need) & (layer.pinned_node != ANY_NODE))
    if not hot.size:
        return table
    most = layer.max_replicas.copy()
    most[hot] = np.minimum(most[hot], np.bincount(layer.nodes)[layer.pinned_node[hot]])
    replicas = np.ones(len(need), np.int64)
    for _ in range(table.size - len(need)):
        replicas[np.argmax(need / replicas * (replicas < most))] += 1
    for expert in hot:
        used = (table != EMPTY).sum(axis=1)
        free = np.flatnonzero((layer.nodes == layer.pinned_node[expert]) & (used < layer.slots))
        devices = free[np.argsort(used[free], kind="stable")][: min(replicas[expert], most[expert])]
        table[devices, used[devices]] = expert
    return table


def _try_to_fill(layer: LayerProblem) -> Ints | None:
    try:
        return fill(layer)
    except InputError:
        return None


@inner_kernel
def _keep(layer: LayerProblem, previous: Ints, kept: Ints, replicas: Ints) -> None:
    """Copy the experts that may stay to the front of each row of `kept`; a device with too many drops its spares."""
    for device in range(len(previous)):
        size = 0
        for expert in previous[device]:
            if 0 <= expert < len(replicas) and _may_add(layer, kept, replicas, device, expert):
                kept[device, size] = expert
                replicas[expert] += 1
                size += 1
    for row in kept:
        for last in range(len(row) - 1, layer.slots - 1, -1):
            if row[last] != EMPTY:
                spare = last
                for slot in range(last - 1, -1, -1):
                    spare = slot if replicas[row[slot]] > replicas[row[spare]] else spare
                replicas[row[spare]] -= 1
                row[spare] = row[last]


@inner_kernel
def _may_add(layer: LayerProblem, table: Ints, replicas: Ints, device: int, expert: int) -> bool:
    allowed = replicas[expert] < layer.max_replicas[expert]
    for held in table[device]:
        allowed &= held != expert
    return bool(allowed and layer.pinned_node[expert] in (ANY_NODE, layer.nodes[device]))


@kernel
def _fill(layer: LayerProblem, table: Ints, need: Floats, experts: Ints, devices: Ints) -> bool:
    """Fill `table` in place, taking `experts` and `devices` in the order given."""
    replicas, room = np.zeros(len(need), np.int64), layer.max_arrivals.copy()
    on_node = np.zeros((layer.nodes.max() + 1, len(need)), np.int64)
    for expert in table.ravel():
        if expert != EMPTY:
            replicas[expert] += 1
    for expert in experts:
        if replicas[expert] == 0 and not _insert(layer, table, need, replicas, room, devices, expert):
            return False
    for device in devices:
        for expert in table[device]:
            if expert != EMPTY:
                on_node[layer.nodes[device], expert] += 1
    for slot in range(layer.slots):
        for device in devices[::-1]:
            if table[device, slot] == EMPTY:
                chosen = _most_loaded(layer, table, need, replicas, on_node[layer.nodes[device]], device)
                if chosen == EMPTY:
                    return False
                table[device, slot] = chosen
                replicas[chosen] += 1
                on_node[layer.nodes[device], chosen] += 1
    return True


@inner_kernel
def _insert(
    layer: LayerProblem, table: Ints, need: Floats, replicas: Ints, room: Ints, devices: Ints, expert: int
) -> bool:
    """Put a missing expert in an empty slot, or else over the least needed replica; devices with `room` go first."""
    least, best_device, best_slot = np.inf, -1, -1
    for slot in range(layer.slots):
        for device in devices:
            held = table[device, slot]
            if held != EMPTY and replicas[held] == 1:
                continue
            if layer.pinned_node[expert] not in (ANY_NODE, layer.nodes[device]):
                continue
            loss = 0.0 if held == EMPTY else need[held] / (replicas[held] - 1) + 1e9 * max(1 - room[device], 0)
            if loss < least:
                least, best_device, best_slot = loss, device, slot
            if least == 0:
                break
        if least == 0:
            break
    if best_device < 0:
        return False
    if table[best_device, best_slot] != EMPTY:
        replicas[table[best_device, best_slot]] -= 1
    table[best_device, best_slot], replicas[expert] = expert, 1
    room[best_device] -= 1
    return True


@inner_kernel
def _most_loaded(layer: LayerProblem, table: Ints, need: Floats, replicas: Ints, on_node: Ints, device: int) -> int:
    """Of the experts that a device may take, the one whose replicas carry most; EMPTY if there is none."""
    most, chosen = 0.0, EMPTY
    for expert in range(len(need)):
        load = need[expert] / replicas[expert]
        if on_node[expert] and wants_own_node(layer, expert, replicas[expert]):
            load *= 1e-3  # a last resort
        if load > most and _may_add(layer, table, replicas, device, expert):
            most, chosen = load, expert
    return chosen
