import os
import time

import numpy as np
import pytest

from tests.hotness.builders import (
    SAMPLES,
    Plugin,
    answer,
    even_imbalance,
    merged,
    shuffled_slots,
    table_bytes,
    traffic,
    write_recorder_dump,
)
from trimtab.api.placement.spec import Phase
from trimtab.api.placement.summary import revision_of
from trimtab.common.errors import InputError
from trimtab.hotness import packed
from trimtab.hotness.collector import fleet, source
from trimtab.hotness.dumps import read

TABLE = table_bytes(shuffled_slots())


def test_an_engine_is_reported_before_it_serves_and_whatever_its_size(collector, tmp_path):
    Plugin(tmp_path, "SGLang", dense_rows=3)
    result = fleet.merge({"d0": [answer(collector(tmp_path))]}, Phase.DECODE, 64)
    assert result.hotness is None
    assert result.reports["d0"] == fleet.EngineReport(
        engine="SGLang", version="1.2.3", layers=4, dense_layers=3, experts=16, devices=4, slots_per_device=5,
        has_plugin=True,
    )  # fmt: skip


def test_the_other_pods_of_an_instance_have_nothing_to_say_and_that_is_no_fault(collector, tmp_path):
    Plugin(tmp_path / "leader", "SGLang", dense_rows=3).serve(traffic(5))
    (tmp_path / "worker").mkdir()
    (tmp_path / "worker/worker.json").write_text('{"version": 1}')
    result = merged(*(collector(tmp_path / name) for name in ("worker", "leader", "absent")))
    assert (result.warnings, result.hotness.dense_layers) == ((), 3)
    assert np.array_equal(result.hotness.counts, traffic(5))
    assert "workload of its own" in merged(collector(tmp_path / "leader"), collector(tmp_path / "leader")).warnings[0]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_new_table_is_compared_with_the_one_before_on_the_same_traffic(collector, tmp_path, restarts):
    engine, pod, later = Plugin(tmp_path).serve(traffic(3)), collector(tmp_path), traffic(2, seed=1)
    pod.poll()
    changed_at = engine.load(TABLE).clock
    report = merged(pod).reports["d0"]
    assert (report.revision, report.windows_since_change, report.imbalance) == (revision_of(TABLE), 0, None)
    assert len(merged(pod).timeline[0].changes) == 1
    engine.serve(later)
    result = merged(collector(tmp_path) if restarts else pod)
    report, (timeline,) = result.reports["d0"], result.timeline
    assert (report.windows_since_change, report.changed_at.timestamp()) == (2, pytest.approx(changed_at, abs=1e-3))
    assert report.imbalance == pytest.approx(even_imbalance(later, shuffled_slots()))
    assert report.imbalance_before == pytest.approx(even_imbalance(later, engine.startup))
    assert (len(timeline.points), [change.revision for change in timeline.changes]) == (5, [revision_of(TABLE)])
    assert packed.unpack(packed.pack(result.hotness), "packed")[0].timeline == result.timeline


def test_the_engines_real_loads_count_and_the_earlier_map_keeps_its_own_excess(collector, tmp_path):
    engine, window = Plugin(tmp_path), traffic(1)
    engine.serve(window, device_loads=np.tile([3, 1, 1, 1], (4, 1)))
    engine.load(TABLE).serve(window, device_loads=np.tile([3, 2, 2, 1], (4, 1)))
    report = merged(collector(tmp_path)).reports["d0"]
    assert (report.imbalance, report.imbalance_before) == pytest.approx((1.5, 2))


def test_an_engine_in_mid_move_is_not_said_to_be_on_its_start_up_map(collector, tmp_path):
    engine, pod = Plugin(tmp_path).load(TABLE), collector(tmp_path)
    pod.poll()
    engine.say(applied=None, pending="r0123456789")
    report = merged(pod).reports["d0"]
    assert (report.revision, report.moving) == (revision_of(TABLE), True)


@pytest.mark.parametrize(
    ("facts", "problem", "refused"),
    [
        ({"refused": {"revision": "r0123456789", "reason": "It has 3 rows."}}, "It has 3 rows.", "r0123456789"),
        ({"refused": {"revision": None, "reason": "There is no file."}}, None, None),
        ({"inactive": "Unknown version.", "shape": None, "map": None, "following": False}, "Unknown version.", None),
    ],
)
def test_what_the_plugin_refuses_reaches_the_operator(collector, tmp_path, facts, problem, refused):
    Plugin(tmp_path).say(**facts)
    report = merged(collector(tmp_path)).reports["d0"]
    assert (report.has_plugin, report.problem, report.refused) == (True, problem, refused)


def test_a_restarted_engine_starts_afresh(collector, tmp_path):
    Plugin(tmp_path).load(TABLE).serve(traffic(3))
    (pod := collector(tmp_path)).poll()
    Plugin(tmp_path, run="b2").serve(traffic(2, seed=1))
    result = merged(pod)
    assert (result.reports["d0"].revision, result.timeline[0].changes) == (None, [])
    assert np.array_equal(result.hotness.counts, traffic(2, seed=1))
    assert np.array_equal(read(tmp_path).counts, traffic(2, seed=1))


