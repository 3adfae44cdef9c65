import json
import shutil

import numpy as np
import pytest

from tests.hotness.builders import (
    LAYERS,
    SAMPLES,
    Mindie,
    append,
    by_expert,
    csv,
    expected,
    shuffled_slots,
    table_bytes,
    traffic,
)
from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.dumps import read, read_phases
from trimtab.hotness.formats.mindie import counter_file
from trimtab.hotness.formats.mindie import dump as mindie


def remove(root, pattern):
    for path in list(root.rglob(pattern)):
        path.unlink()
    return root


def test_windows_are_the_growth_between_snapshots(tmp_path):
    windows = traffic(9)
    Mindie(tmp_path).serve(windows)
    hotness = read(tmp_path)
    loads = windows.reshape(9, LAYERS, 4, 4).sum(axis=3)
    assert np.array_equal(hotness.counts, windows)
    assert hotness.observed_imbalance == pytest.approx(loads.max(axis=2).sum() / loads.mean(axis=2).sum())
    assert (hotness.phase, hotness.top_k, hotness.warnings) == (Phase.DECODE, 2, ())


@pytest.mark.parametrize("compiled_from", [0, 1 << 40])
def test_a_large_dump_is_streamed_and_merged(tmp_path, monkeypatch, compiled_from):
    monkeypatch.setattr(counter_file, "CHUNK_BYTES", 700)
    monkeypatch.setattr(mindie, "BATCH_CELLS", 7 * 64)
    monkeypatch.setattr(mindie, "MAX_CELLS", 16 * 64)
    monkeypatch.setattr(mindie, "COMPILED_FROM_BYTES", compiled_from)
    windows = traffic(104)
    Mindie(tmp_path).serve(windows)
    path = tmp_path / "decode" / "decode_1.csv"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:200], b"\r\n", lines[200].replace(b",", b".0,"), *lines[201:]]))
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, windows.reshape(13, 8, LAYERS, -1).sum(axis=1))
    assert "104 windows were merged into 13" in hotness.warnings[0]
    path.write_bytes(b"".join([*lines[:300], b"1,2,x,4\r\n", *lines[301:]]))
    with pytest.raises(InputError, match=r"decode_1\.csv, line 301, column 3"):
        read(tmp_path)


@pytest.mark.parametrize("surplus_rows", [0, 2, LAYERS, 3 * LAYERS + 1])
def test_runs_add_up_however_far_one_rank_got_before_the_restart(tmp_path, surplus_rows):
    first, second = traffic(8), traffic(5, seed=1)
    engine = Mindie(tmp_path).serve(first)
    ahead = (engine.counters + traffic(4).cumsum(axis=0))[:, :, 8:12].reshape(-1, 4)
    append(engine.folder / "decode_2.csv", csv(ahead[:surplus_rows]))
    Mindie(tmp_path).serve(second)
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, np.concatenate([first, second]))
    assert any("all 2 runs" in warning for warning in hotness.warnings)


def test_a_restart_is_placed_rightly_when_the_first_layer_is_cold(tmp_path):
    windows = traffic(6)
    windows[:, 0] = 0
    Mindie(tmp_path).serve(windows)
    Mindie(tmp_path).serve(windows)
    assert np.array_equal(read(tmp_path).counts, np.concatenate([windows, windows]))


def test_counters_that_keep_resetting_are_dynamic_balancing(tmp_path):
    for _ in range(40):
        Mindie(tmp_path).serve(traffic(3))
    with pytest.raises(InputError, match="dynamic balancing"):
        read(tmp_path)


def test_a_row_cut_inside_its_last_number_is_not_believed(tmp_path):
    path = Mindie(tmp_path).serve(traffic(5)).folder / "decode_3.csv"
    path.write_bytes(path.read_bytes()[:-3])
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, traffic(5)[:4])
    assert "decode_3.csv ends inside a snapshot" in hotness.warnings[0]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:101])])
def test_the_backup_stands_in_for_a_lost_or_cut_file(sample, spoil):
    root = sample("mindie-raw")
    spoil(root / "decode" / "decode_1.csv")
    hotness = read(root)
    assert hotness.totals().tolist() == expected("mindie-raw")["decode"]
    assert "decode_1_bak.csv was read" in hotness.warnings[0]


def test_idle_windows_are_folded_into_busy_ones():
    hotness = read(SAMPLES / "mindie-qwen-idle")
    assert hotness.windows == 9
    assert hotness.totals().tolist() == expected("mindie-qwen-idle")["decode"]


def test_a_warm_up_spike_can_be_skipped_and_folds_nothing_away(tmp_path):
    windows = traffic(6)
    windows[0, :, 3] = 10**7
    Mindie(tmp_path).serve(windows)
    assert read(tmp_path).windows == 6
    assert np.array_equal(read(tmp_path, skip_windows=1).counts, windows[1:])
    with pytest.raises(InputError, match="skip fewer"):
        read(tmp_path, skip_windows=6)


def test_top_k_samples_are_by_rank_sample_and_layer():
    rows = np.loadtxt(SAMPLES / "mindie-raw" / "decode" / "decode_topk_2.csv", int, delimiter=",")
    assert np.array_equal(read(SAMPLES / "mindie-raw").samples[2], rows.reshape(12, LAYERS, 2))


def test_samples_that_do_not_line_up_are_dropped(sample):
    path = sample("mindie-raw") / "decode" / "decode_topk_2.csv"
    path.write_bytes(path.read_bytes().partition(b"\n")[2])
    hotness = read(path.parent)
    assert hotness.samples is None
    assert "samples of rank 2" in hotness.warnings[0]


