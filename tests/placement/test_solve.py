from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.reference import assert_valid, best_imbalance, device_times, imbalance, traffic
from trimtab.api.placement.spec import Algorithm
from trimtab.common.errors import InputError
from trimtab.placement import solve as solver
from trimtab.placement.problem import EMPTY, Problem
from trimtab.placement.solve import solve


@st.composite
def problems(draw):
    devices, slots = draw(st.integers(1, 8)), draw(st.integers(1, 5))
    experts, windows = draw(st.integers(slots, devices * slots)), draw(st.sampled_from([1, 2, 9, 60]))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    counts = traffic(random, windows, 4, experts, skew=draw(st.sampled_from([0, 1, 4])))
    counts *= random.random(counts.shape) < draw(st.sampled_from([1, 1, 0.05, 0]))
    caps = np.full((4, experts), devices)
    caps[0, 0] = 1 if experts > slots else devices
    return Problem(
        counts * draw(st.sampled_from([1, 2**24])),
        devices,
        slots,
        senders=draw(st.sampled_from([None, devices, devices + 3])),
        speeds=draw(st.sampled_from([None, random.uniform(0.01, 10, devices)])),
        nodes=np.arange(devices) // 3,
        samples=draw(st.sampled_from([None, random.integers(-1, experts, (3, devices, 4, 2))])),
        previous=draw(st.sampled_from([None, random.integers(EMPTY, experts, (4, devices, draw(st.integers(1, 6))))])),
        max_moves=draw(st.none() | st.integers(0, 20)),
        max_replicas=caps,
    )


@given(problems(), st.sampled_from([Algorithm.LEVEL1, Algorithm.LEVEL2, Algorithm.C2LB]))
def test_any_problem_gives_a_valid_table(problem, algorithm):
    assert_valid(problem, solve(problem, algorithm).table)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("experts", "devices", "slots"), [(4, 3, 2), (5, 3, 3), (4, 4, 2), (3, 6, 1)])
def test_level2_equals_brute_force_on_tiny_problems(seed, experts, devices, slots):
    problem = Problem(
        traffic(seed, 1 + 2 * seed, 1, experts, drift=0.6),
        devices,
        slots,
        senders=devices if seed % 2 else None,
        speeds=np.linspace(0.6, 1, devices) if seed % 3 == 0 else None,
    )
    assert imbalance(problem, solve(problem, Algorithm.LEVEL2).table) == pytest.approx(best_imbalance(problem))


@pytest.mark.parametrize("seed", range(4))
def test_replica_counts_are_chosen_together_with_positions(seed):
    """Choosing counts first and packing second gives a peak of 232 here."""
    problem = Problem(np.array([[[600, 560, 120, 120, 20, 10, 10, 10]]]), devices=8, slots=2)
    table = solve(problem, Algorithm.LEVEL2, seed).table
    assert device_times(problem, 0, table[0]).max() == pytest.approx(196.67, abs=0.01)


def test_spare_slots_go_to_idle_experts_when_more_replicas_would_crowd_the_hot_ones():
    problem = Problem(np.array([[[1000] * 8 + [0] * 248]]), devices=64, slots=5)
    assert imbalance(problem, solve(problem, Algorithm.LEVEL1).table) == pytest.approx(1)


def test_experts_that_peak_together_are_kept_apart():
    """Summed over the windows all experts are alike, so only the windows can tell."""
    together = np.random.default_rng(0).permutation(32) < 16
    counts = np.where(np.array([together, ~together] * 20), 100, 10)[:, None]
    problem = Problem(counts, devices=8, slots=4)
    assert imbalance(problem, solve(problem, Algorithm.LEVEL1).table) == pytest.approx(1)


def test_a_table_holds_on_later_windows_better_than_one_made_for_their_sum():
    random = np.random.default_rng(0)
    topics = traffic(random, 5, 4, 48, skew=0.5, drift=0.6)
    counts = random.poisson(topics[random.integers(5, size=400)] / 10)
    fit, later = Problem(counts[:200], 8, 7), Problem(counts[200:], 8, 7)
    summed = replace(fit, counts=fit.counts.sum(axis=0, keepdims=True))
    ours, plain = (imbalance(later, solve(problem, Algorithm.LEVEL1).table) - 1 for problem in (fit, summed))
    assert ours < 0.7 * plain


def test_the_engines_choice_of_replica_is_optimised_for():
    engine = Problem(traffic(0, 1, 4, 28, skew=1.5), devices=8, slots=5, senders=8)
    assuming_even = solve(replace(engine, senders=None), Algorithm.LEVEL2).table
    assert imbalance(engine, solve(engine, Algorithm.LEVEL2).table) < 1.01 < imbalance(engine, assuming_even)


def test_a_slow_device_gets_less_work():
    problem = Problem(traffic(0, 1, 1, 32), devices=4, slots=9, speeds=np.array([1, 0.5, 1, 1]))
    loads = device_times(replace(problem, speeds=None), 0, solve(problem, Algorithm.LEVEL1).table[0])[0]
    assert loads[1] / loads[0] == pytest.approx(0.5, abs=0.02)


def test_an_idle_layer_gets_the_default_layout_with_copies_of_the_shared_expert():
    counts = np.zeros((1, 2, 9), np.int64)
    counts[0, 0] = [10] * 8 + [80]
    table = solve(Problem(counts, devices=4, slots=3, mixed=True), Algorithm.LEVEL1).table
    assert table[1].tolist() == [[0, 1, 8], [2, 3, 8], [4, 5, 8], [6, 7, 8]]


@pytest.mark.parametrize("algorithm", Algorithm)
def test_the_table_depends_on_the_seed_and_not_on_threads(algorithm, monkeypatch):
    problem = Problem(traffic(0, 60, 4, 20), devices=6, slots=4, senders=6, nodes=np.arange(6) // 3)
    tables = []
    for threads, seed in (("1", 7), ("3", 7), ("3", 8)):
        monkeypatch.setenv("TRIMTAB_THREADS", threads)
        tables.append(solve(problem, algorithm, seed).table.tobytes())
    assert tables[0] == tables[1] != tables[2]


def test_384_experts_go_on_320_devices():
    problem = Problem(traffic(0, 2, 4, 384, skew=0.5), devices=320, slots=2, senders=320)
    assert_valid(problem, solve(problem, Algorithm.LEVEL1).table)


def test_the_time_limit_leaves_a_valid_table_and_says_so(monkeypatch):
    problem = Problem(traffic(0, 3, 2, 16), devices=4, slots=5)
    assert not solve(problem, Algorithm.LEVEL2).timed_out
    monkeypatch.setattr(solver, "TIME_LIMIT_SECONDS", -1)
    solution = solve(problem, Algorithm.LEVEL2)
    assert solution.timed_out
    assert_valid(problem, solution.table)


@pytest.mark.parametrize(("devices", "slots"), [(2, 3), (2, 9)])
def test_slots_that_cannot_hold_the_experts_are_refused(devices, slots):
    with pytest.raises(InputError, match="change the redundant experts"):
        solve(Problem(traffic(0, 1, 1, 8), devices, slots), Algorithm.LEVEL1)


def test_progress_counts_layers():
    steps = []
    solve(Problem(traffic(0, 1, 3, 8), 4, 3), Algorithm.LEVEL1, progress=lambda _, *step: steps.append(step))
    assert steps == [(1, 3), (2, 3), (3, 3)]
