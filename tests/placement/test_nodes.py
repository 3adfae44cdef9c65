from dataclasses import replace

import numpy as np
import pytest

from tests.placement.reference import (
    assert_valid,
    device_times,
    imbalance,
    moves,
    nodes_of_groups,
    sampled_peak,
    traffic,
)
from trimtab.api.placement.spec import Algorithm
from trimtab.common.errors import InputError
from trimtab.placement.problem import Problem
from trimtab.placement.solve import solve

FOUR_NODES = Problem(traffic(0, 30, 3, 64, drift=0.6), devices=16, slots=5, senders=16, nodes=np.arange(16) // 4)


def node_peak(problem, table):
    times = np.array([device_times(problem, layer, rows) for layer, rows in enumerate(table)])
    by_node = times.reshape(*times.shape[:2], 4, 4).sum(axis=3)
    return by_node.max(axis=2).sum() / by_node.mean(axis=2).sum()


def test_c2lb_levels_the_nodes_traffic_over_roce_at_no_cost_in_compute():
    roce, fabric = (solve(replace(FOUR_NODES, one_fabric=one), Algorithm.C2LB).table for one in (False, True))
    assert node_peak(FOUR_NODES, roce) - 1 < 0.9 * (node_peak(FOUR_NODES, fabric) - 1)
    assert imbalance(FOUR_NODES, roce) == pytest.approx(imbalance(FOUR_NODES, fabric))


def test_samples_lower_the_all_to_all_peak_of_later_tokens_at_no_cost_in_compute():
    random = np.random.default_rng(0)
    teams = random.permutation(64).reshape(16, 4)  # experts that tokens choose together
    samples = teams[random.integers(16, size=(200, 16, 3))]
    fitted, later = replace(FOUR_NODES, samples=samples[:100]), replace(FOUR_NODES, samples=samples[100:])
    plain, arranged = (solve(problem, Algorithm.LEVEL1).table for problem in (FOUR_NODES, fitted))
    before, after = (sum(sampled_peak(later, *layer) for layer in enumerate(table)) for table in (plain, arranged))
    assert after < 0.95 * before
    assert imbalance(FOUR_NODES, arranged) == pytest.approx(imbalance(FOUR_NODES, plain))


@pytest.mark.parametrize(("nodes", "edges"), [([0] * 8 + [1] * 8, [0, 32, 64]), ([0] * 12 + [1] * 4, [0, 48, 64])])
def test_c2lb_dynamic_keeps_each_nodes_block_of_experts(nodes, edges):
    problem = replace(FOUR_NODES, nodes=np.array(nodes))
    table = solve(problem, Algorithm.C2LB_DYNAMIC).table
    assert_valid(problem, table)
    for node in (0, 1):
        assert set(table[:, problem.nodes == node].ravel()) == set(range(edges[node], edges[node + 1]))


def test_c2lb_dynamic_lets_a_mixed_shared_expert_onto_every_node():
    counts = np.array([[[10] * 16 + [80]]])
    problem = Problem(counts, devices=4, slots=5, nodes=np.arange(4) // 2, mixed=True)
    rows = solve(problem, Algorithm.C2LB_DYNAMIC).table[0]
    assert [set(half.ravel()) for half in np.split(rows, 2)] == [{*range(8), 16}, {*range(8, 17)}]


def test_c2lb_dynamic_refuses_blocks_too_small_to_fill_a_device():
    with pytest.raises(InputError, match="or use C2LB"):
        solve(Problem(traffic(0, 1, 1, 8), 4, 5, nodes=np.arange(4) // 2), Algorithm.C2LB_DYNAMIC)


def test_routing_groups_stay_on_one_node_and_hot_groups_are_parted():
    counts = np.repeat([[[90, 80, 10, 20, 50, 50, 40, 60]]], 8, axis=2)
    problem = replace(FOUR_NODES, counts=counts, groups=np.arange(64) // 8)
    table = solve(problem, Algorithm.LEVEL1).table
    assert_valid(problem, table)
    assert all(len(nodes) == 1 for nodes in nodes_of_groups(problem, table[0]))
    assert node_peak(problem, table) == pytest.approx(1)


@pytest.mark.parametrize("budget", [12, None])
def test_routing_groups_stay_on_one_node_through_a_rebalance(budget):
    old = replace(FOUR_NODES, groups=np.arange(64) // 8)
    new = replace(old, counts=traffic(1, 2, 3, 64), previous=solve(old, Algorithm.LEVEL1).table, max_moves=budget)
    table = solve(new, Algorithm.LEVEL1).table
    assert all(len(nodes) == 1 for rows in table for nodes in nodes_of_groups(new, rows))
    assert 0 < moves(table, new.previous) <= (budget or table.size)


def test_eight_groups_go_on_three_nodes_only_if_there_is_room():
    problem = Problem(traffic(0, 1, 1, 32), devices=6, slots=6, nodes=np.arange(6) // 2, groups=np.arange(32) // 4)
    assert all(len(nodes) == 1 for nodes in nodes_of_groups(problem, solve(problem, Algorithm.LEVEL1).table[0]))
    with pytest.raises(InputError, match="8 routing groups cannot be kept whole on 3 nodes"):
        solve(replace(problem, devices=3, slots=11, nodes=np.arange(3)), Algorithm.LEVEL1)
