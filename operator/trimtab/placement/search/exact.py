"""The stochastic integer program, solved by CP-SAT for a few devices at a time.

Each expert chooses one set of devices, which fixes its replica count and every replica's share. The program minimises
the peaks of the scenarios, added up by weight. It knows nothing of noise.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from trimtab.placement.problem import Ints
from trimtab.placement.search.layer import ANY_NODE, LayerProblem
from trimtab.placement.search.replicas import replica_share
from trimtab.placement.search.state import expected_peak, initial_state

SCALE = 10**7


def proof_is_quick(layer: LayerProblem, layers: int) -> bool:
    """Whether to expect this many such layers to be solved whole in about a quarter of a second."""
    tables = math.comb(len(layer.pinned_node), layer.slots) ** len(layer.slowdown)
    return bool(layers * (len(layer.traffic.weights) + 2) * tables**0.25 <= 500)


def replace_devices(
    layer: LayerProblem, table: Ints, free: list[int], work: float, max_moves: int | None = None
) -> Ints:
    """The best way found to refill the `free` devices, the others staying as they are; never worse than `table`."""
    from ortools.sat.python import cp_model  # takes half a second, and most problems never get here

    rows = table.reshape(-1, layer.slots)
    scenarios, weights = layer.traffic.scenarios.astype(np.float64), layer.traffic.weights
    model = cp_model.CpModel()
    seats: dict[int, list[tuple[cp_model.IntVar, int, float]]] = {device: [] for device in free}
    experts = np.unique(rows[free]).tolist()
    for expert in experts:
        holders = np.flatnonzero((rows == expert).any(axis=1)).tolist()
        choices = []
        for shares in _options(layer, expert, holders, free, spare=rows[free].size - len(experts)):
            choices.append(model.new_bool_var(""))
            for device, share in shares.items():
                seats[device].append((choices[-1], expert, share))
        model.add_exactly_one(choices)

    times = initial_state(layer, table).load[:, : len(weights)] * layer.slowdown[:, None] * weights * SCALE
    floors = np.delete(times, free, axis=0).max(axis=0, initial=0)
    ceiling = int(times.max(axis=0).sum())
    peaks = [model.new_int_var(int(floor), ceiling, "") for floor in floors]
    for device, frontier in seats.items():
        chosen = [choice for choice, _, _ in frontier]
        model.add(sum(chosen) == layer.slots)
        loads = (
            np.array([scenarios[expert] * share for _, expert, share in frontier]) * weights * layer.slowdown[device]
        )
        for peak, column in zip(peaks, (loads * SCALE).astype(np.int64).T.tolist(), strict=True):
            model.add(cp_model.LinearExpr.weighted_sum(chosen, column) <= peak)
    arrivals = {
        device: sum(one for one, expert, _ in seats[device] if layer.is_move[expert, device]) for device in free
    }
    for device, arriving in arrivals.items():
        model.add(arriving <= int(layer.max_arrivals[device]))
    if max_moves is not None:
        model.add(sum(arrivals.values()) <= max_moves)
    model.add(sum(peaks) <= ceiling - SCALE // 10**5)  # only a real gain is worth looking for
    model.minimize(sum(peaks))

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = work
    solver.parameters.catch_sigint_signal = False
    solver.parameters.cp_model_presolve = False
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return table
    found = rows.copy()
    for device, frontier in seats.items():
        found[device] = [expert for choice, expert, _ in frontier if solver.value(choice)]
    return min((table, found.ravel()), key=lambda table: expected_peak(layer, table))


def _options(
    layer: LayerProblem, expert: int, holders: list[int], free: list[int], spare: int
) -> Iterator[dict[int, float]]:
    """Each way to seat an expert that leaves its other replicas' shares alone, as shares by free device."""
    now = _shares(layer, expert, holders)
    fixed = [device for device in holders if device not in free]
    allowed = [device for device in free if layer.pinned_node[expert] in (ANY_NODE, layer.nodes[device])]
    sizes = [len(holders) - len(fixed)] if fixed else range(1, min(spare + 1, layer.max_replicas[expert]) + 1)
    for size in sizes:
        for seats in combinations(allowed, size):
            shares = _shares(layer, expert, [*fixed, *seats])
            if all(shares[device] == now[device] for device in fixed):
                yield {device: shares[device] for device in seats}


def _shares(layer: LayerProblem, expert: int, devices: list[int]) -> dict[int, float]:
    holders = np.bincount(devices, minlength=len(layer.nodes)).astype(np.uint8)
    return {device: float(replica_share(layer, holders, expert, len(devices), device)[0]) for device in devices}
