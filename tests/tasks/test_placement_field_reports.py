"""Trouble that people have reported with other expert balancers. Each test names its thread.

The joint choice of replicas and places (vllm-ascend 3042) is tested with the solvers, and the cooldown (vllm 50647)
with the controller.
"""

import json
import math

import numpy as np
import pytest

from tests.engines.support import Placer, moves, save_json, save_table, skewed, table
from trimtab.api.placement.spec import TABLE_KEY
from trimtab.common.errors import InputError
from trimtab.hotness import dumps
from trimtab.tasks.placement import describe


@pytest.fixture
def place(tmp_path):
    return Placer(tmp_path)


def test_a_move_budget_is_kept_and_balance_gets_no_worse(place):
    """vllm 37656: on slow links the moves cost more than the balance gains. One slot in five is one a device."""
    first = place(skewed(), redundantExperts=4)
    second = place(skewed(seed=1), previous=first, redundantExperts=4, rebalance={"maxMovedPercent": 20})
    assert 0 < moves(table(first), table(second)) <= 2 * 4
    assert second.summary.imbalance.after < second.summary.imbalance.before


def test_noise_on_level_load_brings_no_new_table(place):
    """vllm 50647: 24 blocking rearrangements for a little more balance."""
    noise = np.random.default_rng(0).poisson(60, (16, 12, 32))
    first = place(noise[:8], 8)
    assert "held back" in place(noise[8:], 8, first).summary.kept_because
    assert place(noise[8:], 8, first, rebalance={"minGainPercent": 0}).summary.kept_because is None


def test_uniform_load_leaves_the_table_alone_and_says_why(place):
    """sglang 8345: timed rebalancing stalls even when the load is level."""
    first = place(skewed())
    second = place(np.full((2, 2, 16), 100), previous=first, rebalance={"minGainPercent": 0})
    assert second.files[TABLE_KEY] == first.files[TABLE_KEY]
    assert "No table that was found balances this traffic better" in second.summary.headline()


def test_a_search_cut_short_at_deepseek_size_still_gives_a_valid_table_and_says_so(place, monkeypatch):
    """sglang 7879: solving inside the engine stops serving. Here it runs elsewhere, with a time limit as a net."""
    monkeypatch.setattr("trimtab.placement.solve.TIME_LIMIT_SECONDS", 0)
    result = place(skewed(1, 58, 256), 32, redundantExperts=32)
    assert all(set(np.ravel(layer)) == set(range(256)) for layer in table(result))
    assert result.summary.timed_out
    assert "time limit" in result.warnings[-1]


def test_a_layer_with_no_load_keeps_its_layout_and_the_figures_stay_finite(place):
    """vllm-ascend 12154: an idle MTP layer gave NaN and invalid placements."""
    first, counts = place(skewed(), redundantExperts=4), skewed(windows=4, seed=1)
    counts[:, 1] = 0
    second = place(counts, previous=first, redundantExperts=4)
    assert table(second)[0] != table(first)[0]
    assert table(second)[1] == table(first)[1]
    assert second.warnings == ("Layer 1 has no load, so it keeps its layout.",)
    assert all(map(math.isfinite, second.summary.imbalance.dump().values()))
    assert b"nan" not in second.files["report.html"]
    with pytest.raises(InputError, match=r"traffic\.npz"):
        place(counts * 0, previous=first)


def test_a_draft_layer_that_the_hotness_lacks_gets_a_row_or_is_named(place, trimtab, tmp_path):
    """TensorRT-LLM 13974: the worker dies asking for a layer past the map."""
    assert set(np.ravel(table(place(skewed(), draftLayers=1))[2])) == set(range(16))
    without = save_table(tmp_path / "t.json", table(place(skewed())))
    assert "draft layer 2 is missing" in trimtab("check", without, "--layers", 2, "--draft-layers", 1).stderr


def test_uneven_slots_are_refused_and_never_made(place, trimtab, tmp_path):
    """vllm-ascend 8710: uneven slots went unchecked, and draft layers had another redundancy."""
    layers = table(place(skewed(experts=32), draftLayers=1, redundantExperts=4))
    assert np.shape(layers) == (3, 4, 9)
    layers[1][2].pop()
    done = trimtab("check", save_table(tmp_path / "t.json", layers))
    assert done.exit_code == 2
    assert "layer 1, device 2 has 8 slots where others have 9" in done.stderr


def test_a_redundancy_that_divides_is_worked_out_for_the_user(place):
    """vllm 30614."""
    assert place(skewed(1, 1, 256), 48).summary.layout.redundant_experts == 32
    with pytest.raises(InputError, match="use 32 or 80"):
        place(skewed(1, 1, 256), 48, redundantExperts=16)


def test_nodes_that_do_not_divide_get_a_stated_fallback(place):
    """sglang 8253: a bare assertion on devices per node."""
    assert "10 devices do not divide among 4 nodes" in place(skewed(), 10, topology={"nodes": 4}).warnings[0]
    uneven = place(skewed(experts=24), 6, topology={"nodes": 3}, solver={"routingGroups": 8})
    assert "routingGroups is ignored" in uneven.warnings[0]
    assert place(skewed(), 10, topology={"nodes": 4}, solver={"algorithm": "C2LBDynamic"}).summary.revision


def test_redundant_slots_hold_only_experts_that_exist(place):
    """vllm-ascend 4793: the last card named ids past the end."""
    (layer,) = table(place(skewed(1, 1, 256), 16, redundantExperts=16, engine="VLLMAscend"))
    assert set(np.ravel(layer)) == set(range(256))
    assert all(len(set(device)) == 17 for device in layer)


