"""What becomes of the live table when the traffic or the spec changes."""

import numpy as np
import pytest

from tests.engines.support import Placer, moves, skewed, table
from trimtab.api.placement.spec import TABLE_KEY

NEVER = {"minGainPercent": 100}


@pytest.fixture
def place(tmp_path):
    return Placer(tmp_path)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"engine": "SGLang", "denseLayers": 1},
        {"engine": "VLLMAscend", "draftLayers": 1},
        {"sharedExpert": {"mode": "Mixed"}},
        {"sharedExpert": {"mode": "External", "devices": 1}},
        {"topology": {"excludedDevices": [1]}},
        {"solver": {"routingGroups": 2}, "topology": {"nodes": 2}},
        {"solver": {"algorithm": "C2LBDynamic"}, "topology": {"nodes": 2}},
    ],
)
def test_below_the_least_gain_the_very_bytes_stay(place, spec):
    first = place(skewed(), **spec)
    kept = place(skewed(seed=1), previous=first, rebalance=NEVER, **spec)
    assert kept.files[TABLE_KEY] == first.files[TABLE_KEY]
    assert (kept.summary.revision, kept.summary.moved_percent) == (first.summary.revision, 0)
    assert kept.summary.kept_because in kept.summary.headline()
    assert kept.summary.imbalance.before == kept.summary.imbalance.after > first.summary.imbalance.after


def test_shifted_traffic_gets_a_new_table_whose_staying_experts_keep_their_slots(place):
    first = place(skewed(windows=8), redundantExperts=4)
    second = place(skewed(windows=8, seed=1), previous=first, redundantExperts=4)
    old, new = np.array(table(first)), np.array(table(second))
    assert second.summary.kept_because is None
    assert second.summary.moves == moves(old, new) == (old != new).sum() > 0
    assert second.summary.moved_percent == pytest.approx(100 * moves(old, new) / 40)


def test_a_shift_late_in_the_recording_is_not_mistaken_for_noise(place):
    first = place(skewed(windows=8), redundantExperts=4)
    shifted = np.concatenate([skewed(windows=24), skewed(windows=8, seed=1)])
    assert place(shifted, previous=first, redundantExperts=4).summary.kept_because is None


@pytest.mark.parametrize(("nodes", "share"), [(1, 0), (4, 1)])
def test_moves_cross_nodes_only_where_there_are_several(place, nodes, share):
    summary = place(skewed(seed=1), previous=place(skewed()), topology={"nodes": nodes}).summary
    assert summary.cross_node_moves == share * summary.moves
    assert summary.moves > 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"engine": "VLLMAscend"}, "engine changed from MindIE to VLLMAscend"),
        ({"engine": "SGLang", "denseLayers": 2}, "engine changed"),
        ({"redundantExperts": 4}, "slots a device changed from 4 to 5"),
        ({"devices": 8}, "devices changed from 4 to 8"),
        ({"devices": 2}, "devices changed from 4 to 2"),
        ({"draftLayers": 1}, "draft layers changed from 0 to 1"),
        ({"sharedExpert": {"mode": "Mixed"}}, "mode changed from Internal to Mixed"),
        ({"devices": 5, "sharedExpert": {"mode": "External", "devices": 1}}, "mode changed"),
        ({"devices": 5, "topology": {"excludedDevices": [0]}}, "Other devices are excluded"),
        ({"solver": {"routingGroups": 2}, "topology": {"nodes": 2}}, "stay on one"),
        ({"solver": {"algorithm": "C2LBDynamic"}, "topology": {"nodes": 2}}, "stay on one"),
    ],
)
def test_a_table_that_no_longer_fits_is_never_kept(place, change, reason):
    first = place(skewed())
    second = place(skewed(), previous=first, rebalance=NEVER, **change)
    assert second.summary.kept_because is None
    assert reason in second.summary.replaced_because
    assert second.summary.imbalance.before == first.summary.imbalance.after
    assert second.summary.moved_percent < 100


def test_leaving_mixed_mode_drops_the_shared_expert(place):
    second = place(skewed(), previous=place(skewed(), sharedExpert={"mode": "Mixed"}), rebalance=NEVER)
    assert np.max(table(second)) == 15


def test_a_layer_more_is_placed_while_the_others_seed_the_solve(place):
    counts = skewed(layers=3)
    first = place(counts[:, :2])
    second = place(counts, previous=first, rebalance={"maxMovedPercent": 0})
    assert table(second)[:2] == table(first)
    assert second.summary.baseline == "Default"
    assert "passes spec.rebalance.maxMovedPercent" in second.warnings[0]


def test_another_model_starts_afresh(place):
    second = place(skewed(experts=8), previous=place(skewed()), rebalance=NEVER)
    assert (second.summary.kept_because, second.summary.moved_percent) == (None, None)
    assert second.warnings == (
        "The previous table places 16 experts a layer, but the hotness has 8, so the new table starts afresh.",
    )


def test_a_device_that_slows_down_is_judged_by_time_and_not_by_tokens(place):
    first = place(skewed())
    second = place(skewed(), previous=first, topology={"deviceSpeeds": [{"device": 0, "speedPercent": 50}]})
    assert second.summary.replaced_because is None
    assert second.summary.imbalance.before > 1.5 > second.summary.imbalance.after


def test_a_device_that_comes_back_leaves_the_others_their_experts(place):
    first = place(skewed(experts=12), topology={"excludedDevices": [1]})
    second = place(skewed(experts=12), previous=first, redundantExperts=4, rebalance={"maxMovedPercent": 0})
    assert np.delete(table(second), 1, axis=1).tolist() == table(first)
    assert second.summary.moved_percent == 25


def test_with_no_moves_allowed_the_table_stays(place):
    first = place(skewed())
    second = place(skewed(seed=1), previous=first, rebalance={"maxMovedPercent": 0, "minGainPercent": 0})
    assert second.summary.revision == first.summary.revision
    assert second.summary.kept_because
