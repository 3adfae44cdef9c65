"""Spends a layer's budget of work: several starts, each annealed, and rounds of refinement of the best."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from trimtab.common.errors import InputError
from trimtab.placement.parameters import Cooling, SolverParameters
from trimtab.placement.problem import Ints
from trimtab.placement.search.annealing import MoveCost, RatedTable, anneal, metropolis
from trimtab.placement.search.construction import fill, fill_fewest_replicas, pin_hot_experts
from trimtab.placement.search.layer import EVEN, LayerProblem
from trimtab.placement.search.state import SearchState, initial_state

FREE_MOVES = MoveCost()


@dataclass
class Deadline:
    """A safety net: once it has passed, optional stages are left out."""

    seconds: float
    started: float = field(default_factory=time.monotonic)
    cut_in: bool = False

    def passed(self) -> bool:
        if time.monotonic() - self.started > self.seconds:
            self.cut_in = True
        return self.cut_in


@dataclass(frozen=True)
class LayerSearch:
    """The search of one layer, with a generator of its own so that threads do not matter."""

    parameters: SolverParameters
    random: np.random.Generator
    deadline: Deadline

    def scans(self, layer: LayerProblem) -> int:
        """The layer's budget. Small layers have less to find, and every slot of a huge one is tried a few times."""
        size, scenarios = len(layer.slowdown) * layer.slots, len(layer.traffic.weights)
        rows = scenarios + (layer.traffic.loads.shape[1] - scenarios) / 3
        affordable = self.parameters.work / (size * (rows + 4) + 1000)
        return int(max(min(affordable, self.parameters.depth * (size**3 / 40 + 100)), 3 * size))

    def cold_start(self, layer: LayerProblem, share: float = 1.0) -> RatedTable:
        """Build a table from nothing with this share of the budget."""
        best = self._best_of_starts(layer, share)
        if layer.rule.spread and (pinned := pin_hot_experts(layer)):
            with suppress(InputError):  # another margin may not fit the pins
                found = self._best_of_starts(pinned, share / 2)
                allowance = self.parameters.spread_allowance if layer.rule.kind == EVEN else 0.0
                best = found if found.expected_peak < best.expected_peak + allowance else best
        return best

    def _best_of_starts(self, layer: LayerProblem, share: float) -> RatedTable:
        budget = share * self.scans(layer)
        starts = min(self.parameters.starts, 1 + int(budget / self.parameters.least_scans))
        rounds = starts - 1
        scans = budget / (starts + rounds)
        found: list[RatedTable] = []
        for margin in self.parameters.margins[:starts]:
            if found and self.deadline.passed():
                break
            found.append(self._start(layer, fill(layer, margin), scans))
        if len(found[0].table) > len(layer.pinned_node) and (table := fill_fewest_replicas(layer)) is not None:
            found.append(self._anneal(layer, initial_state(layer, table), self.parameters.first_anneal, 0.15 * scans))
        best = min(found, key=lambda one: one.expected_peak)
        for _ in range(rounds):
            best = self.refine(layer, best, scans)
        return self.walk(layer, best)

    def walk(self, layer: LayerProblem, start: RatedTable, move_cost: MoveCost = FREE_MOVES) -> RatedTable:
        """Look far from `start`, if the layer is small enough for that to pay; never worse."""
        size = len(start.table)
        if size > self.parameters.walk_slots or self.deadline.passed():
            return start
        return metropolis(layer, start.table, min(self.parameters.walk_steps, 30 * size**3), move_cost, self.random)

    def refine(
        self, layer: LayerProblem, start: RatedTable, scans: float, move_cost: MoveCost = FREE_MOVES
    ) -> RatedTable:
        """Change replica counts, then positions to suit them; never worse than `start`."""
        if self.deadline.passed():
            return start
        found, state = [start], initial_state(layer, start.table)
        if len(start.table) > len(layer.pinned_node):
            scans /= 2
            found.append(self._anneal(layer, state, self.parameters.recount, scans, move_cost))
        found.append(self._anneal(layer, state, self.parameters.reanneal, scans, move_cost))
        return min(found, key=lambda one: one.cost(move_cost))

    def rebalance(self, layer: LayerProblem, start: RatedTable, scans: float, move_cost: MoveCost) -> RatedTable:
        """One short run on the busiest devices of a table that was good not long ago; never worse than `start`."""
        cooling = self.parameters.warm_anneal
        if len(start.table) == len(layer.pinned_node):
            cooling = cooling._replace(recount_share=0.0)
        found = self._anneal(layer, initial_state(layer, start.table), cooling, scans, move_cost)
        return min(start, found, key=lambda one: one.cost(move_cost))

    def _start(self, layer: LayerProblem, table: Ints, scans: float) -> RatedTable:
        first = self._anneal(layer, initial_state(layer, table), self.parameters.first_anneal, 0.35 * scans)
        return self.refine(layer, first, 0.65 * scans)

    def _anneal(
        self, layer: LayerProblem, state: SearchState, cooling: Cooling, scans: float, move_cost: MoveCost = FREE_MOVES
    ) -> RatedTable:
        return anneal(layer, state, cooling, scans, move_cost, self.random)