def test_instances_on_several_nodes_are_told_apart(tmp_path):
    for seed, instance in enumerate(["d1", "d10"]):
        for node, ranks in enumerate([(0, 1), (2, 3)]):
            Mindie(tmp_path / f"{instance}-node{node}", ranks).serve(traffic(3, seed))
    assert np.array_equal(read(tmp_path).counts[1::2], traffic(3, seed=1))
    shutil.rmtree(tmp_path / "d10-node1")
    with pytest.raises(InputError, match=r"d10-node0.*ranks 2-3 are missing"):
        read(tmp_path)


def test_a_config_map_mount_is_read_once(tmp_path):
    data = shutil.copytree(SAMPLES / "mindie-with-table" / "decode", tmp_path / "..2026_01_01")
    shutil.copy(SAMPLES / "mindie-with-table" / "expert_map_file.json", data)
    (tmp_path / "..data").symlink_to(data.name)
    for path in data.iterdir():
        (tmp_path / path.name).symlink_to(f"..data/{path.name}")
    assert read(tmp_path).totals().tolist() == expected("mindie-with-table")["decode"]


def test_replicas_add_up_and_a_lopsided_split_is_flagged(tmp_path):
    slots, windows = shuffled_slots(), np.full((2, LAYERS, 20), 100)
    windows[:, :, 0], windows[:, :, 9] = 950, 50  # the two copies of one expert
    Mindie(tmp_path / "dump", with_table=True).serve(windows)
    (tmp_path / "table.json").write_bytes(table_bytes(slots))
    hotness = read(tmp_path / "dump", recorded_under=tmp_path / "table.json")
    assert np.array_equal(hotness.counts, by_expert(windows, slots))
    assert hotness.counts[0, 0, slots[0, 0, 0]] == 1000
    assert "imbalance was 1.93, where an even split predicts 1.29" in hotness.warnings[0]


def test_the_path_in_the_config_is_never_opened(sample, tmp_path):
    root = sample("mindie-with-table")
    elsewhere = (root / "expert_map_file.json").rename(tmp_path / "expert_map_file.json")
    config = root / "decode" / "model_gen_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"eplb_expert_map_file": str(elsewhere)}))
    with pytest.raises(InputError, match=r"recorded under the table .*--recorded-under"):
        read(root)
    assert read(root, recorded_under=elsewhere).totals().tolist() == expected("mindie-with-table")["decode"]


def test_a_table_that_cannot_have_been_live_is_refused_or_ignored():
    table = SAMPLES / "mindie-mixed-table" / "expert_map_file.json"
    with pytest.raises(InputError, match="rank 0 has 5 slots and the table 6"):
        read(SAMPLES / "mindie-with-table", recorded_under=table)
    assert "recorded with no table" in read(SAMPLES / "mindie-raw", recorded_under=table).warnings[0]


@pytest.mark.parametrize(
    ("name", "lost", "message"),
    [
        ("mindie-raw", "*_1[._]*", "rank 1 is missing"),
        ("mindie-raw", "*_0[._]*", "rank 0 is missing"),
        ("mindie-raw", "*_[23][._]*", "ranks 2-3 are missing"),
        ("mindie-mixed-no-table", "*_3[._]*", "rank 3 is missing"),
        ("mindie-with-table", "*_3[._]*", "rank 3 is missing"),
        ("mindie-external-shared", "*_[1-5][._]*", "missing"),
        ("summed-csv", "decode_1.csv", "rank 1 is missing"),
        ("mindie-raw", "*.json", "no model_gen_config.json"),
        ("mindie-two-instances", "d1/*.json", "d1 holds MindIE's running counters, but no model_gen_config.json"),
        ("mindie-raw", "*.csv", "no counter files"),
        ("mindie-with-table", "expert_map_file.json", "--recorded-under"),
    ],
)
def test_lost_files_give_one_message(trimtab, sample, name, lost, message):
    result = trimtab("hotness", "show", remove(sample(name), lost))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("name", ["mindie-qwen-idle", "mindie-torn"])
def test_bare_counters_are_not_taken_for_summed_csv(sample, name):
    root = remove(remove(remove(sample(name), "*.json"), "*_bak.csv"), "*topk*")
    for path in (root, root / "decode" / "decode_0.csv"):
        with pytest.raises(InputError, match=r"no model_gen_config\.json"):
            read(path)


def test_an_all_zero_dump_is_refused(tmp_path):
    Mindie(tmp_path).serve(0 * traffic(3))
    with pytest.raises(InputError, match="every count is zero"):
        read(tmp_path)


def test_a_phase_is_chosen_and_a_fault_in_the_other_does_not_matter(sample):
    root = remove(sample("mindie-raw"), "prefill_1*")
    assert list(read_phases(root, Phase.DECODE)) == [read(root).phase] == [Phase.DECODE]
    with pytest.raises(InputError, match="no prefill traffic, only decode"):
        read(SAMPLES / "mindie-torn", Phase.PREFILL)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace(",", ";").replace("\n", "\n\n").encode(),
        lambda text: text.replace(",", ".0\t").encode(),
        lambda text: f"专家热度\n\n槽0,槽1,槽2,槽3\n{text}".encode("gbk"),
    ],
)
def test_counters_saved_by_a_spreadsheet_read_the_same(sample, save):
    root = remove(sample("mindie-raw"), "*_bak.csv")
    for path in list(root.glob("decode/decode_?.csv")):
        path.write_bytes(save(path.read_text()))
        path.rename(path.with_name(path.name.upper()))
    assert read(root).totals().tolist() == expected("mindie-raw")["decode"]
