"""Tables for each engine and version, from the task that the operator runs."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.engines.support import Placer, save_counts, skewed
from trimtab.common.errors import InputError
from trimtab.engines import table_in, table_key
from trimtab.engines.reader import TableFile, parse_table

OLD_ASCEND = {"engine": "VLLMAscend"}
NEW_ASCEND = {"engine": "VLLMAscend", "engineVersion": "0.35.0rc1"}
VLLM = {"engine": "VLLM", "denseLayers": 3}
TENSORRT = {"engine": "TensorRTLLM", "denseLayers": 3}
MODEL = {"layers": 5, "hidden": 64, "heads": 4, "experts": 16, "denseLayers": 3}


@pytest.fixture
def place(tmp_path):
    return lambda traffic=None, **spec: Placer(tmp_path)(
        skewed() if traffic is None else traffic, **{"redundantExperts": 4} | spec
    )


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **{"phys2log": [[0, 1], [1, 0]], "layer_ids": [4, 3], "world_size": 2} | arrays)
    return file.getvalue()


def npz_with_header(header):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("phys2log.npy", b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header)
    return file.getvalue()


def test_vllm_ascend_gets_a_snapshot_from_0_35_on(place):
    result = place(**NEW_ASCEND, draftLayers=1)
    snapshot = json.loads(result.files["expert_map.json"])
    maps = [np.shape(snapshot[role].pop("physical_to_logical_map")) for role in ("target", "draft")]
    sizes = {"num_logical_experts": 16, "num_redundant_experts": 4}
    assert (snapshot, maps) == ({"version": 1, "ep_size": 4, "target": sizes, "draft": sizes}, [(2, 20), (1, 20)])
    assert (result.summary.dispatch, result.summary.layout.engine_version, result.warnings) == ("Even", "0.35.0rc1", ())


@pytest.mark.parametrize(
    ("version", "warning"), [(None, "With no spec.engineVersion"), ("v0.26.0rc1", "wrong text"), ("0.30", "not known")]
)
def test_an_older_vllm_ascend_gets_mindie_s_format_and_a_warning(place, version, warning):
    result, safe = place(**OLD_ASCEND, engineVersion=version), place(**OLD_ASCEND, engineVersion="0.23.0")
    assert table_in(result.files) == table_in(safe.files) == table_in(place().files)
    assert (warning in result.warnings[0], safe.warnings) == (True, ())


def test_vllm_gets_numbered_layers_in_an_npz_with_no_time_in_it(place):
    content = place(**VLLM).files["expert_map.npz"]
    plan = np.load(io.BytesIO(content))
    assert (plan["phys2log"].shape, plan["layer_ids"].tolist(), plan["world_size"].tolist()) == ((2, 20), [3, 4], 4)
    assert {entry.date_time for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_tensorrt_llm_gets_static_yaml_with_the_draft_layer_after_the_last(place):
    config = yaml.safe_load(place(**TENSORRT, draftLayers=1).files["expert_map.yaml"])
    assert list(config.pop("initial_global_assignments")) == [3, 4, 5]
    assert config == {"num_slots": 20, "layer_updates_per_iter": 0}


@pytest.mark.parametrize("spec", [NEW_ASCEND, NEW_ASCEND | {"draftLayers": 1}, VLLM, TENSORRT])
def test_a_table_is_read_back_and_kept(place, trimtab, tmp_path, spec):
    first = place(**spec)
    again = place(**spec, previous=first)
    assert again.summary.kept_because
    assert table_in(again.files) == table_in(first.files)

    path = tmp_path / table_key(table_in(first.files))
    path.write_bytes(table_in(first.files))
    score = trimtab("score", path, tmp_path / "traffic.npz", "--devices", 4, "--json")
    assert json.loads(score.stdout)["imbalance"] == pytest.approx(first.summary.imbalance.after, abs=1e-4)
    check = trimtab("check", path, "--layers", 2, "--experts", 16, "--devices", 4, "--json")
    assert (json.loads(check.stdout)["engine"], check.exit_code, check.stderr) == (spec["engine"], 0, "")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (OLD_ASCEND, NEW_ASCEND),
        (NEW_ASCEND, OLD_ASCEND),
        (VLLM, TENSORRT),
        (TENSORRT, NEW_ASCEND),
        (VLLM, VLLM | {"denseLayers": 1}),
    ],
)
def test_a_table_in_another_format_seeds_the_solve_but_never_stays(place, before, after):
    first = place(**before)
    second = place(**after, previous=first, rebalance={"minGainPercent": 100, "maxMovedPercent": 0})
    assert second.summary.replaced_because
    assert (second.summary.moves, table_in(second.files) == table_in(first.files)) == (0, False)


def test_stating_a_version_keeps_the_table_and_changing_it_does_not(place):
    stated = place(**OLD_ASCEND, engineVersion="0.18.0", previous=place(**OLD_ASCEND))
    assert stated.summary.kept_because
    assert "version changed" in place(**OLD_ASCEND, engineVersion="0.23.0", previous=stated).summary.replaced_because


@pytest.mark.parametrize("spec", [NEW_ASCEND, VLLM])
def test_counts_by_slot_are_read_under_a_revision_of_any_format(place, tmp_path, spec):
    first = place(**spec)
    (folder := tmp_path / "revision").mkdir()
    (folder / table_key(content := table_in(first.files))).write_bytes(content)
    np.save(tmp_path / "slots.npy", 1000 * (parse_table(content, "table").slots == 7))
    under = {"hotness": {"recordedUnder": {"revision": first.summary.revision}}}
    result = place(
        tmp_path / "slots.npy", **spec, **under, config_maps={f"chat-experts-{first.summary.revision}": folder}
    )
    assert (parse_table(table_in(result.files), "table").slots == 7).sum(axis=(1, 2)).tolist() == [4, 4]


@pytest.mark.parametrize(
    ("engine", "rows", "layout"),
    [
        ({"engine": "SGLang"}, 2, (3, 2, 0)),
        ({"engine": "VLLM"}, 3, (3, 2, 0)),
        ({"engine": "TensorRTLLM"}, 3, (3, 2, 1)),
        (NEW_ASCEND, 3, (0, 2, 1)),
        ({}, 3, (0, 3, 0)),
    ],
)
def test_the_model_tells_dense_and_draft_layers_apart(place, engine, rows, layout):
    counts = skewed(layers=rows)
    result = place(counts, **engine, model=MODEL)
    made = result.summary.layout
    assert (made.dense_layers, made.layers, made.draft_layers) == layout
    assert table_in(place(np.pad(counts, ((0, 0), (3, 0), (0, 0))), **engine, model=MODEL).files) == table_in(
        result.files
    )


def test_the_model_s_draft_layers_get_rows_unless_the_traffic_has_them(place):
    for rows in (2, 3):
        made = place(skewed(layers=rows), **TENSORRT, model=MODEL | {"draftLayers": 1}).summary.layout
        assert (made.layers, made.draft_layers) == (2, 1)


@pytest.mark.parametrize(("layers", "experts"), [(1, 16), (5, 16), (2, 12)])
def test_traffic_of_another_model_is_refused(place, layers, experts):
    with pytest.raises(InputError, match=rf"{layers} MoE layers of {experts} experts, but spec.model has 2 MoE layers"):
        place(skewed(layers=layers, experts=experts), model=MODEL)


def test_the_command_takes_a_model_and_names_the_file_for_its_engine(trimtab, tmp_path):
    config = {"num_hidden_layers": 5, "hidden_size": 64, "num_attention_heads": 4, "n_routed_experts": 16}
    (tmp_path / "config.json").write_text(json.dumps(config | {"first_k_dense_replace": 3}))
    place = ["place", "--devices", 4, "--algorithm", "level1", "-o", tmp_path, "--engine", "tensorrt-llm", "--model"]
    assert trimtab(*place, tmp_path, save_counts(tmp_path / "t.npz", skewed())).exit_code == 0
    table = tmp_path / "decode_global_deployment.yaml"
    assert "\n  3: [" in table.read_text()
    assert "but --model has 58 MoE layers" in trimtab(*place, "deepseek-v3", tmp_path / "t.npz").stderr
    table.write_text(table.read_text().rpartition("  4: ")[0])
    assert "give a table of the same model" in trimtab(*place, tmp_path, tmp_path / "t.npz", "--previous", table).stderr


@pytest.mark.parametrize("key", ["expert_map.json", "expert_map.npz", "expert_map.yaml"])
def test_a_stored_table_is_written_again_byte_for_byte(key):
    content = (Path(__file__).parents[1] / "data/stored/engine-tables-v1" / key).read_bytes()
    file = TableFile.parse(content, key)
    assert file.table().physical_to_logical().tolist() == [[0, 1, 2, 2, 3, 0], [3, 2, 1, 1, 0, 3]]
    assert (table_key(content), file.adapter.format.encode(file.table())) == (key, content)


def test_numbered_layers_are_read_in_the_model_s_order():
    text = "# saved by hand\r\ninitial_global_assignments:\r\n  4:\r\n  - 0\r\n  - 1\r\n  '3': [1, 0]\r\nnum_slots: 2"
    for content in (npz(), text.encode("utf-16"), text.encode("utf-8-sig")):
        table = parse_table(content, "table")
        assert (table.physical_to_logical().tolist(), table.first_layer) == ([[1, 0], [0, 1]], 3)


SNAPSHOT = {"num_logical_experts": 2, "num_redundant_experts": 2, "physical_to_logical_map": [[0, 1, 1, 0]]}


def snapshot(target=None, **keys):
    return json.dumps({"version": 1, "ep_size": 2, "target": SNAPSHOT | (target or {})} | keys).encode()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (npz()[:-30], "", "not a whole .npz"),
        (npz_with_header(b"{'shape': (2, "), "", "damaged array header"),
        (npz(phys2log=[[0.0, 1.0]]), "", "needs whole numbers"),
        (npz(phys2log=np.zeros((1 << 40, 0), int)), "", "needs whole numbers"),
        (npz(layer_ids=[3, 3]), "", "a whole number of its own"),
        (npz(world_size=3), "", "3 devices of its world_size"),
        (npz(), "--engine sglang", "format of vLLM"),
        (b"initial_global_assignments: {3: [0, 1]}\nnum_slots: 3", "", "set num_slots"),
        (b"initial_global_assignments: [[0, 1]]", "", "to map layers"),
        (snapshot(note=1), "", "extra key 'note'"),
        (snapshot(version=2), "", "version is not 1"),
        (snapshot({"num_redundant_experts": 0}), "", "its map has 2"),
        (snapshot({"physical_to_logical_map": [[0, 0, 1, 1]]}), "", "holds expert 0 twice"),
        (snapshot(draft=SNAPSHOT), "--layers 2", "its target has 1 layers"),
        (snapshot(), "--engine vllm-ascend --engine-version 0.23.0", "another version"),
        (snapshot(), "--engine-version latest", "not a version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_its_engine_would_refuse_is_refused(trimtab, tmp_path, content, options, message):
    (tmp_path / "table").write_bytes(content)
    done = trimtab("check", tmp_path / "table", *options.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
