import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engines.support import Placer, rows, save_table, skewed, table
from trimtab.api.placement.spec import TABLE_KEY
from trimtab.api.placement.summary import PlacementSummary, revision_of
from trimtab.common.errors import InputError, TrimtabError
from trimtab.hotness import dumps, packed
from trimtab.placement.problem import Solution
from trimtab.tasks.placement import decision, resource

DUMPS = Path(__file__).parents[1] / "data" / "dumps"


@pytest.fixture
def place(tmp_path):
    return Placer(tmp_path)


def test_the_result_is_a_named_table_a_page_and_the_traffic(place):
    counts = skewed()
    result = place(counts, redundantExperts=4)
    assert result.summary.revision == revision_of(result.files[TABLE_KEY])
    assert np.shape(table(result)) == (2, 4, 5)
    assert result.summary.revision.encode() in result.files["report.html"]
    assert packed.unpack(result.files["hotness.bin"], "kept")[0].counts.tolist() == counts.tolist()
    assert PlacementSummary.model_validate(result.summary.dump()) == result.summary
    assert place(counts, redundantExperts=4) == result


@given(
    st.sampled_from([4, 8, 12]),
    st.integers(2, 9),
    st.integers(0, 1),
    st.sampled_from([{}, {"mode": "Mixed"}, {"mode": "External", "devices": 2}]),
    st.sampled_from(["Level1", "C2LB"]),
    st.integers(0, 99),
)
def test_any_valid_request_gives_a_complete_table_above_the_bound(
    tmp_path_factory, experts, devices, extra, shared, algorithm, seed
):
    redundant, leading = -experts % devices + extra * devices, shared.get("devices", 0)
    spec = {"redundantExperts": redundant, "sharedExpert": shared, "draftLayers": seed % 2}
    spec |= {"solver": {"algorithm": algorithm}, "topology": {"nodes": 1 + seed % 3}}
    result = Placer(tmp_path_factory.getbasetemp())(skewed(2, 1, experts, seed), leading + devices, **spec)
    for layer in table(result):
        assert set(np.ravel(layer[leading:])) == set(range(experts + (shared.get("mode") == "Mixed")))
        assert all(len(set(ids)) == len(ids) for ids in layer)
    assert 1 <= result.summary.imbalance.lower_bound <= result.summary.imbalance.after


def test_long_traffic_is_kept_small_without_losing_a_token(place, tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "HOTNESS_BYTES", 1500)
    counts = skewed(windows=64)
    (kept := tmp_path / "kept.bin").write_bytes(place(counts).files["hotness.bin"])
    assert kept.stat().st_size <= 1500
    assert dumps.read(kept).windows > 4
    assert dumps.read(kept).totals().tolist() == counts.sum(axis=0).tolist()


def test_sglang_gets_its_dense_rows_back_and_mindie_does_not(place):
    flat = json.loads(place(DUMPS / "sglang-json", engine="SGLang", redundantExperts=4).files[TABLE_KEY])
    assert list(flat) == ["physical_to_logical_map"]
    assert np.shape(flat["physical_to_logical_map"]) == (5, 20)
    assert flat["physical_to_logical_map"][0] == [*range(16), *range(4)]
    assert len(table(place(DUMPS / "sglang-json"))) == 4


def test_dense_layers_that_the_hotness_does_not_show_are_asked_for(place):
    assert "spec.denseLayers" in place(skewed(), engine="SGLang").warnings[0]
    told = place(skewed(), engine="SGLang", denseLayers=3)
    assert len(json.loads(told.files[TABLE_KEY])["physical_to_logical_map"]) == 5
    assert not told.warnings


@pytest.mark.parametrize(("engine", "dense_rows"), [("MindIE", 0), ("SGLang", 2)])
def test_dense_rows_that_an_array_already_has_are_not_taken_for_moe_layers(place, engine, dense_rows):
    counts = skewed(layers=3)
    with_rows = place(np.pad(counts, ((0, 0), (2, 0), (0, 0))), engine=engine, denseLayers=2)
    assert with_rows.files[TABLE_KEY] == place(counts, engine=engine, denseLayers=2).files[TABLE_KEY]
    assert (with_rows.summary.layout.layers, with_rows.summary.layout.dense_layers) == (3, dense_rows)


def test_leading_rows_with_no_load_prompt_the_question_of_dense_layers(place):
    assert "set spec.denseLayers to 2" in place(skewed(layers=3) * [[0], [0], [1]]).warnings[0]


def test_an_idle_moe_layer_in_sglangs_dump_can_be_told_from_a_dense_one(place):
    assert len(table(place(DUMPS / "sglang-json", denseLayers=0))) == 5
    with pytest.raises(InputError, match="denseLayers is 2, but the hotness has load from row 1 on"):
        place(DUMPS / "sglang-json", engine="SGLang", denseLayers=2)


