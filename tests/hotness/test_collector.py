import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from tests.hotness.builders import (
    LAYERS,
    SAMPLES,
    Mindie,
    answer,
    append,
    by_expert,
    expected,
    merged,
    shuffled_slots,
    table_bytes,
    traffic,
)
from trimtab.api.placement.spec import Phase
from trimtab.api.placement.summary import revision_of
from trimtab.common.errors import InputError
from trimtab.hotness.collector import fleet, payload
from trimtab.hotness.collector.mindie.follower import RankFollower
from trimtab.hotness.collector.mindie.history import LEVELS, SNAPSHOTS_PER_LEVEL, Snapshot, SnapshotHistory
from trimtab.hotness.dumps import read
from trimtab.hotness.formats.mindie.tail import Tail


def two_pods(root, **options):
    return [Mindie(root / name, ranks, **options) for name, ranks in (("a", (0, 1)), ("b", (2, 3)))]


@pytest.mark.parametrize("folder", sorted(set(SAMPLES.glob("mindie-*")) - {SAMPLES / "mindie-two-instances"}), ids=str)
def test_a_collector_counts_what_the_reader_counts(collector, folder):
    result = merged(collector(folder, folder / "expert_map_file.json", trim_bytes=None))
    assert result.hotness.totals().tolist() == expected(folder.name)["decode"]
    assert result.instances["d0"].observed_imbalance == pytest.approx(read(folder).observed_imbalance)


def test_no_row_is_lost_to_a_writer_that_races_the_trimming(tmp_path):
    path, lines = tmp_path / "decode_0.csv", [b"%d\r\n" % number for number in range(4000)]
    append(path, lines[0])
    tail, seen, trims = Tail(path), [], 0
    writer = threading.Thread(target=lambda: [append(path, line) for line in lines[1:]])
    writer.start()
    while writer.is_alive():
        trims += tail.trim()
        seen += [new.text for new in tail.read()]
    seen += [new.text for new in tail.read()]
    tail.close()
    assert b"".join(seen) == b"".join(lines)
    assert trims > 1


def test_an_append_that_began_before_the_trim_is_still_read(tmp_path):
    path = tmp_path / "decode_0.csv"
    append(path, b"1\n")
    tail = Tail(path)
    with path.open("ab") as slow_writer:
        assert tail.trim()
        assert [new.text for new in tail.read()] == [b"1\n"]
        slow_writer.write(b"2\n")
    append(path, b"3\n4")
    assert [(new.first, new.text) for new in tail.read()] == [(1, b"2\n"), (2, b"3\n")]
    tail.close()


def test_a_trim_cannot_put_a_file_into_the_folder_of_a_restarted_engine(collector, tmp_path, monkeypatch):
    folder, replace = Mindie(tmp_path).serve(traffic(3)).folder, Path.replace

    def restart_first(blank, target):
        shutil.rmtree(folder)
        folder.mkdir()
        return replace(blank, target)

    monkeypatch.setattr(Path, "replace", restart_first)
    pod = collector(tmp_path, trim_bytes=1)
    pod.poll()
    assert (list(folder.iterdir()), pod.health.problems) == ([], [])


def test_every_file_stays_small_and_keeps_its_mode(collector, tmp_path):
    engine, pod, windows = Mindie(tmp_path), collector(tmp_path, trim_bytes=500), traffic(60)
    for window in windows:
        engine.serve(window[None])
        for name in ("decode_0_bak.csv", "decode_topk_0.csv", "decode_topk_0_bak.csv"):
            append(engine.folder / name, b"1,2\r\n" * 20)
        pod.poll()
        assert max(path.stat().st_size for path in engine.folder.iterdir()) < 700
    assert {path.stat().st_mode & 0o777 for path in engine.folder.glob("*.csv")} == {0o600}
    assert len(list(engine.folder.glob(".*"))) == 4
    assert np.array_equal(merged(pod).hotness.counts, windows)
    with pytest.raises(InputError, match="has been trimmed"):
        read(tmp_path)


def test_nonsense_is_reported_and_stops_neither_trimming_nor_counting(collector, tmp_path):
    engine, pod, windows = Mindie(tmp_path), collector(tmp_path, trim_bytes=300), traffic(9)
    engine.serve(windows[:4])
    pod.poll()
    engine.serve(windows[4:8])
    path = engine.folder / "decode_1.csv"
    path.write_bytes(path.read_bytes().replace(b",", b"?", 1))
    pod.poll()
    assert "decode_1.csv, line" in pod.health.problems[0]
    assert path.stat().st_size == 0
    engine.serve(windows[8:])
    assert np.array_equal(merged(pod).hotness.totals(), windows.sum(axis=0))


