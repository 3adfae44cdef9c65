import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.hotness.builders import SAMPLES, by_expert, expected, shuffled_slots, table_bytes, tensor, traffic, write_pt
from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.dumps import read, read_phases
from trimtab.hotness.formats import sglang
from trimtab.hotness.windows import WindowMerger


def saved(tmp_path, array, name="counts.npy"):
    with (tmp_path / name).open("wb") as file:
        np.save(file, array)
    return tmp_path / name


@pytest.mark.parametrize("convert", [np.asfortranarray, lambda a: a.astype(">u8"), lambda a: a.astype("f4")])
def test_an_array_is_recognised_under_any_name_and_type(tmp_path, convert):
    counts = read(saved(tmp_path, convert(traffic(3)), "data")).counts
    assert counts.dtype == np.int64
    assert np.array_equal(counts, traffic(3))


def test_an_input_that_names_no_phase_serves_for_either():
    assert list(read_phases(SAMPLES / "vllm-ascend-pt")) == [Phase.DECODE]
    assert list(read_phases(SAMPLES / "vllm-ascend-pt", Phase.PREFILL)) == [Phase.PREFILL]


def test_only_sglang_has_dense_layers(tmp_path):
    counts = traffic(2)
    counts[:, 0] = 0
    (tmp_path / "load.json").write_text(json.dumps({"Logical_Count": counts.tolist()}), "utf-16")
    assert np.array_equal(read(tmp_path / "load.json").counts, counts[:, 1:])
    assert read(tmp_path / "load.json").dense_layers == 1
    assert np.array_equal(read(saved(tmp_path, counts)).counts, counts)


def test_a_folder_is_a_series_in_natural_order(tmp_path):
    windows = traffic(3)
    for number, window in zip((2, 9, 10), windows, strict=True):
        saved(tmp_path, window, f"step{number}.npy")
    saved(tmp_path, 0 * windows[0], "step3.npy")
    (tmp_path / "notes.txt").write_text("1,2,3")
    hotness = read(tmp_path, skip_windows=1)
    assert np.array_equal(hotness.counts, windows[1:])
    assert "step3.npy was left out" in hotness.warnings[0]
    saved(tmp_path, windows[0, :2], "step11.npy")
    with pytest.raises(InputError, match=r"step11\.npy has 2 layers"):
        read(tmp_path)


def test_shares_are_scaled_up_and_not_rounded_away(tmp_path):
    hotness = read(saved(tmp_path, np.array([[0.125, 0.875]])))
    assert hotness.counts.tolist() == [[[1250, 8750]]]
    assert "fractions" in hotness.warnings[0]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[5, -1]], "layer 0, expert 1 has the count -1"),
        ([[[5, 5]], [[np.nan, 5]]], "window 1, layer 0, expert 0 has the count nan"),
        ([[np.inf, 1]], "has the count inf"),
        ([[0, 0]], "every count is zero"),
        ([[1, 0, 0]], "too few tokens"),
        ([1, 2, 3], r"shape \(3,\)"),
        (np.zeros((0, 2, 2)), r"shape \(0, 2, 2\)"),
        (np.full((2, 512), 2**53), r"over 2\^60"),
        (np.ones((600, 2)), "600 layers"),
        (np.array([[{}]]), "holds object values"),
    ],
)
def test_an_array_that_is_not_traffic_is_refused(tmp_path, array, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, array))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'{"logical_count": [[1, 2], [3]]}', "all of one length"),
        (b'{"logical_count": [[1, null]]}', "has the count nan"),
        (b'{"logical_count": [[1, 2]', "not valid JSON"),
        (b'{"layer_list": []}', "not traffic"),
        (b"apiVersion: v1\nkind: ConfigMap\n", "is a manifest"),
        (b"\x1f\x8b\x08", "unpack it"),
        (pickle.dumps([[1]]), "bare pickle"),
        (b"PK\x03\x04 and no more", "cut off or damaged"),
    ],
)
def test_a_file_that_is_not_traffic_is_named(tmp_path, content, message):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(InputError, match=f"input.*{message}"):
        read(tmp_path / "input")


@pytest.mark.parametrize("name", ["load.pt", "decode_0.csv"])
def test_a_path_that_does_not_exist_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"Cannot read .*{name}: No such file"):
        read(tmp_path / name)


def test_a_tensor_may_be_a_view_of_its_storage(tmp_path):
    counts = traffic(1)[0]
    storage = bytes(4) + counts.T.astype("<i4").tobytes()
    path = write_pt(tmp_path / "load.pt", tensor((4, 16), (1, 4), offset=1, storage="Int"), storage)
    assert np.array_equal(read(path).totals(), counts)


def test_code_in_a_pickle_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for protocol in (2, 4):
        with pytest.raises(InputError, match=r"mkdir.*never run"):
            read(write_pt(tmp_path / "load.pt", pickle.dumps(MakesAFolder(), protocol)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("shape", [(4, 4, 5), (1, 4, 4, 5)])
def test_a_tensor_by_slot_needs_its_table(tmp_path, shape):
    random = np.random.default_rng(0)
    windows = random.multinomial(9000, random.dirichlet(np.ones(20), 4))[None]
    path = write_pt(tmp_path / "load.pt", tensor(shape), windows.tobytes())
    (tmp_path / "table.json").write_bytes(table_bytes(shuffled_slots()))
    assert np.array_equal(read(path, None, tmp_path / "table.json").counts, by_expert(windows, shuffled_slots()))
    with pytest.raises(InputError, match="--recorded-under"):
        read(path)


def test_per_pass_records_need_every_rank(sample):
    root = sample("sglang-per-pass-pt")
    next(root.glob("*_1.pt")).unlink()
    with pytest.raises(InputError, match="rank 1 is missing"):
        read(root)


def test_many_passes_are_merged(monkeypatch):
    monkeypatch.setattr(sglang, "MAX_CELLS", 1)
    hotness = read(SAMPLES / "sglang-per-pass-pt")
    assert hotness.windows == 2
    assert hotness.totals().tolist() == expected("sglang-per-pass-pt")["decode"]


@given(st.lists(st.integers(0, 40), max_size=8), st.integers(1, 9))
def test_merging_is_the_same_however_the_windows_arrive(batches, capacity):
    windows, merger = traffic(sum(batches), layers=1, slots=2), WindowMerger(1, 2, 2 * capacity)
    for batch in np.split(windows, np.cumsum(batches, dtype=int)):
        merger.add(batch)
    sums = [windows[start : start + merger.span].sum(axis=0).tolist() for start in range(0, len(windows), merger.span)]
    assert merger.windows().tolist() == sums
    assert len(sums) <= max(2, capacity)


def test_a_csv_that_went_through_pandas_twice_keeps_its_counts(tmp_path):
    (path := tmp_path / "load.csv").write_text("Unnamed: 0,0,1\n0,500,700\n1,600,800\n")
    assert read(path).totals().tolist() == [[500, 700], [600, 800]]


def test_a_file_name_stays_text_in_errors_and_warnings(tmp_path):
    path, shown = tmp_path / "专家 \x1b]0;\x07\udcbc.csv", r"专家 \x1b]0;\x07\udcbc.csv"
    path.write_text("5,7\n6,8\n")
    assert shown in read(path).warnings[0]
    path.write_text("0,0\n0,0\n")
    with pytest.raises(InputError, match="every count is zero") as refusal:
        read(path)
    assert shown in str(refusal.value)
