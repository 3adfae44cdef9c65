import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engines.support import document, encode_table, save_json, save_table
from tests.support import capped_refusal
from trimtab.api.placement.spec import Engine
from trimtab.common.errors import InputError
from trimtab.engines.reader import parse_table, read_table
from trimtab.engines.table import Table

SLOTS = np.array([[[0, 1, 2], [2, 3, 0]]])


@pytest.mark.parametrize("engine", [Engine.MINDIE, Engine.VLLM_ASCEND])
def test_ascend_engines_get_compact_json_by_device(engine):
    assert encode_table(Table(SLOTS), engine) == (
        b'{"moe_layer_count":1,"layer_list":[{"layer_id":0,"device_count":2,"device_list":['
        b'{"device_id":0,"device_expert":[0,1,2]},{"device_id":1,"device_expert":[2,3,0]}]}]}'
    )


def test_sglang_gets_flat_rows_and_no_other_key():
    assert encode_table(Table(SLOTS), Engine.SGLANG) == b'{"physical_to_logical_map":[[0,1,2,2,3,0]]}'


@given(st.integers(1, 3), st.integers(2, 5), st.integers(1, 3), st.integers(0, 3), st.integers(0, 99))
def test_a_written_table_reads_back_with_its_shared_devices(layers, devices, slots, shared, seed):
    random = np.random.default_rng(seed)
    ids = np.array([random.permutation(devices * slots).reshape(devices, slots) for _ in range(layers)])
    read = parse_table(encode_table(Table(ids, shared), Engine.MINDIE), "table")
    assert (read.slots.tolist(), read.shared_devices, read.devices) == (ids.tolist(), shared, devices + shared)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_saved_on_windows_reads_the_same(encoding):
    text = json.dumps(document(SLOTS.tolist()), indent=4).replace("\n", "\r\n")
    assert parse_table(text.encode(encoding), "table").slots.tolist() == SLOTS.tolist()


def test_a_flat_table_is_cut_only_into_devices_that_divide_it():
    flat = parse_table(encode_table(Table(SLOTS), Engine.SGLANG), "map.json")
    assert flat.on_devices(2, "map.json").slots.tolist() == SLOTS.tolist()
    with pytest.raises(InputError, match="6 slots a layer, which 4 devices"):
        flat.on_devices(4, "map.json")


@pytest.mark.parametrize("bad", [-1, 1.0, 1.5, "1", True, None, [1], 10**30])
def test_an_id_must_be_a_small_whole_number(tmp_path, bad):
    with pytest.raises(InputError, match=r"t\.json: layer 0, device 1 holds"):
        read_table(save_table(tmp_path / "t.json", [[[0, 1], [2, bad]]]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "not an expert table"),
        ({"logical_count": [[1]]}, "not an expert table"),
        ({"layer_list": []}, "needs layer_list"),
        ({"layer_list": [3]}, "layer 0 needs device_list"),
        ({"layer_list": [{"device_list": [{}]}]}, "layer 0, device 0 has no list"),
        ({"physical_to_logical_map": [0, 1]}, "layer 0 has no list"),
        ({"physical_to_logical_map": [[0, 1], [0]]}, "layer 1.* has 1 slots"),
        (document([[[0], [1]], [[1]]]), "layer 1 has 1 devices"),
    ],
)
def test_a_file_that_is_no_table_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(save_json(tmp_path / "t.json", content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {"physical_to_logical_map": [[65535]] * 100_000}, "over 1,024 layers"),
        (lambda: {"physical_to_logical_map": [[0] * 5000] * 1000}, "over 4,194,304 slots"),
        (lambda: document([[[0]] * 4097]), "over 4,096 devices"),
        (lambda: document([[[1] * 3_000_000]]), "holds expert 1 twice"),
    ],
)
def test_a_huge_table_is_refused_under_a_cap(tmp_path, content, message):
    assert message in capped_refusal("check", save_json(tmp_path / "t.json", content()), "--engine", "vllm-ascend")