def test_pods_stay_aligned_when_one_collector_restarts(collector, tmp_path):
    engines, windows = two_pods(tmp_path), traffic(40)
    pods = [collector(tmp_path / "a", trim_bytes=900), collector(tmp_path / "b", trim_bytes=500)]
    for number, window in enumerate(windows):
        for engine, pod in zip(engines, pods, strict=True):
            engine.serve(window[None])
            pod.poll()
        if number == 30:
            pods[1] = collector(tmp_path / "b", trim_bytes=500)
    engines[0].serve(traffic(2))  # this pod is asked a moment later
    counts = merged(*pods).hotness.counts
    assert 9 < len(counts) < 30
    assert np.array_equal(counts, windows[-len(counts) :])


@pytest.mark.parametrize("wipes", [True, False])
def test_a_restarted_engine_starts_afresh_with_its_new_table(collector, tmp_path, wipes):
    table, dump = tmp_path / "table.json", tmp_path / "dump"
    pod = collector(dump, table, trim_bytes=300)
    assert "no counters" in merged(pod).warnings[0]
    for seed in (1, 2):
        slots, windows = shuffled_slots(seed), traffic(6, seed, slots=20)
        table.write_bytes(table_bytes(slots))
        if wipes:
            shutil.rmtree(dump, ignore_errors=True)
        Mindie(dump, with_table=True).serve(windows)
        pod.poll()
        table.write_bytes(table_bytes(shuffled_slots(9)))  # published, but the engine has not loaded it
        result = merged(pod)
        assert result.instances["d0"].revision == revision_of(table_bytes(slots))
        assert np.array_equal(result.hotness.counts, by_expert(windows, slots))


def test_a_mounted_table_that_the_engine_did_not_load_is_ignored(collector, tmp_path):
    (tmp_path / "table.json").write_bytes(table_bytes(shuffled_slots()[:, :, :4]))
    Mindie(tmp_path).serve(traffic(3))
    result = merged(collector(tmp_path, tmp_path / "table.json"))
    assert result.instances["d0"].revision is None
    assert np.array_equal(result.hotness.counts, traffic(3))


def test_a_pod_without_the_config_finds_the_layers_even_if_all_are_alike(collector, tmp_path):
    windows = np.repeat(traffic(3, layers=1), LAYERS, axis=1)
    for engine in two_pods(tmp_path):
        engine.serve(windows)
    assert np.array_equal(merged(collector(tmp_path / "a"), collector(tmp_path / "b")).hotness.counts, windows)
    assert "--layers" in merged(collector(tmp_path / "a"), collector(tmp_path / "b", layers=8)).warnings[0]


def test_rows_wait_untrimmed_until_they_show_the_layers(collector, tmp_path):
    engines, pods = two_pods(tmp_path), [collector(tmp_path / name, trim_bytes=1) for name in "ab"]
    for window in traffic(4):
        for engine, pod in zip(engines, pods, strict=True):
            engine.serve(window[None])
            pod.poll()
    assert np.array_equal(merged(*pods).hotness.counts, traffic(4))


def test_only_recent_windows_are_served(collector, tmp_path):
    engine, pod, now = Mindie(tmp_path), collector(tmp_path), time.time()
    for seed, age in enumerate((900, 10)):
        engine.serve(traffic(3, seed))
        for path in engine.folder.iterdir():
            os.utime(path, (now - age, now - age))
        pod.poll()
    result = merged(pod, since=now - 60)
    assert np.array_equal(result.hotness.counts, traffic(3, seed=1))
    assert result.newest.timestamp() == pytest.approx(now - 10, abs=0.01)
    assert "served no requests" in merged(pod, since=now).warnings[0]


def test_history_is_bounded_and_covers_any_window():
    history = SnapshotHistory(Snapshot(0, 0, None))
    for number in range(1, 50_001):
        history.add(Snapshot(number, number, None))
    for reach in (100, 3000, 49_000):
        marks = history.since(50_000 - reach)
        assert 64 <= len(marks) <= SNAPSHOTS_PER_LEVEL
        assert marks[0].time < 50_000 - reach <= marks[1].time
        assert marks[-1].time > 50_000 - reach / 60
    assert len({mark.number for reach in range(17) for mark in history.since(50_000 - 2**reach)}) < 65 * LEVELS


