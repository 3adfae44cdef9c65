import subprocess
import sys

import numpy as np
import pytest

import trimtab
from tests.placement.reference import traffic
from trimtab.placement.eplb import eplb_table


def peaks(weight, physical_to_logical, gpus):
    rows = [(load / np.bincount(row))[row] for load, row in zip(weight, physical_to_logical, strict=True)]
    return np.reshape(rows, (len(rows), gpus, -1)).sum(axis=2).max(axis=1)


def test_eplb_replicates_the_most_loaded_and_packs_the_heaviest_first():
    # Replicas of 45, 45, 40, 30, 20 and 10.
    assert eplb_table(np.array([[90, 40, 30, 20, 10]]), 3, 2).tolist() == [[[0, 3], [0, 4], [1, 2]]]


def test_eplb_packs_whole_groups_onto_nodes_first():
    (rows,) = eplb_table(np.array([[50, 50, 40, 40, 30, 30, 5, 5]]), 4, 2, groups=4, nodes=2)
    assert [set(node.ravel()) for node in np.split(rows, 2)] == [{0, 1, 6, 7}, {2, 3, 4, 5}]


@pytest.mark.parametrize(("groups", "nodes"), [(1, 1), (8, 2), (4, 4), (2, 4)])
def test_the_three_results_agree_and_balance_better_than_eplb(groups, nodes):
    weight = traffic(0, 1, 4, 64)[0]
    physical, logical, count = trimtab.rebalance_experts(weight.tolist(), 80, groups, nodes, 16)
    assert (physical.shape, logical.shape, count.shape) == ((4, 80), (4, 64, count.max()), (4, 64))
    for layer, expert in np.ndindex(count.shape):
        slots = np.flatnonzero(physical[layer] == expert).tolist()
        assert logical[layer, expert].tolist() == slots + [-1] * (count.max() - count[layer, expert])
    if groups % nodes == 0:
        held = [set(node // (64 // groups)) for node in np.split(physical[0], nodes)]
        assert sum(map(len, held)) == groups
    theirs = eplb_table(weight, 16, 5, groups, nodes).reshape(4, -1)
    assert peaks(weight, physical, 16).sum() < peaks(weight, theirs, 16).sum()


@pytest.mark.parametrize("weight", [np.zeros((2, 4)), np.full((2, 4), 1e-9), np.ones((3, 2, 4), np.uint8)])
@pytest.mark.parametrize("replicas", [4, 6, 12])
def test_idle_tiny_and_windowed_loads_and_any_number_of_slots_are_taken(weight, replicas):
    physical, _, count = trimtab.rebalance_experts(weight, replicas, 2, 2, 2)
    assert physical.shape == (2, replicas)
    assert count.min() >= 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, 2], 4, 1, 1, 2), "layers, experts"),
        (([[1, -2]], 4, 1, 1, 2), "negative"),
        (([[1, np.nan]], 4, 1, 1, 2), "not finite"),
        (([[1, 2]], 5, 1, 1, 2), "multiple of the 2 GPUs"),
        (([[1, 2, 3]], 4, 2, 2, 2), "3 experts among 2 groups"),
        (([[1, 2]], 4, 1, 0, 2), "at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        trimtab.rebalance_experts(*arguments)


def test_importing_trimtab_loads_no_solver():
    subprocess.run([sys.executable, "-c", "import sys, trimtab; assert 'numpy' not in sys.modules"], check=True)
