import io
import json
import os

import numpy as np
import pytest

from trimtab_engine import table
from trimtab_engine.table import ModelMap, TableError

START = np.array([[[0, 1, 2], [3, 0, 1]]] * 2, np.int32)
MODEL, DRAFT = ModelMap(START, experts=4), ModelMap(START[:1], experts=4)
ROWS = [[3, 1, 0, 2, 2, 3], [0, 1, 2, 3, 0, 1]]
KEPT = [[[0, 1, 3], [3, 2, 2]], [[0, 1, 2], [3, 0, 1]]]


def sglang(rows=ROWS):
    return json.dumps({"physical_to_logical_map": rows}).encode()


def vllm(rows=ROWS, **arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **{"phys2log": rows, "layer_ids": 3 + np.arange(len(rows)), "world_size": 2} | arrays)
    return file.getvalue()


def ascend(rows=ROWS, **keys):
    return json.dumps({"version": 1, "ep_size": 2, "target": {"physical_to_logical_map": rows}} | keys).encode()


def device_lists(rows=ROWS, cut=3):
    def devices(row):
        return [{"device_id": 1, "device_expert": row[cut:]}, {"device_id": 0, "device_expert": row[:cut]}]

    layers = [{"layer_id": number, "device_list": devices(row)} for number, row in enumerate(rows)]
    return json.dumps({"layer_list": layers}).encode()


FORMATS = [sglang, vllm, ascend, device_lists]


@pytest.mark.parametrize("encode", FORMATS)
def test_every_format_gives_the_table_with_experts_kept_in_their_slots(encode):
    assert table.fit(encode(), [MODEL]).slots[0].tolist() == KEPT


@pytest.mark.parametrize("encode", FORMATS)
def test_a_file_cut_anywhere_is_refused(encode):
    content = encode()
    for size in range(len(content)):
        with pytest.raises(TableError, match="cut short"):
            table.fit(content[:size], [MODEL])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_an_editor_saves_it_is_the_same_table(encoding):
    text = json.dumps(json.loads(sglang()), indent=2).replace("\n", "\r\n")
    assert table.fit(text.encode(encoding), [MODEL]).slots[0].tolist() == KEPT


def test_rows_follow_their_layer_ids():
    assert table.fit(vllm(ROWS[::-1], layer_ids=[4, 3]), [MODEL]).slots[0].tolist() == KEPT


def test_dense_rows_are_counted_but_not_read():
    model = ModelMap(START, experts=4, dense_rows=1)
    assert table.fit(sglang([[0] * 6, *ROWS]), [model]).slots[0].tolist() == KEPT
    with pytest.raises(TableError, match=r"2 rows; the engine has 3 \(1 dense, 2 MoE\)"):
        table.fit(sglang(), [model])


@pytest.mark.parametrize(
    "content",
    [
        vllm(draft_phys2log=ROWS[:1]),
        ascend(draft={"physical_to_logical_map": ROWS[:1]}),
        device_lists([*ROWS, ROWS[0]]),
    ],
    ids=["vllm", "ascend", "device-lists"],
)
def test_draft_rows_go_to_the_draft_model(content):
    assert [slots.tolist() for slots in table.fit(content, [MODEL, DRAFT]).slots] == [KEPT, KEPT[:1]]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (vllm(world_size=3), "for 3 devices; the engine has 2"),
        (ascend(ep_size=6), "for 6 devices"),
        (ascend(version=2), "version 2"),
        (ascend(draft={"physical_to_logical_map": ROWS}), "draft model's table has 2 rows"),
        (device_lists(cut=2), "differ in their number of slots"),
        (vllm(layer_ids=[3, 3]), "twice"),
        (vllm(padding=np.zeros(table.MAX_BYTES, np.int8)), "32 MiB"),
        (vllm(np.array(ROWS, float)), "other than expert ids"),
        (sglang([ROWS[0], [0, 1, 2, 3, 0, True]]), "other than expert ids in row 1"),
        (sglang([ROWS[0], [0, 1, 2, 3]]), "4 slots in row 1; the engine has 6"),
        (sglang([ROWS[0], [0, 1, 2, 3, 0, -1]]), "expert -1 in row 1"),
        (sglang([ROWS[0], [0, 1, 2, 3, 0, 2**40]]), f"expert {2**40} in row 1"),
        (sglang([ROWS[0], [0, 1, 1, 3, 0, 1]]), "no slot for expert 2 in row 1"),
        (b"[" * 100_000, "not a table"),
        (b"7", "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_does_not_fit_is_refused_with_the_cause(content, reason):
    with pytest.raises(TableError, match=reason):
        table.fit(content, [MODEL, DRAFT])


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "table")
    with pytest.raises(TableError, match="no file"):
        table.read(tmp_path / "table")


def test_keeping_slots_changes_no_device_and_leaves_every_replica_that_can_stay():
    wanted, current = np.random.default_rng(0).integers(0, 6, (2, 40, 5, 7), dtype=np.int32)
    kept = table.keep_slots(wanted, current)
    assert np.array_equal(np.sort(kept), np.sort(wanted))
    shared = sum(np.minimum((wanted == expert).sum(-1), (current == expert).sum(-1)) for expert in range(6))
    assert np.array_equal((kept == current).sum(-1), shared)
