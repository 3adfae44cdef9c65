"""What each stage of the search adds, on windows held out of `fit`; and what the node-aware stages do."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.placement_support import cases, imbalance, slot_loads
from benchmarks.support import print_table
from trimtab.api.placement.spec import Algorithm
from trimtab.placement.parameters import LEVEL1, LEVEL2
from trimtab.placement.problem import Problem
from trimtab.placement.search.construction import fill
from trimtab.placement.search.exact import replace_devices
from trimtab.placement.search.multistart import Deadline, LayerSearch
from trimtab.placement.search.placer import LayerPlacer
from trimtab.placement.search.replicas import replica_rule
from trimtab.placement.search.scenarios import seen_traffic
from trimtab.placement.search.state import initial_state
from trimtab.placement.solve import precompile, solve

LAYERS = 8


def searcher(parameters):
    return LayerSearch(parameters, np.random.default_rng(0), Deadline(np.inf))


def with_cp_sat(layer, table):
    """Two large-neighbourhood steps: the busiest device and three light ones, refilled for the windows seen."""
    for step in range(2):
        order = np.argsort(initial_state(layer, table).load[:, : len(layer.traffic.weights)].max(axis=1)).tolist()
        table = replace_devices(layer, table, sorted([order[-1], *order[3 * step : 3 * step + 3]]), LEVEL2.exact_work)
    return table


def stages(problem, index):
    """Each stage's name and table for one layer."""
    quick, deep = (
        LayerPlacer(problem, index, Algorithm.LEVEL2, searcher(parameters), replica_rule(problem, parameters)).layer
        for parameters in (LEVEL1, LEVEL2)
    )
    windows = problem.counts[:, index].astype(float)
    summed = quick._replace(traffic=seen_traffic(windows.sum(axis=0, keepdims=True), problem.devices))
    seen = quick._replace(traffic=seen_traffic(windows, problem.devices))
    yield "Replicate and deal out", fill(quick)
    yield "Anneal on the windows' sum", searcher(LEVEL1).cold_start(summed).table
    yield "Anneal on the windows seen", searcher(LEVEL1).cold_start(seen).table
    yield "Anneal on the traffic to expect (Level 1)", searcher(LEVEL1).cold_start(quick).table
    yield "More starts and rounds (Level 2)", (table := searcher(LEVEL2).cold_start(deep).table)
    yield "Then CP-SAT on the worst devices", with_cp_sat(seen, table)


def held_out():
    """A name, a problem, and the windows to score on. One window can only be scored on itself."""
    known = cases()
    for name, case, fit, held in (
        ("mixed-ep64", known["dsv3-mixed-ep64"], [1, 2, 4, 5], [0, 3]),
        ("requests-ep16", known["v2lite-requests-ep16"], np.arange(107) % 3 > 0, np.arange(107) % 3 == 0),
        ("requests-ep8", known["v2lite-requests-ep8"], np.arange(107) % 3 > 0, np.arange(107) % 3 == 0),
        ("total-ep64 (fitted)", known["dsv3-total-ep64"], [0], [0]),
    ):
        counts = case["fit"][:, np.linspace(0, case["fit"].shape[1] - 1, LAYERS).astype(int)]
        yield name, case.problem(counts[fit]), counts[held]


def stage_rows(splits):
    cells, seconds = {}, {}
    for _, problem, held in splits:
        tables = {}
        for index in range(problem.layers):
            started = time.process_time()
            for stage, table in stages(problem, index):
                tables.setdefault(stage, []).append(table.reshape(problem.devices, -1))
                seconds.setdefault(stage, []).append(time.process_time() - started)
                started = time.process_time()
        for stage, layers in tables.items():
            cells.setdefault(stage, []).append(f"{imbalance(held, np.array(layers)):.4f}")
    return [(stage, *cells[stage], f"{1000 * np.mean(seconds[stage]):.0f}") for stage in cells]


def node_rows(case):
    problem = case.problem(case["fit"], nodes=np.arange(64) // 8)
    for name, variant, algorithm in (
        ("Level 1, and C2LB on A3", problem, Algorithm.LEVEL1),
        ("C2LB on A2", problem, Algorithm.C2LB),
        ("C2LBDynamic", problem, Algorithm.C2LB_DYNAMIC),
        (
            "Level 1, 8 routing groups on 4 nodes",
            replace(problem, nodes=problem.nodes // 2, groups=np.arange(256) // 32),
            Algorithm.LEVEL1,
        ),
    ):
        table = solve(variant, algorithm).table
        nodes = (
            slot_loads(case["later"], table).reshape(*case["later"].shape[:2], variant.nodes.max() + 1, -1).sum(axis=3)
        )
        yield (
            name,
            f"{imbalance(case['later'], table):.3f}",
            f"{nodes.max(axis=2).sum() / nodes.mean(axis=2).sum():.3f}",
        )


def crossing_peak(samples, table):
    """Tokens [samples, senders, layers, k] that cross into the busiest node of 8 devices, added over the layers."""
    senders, total = np.arange(samples.shape[1])[:, None], 0
    for index, rows in enumerate(table):
        holders = [np.flatnonzero((rows == expert).any(axis=1)) for expert in range(rows.max() + 1)]
        routes = np.array([devices[senders[:, 0] % len(devices)] for devices in holders])
        targets = routes[samples[:, :, index], senders] // 8
        total += max(((targets == node) & (senders // 8 != node)).any(axis=2).sum() for node in range(len(rows) // 8))
    return total


def all_to_all_rows(case):
    """Generated tokens: each has one of 16 topics, and picks 8 experts by real hotness times its topic's taste."""
    random = np.random.default_rng(0)
    counts = case["fit"][:, :LAYERS]
    for strength in (0, 1, 2):
        tastes = np.log(counts.sum(axis=0) + 1) + random.normal(0, strength, (16, *counts.shape[1:]))
        scores = tastes[random.integers(16, size=(128, 64))]
        samples = np.argpartition(-scores - random.gumbel(size=scores.shape), 8)[..., :8]
        totals = np.array([[np.bincount(samples[:64, :, index].ravel(), minlength=256) for index in range(LAYERS)]])
        problem = Problem(totals, 64, 5, senders=64, nodes=np.arange(64) // 8)
        tables = (solve(replace(problem, samples=given), Algorithm.LEVEL1).table for given in (None, samples[:64]))
        before, after = (crossing_peak(samples[64:], table) for table in tables)
        yield strength, f"{1 - after / before:.1%}"


def main():
    precompile()
    splits, case = list(held_out()), cases()["dsv3-mixed-ep64"]
    header = ["Stage", *(name for name, _, _ in splits), "CPU ms a layer"]
    print_table(f"Imbalance on held-out windows, {LAYERS} layers of each case", header, stage_rows(splits))
    header = ["Algorithm", "Device imbalance", "Node imbalance"]
    print_table("Nodes, on later traffic (dsv3-mixed-ep64)", header, node_rows(case))
    header = ["Strength of topics", "Fall in later tokens into the busiest node"]
    print_table("Node assignment from top-k samples (generated tokens)", header, all_to_all_rows(case))


if __name__ == "__main__":
    main()
