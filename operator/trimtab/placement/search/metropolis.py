"""A walk of single changes, each judged by the whole cost.

On a small layer one change reshapes every peak, so thresholds that are held still mislead; and there it is cheap to do
without them.
"""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.problem import Ints
from trimtab.placement.search.annealing import MoveRule
from trimtab.placement.search.layer import Layer
from trimtab.placement.search.neighbourhood import below, copy_slots, exchange_devices, exchange_slots, hand_over_slot
from trimtab.placement.search.state import Layout, lay_out, settle, sync


def wander(layer: Layer, table: Ints, steps: int, rule: MoveRule, random: np.random.Generator) -> Ints:
    """The best table met on the way, starting from the valid `table`."""
    return _wander(layer, lay_out(layer, table), steps, rule, int(random.integers(2**31)))


@kernel
def _wander(layer: Layer, layout: Layout, steps: int, rule: MoveRule, seed: int) -> Ints:
    np.random.seed(seed)
    table, current, best = layout.table, layout.table.copy(), layout.table.copy()
    cost = least = settle(layer, layout, 0.0) + rule.price * layout.moves[0]
    cycle = steps // max(steps // (150 * len(table)), 1)  # from hot to cold, again and again
    for step in range(steps):
        heat = (least - 1 + 0.05) * 0.015 ** (step % cycle / cycle)
        draw = np.random.random()
        if draw < 0.05:
            changed = exchange_devices(layer, layout)
        elif draw < 0.4:
            changed = hand_over_slot(layer, layout, 2)
        else:
            changed = exchange_slots(layer, layout, below(len(table)))
        if not changed:
            continue
        sync(layer, layout)
        new = settle(layer, layout, 0.0) + rule.price * layout.moves[0] if layout.moves[0] <= rule.most else np.inf
        if new > cost - heat * np.log(1 - np.random.random()):
            copy_slots(current, table)
            sync(layer, layout)
            continue
        cost = new
        copy_slots(table, current)
        if cost < least - 1e-7:
            least = cost
            copy_slots(table, best)
    return best
