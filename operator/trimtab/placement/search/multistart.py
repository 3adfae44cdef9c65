"""Spends a layer's budget of work: several starts, each annealed, and rounds of refinement of the best."""

import time
from dataclasses import dataclass, field

import numpy as np

from trimtab.placement.parameters import SolverParameters
from trimtab.placement.problem import Ints
from trimtab.placement.search.annealing import MoveCost, anneal, metropolis
from trimtab.placement.search.construction import fill, fill_fewest_replicas
from trimtab.placement.search.layer import LayerProblem
from trimtab.placement.search.state import expected_peak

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
        size = len(layer.slowdown) * layer.slots
        affordable = self.parameters.work / (size * (len(layer.traffic.weights) + 4) + 1000)
        return int(max(min(affordable, self.parameters.depth * (size**3 / 40 + 100)), 3 * size))

    def cold_start(self, layer: LayerProblem, share: float = 1.0) -> Ints:
        """Build a table from nothing with this share of the budget: the best of several starts, refined."""
        budget = share * self.scans(layer)
        starts = min(self.parameters.starts, 1 + int(budget / self.parameters.least_scans))
        rounds = starts - 1
        scans = budget / (starts + rounds)
        tables: list[Ints] = []
        for margin in self.parameters.margins[:starts]:
            if tables and self.deadline.passed():
                break
            table = anneal(
                layer, fill(layer, margin), self.parameters.first_anneal, int(0.35 * scans), FREE_MOVES, self.random
            )
            tables.append(self.refine(layer, table, 0.65 * scans))
        if len(tables[0]) > len(layer.pinned_node) and (fewest := fill_fewest_replicas(layer)) is not None:
            tables.append(
                anneal(layer, fewest, self.parameters.first_anneal, int(0.15 * scans), FREE_MOVES, self.random)
            )
        table = min(tables, key=lambda table: expected_peak(layer, table))
        for _ in range(rounds):
            table = self.refine(layer, table, scans)
        return self.walk(layer, table)

    def walk(self, layer: LayerProblem, table: Ints, move_cost: MoveCost = FREE_MOVES) -> Ints:
        """Look far from `table`, if the layer is small enough for that to pay; never worse."""
        if len(table) > self.parameters.walk_slots or self.deadline.passed():
            return table
        return metropolis(layer, table, min(self.parameters.walk_steps, 30 * len(table) ** 3), move_cost, self.random)

    def refine(self, layer: LayerProblem, table: Ints, scans: float, move_cost: MoveCost = FREE_MOVES) -> Ints:
        """Change replica counts, then positions to suit them; never worse than `table`."""
        if self.deadline.passed():
            return table
        recounted = table
        if len(table) > len(layer.pinned_node):
            scans /= 2
            recounted = anneal(layer, table, self.parameters.recount, int(scans), move_cost, self.random)
        reannealed = anneal(layer, recounted, self.parameters.reanneal, int(scans), move_cost, self.random)
        return min(
            (table, recounted, reannealed),
            key=lambda table: expected_peak(layer, table) + move_cost.penalty * count_moves(layer, table),
        )


def count_moves(layer: LayerProblem, table: Ints) -> int:
    return int(layer.is_move[table, np.arange(len(table)) // layer.slots].sum())
