"""Imbalance on other windows of the same traffic, against the peers' tables for the same real cases."""

import numpy as np

from benchmarks.placement_support import cases, imbalance
from benchmarks.support import print_table
from trimtab.api.placement.spec import Algorithm
from trimtab.engines.adapter import Dispatch
from trimtab.placement.eplb import eplb_table
from trimtab.placement.solve import solve


def rows(dispatch):
    ratios, unseen = [], []
    for case in cases().values():
        later, some, problem = case["later"], case["sampled_layers"], case.problem(case["fit"], dispatch)
        peers = [key for key in case.arrays if key.startswith("peer:")]
        best, peer = min((imbalance(later, case[key], dispatch), key.removeprefix("peer:")) for key in peers)
        tables = [solve(problem, algorithm).table for algorithm in (Algorithm.LEVEL1, Algorithm.LEVEL2)]
        ours = np.array([imbalance(later, table, dispatch) for table in tables])
        ratios.append((ours - 1) / (best - 1))
        if not np.array_equal(case["fit"], later):
            unseen.append(ratios[-1])
        sampled = [imbalance(later[:, some], t, dispatch) for t in (tables[1][some], case["sampled:msit-level2"])]
        yield (
            case.name,
            f"{best:.3f} ({peer})",
            *(f"{value:.3f} ({ratio:.2f})" for value, ratio in zip(ours, ratios[-1], strict=True)),
            "{:.3f} / {:.3f}".format(*sampled),
        )
    summaries = {
        f"Mean of the {len(unseen)} scored on other windows": np.mean(unseen, axis=0),
        f"Mean of all {len(ratios)}": np.mean(ratios, axis=0),
        "Worst": np.max(ratios, axis=0),
    }
    for name, values in summaries.items():
        yield (f"**{name}**", "", *(f"**{value:.2f}**" for value in values), "")


def nearest_rows():
    for name in ("dsr1-ep32", "dsv3-mixed-ep64"):
        case = cases()[name]
        splits = (Dispatch.EVEN, Dispatch.NEAREST)
        ours = [solve(case.problem(case["fit"], dispatch), Algorithm.LEVEL2).table for dispatch in splits]
        peers = [
            imbalance(case["later"], case[key], Dispatch.NEAREST) for key in case.arrays if key.startswith("peer:")
        ]
        figures = [min(peers), *(imbalance(case["later"], table, Dispatch.NEAREST) for table in ours)]
        yield name, *(f"{figure:.3f}" for figure in figures)


def eplb_rows():
    """Equal loads may be dealt in another order, so the tables are compared by what they achieve."""
    for case in cases().values():
        totals, theirs = case["fit"].sum(axis=0), case["peer:deepseek-eplb"]
        ours = eplb_table(totals, *theirs.shape[1:])
        same = np.array_equal(*(np.sort(table.reshape(len(table), -1)) for table in (ours, theirs)))
        yield case.name, "yes" if same else "NO", *(f"{imbalance(totals[None], t):.5f}" for t in (ours, theirs))


def main():
    header = ["Case", "Best quick peer", "Level 1 (ratio)", "Level 2 (ratio)", "4 layers: Level 2 / msit level 2"]
    print_table("Replicas sharing evenly", header, rows(Dispatch.EVEN))
    print_table("Replicas chosen as MindIE does", header, rows(Dispatch.RANK_MODULO))
    header = ["Case", "Best quick peer", "Level 2 for an even split", "Level 2 for Nearest"]
    print_table("Each rank sending to its nearest replica, 8 ranks a node", header, nearest_rows())
    header = ["Case", "Same replica counts", "Our EPLB", "DeepSeek's code"]
    print_table("The EPLB baseline, on the totals that it was given", header, eplb_rows())


if __name__ == "__main__":
    main()
