"""Valid tables to start from: made from nothing, or from a previous table with as few moves as it takes."""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.common.errors import InputError
from trimtab.placement.problem import EMPTY, Floats, Ints
from trimtab.placement.search.layer import ANY_NODE, LayerProblem


def fill(layer: LayerProblem, margin: float = 2.0, kept: Ints | None = None) -> Ints:
    """Complete the slots `kept`, if any. Spare slots go by each expert's mean plus `margin` standard deviations."""
    scenarios, weights, variance, _ = layer.traffic
    mean = (scenarios * weights).sum(axis=1, dtype=np.float64)
    spread = np.sqrt(((scenarios - mean[:, None]) ** 2 * weights).sum(axis=1) + variance)
    need = mean + margin * spread + 1e-9
    table = np.full((len(layer.slowdown), layer.slots), EMPTY, np.int64) if kept is None else kept.copy()
    if _fill(layer, table, need, np.lexsort((-need, layer.pinned_node == ANY_NODE))):
        return table.ravel()
    if kept is not None:
        return fill(layer, margin)
    raise InputError("The slots cannot be filled without an expert twice on a device; use fewer redundant experts.")


def fill_fewest_replicas(layer: LayerProblem) -> Ints | None:
    """Give hot experts just enough replicas to fit a device each, and waste the other slots on cold ones, if possible.

    Where a few experts take nearly all tokens, more replicas than devices would force two of them together.
    """
    mean = (layer.traffic.scenarios * layer.traffic.weights).sum(axis=1, dtype=np.float64)
    enough = np.where(mean > 0.5, np.ceil(mean - 1e-4).astype(np.int64), layer.max_replicas)
    try:
        return fill(layer._replace(max_replicas=np.minimum(enough, layer.max_replicas)))
    except InputError:
        return None


def repair(layer: LayerProblem, previous: Ints) -> Ints:
    """A valid table that keeps what it can of `previous` [devices, any number of slots]."""
    pinned, caps, nodes = layer.pinned_node.tolist(), layer.max_replicas.tolist(), layer.nodes.tolist()
    replicas = [0] * len(pinned)
    rows: list[list[int]] = [[] for _ in nodes]
    for row, node, held in zip(rows, nodes, previous.tolist(), strict=True):
        for expert in dict.fromkeys(held):
            if 0 <= expert < len(pinned) and pinned[expert] in (ANY_NODE, node) and replicas[expert] < caps[expert]:
                row.append(expert)
                replicas[expert] += 1
    for row in rows:
        while len(row) > layer.slots:
            spare = max(reversed(row), key=replicas.__getitem__)
            row.remove(spare)
            replicas[spare] -= 1
        row += [EMPTY] * (layer.slots - len(row))
    return fill(layer, kept=np.array(rows, np.int64))


def keep_slots(table: Ints, previous: Ints) -> Ints:
    """Order each device of `table` [devices, slots] so that experts which stay are in the slots that they had."""
    rows = []
    for held, before in zip(table.tolist(), previous.tolist(), strict=True):
        staying = {before.index(expert): expert for expert in held if expert in before[: len(held)]}
        arriving = (expert for expert in held if expert not in staying.values())
        rows.append([staying[slot] if slot in staying else next(arriving) for slot in range(len(held))])
    return np.array(rows, np.int64)


@kernel
def _fill(layer: LayerProblem, table: Ints, need: Floats, order: Ints) -> bool:
    replicas = np.zeros(len(need), np.int64)
    for expert in table.ravel():
        if expert != EMPTY:
            replicas[expert] += 1
    for expert in order:
        if replicas[expert] == 0 and not _insert(layer, table, need, replicas, expert):
            return False
    for slot in range(layer.slots):
        for device in range(len(table) - 1, -1, -1):
            if table[device, slot] == EMPTY and not _replicate(layer, table, need, replicas, device, slot):
                return False
    return True


@kernel
def _insert(layer: LayerProblem, table: Ints, need: Floats, replicas: Ints, expert: int) -> bool:
    """Put a missing expert in an empty slot, dealing round the devices, or else over the least needed replica."""
    least, best_device, best_slot = np.inf, -1, -1
    for slot in range(layer.slots):
        for device in range(len(table)):
            held = table[device, slot]
            if layer.pinned_node[expert] not in (ANY_NODE, layer.nodes[device]):
                continue
            if held == EMPTY:
                table[device, slot], replicas[expert] = expert, 1
                return True
            if replicas[held] > 1 and need[held] / (replicas[held] - 1) < least:
                least, best_device, best_slot = need[held] / (replicas[held] - 1), device, slot
    if best_device < 0:
        return False
    replicas[table[best_device, best_slot]] -= 1
    table[best_device, best_slot], replicas[expert] = expert, 1
    return True


@kernel
def _replicate(layer: LayerProblem, table: Ints, need: Floats, replicas: Ints, device: int, slot: int) -> bool:
    """Give an empty slot to the expert whose replicas carry most."""
    most, chosen = 0.0, EMPTY
    for expert in range(len(need)):
        if need[expert] <= most * replicas[expert] or replicas[expert] >= layer.max_replicas[expert]:
            continue
        allowed = layer.pinned_node[expert] in (ANY_NODE, layer.nodes[device])
        for held in table[device]:
            allowed &= held != expert
        if allowed:
            most, chosen = need[expert] / replicas[expert], expert
    if chosen == EMPTY:
        return False
    table[device, slot] = chosen
    replicas[chosen] += 1
    return True
