"""From a problem to a table: layers in parallel, with one budget of moves between them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.common.errors import InputError
from trimtab.common.machine import available_cores
from trimtab.common.progress import Progress, silent
from trimtab.placement.parameters import parameters_for
from trimtab.placement.problem import Problem, Solution
from trimtab.placement.search.annealing import RatedTable
from trimtab.placement.search.forecast import Forecast
from trimtab.placement.search.migration import allocate
from trimtab.placement.search.multistart import Deadline, LayerSearch
from trimtab.placement.search.placer import LayerPlacer
from trimtab.placement.search.replicas import replica_rule

TIME_LIMIT_SECONDS = 600.0

Result = TypeVar("Result")


def solve(problem: Problem, algorithm: Algorithm, seed: int = 0, progress: Progress = silent) -> Solution:
    """Place every layer. Raises `InputError` if no table can meet the problem's rules."""
    if not problem.slots <= problem.experts <= problem.devices * problem.slots:
        raise InputError(
            f"{problem.devices} devices of {problem.slots} slots cannot hold each of {problem.experts} experts, and "
            "none twice on a device; change the redundant experts."
        )
    parameters = parameters_for(algorithm, problem.layers)
    deadline = Deadline(TIME_LIMIT_SECONDS)
    rule, forecast = replica_rule(problem, parameters), Forecast.of(problem, parameters.forecast)
    searches = [LayerSearch(parameters, np.random.default_rng([seed, i]), deadline) for i in range(problem.layers)]
    placers = [LayerPlacer(problem, i, algorithm, search, rule, forecast) for i, search in enumerate(searches)]
    if problem.previous is None:
        return Solution(np.array(_for_each(placers, LayerPlacer.place, "Placing layers", progress)), deadline.cut_in)
    found = _migrate(problem, placers, progress)
    tables = [placer.in_old_slots(rated) for placer, rated in zip(placers, found, strict=True)]
    before = sum(placer.tokens * placer.start[1].expected_peak for placer in placers)
    after = sum(placer.tokens * rated.expected_peak for placer, rated in zip(placers, found, strict=True))
    return Solution(np.array(tables), deadline.cut_in, 1 - after / before if before else 0.0)


def _migrate(problem: Problem, placers: list[LayerPlacer], progress: Progress) -> list[RatedTable]:
    """Where moves have a cost, each layer makes those that pay. Otherwise, or past the budget, layers bid for it."""
    budget = problem.layers * problem.devices * problem.slots if problem.max_moves is None else problem.max_moves
    if problem.move_cost:
        found = _for_each(placers, lambda placer: placer.accept(placer.rebalance()), "Placing layers", progress)
        if sum(rated.moves for rated in found) <= budget:
            return found
    frontiers = _for_each(placers, lambda placer: placer.frontier(budget), "Pricing moves", progress)
    grants = allocate(frontiers, np.array([placer.tokens for placer in placers]), budget)
    return _for_each(
        placers, lambda placer: placer.accept(placer.polish(*grants[placer.index])), "Placing layers", progress
    )


def precompile() -> None:
    """Fill numba's cache with every kernel that any problem needs."""
    counts = np.random.default_rng(0).integers(100, size=(64, 1, 16))
    problem = Problem(counts, devices=4, slots=5, senders=4, nodes=np.arange(4) // 2)
    solve(replace(problem, previous=solve(problem, Algorithm.C2LB).table, horizon=8), Algorithm.LEVEL1)
    solve(replace(problem, counts=counts[:1, :, :3], slots=1), Algorithm.LEVEL2)


def _for_each(
    placers: list[LayerPlacer], stage: Callable[[LayerPlacer], Result], activity: str, progress: Progress
) -> list[Result]:
    results = []
    with ThreadPoolExecutor(available_cores()) as pool:
        try:
            for result in pool.map(stage, placers):
                results.append(result)
                progress(activity, len(results), len(placers))
        finally:
            pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C does not wait for every layer
    return results
