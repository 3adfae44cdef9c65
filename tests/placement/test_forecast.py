from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.reference import assert_valid, imbalance, moves, traffic
from trimtab.api.placement.spec import Algorithm
from trimtab.placement.parameters import ForecastParameters
from trimtab.placement.problem import Problem
from trimtab.placement.search.forecast import Forecast
from trimtab.placement.solve import solve

TOPICS = traffic(0, 2, 4, 32, skew=0.5, drift=0.7) * 5


def series(blend, seed=0):
    """Windows that are these parts of the second topic."""
    blend = np.asarray(blend, float)[:, None, None]
    return np.random.default_rng(seed).poisson((1 - blend) * TOPICS[0] + blend * TOPICS[1])


def error(counts, truth, horizon=8):
    forecast = Forecast.of(Problem(counts, 8, 5, horizon=horizon), ForecastParameters())
    return np.abs(forecast.traffic(0, 1).mean - truth[0] / truth[0].sum()).sum()


def test_steady_traffic_is_forecast_by_its_long_mean():
    counts = series([0] * 48)
    assert error(counts, TOPICS[0]) < 0.5 * error(counts[-4:], TOPICS[0], horizon=1)


@pytest.mark.parametrize("blend", [np.linspace(0, 1, 48), [0] * 46 + [1] * 2], ids=["drift", "sudden change"])
def test_the_level_follows_the_present(blend):
    assert error(series(blend), TOPICS[1]) < 0.1 * error(series([0] * 48), TOPICS[1])


def test_the_risk_of_an_earlier_change_is_guarded_against():
    was_different, never_was = (series([first] * 10 + [0] * 38) for first in (1, 0))
    tables = [solve(Problem(past, 8, 5, horizon=8), Algorithm.LEVEL1).table for past in (was_different, never_was)]
    guarded, unguarded = (imbalance(Problem(series([1] * 4), 8, 5), table) for table in tables)
    assert guarded < 1 + (unguarded - 1) / 2


@given(st.integers(1, 150), st.sampled_from([1, 0.3, 0.01, 0]), st.booleans(), st.integers(1, 99), st.integers(0, 99))
def test_any_history_gives_a_valid_table(windows, density, constant, horizon, seed):
    counts = traffic(seed, windows, 3, 10, skew=2) * (np.random.default_rng(seed).random((windows, 3, 10)) < density)
    counts[:, 1] = 0
    previous = np.tile(np.arange(12).reshape(4, 3) % 10, (3, 1, 1))
    problem = Problem(counts[[0] * windows] if constant else counts, 4, 3, horizon=horizon, move_cost=0.15)
    solution = solve(replace(problem, previous=previous), Algorithm.LEVEL1)
    assert_valid(problem, solution.table)
    assert 0 <= solution.expected_gain < 1


@pytest.fixture(scope="module")
def settled():
    problem = Problem(series([0] * 48), 8, 5, horizon=8, move_cost=0.15)
    return replace(problem, previous=solve(problem, Algorithm.LEVEL2).table)


def test_only_the_layer_whose_traffic_changed_moves(settled):
    counts = series([0] * 48)
    counts[40:, 2] = series([1] * 8)[:, 2]
    table = solve(replace(settled, counts=counts), Algorithm.LEVEL1).table
    assert (table != settled.previous).any(axis=(1, 2)).tolist() == [False, False, True, False]


def test_dearer_moves_are_fewer(settled):
    drifted = replace(settled, counts=series(np.linspace(0, 0.3, 48)))
    cheap, dear = (solve(replace(drifted, move_cost=cost), Algorithm.LEVEL1).table for cost in (0.02, 2))
    assert 0 < moves(dear, settled.previous) < moves(cheap, settled.previous)


@pytest.mark.parametrize("move_cost", [0, 0.15])
@pytest.mark.parametrize("algorithm", [Algorithm.LEVEL1, Algorithm.LEVEL2])
def test_limits_on_each_device_and_on_the_whole_both_hold(settled, algorithm, move_cost):
    problem = replace(settled, counts=series([1] * 8), move_cost=move_cost, max_moves_per_device=1, max_moves=20)
    table = solve(problem, algorithm).table
    assert (table != settled.previous).sum(axis=2).max() == 1
    assert 10 < moves(table, settled.previous) <= 20
