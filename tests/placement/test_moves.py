from dataclasses import replace

import numpy as np
import pytest

from tests.placement.reference import assert_valid, best_imbalance, imbalance, moves, traffic
from trimtab.api.placement.spec import Algorithm
from trimtab.placement.problem import EMPTY, Problem
from trimtab.placement.solve import solve


@pytest.fixture(scope="module")
def shifted():
    """New traffic, and a table made for the old."""
    old = Problem(traffic(0, 3, 4, 32, drift=0.1), devices=8, slots=5, senders=8)
    return replace(old, counts=traffic(1, 3, 4, 32, drift=0.1), previous=solve(old, Algorithm.LEVEL1).table)


def test_each_budget_is_kept_and_a_larger_one_buys_more(shifted):
    imbalances = [imbalance(shifted, shifted.previous)]
    for budget in (1, 8, 32, 160):
        table = solve(replace(shifted, max_moves=budget), Algorithm.LEVEL1).table
        assert_valid(shifted, table)
        assert moves(table, shifted.previous) <= budget
        imbalances.append(imbalance(shifted, table))
    assert (np.diff(imbalances) < 0).all()


def test_a_budget_of_nothing_returns_the_previous_table(shifted):
    assert (solve(replace(shifted, max_moves=0), Algorithm.LEVEL2).table == shifted.previous).all()


def test_with_no_limit_the_table_is_as_good_as_a_fresh_one_and_moves_less(shifted):
    fresh, table = (solve(problem, Algorithm.LEVEL2).table for problem in (replace(shifted, previous=None), shifted))
    assert imbalance(shifted, table) < imbalance(shifted, fresh) + 0.005
    assert moves(table, shifted.previous) < 0.9 * moves(fresh, shifted.previous)


def test_experts_that_stay_keep_their_slots(shifted):
    table = solve(shifted, Algorithm.LEVEL1).table
    assert np.count_nonzero(table != shifted.previous) == moves(table, shifted.previous) > 0


def test_the_budget_goes_to_the_layer_that_needs_it(shifted):
    counts = traffic(0, 3, 4, 32, drift=0.1)
    counts[:, 2] = shifted.counts[:, 2]
    table = solve(replace(shifted, counts=counts, max_moves=8), Algorithm.LEVEL1).table
    assert moves(table[2:3], shifted.previous[2:3]) >= 7


@pytest.mark.parametrize("algorithm", [Algorithm.LEVEL1, Algorithm.LEVEL2])
def test_level_and_idle_layers_stay_as_they_are(algorithm):
    previous = np.random.default_rng(0).permutation(32).reshape(1, 8, 4).repeat(2, axis=0)
    counts = np.array([[[50] * 32, [0] * 32]] * 3)
    assert (solve(Problem(counts, 8, 4, previous=previous), algorithm).table == previous).all()


@pytest.mark.parametrize("budget", range(1, 5))
def test_level2_equals_brute_force_within_a_budget(budget):
    previous = np.array([[[0, 1], [2, 3], [4, 0]]])
    problem = Problem(traffic(budget, 2, 1, 5), 3, 2, senders=3, previous=previous, max_moves=budget)
    assert imbalance(problem, solve(problem, Algorithm.LEVEL2).table) == pytest.approx(best_imbalance(problem))


def test_a_lost_device_costs_only_the_moves_of_the_experts_that_it_alone_held():
    previous = np.array([[[0, 1, 2], [3, 4, 0], [5, 1, 3]]])  # the fourth device had 6, 7 and 0
    problem = Problem(traffic(0, 2, 1, 8), devices=3, slots=3, previous=previous, max_moves=0)
    table = solve(problem, Algorithm.LEVEL2).table
    assert_valid(problem, table)
    assert moves(table, previous) == 2


def test_a_new_device_is_filled_and_the_others_drop_spare_replicas_first():
    previous = np.array([[[0, 1, 2, 3], [0, 3, 4, 5], [EMPTY] * 4]])
    problem = Problem(traffic(0, 2, 1, 6), devices=3, slots=3, previous=previous, max_moves=0)
    table = solve(problem, Algorithm.LEVEL1).table
    assert_valid(problem, table)
    assert moves(table, previous) == 3
