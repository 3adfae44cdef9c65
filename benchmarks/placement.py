"""Imbalance on other windows of the same traffic, against the peers' tables for the same real cases."""

import numpy as np

from benchmarks.placement_support import cases, imbalance
from benchmarks.support import print_table
from trimtab.api.placement.spec import Algorithm
from trimtab.engines.adapter import Dispatch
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


def main():
    header = ["Case", "Best quick peer", "Level 1 (ratio)", "Level 2 (ratio)", "4 layers: Level 2 / msit level 2"]
    print_table("Replicas sharing evenly", header, rows(Dispatch.EVEN))
    print_table("Replicas chosen as MindIE does", header, rows(Dispatch.RANK_MODULO))


if __name__ == "__main__":
    main()
