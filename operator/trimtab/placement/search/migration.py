"""Most balance for few moves: what each number of moves buys in each layer, and where to spend the budget."""

from typing import NamedTuple

import numpy as np

from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.annealing import MoveCost
from trimtab.placement.search.layer import LayerProblem
from trimtab.placement.search.multistart import LayerSearch, count_moves
from trimtab.placement.search.state import expected_peak


class ParetoPoint(NamedTuple):
    """A table for one layer, on the trade-off between moves and balance."""

    table: Ints
    moves: int
    cost: float
    """The expected peak, with each move at the least penalty."""
    penalty: float
    """At which it was found."""


def least_penalty(search: LayerSearch, layer: LayerProblem) -> float:
    """The cost that every move must save, however many are allowed."""
    return search.parameters.least_gain / (len(layer.slowdown) * layer.slots)


def point(search: LayerSearch, layer: LayerProblem, table: Ints, penalty: float) -> ParetoPoint:
    moves = count_moves(layer, table)
    return ParetoPoint(table, moves, expected_peak(layer, table) + least_penalty(search, layer) * moves, penalty)


def penalty_sweep(
    search: LayerSearch, layer: LayerProblem, start: Ints, max_moves: int, share: float
) -> list[ParetoPoint]:
    """`start`, and the tables that it turns into as moves get cheaper."""
    highest = max((expected_peak(layer, start) - 1) / 16, least_penalty(search, layer))
    scans = max(share * search.scans(layer) / search.parameters.penalties, 2 * len(start))
    frontier = [point(search, layer, start, highest)]
    most = frontier[0].moves + max_moves
    for penalty in np.geomspace(highest, least_penalty(search, layer), search.parameters.penalties).tolist():
        frontier.append(
            point(search, layer, search.refine(layer, frontier[-1].table, scans, MoveCost(penalty, most)), penalty)
        )
    return frontier


def polish(search: LayerSearch, layer: LayerProblem, best: ParetoPoint, most: int, share: float) -> ParetoPoint:
    """Improve on `best` within `most` moves."""
    rounds, penalty = search.parameters.starts + 1, best.penalty
    table, scans = best.table, share * search.scans(layer) / rounds
    for _ in range(rounds):
        table = search.refine(layer, table, scans, MoveCost(penalty, most))
        best = min(best, point(search, layer, table, penalty), key=lambda point: point.cost)
        penalty = max(penalty * (0.6 if count_moves(layer, table) < most - 1 else 1.3), least_penalty(search, layer))
    walked = search.walk(layer, best.table, MoveCost(least_penalty(search, layer), most))
    return min(best, point(search, layer, walked, penalty), key=lambda point: point.cost)


def match_devices(layer: LayerProblem, table: Ints) -> Ints:
    """Hand each expert set to a like device that already holds much of it, the largest overlaps first."""
    rows = table.reshape(-1, layer.slots)
    overlap = layer.slots - layer.is_move[rows].sum(axis=1, dtype=np.int64)  # [sets, devices]
    kinds = np.column_stack([layer.slowdown, layer.nodes * (layer.pinned_node.max() >= 0)])
    overlap[(kinds[:, None] != kinds).any(axis=2)] = -1
    matched = rows.copy()
    for _ in range(len(rows)):
        experts, device = np.unravel_index(overlap.argmax(), overlap.shape)
        matched[device] = rows[experts]
        overlap[experts] = overlap[:, device] = -1
    return matched.ravel()


def allocate(frontiers: list[list[ParetoPoint]], weights: Floats, max_moves: int) -> list[tuple[ParetoPoint, int]]:
    """For each layer, a point and the moves that it may use. Each layer's first point has only forced moves."""
    width = max(map(len, frontiers))
    padded = [row + row[:1] * (width - len(row)) for row in frontiers]
    moves = np.array([[point.moves for point in row] for row in padded])
    costs = np.array([[point.cost for point in row] for row in padded]) * weights[:, None]
    layers, chosen = np.arange(len(frontiers)), np.zeros(len(frontiers), np.int64)
    while True:
        used = moves[layers, chosen]
        left, extra = max(max_moves - int(used.sum()), 0), moves - used[:, None]
        gains = np.where(extra <= left, (costs[layers, chosen, None] - costs) / np.maximum(extra, 1e-6), 0)
        if gains.max() <= 0:
            break
        layer, choice = np.unravel_index(gains.argmax(), gains.shape)
        chosen[layer] = choice
    # What is left goes to the layers with most excess, at least two each, as a swap takes two.
    portion = max(2, -(-left // len(frontiers)))
    for layer in np.argsort(weights - costs[layers, chosen], kind="stable"):
        used[layer] += min(portion, left)
        left -= min(portion, left)
    return [(row[choice], int(most)) for row, choice, most in zip(padded, chosen, used, strict=True)]
