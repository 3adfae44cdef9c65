import ast
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.api.placement.spec import InstanceTopology
from trimtab.engines.adapter import Dispatch
from trimtab.placement import bound, scoring
from trimtab.placement.bound import lower_bound
from trimtab.placement.scoring import DeviceGroup, count_moves, default_slots, score, slot_shares


def group_of(devices, shared=0, **topology):
    return DeviceGroup.of(InstanceTopology.model_validate({"devices": devices, **topology}), range(devices), shared)


def shares_sender_by_sender(layer, group, dispatch):
    """The engines' rules, followed one sender at a time."""
    shares = np.zeros(layer.shape)
    for expert, sender in product(np.unique(layer), range(group.size)):
        chosen = replicas = [tuple(slot) for slot in np.argwhere(layer == expert)]
        if dispatch is Dispatch.RANK_MODULO:
            chosen = [replicas[sender % len(replicas)]]
        elif dispatch is Dispatch.NEAREST:
            own = [slot for slot in replicas if slot[0] + group.shared == sender]
            near = [slot for slot in replicas if group.nodes[slot[0] + group.shared] == group.nodes[sender]]
            chosen = own[:1] or (near[:1] if len(near) < len(replicas) else []) or replicas
        for slot in chosen:
            shares[slot] += 1 / len(chosen) / group.size
    return shares


@given(st.sampled_from(Dispatch), st.integers(1, 7), st.integers(0, 2), st.integers(1, 4), st.integers(0, 999))
def test_shares_follow_each_rule_even_with_duplicates(dispatch, devices, shared, nodes, seed):
    layer = np.random.default_rng(seed).integers(0, 6, (devices, 3))
    group = group_of(devices + shared, shared, nodes=nodes)
    assert slot_shares(layer, group, dispatch) == pytest.approx(shares_sender_by_sender(layer, group, dispatch))


def test_peaks_and_means_are_summed_over_windows_before_dividing():
    counts = np.array([[[30, 10]], [[100, 100]], [[0, 20]]])
    assert score(counts, np.array([[[0], [1]]]), group_of(2), Dispatch.EVEN).imbalance == pytest.approx(150 / 130)


def test_work_in_proportion_to_speed_is_perfect():
    group = group_of(2, deviceSpeeds=[{"device": 1, "speedPercent": 50}])
    slots = np.array([[[0], [1]]])
    assert score(np.array([[[20, 10]]]), slots, group, Dispatch.EVEN).imbalance == pytest.approx(1)
    assert score(np.array([[[15, 15]]]), slots, group, Dispatch.EVEN).imbalance == pytest.approx(1.5)


def test_the_default_layout_copes_with_devices_that_do_not_divide():
    slots = default_slots(1, 5, 3)
    assert slots.tolist() == [[[0, 1], [2, 3], [4, -1]]]
    assert score(np.full((1, 1, 5), 6), slots, group_of(3), Dispatch.RANK_MODULO).devices.tolist() == [[12, 12, 6]]


def test_a_change_of_slot_is_no_move_and_a_move_inside_a_node_crosses_none():
    old, new = np.array([[[0, 1], [2, 3], [4, 5]]]), np.array([[[1, 2], [4, 3], [5, 0]]])
    ranks, nodes = np.arange(3), np.array([0, 0, 1])
    assert count_moves(old, ranks, new, ranks).tolist() == [3]
    assert count_moves(old, nodes, new, nodes).tolist() == [2]


@given(
    st.sampled_from([(3, 4, 1), (4, 2, 2), (4, 3, 2), (5, 3, 2), (4, 2, 3)]),
    st.sampled_from([Dispatch.EVEN, Dispatch.RANK_MODULO]),
    st.sampled_from([30, 100, 100, 250]),
    st.integers(0, 999),
)
def test_no_table_beats_the_lower_bound(shape, dispatch, speed, seed):
    experts, devices, slots = shape
    random = np.random.default_rng(seed)
    counts = random.lognormal(3, 1.5, (1 + seed % 3, 1, experts)).astype(int) + 1
    group = group_of(devices + seed % 2, seed % 2, deviceSpeeds=[{"device": 1, "speedPercent": speed}])
    tables = product(combinations(range(experts), slots), repeat=devices)
    every = np.array([table for table in tables if len(set().union(*table)) == experts])
    best = np.min(score(counts.repeat(len(every), axis=1), every, group, dispatch).by_layer())
    assert lower_bound(counts, slots, group, dispatch) <= best + 1e-9


@pytest.mark.parametrize(
    ("loads", "devices", "slots", "dispatch", "peak"),
    [
        ([90, 40, 10], 5, 1, Dispatch.EVEN, 40),  # the two spare slots are best spent on the 90
        ([90, 5, 4, 1], 2, 2, Dispatch.EVEN, 91),  # the hottest must share its device with the coldest
        ([90, 10], 3, 1, Dispatch.RANK_MODULO, 60),  # two of three senders use the first replica
    ],
)
def test_the_lower_bound_is_the_optimum_when_one_expert_decides(loads, devices, slots, dispatch, peak):
    found = lower_bound(np.array([[loads]]), slots, group_of(devices), dispatch)
    assert found == pytest.approx(peak / (sum(loads) / devices))


@pytest.mark.parametrize("module", [scoring, bound])
def test_the_scorer_shares_no_code_with_the_solvers(module):
    nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in imported if name.startswith("trimtab.placement")} <= {"trimtab.placement.scoring"}


@pytest.mark.parametrize(("case", "published"), [("dsv3-mixed-ep64", 3.197), ("mixtral-topics-ep4", 1.255)])
def test_the_default_layout_scores_as_measured_independently(reference_data, case, published):
    with np.load(reference_data / "placement-cases" / f"{case}.npz") as arrays:
        counts, devices = arrays["later"], int(arrays["devices"])
    found = score(counts, default_slots(*counts.shape[1:], devices), group_of(devices), Dispatch.EVEN)
    assert found.imbalance == pytest.approx(published, abs=5e-4)
