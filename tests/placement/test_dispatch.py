"""The search's own shares against the scorer's, which shares no code with it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.placement.reference import assert_valid, traffic
from trimtab.api.placement.spec import Algorithm
from trimtab.engines.adapter import Dispatch
from trimtab.placement.bound import lower_bound
from trimtab.placement.parameters import LEVEL1, Cooling
from trimtab.placement.problem import Problem
from trimtab.placement.scoring import DeviceGroup, score, slot_shares
from trimtab.placement.search.annealing import MoveCost, anneal
from trimtab.placement.search.construction import fill
from trimtab.placement.search.multistart import Deadline, LayerSearch
from trimtab.placement.search.placer import LayerPlacer
from trimtab.placement.search.replicas import replica_rule
from trimtab.placement.search.state import initial_state
from trimtab.placement.solve import solve


def setup(counts, devices, slots, dispatch, node_size=4, tensor_parallel=1):
    nodes = np.arange(devices) // node_size
    problem = Problem(
        counts,
        devices,
        slots,
        senders=None if dispatch is Dispatch.EVEN else devices,
        tensor_parallel=tensor_parallel,
        node_senders=np.bincount(nodes) if dispatch is Dispatch.NEAREST else None,
        nodes=nodes,
    )
    return problem, DeviceGroup(np.arange(devices), nodes, np.ones(devices), tensor_parallel=tensor_parallel)


@given(st.sampled_from(Dispatch), st.integers(2, 12), st.integers(2, 5), st.integers(1, 4), st.integers(0, 999))
def test_the_search_keeps_every_replicas_true_share(dispatch, devices, node_size, tensor_parallel, seed):
    problem, group = setup(traffic(seed, 3, 1, devices + 2, skew=2), devices, 3, dispatch, node_size, tensor_parallel)
    search = LayerSearch(LEVEL1, np.random.default_rng(seed), Deadline(np.inf))
    layer = LayerPlacer(problem, 0, Algorithm.LEVEL1, search, replica_rule(problem, LEVEL1)).layer
    state = initial_state(layer, fill(layer))
    for cooling in (Cooling(50, 50, recount_share=0.5), Cooling(50, 50)):
        rows = anneal(layer, state, cooling, 200, MoveCost(), search.random).table.reshape(devices, 3)
        assert state.share[0] == pytest.approx(slot_shares(rows, group, dispatch).ravel())
        assert state.load == pytest.approx(initial_state(layer, rows.ravel()).load, abs=1e-5)


def test_tensor_parallel_ranks_choose_as_vllm_ascend_does():
    rows, group = np.array([[0, 1], [0, 1], [0, 1], [2, 1]]), setup(None, 4, 2, Dispatch.EVEN, tensor_parallel=2)[1]
    # The ranks' keys are 0, 1, 1 and 2, and expert 1 shifts them by one.
    assert (4 * slot_shares(rows, group, Dispatch.RANK_MODULO)).tolist() == [[1, 0], [2, 1], [1, 2], [4, 1]]


@pytest.mark.parametrize(("dispatch", "tensor_parallel"), [(Dispatch.NEAREST, 1), (Dispatch.RANK_MODULO, 4)])
def test_a_table_for_the_real_rule_beats_one_for_an_even_split(dispatch, tensor_parallel):
    problem, group = setup(traffic(0, 1, 4, 48, skew=1.5), 16, 4, dispatch, 4, tensor_parallel)
    even = replace(problem, senders=None, node_senders=None)
    tables = [solve(one, Algorithm.LEVEL1).table for one in (problem, even)]
    assert_valid(problem, tables[0])
    ours, assuming_even = (score(problem.counts, table, group, dispatch).imbalance for table in tables)
    assert lower_bound(problem.counts, 4, group, dispatch) <= ours < 1 + (assuming_even - 1) / 2


def test_an_expert_that_needs_more_replicas_than_there_are_nodes_gets_one_node():
    counts = np.full((1, 1, 40), 100)
    counts[..., 0] = 1800  # five devices' worth
    problem, group = setup(counts, 16, 3, Dispatch.NEAREST, node_size=8)
    (rows,) = table = solve(problem, Algorithm.LEVEL1).table
    assert len(set(group.nodes[(rows == 0).any(axis=1)])) == 1
    assert score(counts, table, group, Dispatch.NEAREST).imbalance < 1.5  # a replica on each node would give 3.1


def test_such_an_expert_gets_the_spare_slots_even_if_they_are_fewer_than_the_devices():
    counts = np.full((1, 1, 256), 100)
    counts[..., 0] = 8500  # six devices' worth
    problem, group = setup(counts, 24, 11, Dispatch.NEAREST, node_size=8)
    table = solve(problem, Algorithm.LEVEL1).table
    assert (table == 0).sum() == 8
    assert score(counts, table, group, Dispatch.NEAREST).imbalance < 1.5