def test_the_assumed_split_is_stated_beside_the_estimate_by_locality(place, trimtab, tmp_path):
    """sglang 13423: with two replicas on one node and one on the other, the lone one serves half of the senders."""
    result = place(skewed(), 8, engine="SGLang", redundantExperts=8, topology={"nodes": 2})
    assert "replicas share tokens evenly" in describe(result.summary)
    assert result.summary.imbalance.nearest_replica >= 1
    lopsided = save_json(tmp_path / "map.json", {"physical_to_logical_map": [[0, 0, 0, 1]]})
    np.save(tmp_path / "load.npy", [[300, 100]])
    rating = json.loads(
        trimtab("score", lopsided, tmp_path / "load.npy", "--devices", 4, "--nodes", 2, "--json").stdout
    )
    assert (rating["dispatch"], rating["imbalance"], rating["byDispatch"]["Nearest"]) == ("Even", 1, 1.5)


def test_replicas_are_added_up_and_a_biased_choice_among_them_is_flagged(place, tmp_path):
    """vllm 40810: one replica got 95 tokens and the other 5."""
    (dump := tmp_path / "dump").mkdir()
    config = {"num_moe_layers": 1, "num_of_experts": 3, "num_of_selected_experts": [1], "eplb_expert_map_file": "/t"}
    save_json(dump / "model_gen_config.json", config)
    (dump / "decode_0.csv").write_text("95,50\n")
    (dump / "decode_1.csv").write_text("5,50\n")
    (live := tmp_path / "live").mkdir()
    save_table(live / "table.json", [[[0, 1], [0, 2]]])
    result = place(dump, 2, hotness={"recordedUnder": {"configMap": {"name": "live"}}}, config_maps={"live": live})
    assert (result.summary.imbalance.before, result.summary.imbalance.observed) == (1, 1.45)
    assert "unequal shares" in result.warnings[0]


def test_losing_a_device_leaves_every_expert_served_with_few_moves(place):
    """sglang 33111: shrinking dropped the only replica of many experts."""
    counts = skewed(layers=1, experts=8)
    first = place(counts, redundantExperts=4)
    lost = {"topology": {"excludedDevices": [3]}, "rebalance": {"maxMovedPercent": 0}}
    second = place(counts, previous=first, redundantExperts=4, **lost)
    (old,), (new,) = table(first), table(second)
    assert np.shape(new) == (3, 3)
    assert set(np.ravel(new)) == set(range(8))
    assert second.summary.moves == 8 - len(set(np.ravel(old[:3])))


def test_losing_more_slots_than_are_spare_is_refused(place):
    """vllm 43202: scaling down gave a negative redundancy. Slots cost memory, so a device is not given more unasked."""
    counts = skewed(layers=1, experts=8)
    first = place(counts, redundantExperts=4)
    with pytest.raises(InputError, match=r"6 slots for 8 experts.*redundantExperts to 8"):
        place(counts, previous=first, topology={"excludedDevices": [2, 3]}, redundantExperts=4)
    agreed = place(counts, previous=first, topology={"excludedDevices": [2, 3]}, redundantExperts=8)
    assert np.shape(table(agreed)) == (1, 2, 4)
    left_open = place(counts, previous=first, topology={"excludedDevices": [2, 3]})
    assert "now needs 4 slots instead of 3" in left_open.warnings[0]


def test_a_chosen_rank_can_be_retired_while_the_others_keep_their_experts(place):
    """vllm 42515, sglang 35376: only the last rank could go."""
    counts = skewed(experts=28)
    first = place(counts, 8, redundantExperts=4)
    retired = {"topology": {"excludedDevices": [3]}, "rebalance": {"maxMovedPercent": 0}}
    second = place(counts, 8, first, redundantExperts=4, **retired)
    survivors = np.delete(table(first), 3, axis=1)
    assert np.shape(table(second)) == (2, 7, 4)
    assert second.summary.moves == moves(survivors, table(second)) <= 2 * 4


def test_warm_up_can_be_skipped_and_a_handful_of_tokens_gives_no_table(place):
    """vllm 56716: warm-up batches pollute the statistics."""
    counts = skewed(windows=4)
    counts[0, :, :2] += 20_000
    assert table(place(counts, hotness={"skipWindows": 1})) == table(place(counts[1:])) != table(place(counts))
    with pytest.raises(InputError, match="tokens"):
        place(np.eye(2, 16, dtype=int))


def test_each_phase_gets_its_own_table_and_prefill_can_keep_groups_on_a_node(place, reference_data):
    """vllm 51988: the phases want different policies."""
    folder = reference_data / "hotness" / "sglang-json"
    counts = {file.name.split("_")[0]: dumps.read(file).counts[:, :4] for file in folder.iterdir()}
    decode = place(counts["decode"], 32, redundantExperts=32)
    prefill = place(counts["prefill"], 32, phase="Prefill", redundantExperts=32, solver={"routingGroups": 8})
    assert decode.summary.revision != prefill.summary.revision
    for layer in np.array(table(prefill)).reshape(4, 4, -1):
        assert sum(len(set(node // 32)) for node in layer) == 8


def test_users_are_told_where_they_are_and_what_can_be_reached(place):
    """sglang 6739: little gain, and no way to tell what was achievable."""
    imbalance = place([700, 40, 30, 20, 10, 0, 0, 0]).summary.imbalance
    assert (imbalance.before, imbalance.after, imbalance.lower_bound) == (3.7, 3.5, 3.5)


def test_the_cells_of_a_csv_can_be_named(place, tmp_path):
    (path := tmp_path / "load.csv").write_text("0,500,300,200,900\n")
    with pytest.raises(InputError, match=r"B1:E1 \(or hotness.cells\)"):
        place(path, 2)
    assert place(path, 2, hotness={"cells": "B1:E1"}).summary.layout.experts == 4