def test_a_deepseek_dump_from_mindie_gives_sglang_its_61_rows(place):
    result = place(skewed(1, 59, 256), 256, engine="SGLang")
    assert len(json.loads(result.files[TABLE_KEY])["physical_to_logical_map"]) == 61
    assert "draft layer" in result.warnings[0]


def test_with_sglangs_backend_unknown_nearest_dispatch_is_helped_at_little_cost_to_an_even_split(place):
    spec = {"engine": "SGLang", "redundantExperts": 16, "topology": {"nodes": 4}}
    counts = skewed(layers=4, experts=32)
    suited, even = (
        place(counts, 16, solver={"split": split}, **spec).summary.imbalance for split in ("Engine", "Even")
    )
    assert suited.after < even.after + 0.01
    assert suited.nearest_replica < even.nearest_replica - 0.05


def test_a_mixed_shared_expert_has_the_next_id_and_one_more_slot_a_device(place):
    result = place(skewed(), redundantExperts=4, draftLayers=1, sharedExpert={"mode": "Mixed", "topK": 2})
    layers = np.array(table(result))
    assert layers.shape == (3, 4, 6)
    assert all(set(layer.ravel()) == set(range(17)) for layer in layers)
    assert ((layers == 16).sum(axis=(1, 2)) >= 2).all()  # it has a third of the load, in the draft layer too
    assert result.warnings == (
        "MindIE runs a mixed shared expert only for models with 256 routed experts, and this one has 16.",
    )


def test_external_shared_devices_lead_and_hold_only_id_0(place):
    layers = table(place(skewed(), 6, redundantExperts=4, sharedExpert={"mode": "External", "devices": 2}))
    assert all(layer[:2] == [[0], [0]] and np.shape(layer[2:]) == (4, 5) for layer in layers)


@pytest.mark.parametrize("first_layer", [[900, 10, 10, 10], [0, 0, 0, 0]])
@pytest.mark.parametrize("shared", [0, 2])
def test_with_one_slot_a_device_mindie_still_counts_the_shared_devices_right(place, shared, first_layer):
    mode = {"mode": "External", "devices": shared} if shared else {}
    first, second = table(place([first_layer, [900, 10, 10, 10]], 8 + shared, sharedExpert=mode))
    assert first.count([0]) - 1 == shared
    assert second[shared:].count([0]) > 1


@pytest.mark.parametrize(("asked", "slots"), [(8, 6), (5, 7), (None, 6)])
def test_redundancy_is_counted_with_excluded_devices_unless_it_only_divides_without_them(place, asked, slots):
    result = place(skewed(), redundantExperts=asked, topology={"excludedDevices": [1]})
    assert np.shape(table(result)) == (2, 3, slots)
    assert result.summary.layout.redundant_experts == 3 * slots - 16


def test_a_slow_device_gets_less_work(place):
    counts = skewed(1, 1)
    result = place(counts, topology={"deviceSpeeds": [{"device": 2, "speedPercent": 50}]})
    loads = counts[0, 0][table(result)[0]].sum(axis=1)
    assert loads[2] < 0.7 * loads.mean()


def test_before_is_the_table_that_the_dump_was_recorded_under(place, tmp_path):
    live = (DUMPS / "mindie-with-table" / "expert_map_file.json").read_bytes()
    (revision := tmp_path / "revision").mkdir()
    save_table(revision / TABLE_KEY, rows(live))
    under = {"recordedUnder": {"revision": "r0123456789"}}
    result = place(DUMPS / "mindie-with-table", hotness=under, config_maps={"chat-experts-r0123456789": revision})
    assert result.summary.baseline == "Recorded"
    assert result.summary.imbalance.before == pytest.approx(result.summary.imbalance.observed, rel=0.1)
    with pytest.raises(InputError, match="no ConfigMap chat-experts-r0123456789"):
        place(DUMPS / "mindie-with-table", hotness=under)


def test_a_table_found_beside_the_dump_is_the_baseline_too(place):
    assert place(DUMPS / "mindie-with-table").summary.baseline == "Recorded"


def test_thin_traffic_is_warned_of_once(place):
    (warning,) = place(np.full((5, 1, 16), 1)).warnings
    assert "only 5 tokens" in warning


def test_an_idle_layer_keeps_the_layout_that_it_was_recorded_under(place, tmp_path):
    backwards = np.arange(16)[::-1].reshape(4, 4).tolist()
    (live := tmp_path / "live").mkdir()
    save_table(live / "table.json", [backwards] * 2)
    under = {"recordedUnder": {"configMap": {"name": "live"}}}
    assert table(place(skewed() * [[1], [0]], hotness=under, config_maps={"live": live}))[1] == backwards


