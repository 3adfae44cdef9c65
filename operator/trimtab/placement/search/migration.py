"""Most balance for few moves: what each number of moves buys in each layer, and where to spend the budget."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.annealing import MoveCost, RatedTable
from trimtab.placement.search.layer import ANY_NODE, LayerProblem
from trimtab.placement.search.multistart import LayerSearch
from trimtab.placement.search.state import LEAST_NOISE


class ParetoPoint(NamedTuple):
    """A table for one layer, on the trade-off between moves and balance."""

    rated: RatedTable
    cost: float
    """The expected peak, with the least that moves cost."""
    penalty: float
    """At which it was found."""


@dataclass(frozen=True)
class Migration:
    """The search of a layer that has a previous table."""

    search: LayerSearch
    layer: LayerProblem
    least: MoveCost
    """What moves must save, however many are allowed."""

    def point(self, rated: RatedTable, penalty: float = 0.0) -> ParetoPoint:
        return ParetoPoint(rated, rated.cost(self.least), max(penalty, self.least.penalty))

    def descend(self, start: RatedTable) -> RatedTable:
        """Make the moves that pay, in ever longer rounds, until one gains little."""
        parameters, best, cost = self.search.parameters, start, self.least
        scans = parameters.warm_scans * len(start.table)
        for done in range(1, parameters.warm_rounds + 1):
            before, best = best, self.search.rebalance(self.layer, best, scans * done, cost)
            excess = max(best.expected_peak - 1, LEAST_NOISE)
            if before.cost(cost) - best.cost(cost) < parameters.warm_tolerance * excess:
                break
            # A table that was far off is mended for good, while moves that follow the drift soon go stale.
            cost = self.least._replace(growth=self.least.growth * min(excess / (start.expected_peak - 1), 1) ** 2)
        return self.search.walk(self.layer, best, cost)

    def sweep(self, start: RatedTable, max_moves: int, share: float) -> list[ParetoPoint]:
        """`start`, and the tables that it turns into as moves get cheaper."""
        search, steps = self.search, self.search.parameters.penalties
        highest = max((start.expected_peak - 1) / 16, self.least.penalty)
        scans = max(share * search.scans(self.layer) / steps, 2 * len(start.table))
        frontier = [self.point(start, highest)]
        for penalty in np.geomspace(highest, self.least.penalty, steps).tolist():
            found = search.refine(self.layer, frontier[-1].rated, scans, self._at(penalty, start.moves + max_moves))
            frontier.append(self.point(found, penalty))
        return frontier

    def polish(self, best: ParetoPoint, most: int, share: float) -> ParetoPoint:
        """Improve on `best` within `most` moves."""
        search, rounds = self.search, self.search.parameters.starts + 1
        current, penalty, scans = best.rated, best.penalty, share * search.scans(self.layer) / rounds
        for _ in range(rounds):
            current = search.refine(self.layer, current, scans, self._at(penalty, most))
            best = min(best, self.point(current, penalty), key=lambda point: point.cost)
            penalty = max(penalty * (0.6 if current.moves < most - 1 else 1.3), self.least.penalty)
        walked = search.walk(self.layer, best.rated, self._at(self.least.penalty, most))
        return min(best, self.point(walked, penalty), key=lambda point: point.cost)

    def _at(self, penalty: float, most: int) -> MoveCost:
        return self.least._replace(penalty=penalty, most=most)


def match_devices(layer: LayerProblem, table: Ints) -> Ints:
    """Hand each expert set to a like device that already holds much of it, the largest overlaps first."""
    rows = table.reshape(-1, layer.slots)
    overlap = layer.slots - layer.is_move[rows].sum(axis=1, dtype=np.int64)  # [sets, devices]
    nodes_matter = layer.rule.spread or layer.pinned_node.max() != ANY_NODE
    kinds = np.column_stack([layer.slowdown, layer.nodes * nodes_matter])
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
    moves = np.array([[point.rated.moves for point in row] for row in padded])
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