def test_unsound_instances_are_left_out_and_the_rest_merged(collector, tmp_path):
    answers = {}
    for name, seeds in {"whole": (1, 1), "other": (2, 2), "split": (1, 2), "half": (1,), "stale": (1, 1)}.items():
        answers[name] = []
        for engine, seed in zip(two_pods(tmp_path / name, with_table=True), seeds, strict=False):
            engine.serve(traffic(3, slots=20))
            if name == "stale" and 0 in engine.ranks:
                os.utime(engine.folder / "decode_1.csv", (1000, 1000))
            (engine.folder / "table.json").write_bytes(table_bytes(shuffled_slots(seed)))
            answers[name].append(answer(collector(engine.folder.parent, engine.folder / "table.json")))
    answers |= {"twice": answers["whole"] * 2, "web": [b"<html>"], "cut": [answers["whole"][0][:-9]]}
    result = fleet.merge(answers, Phase.DECODE, 4)
    assert list(result.instances) == ["other", "whole"]
    assert np.array_equal(result.hotness.counts[:3], by_expert(traffic(3, slots=20), shuffled_slots(1)))
    reasons = {
        "cut": "damaged", "half": "ranks 2-3 are missing", "split": "different tables", "stale": "have restarted",
        "twice": "same rank", "web": "not trimtab-windows",
    }  # fmt: skip
    for name, reason in reasons.items():
        assert any(
            warning.startswith(f"Instance {name} was left out") and reason in warning for warning in result.warnings
        )


def test_an_instance_may_unpack_to_only_so_much(collector, tmp_path, monkeypatch):
    answers = [answer(collector(engine.serve(traffic(9)).folder)) for engine in two_pods(tmp_path)]
    monkeypatch.setattr(fleet, "MAX_INSTANCE_CELLS", 500)  # enough for either pod
    result = fleet.merge({"d0": answers}, Phase.DECODE, 4)
    assert result.hotness is None
    assert "limit" in result.warnings[0]


def test_an_answer_of_version_1_still_reads():
    result = fleet.merge({"d0": [(SAMPLES.parent / "stored/v1/collector-windows.bin").read_bytes()]}, Phase.DECODE, 4)
    assert result.hotness.totals().tolist() == expected("mindie-with-table")["decode"]


def test_merging_does_not_need_numba():
    check = (
        "import sys, trimtab.hotness.collector.fleet, trimtab.cli.placement.collect; sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_command_serves_windows_metrics_and_health_until_it_is_stopped(tmp_path):
    Mindie(tmp_path).serve(traffic(3))
    command = [sys.executable, "-m", "trimtab", "collect", tmp_path, "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"port (\d+)", process.stderr.readline())[1]
            assert "Following" in process.stderr.readline()

            def get(path):
                with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
                    return response.read()

            result = fleet.merge({"d0": [get(payload.url_path(Phase.DECODE, 600))]}, Phase.DECODE, 4)
            assert np.array_equal(result.hotness.counts, traffic(3))
            load = f'trimtab_collector_rank_tokens_total{{phase="decode",rank="1"}} {traffic(3)[:, :, 4:8].sum()}.0'
            assert load in get("/metrics").decode().splitlines()
            assert get("/healthz") == b"ok\n"
            with pytest.raises(HTTPError, match="400"):
                get("/v1/windows?seconds=soon")
        finally:
            process.terminate()
    assert process.returncode == 0


def test_an_instance_of_another_size_than_the_placement_is_still_reported(collector, tmp_path):
    (table := tmp_path / "table.json").write_bytes(table_bytes(shuffled_slots()))
    Mindie(tmp_path / "dump", with_table=True).serve(traffic(3, slots=20))
    result = fleet.merge({"d0": [answer(collector(tmp_path / "dump", table))]}, Phase.DECODE, 8)
    report = result.reports["d0"]
    assert (result.hotness, report.engine, report.has_plugin) == (None, "MindIE", False)
    assert (report.layers, report.experts, report.devices, report.slots_per_device) == (4, 16, 4, 5)
    assert report.revision == revision_of(table.read_bytes())


def test_the_devices_are_not_guessed_from_an_idle_engine_or_half_of_its_pods(collector, tmp_path):
    engine = two_pods(tmp_path)[0]
    for _ in range(2):
        report = merged(collector(tmp_path / "a")).reports["d0"]
        assert (report.layers, report.experts, report.devices) == (4, 16, None)
        engine.serve(traffic(3))


def test_a_defect_in_the_collector_is_reported_and_stops_neither_it_nor_the_trimming(collector, tmp_path, monkeypatch):
    engine, pod = Mindie(tmp_path).serve(traffic(4)), collector(tmp_path, trim_bytes=1)
    with monkeypatch.context() as patch:
        patch.setattr(RankFollower, "take", lambda *_: 1 / 0)
        pod.poll()
    assert "ZeroDivisionError" in pod.health.problems[0]
    assert (engine.folder / "decode_0.csv").stat().st_size == 0
    engine.serve(traffic(3, seed=1))
    assert np.array_equal(merged(pod).hotness.counts, traffic(3, seed=1)[1:])