def test_instances_are_merged_in_order_of_time(collector, tmp_path):
    Plugin(tmp_path / "late", started=1025).serve(traffic(2, seed=1))
    Plugin(tmp_path / "old", started=1000).serve(traffic(4))
    answers = {name: [answer(collector(tmp_path / name))] for name in ("late", "old")}
    order = np.concatenate([traffic(4), traffic(2, seed=1)])[[0, 1, 2, 4, 3, 5]]
    assert np.array_equal(fleet.merge(answers, Phase.DECODE, 4).hotness.counts, order)


def test_memory_and_answers_are_bounded(collector, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_HELD_CELLS", 8 * 64)
    monkeypatch.setattr(source, "MAX_ANSWERED_WINDOWS", 4)
    engine, pod = Plugin(tmp_path).serve(windows := traffic(12)), collector(tmp_path)
    assert np.array_equal(merged(pod).hotness.counts, windows[4::2] + windows[5::2])
    assert np.array_equal(merged(pod, since=engine.clock - 15).hotness.counts, windows[-2:])


def test_a_damaged_window_is_reported_and_passed_over(collector, tmp_path):
    Plugin(tmp_path).serve(windows := traffic(2)).serve(traffic(1, slots=9)).serve(windows)
    (tmp_path / "window-a1-00000000.npz").write_bytes(b"PK")
    result = merged(collector(tmp_path))
    assert np.array_equal(result.hotness.counts, windows[[1, 0, 1]])
    assert ["damaged" in result.warnings[0], "not of 4 layers and 16 experts" in result.warnings[1]] == [True, True]


def test_the_plugins_folder_reads_as_a_dump(tmp_path):
    engine = Plugin(tmp_path, "SGLang", dense_rows=1).serve(windows := traffic(3))
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, windows)
    assert (hotness.dense_layers, hotness.observed_imbalance) == (1, pytest.approx(even_imbalance(windows, engine.map)))
    with pytest.raises(InputError, match="give that whole folder"):
        read(tmp_path / "window-a1-00000000.npz")
    engine.say(version=2)
    with pytest.raises(InputError, match="upgrade Trimtab"):
        read(tmp_path)


def test_a_recorder_dump_is_read_once_it_is_whole_and_then_deleted(collector, tmp_path):
    passes = np.pad(traffic(6), ((0, 2), (1, 0), (0, 0)))
    path, pod = write_recorder_dump(tmp_path / "expert_distribution_recorder_17.5.pt", passes), collector(tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    pod.poll()
    assert (pod.health.problems, path.exists()) == ([], True)
    path.write_bytes(whole)
    result = merged(pod)
    assert np.array_equal(result.hotness.counts, traffic(6).sum(axis=0, keepdims=True))
    assert (result.hotness.dense_layers, result.reports["d0"].engine, path.exists()) == (1, "SGLang", False)


def test_a_recorder_dump_that_stays_cut_off_is_reported_and_deleted(collector, tmp_path):
    (path := tmp_path / "expert_distribution_recorder_17.5.pt").write_bytes(b"PK\x03\x04")
    os.utime(path, (time.time() - 100,) * 2)
    (pod := collector(tmp_path)).poll()
    assert "cut off" in pod.health.problems[0]
    pod.poll()
    assert (pod.health.problems, path.exists()) == ([], False)


def test_with_no_trim_a_recorder_dump_stays_and_counts_once(collector, tmp_path):
    path = write_recorder_dump(tmp_path / "expert_distribution_recorder_17.5.pt", traffic(2))
    (pod := collector(tmp_path, trim_bytes=None)).poll()
    assert (merged(pod).hotness.windows, path.exists()) == (1, True)


@pytest.mark.parametrize(("factor", "left"), [(4, 1), (12, 1), (100, 100)])
def test_tokens_that_every_sglang_rank_counted_are_counted_once(tmp_path, factor, left):
    passes = np.random.default_rng(0).poisson(3, (6, 4, 16))
    hotness = read(write_recorder_dump(tmp_path / "dump.pt", factor * passes))
    assert np.array_equal(hotness.counts, left * passes)
    assert any("much of its skew may be chance" in warning for warning in hotness.warnings) == (left == 1)


def test_an_answer_of_version_2_still_reads():
    result = fleet.merge(
        {"d0": [(SAMPLES.parent / "stored/live-v1/collector-windows.bin").read_bytes()]}, Phase.DECODE, 4
    )
    assert np.array_equal(result.hotness.counts, traffic(4))
    assert (result.reports["d0"].windows_since_change, len(result.timeline[0].changes)) == (2, 1)


def test_a_draft_models_counts_are_said_once_to_be_left_out(collector, tmp_path):
    engine = Plugin(tmp_path).serve(traffic(4))
    pod = collector(tmp_path)
    assert not merged(pod).warnings
    engine.say(draftStartupMap=engine.startup[:1].tolist())
    (warning,) = fleet.merge({name: [answer(pod)] for name in "ab"}, Phase.DECODE, 4).warnings
    assert "draft model" in warning


def test_a_recorder_dump_does_not_hide_an_idle_plugins_report(collector, tmp_path):
    Plugin(tmp_path, "SGLang")
    write_recorder_dump(tmp_path / "expert_distribution_recorder_1.5.pt", traffic(2))
    assert merged(collector(tmp_path)).reports["d0"].has_plugin