def test_the_forecast_needs_four_windows(place):
    assert place(skewed(windows=3)).summary.imbalance.held_out is None
    steady = place(skewed(windows=4), redundantExperts=4).summary.imbalance
    assert steady.after <= steady.held_out < steady.after + 0.06


def test_the_forecast_sees_through_a_table_fitted_to_noise(place):
    noise = np.random.default_rng(0).lognormal(6, 0.7, (44, 12, 32)).astype(int)
    result = place(noise[:4], 8)
    later = noise[4:, np.arange(12)[:, None, None], np.array(table(result))].sum(axis=3)
    truth = later.max(axis=2).sum() / later.mean(axis=2).sum()
    assert result.summary.imbalance.after < truth - 0.2
    assert result.summary.imbalance.held_out == pytest.approx(truth, abs=0.15)


def test_a_table_too_big_for_a_config_map_is_refused_before_solving(place, monkeypatch):
    monkeypatch.setattr(decision, "solve", None)
    with pytest.raises(InputError, match=r"at least 1,1\d\d,\d{3} bytes.*trimtab place"):
        place(skewed(1, 94, 256), 320)


def test_a_faulty_solver_cannot_publish(place, monkeypatch):
    monkeypatch.setattr(decision, "solve", lambda *_: Solution(np.tile(np.arange(4), (2, 4, 1))))
    with pytest.raises(TrimtabError, match=r"invalid table.*lacks experts 4"):
        place(skewed())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"redundantExperts": 6}, "spec.redundantExperts is 6.*use 4 or 8"),
        ({"redundantExperts": 52}, "use 48 or fewer"),
        ({"topology": {"excludedDevices": [4]}}, "excludedDevices names device 4.*0 to 3"),
        ({"topology": {"excludedDevices": [0, 1, 2, 3]}}, "excludedDevices leaves no device"),
        ({"topology": {"deviceSpeeds": [{"device": 9, "speedPercent": 50}]}}, "deviceSpeeds names device 9"),
        ({"topology": {"deviceSpeeds": [{"device": 0, "speedPercent": 50}] * 2}}, "device 0 twice"),
        ({"sharedExpert": {"mode": "External", "devices": 4}}, "sharedExpert.devices leaves no device"),
        ({"sharedExpert": {"mode": "Mixed"}, "engine": "SGLang"}, "use Internal"),
        ({"solver": {"routingGroups": 3}}, "does not divide the 16 experts"),
    ],
)
def test_a_spec_that_cannot_be_met_names_the_field_and_the_fix(place, spec, message):
    with pytest.raises(InputError, match=message):
        place(skewed(), **spec)


def test_a_user_who_gave_no_redundancy_is_told_when_that_is_what_limits_the_table(place):
    counts = np.full((2, 1, 16), 1000)
    counts[..., 0] = 100_000
    assert "Set spec.redundantExperts" in place(counts).warnings[0]
    assert place(counts, redundantExperts=0).warnings == ()


def test_one_window_is_warned_of(place):
    assert "One window" in place(skewed(windows=1), redundantExperts=4).warnings[0]


def test_deepseeks_method_is_the_baseline_in_the_headline(place):
    summary = place(skewed(), redundantExperts=4).summary
    assert summary.imbalance.after < summary.imbalance.eplb < summary.imbalance.before
    assert f"{summary.imbalance.eplb:.3f} with DeepSeek's EPLB" in summary.headline()


def test_the_bound_obeys_mindies_rule_on_expert_0_and_names_it(place):
    result = place(np.array([[[3800, 3400, 3000, 7100, 3700, 2500, 17900, 11600]]]), 64)
    assert result.summary.imbalance.lower_bound == result.summary.imbalance.after == round(3800 * 64 / 53000, 4)
    assert "replica of expert 0" in result.warnings[-1]


def test_the_tensor_parallel_size_counts_only_where_the_engines_rule_has_it(place):
    def made(version, size):
        spec = {"engine": "VLLMAscend", "engineVersion": version, "topology": {"tensorParallel": size}}
        return place(skewed(), 8, redundantExperts=8, **spec)

    assert made("0.23.0", 4).summary.imbalance != made("0.23.0", 1).summary.imbalance
    assert made("0.18.0", 4).summary == made("0.18.0", 1).summary
    assert "tensorParallel is ignored" in made("0.18.0", 4).warnings[0]


def test_rebalance_is_named_when_live_sets_it_aside(place):
    result = place(skewed(), redundantExperts=4, rollout={"strategy": "Live"}, rebalance={"minGainPercent": 9})
    assert "goes by spec.rollout.live: spec.rebalance.minGainPercent" in result.warnings[-1]
