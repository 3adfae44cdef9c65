"""The live loop on drifting traffic, against the tables that the engines' own balancers chose from the same past."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.placement_support import cases, imbalance
from benchmarks.support import print_table
from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import InstanceTopology, Solver, Split
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import count_moves
from trimtab.tasks.placement.backtest import backtest
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.request import Request

TUNED_ON = ("granite-ep8", "dsv3-blend-ep32")


def served(counts, tables):
    """Imbalance from the second period on, and the share of slots moved by a decision after the first."""
    periods, devices = np.split(counts, len(tables))[1:], np.arange(tables.shape[2])
    each = [imbalance(period, table) for period, table in zip(periods, tables[1:], strict=True)]
    moves = [count_moves(old, devices, new, devices).sum() for old, new in pairwise(tables[1:])]
    return np.average(each, weights=[period.sum() for period in periods]), np.mean(moves) / tables[0].size


def our_tables(case):
    request = Request(InstanceTopology(devices=int(case["devices"])), redundant_experts=int(case["redundant"]))
    request = replace(request, solver=Solver(split=Split.EVEN), rebalance=LiveRollout())
    tables = backtest(
        PlacementContext.of(request, Hotness(case["counts"].astype(np.int64))), None, int(case["every"])
    ).tables
    assert np.array_equal(tables[0], case["start"]), "the peers started from another table"
    return tables


def rows():
    ratios = {}
    for case in cases("drift-cases").values():
        ours, *peers = (served(case["counts"], t) for t in (our_tables(case), case["peer:eplb"], case["peer:stair"]))
        ratios[case.name] = (ours[0] - 1) / (min(peers)[0] - 1), ours[1] / min(peers)[1]
        cells = (f"{figure:.3f}, {moved:.0%}" for figure, moved in (ours, *peers))
        yield case.name, *cells, *(f"{ratio:.2f}" for ratio in ratios[case.name])
    others = [pair for name, pair in ratios.items() if name not in TUNED_ON]
    for name, pairs in (("Mean", list(ratios.values())), ("Mean of those not tuned on", others)):
        yield f"**{name}**", "", "", "", *(f"**{ratio:.2f}**" for ratio in np.mean(pairs, axis=0))


if __name__ == "__main__":
    header = ["Case", "Trimtab", "vLLM's EPLB", "STAIR", "Excess over the best peer's", "Moves over that peer's"]
    print_table("Imbalance on the next period, and slots moved", header, rows())
