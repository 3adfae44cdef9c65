"""How a layer's budget of work is spent."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from trimtab.placement.problem import Ints
from trimtab.placement.search.annealing import MoveRule, Schedule, anneal
from trimtab.placement.search.construction import fill, fill_frugally
from trimtab.placement.search.layer import Layer
from trimtab.placement.search.metropolis import wander
from trimtab.placement.search.state import expected_peak

SHUFFLE = Schedule(first_heat=0.2, last_heat=0.01)
RECOUNT = Schedule(first_heat=0.003, last_heat=0.001, kicks=0.9)
RESHUFFLE = Schedule(first_heat=0.12, last_heat=0.01)

CAUTIONS = (2.0, 1.0, 4.0, 0.5, 3.0, 8.0)
"""One start for each, since no one rule for replica counts suits all traffic."""
FREE = MoveRule()
LEAST_STAGE = 8000
"""Scans below which one long run beats two short ones."""
SMALL_SLOTS = 32


@dataclass(frozen=True)
class Effort:
    """What an algorithm may spend on each layer."""

    scenarios: int
    work: float
    """In slots times scenarios scanned."""
    depth: int
    """Scales the work on layers too small to use all of it."""
    starts: int
    steps: int
    """Of the walk that small layers end with."""
    exact: bool

    def among(self, layers: int) -> "Effort":
        """A problem with few layers is over in a moment anyway, so each may walk further."""
        return replace(self, steps=self.steps * max(16 // layers**2, 1))

    def scans(self, layer: Layer) -> int:
        """Small layers have less to find, and every slot of a huge one is tried a few times."""
        size = len(layer.pace) * layer.slots
        affordable = self.work / (size * (len(layer.traffic.weights) + 4) + 1000)
        return int(max(min(affordable, self.depth * (size**3 / 40 + 100)), 3 * size))


QUICK = Effort(scenarios=24, work=1.4e7, depth=2, starts=1, steps=500, exact=False)
DEEP = Effort(scenarios=48, work=5.5e8, depth=12, starts=len(CAUTIONS), steps=6000, exact=True)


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
class Search:
    """The search of one layer, with a generator of its own so that threads do not matter."""

    effort: Effort
    random: np.random.Generator
    deadline: Deadline

    def afresh(self, layer: Layer, share: float = 1.0) -> Ints:
        """The best of several starts, refined, for this share of the effort."""
        budget = share * self.effort.scans(layer)
        starts = min(self.effort.starts, 1 + int(budget / LEAST_STAGE))
        rounds = starts - 1
        scans = budget / (starts + rounds)
        tables: list[Ints] = []
        for caution in CAUTIONS[:starts]:
            if tables and self.deadline.passed():
                break
            table = anneal(layer, fill(layer, caution), SHUFFLE, int(0.35 * scans), FREE, self.random)
            tables.append(self.refine(layer, table, 0.65 * scans))
        if len(tables[0]) > len(layer.homes) and (frugal := fill_frugally(layer)) is not None:
            tables.append(anneal(layer, frugal, SHUFFLE, int(0.15 * scans), FREE, self.random))
        table = min(tables, key=lambda table: expected_peak(layer, table))
        for _ in range(rounds):
            table = self.refine(layer, table, scans)
        return self.roam(layer, table)

    def roam(self, layer: Layer, table: Ints, rule: MoveRule = FREE) -> Ints:
        """Look far from `table`, if the layer is small enough for that to pay; never worse."""
        if len(table) > SMALL_SLOTS or self.deadline.passed():
            return table
        return wander(layer, table, min(self.effort.steps, 30 * len(table) ** 3), rule, self.random)

    def refine(self, layer: Layer, table: Ints, scans: float, rule: MoveRule = FREE) -> Ints:
        """Change replica counts, then positions to suit them; never worse than `table`."""
        if self.deadline.passed():
            return table
        recounted = table
        if len(table) > len(layer.homes):
            scans /= 2
            recounted = anneal(layer, table, RECOUNT, int(scans), rule, self.random)
        reshuffled = anneal(layer, recounted, RESHUFFLE, int(scans), rule, self.random)
        return min(
            (table, recounted, reshuffled),
            key=lambda table: expected_peak(layer, table) + rule.price * count_moves(layer, table),
        )


def count_moves(layer: Layer, table: Ints) -> int:
    return int(layer.is_move[table, np.arange(len(table)) // layer.slots].sum())
