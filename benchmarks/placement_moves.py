"""What few moves buy when traffic turns from prefill to decode, beside SwiftBalancer."""

from types import SimpleNamespace

import numpy as np

from benchmarks.placement_support import cases, imbalance, slot_loads, vllm_ascend_policy
from benchmarks.support import print_table
from trimtab.api.placement.spec import Algorithm
from trimtab.placement.scoring import count_moves
from trimtab.placement.solve import solve


def swift_balancer(counts, live):
    loads = slot_loads(counts, live).sum(axis=0)
    tensors = (SimpleNamespace(numpy=array.copy) for array in (live, loads))
    return np.array(vllm_ascend_policy("policy_swift_balancer").SwiftBalanceEplb().rebalance_experts(*tensors)[2])


def rows(case):
    prefill, decode, later = case["fit"][2:], case["fit"][:2], case["later"][:2]
    old, fresh = (solve(case.problem(counts), Algorithm.LEVEL2).table for counts in (prefill, decode))
    before, devices = imbalance(later, old), np.arange(old.shape[1])

    def moves(table):
        return int(count_moves(old, devices, table, devices).sum())

    def row(name, table):
        after = imbalance(later, table)
        gain = (before - after) / (before - imbalance(later, fresh))
        return name, f"{moves(table) / old.size:.1%}", f"{after:.3f}", f"{gain:.0%}"

    def within(budget, algorithm=Algorithm.LEVEL2):
        return solve(case.problem(decode, previous=old, max_moves=budget), algorithm).table

    swift = swift_balancer(decode, old)
    yield row("The prefill table, kept", old)
    yield row("A fresh table", fresh)
    yield row("Level 2, 10% of moves", within(old.size // 10))
    yield row("Level 1, 10% of moves", within(old.size // 10, Algorithm.LEVEL1))
    yield row("SwiftBalancer", swift)
    yield row("Level 2, SwiftBalancer's moves", within(moves(swift)))
    yield row("Level 2, no limit", within(None))


def main():
    header = ["Table", "Moved", "Imbalance on later decode traffic", "Share of a fresh table's gain"]
    print_table("From prefill to decode traffic (dsv3-mixed-ep64)", header, rows(cases()["dsv3-mixed-ep64"]))


if __name__ == "__main__":
    main()
