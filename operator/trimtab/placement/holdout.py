"""How a table will do on traffic that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.engines.adapter import Dispatch
from trimtab.placement.problem import Ints, Problem
from trimtab.placement.scoring import DeviceGroup, Score, score
from trimtab.placement.solve import solve

MIN_WINDOWS = 4
STRETCHES = 16
MAX_LAYERS = 12


@dataclass(frozen=True, eq=False)
class Holdout:
    """A quick table for some of the layers, fitted without a quarter of the windows and scored on those."""

    windows: Ints
    layers: Ints
    imbalance: float

    def held_back(self, whole: Score) -> float:
        """Another table's imbalance on the same windows and layers."""
        return whole.part(self.windows, self.layers).imbalance

    def forecast(self, fitted: Score) -> float:
        """The real table's imbalance, raised by as much as the quick table did worse on the same layers."""
        return fitted.imbalance * max(
            self.imbalance / fitted.part(np.arange(len(fitted.peaks)), self.layers).imbalance, 1
        )


def run_holdout(
    problem: Problem, algorithm: Algorithm, seed: int, group: DeviceGroup, dispatch: Dispatch
) -> Holdout | None:
    """None if there are too few windows to spare any."""
    windows = len(problem.counts)
    if windows < MIN_WINDOWS:
        return None
    # Runs of windows rather than single ones, since neighbours are alike; all through the recording rather than at
    # its end, since the real table has seen every kind of traffic in it.
    is_held = np.arange(windows) * min(STRETCHES, windows // 4 * 4) // windows % 4 == 3
    fitted, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    busy = problem.counts.sum(axis=2) > 0
    usable = np.flatnonzero(busy[fitted].any(axis=0) & busy[held].any(axis=0))
    if not usable.size:
        return None
    taken = min(len(usable), MAX_LAYERS)
    layers = usable[(2 * np.arange(taken) + 1) * len(usable) // (2 * taken)]
    part = replace(
        problem,
        counts=problem.counts[np.ix_(fitted, layers)],
        samples=None,
        previous=None if problem.previous is None else problem.previous[layers],
        max_moves=None if problem.max_moves is None else problem.max_moves * taken // len(usable),
        max_replicas=None if problem.max_replicas is None else problem.max_replicas[layers],
    )
    table = solve(part, Algorithm.LEVEL1 if algorithm is Algorithm.LEVEL2 else algorithm, seed).table
    return Holdout(held, layers, score(problem.counts[np.ix_(held, layers)], table, group, dispatch).imbalance)
