import base64
import json

import numpy as np
import pytest
import yaml

from tests.hotness.builders import SAMPLES, expected, traffic
from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness import packed
from trimtab.hotness.dumps import read, read_phases
from trimtab.hotness.generated import generate
from trimtab.hotness.model import Hotness
from trimtab.hotness.windows import merge_into

NAMES = sorted(folder.parent.name for folder in SAMPLES.glob("*/expected.json"))


def totals(result):
    assert result.exit_code == 0, result.stderr
    return {phase: facts["totals"] for phase, facts in json.loads(result.stdout)["phases"].items()}


def unpacked(manifest, folder):
    """The folder that the manifest's ConfigMap becomes."""
    folder.mkdir()
    for key, value in yaml.safe_load(manifest)["binaryData"].items():
        (folder / key).write_bytes(base64.b64decode(value))
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_every_sample_gives_its_totals_before_and_after_packing(trimtab, tmp_path, name):
    assert totals(trimtab("hotness", "show", SAMPLES / name, "--json")) == expected(name)
    folder = unpacked(trimtab("hotness", "pack", SAMPLES / name).stdout, tmp_path / "packed")
    assert totals(trimtab("hotness", "show", folder, "--json")) == expected(name)


@pytest.mark.parametrize("name", ["mindie-raw", "sglang-stat-pt"])
def test_packing_keeps_all_that_is_known(name):
    before = list(read_phases(SAMPLES / name).values())
    for old, new in zip(before, packed.unpack(packed.pack(before), "test"), strict=True):
        assert (new.phase, new.dense_layers, new.top_k) == (old.phase, old.dense_layers, old.top_k)
        assert new.observed_imbalance == pytest.approx(old.observed_imbalance)
        assert np.array_equal(new.counts, old.counts)
        assert np.array_equal(new.samples, old.samples)


def test_a_file_packed_by_version_1_still_reads():
    phases = read_phases(SAMPLES.parent / "stored/v1/hotness.bin")
    assert {phase.lower(): hotness.totals().tolist() for phase, hotness in phases.items()} == expected("mindie-raw")
    assert phases[Phase.PREFILL].samples.shape == (4, 12, 4, 2)


def test_a_stored_file_keeps_its_times_and_the_changes_of_table():
    hotness = read(SAMPLES.parent / "stored/v2/hotness.bin")
    assert np.array_equal(hotness.counts, traffic(4))
    assert (hotness.in_time_order, round(hotness.span_seconds), hotness.observed_imbalance) == (True, 41, 1.433179)
    [timeline] = hotness.timeline
    assert (timeline.instance, len(timeline.points), timeline.points[-1]) == ("d0", 4, (1798520041, 1.3113))
    assert [(change.revision, change.moved_percent) for change in timeline.changes] == [("r5cca2a767c", 71.2)]


def test_packing_does_not_depend_on_where_the_dump_lies(trimtab, sample):
    here, there = (trimtab("hotness", "pack", root) for root in (SAMPLES / "mindie-torn", sample("mindie-torn")))
    assert here.stdout == there.stdout != ""


def test_a_large_dump_is_merged_until_plain_kubectl_apply_takes_it(trimtab, tmp_path):
    counts = generate(windows=48).counts
    np.savez(tmp_path / "big.npz", counts=counts)
    result = trimtab("hotness", "pack", tmp_path / "big.npz", "--name", "a" * 63, "--namespace", "serving")
    document = yaml.load(result.stdout, yaml.CSafeLoader)
    small = packed.unpack(base64.b64decode(document["binaryData"][packed.KEY]), "test")[0]
    assert 200_000 < len(json.dumps(document)) < 256 * 1024 - 1024
    assert document["metadata"] == {"name": "a" * 63, "namespace": "serving"}
    assert f"48 decode windows were merged into {small.windows} " in result.stderr
    assert np.array_equal(small.totals(), counts.sum(axis=0))


def test_packing_merges_no_more_than_it_must():
    hotness = Hotness(traffic(100))
    room = len(packed.pack(hotness)) - 1
    content = packed.pack(hotness, room)
    one_more = merge_into(hotness.counts, packed.unpack(content, "test")[0].windows + 1)
    assert len(content) <= room < len(packed.pack(Hotness(one_more)))
    with pytest.raises(InputError, match="Even one window"):
        packed.pack(hotness, 100)


@pytest.mark.parametrize("option", ["--name", "--namespace"])
def test_a_name_that_kubernetes_would_refuse_is_refused(trimtab, option):
    result = trimtab("hotness", "pack", SAMPLES / "sglang-json", option, "My Traffic")
    assert (result.exit_code, result.stdout) == (2, "")
    assert option in result.stderr


def test_a_newer_format_is_named():
    with pytest.raises(InputError, match="formatVersion 2"):
        packed.unpack(packed.pack(Hotness(traffic(1))).replace(b" 1\n", b" 2\n", 1), "test")


def test_generated_traffic_says_so_wherever_it_goes(trimtab, tmp_path):
    trimtab("hotness", "generate", "-o", tmp_path / "made-up", "--layers", 3, "--experts", 32, "--windows", 5)
    assert read(tmp_path / "made-up").counts.shape == (5, 3, 32)
    assert "generated, not recorded" in trimtab("hotness", "show", tmp_path / "made-up").stdout
    assert trimtab("hotness", "pack", tmp_path / "made-up").stdout.startswith("# This traffic is generated")


def test_generated_traffic_is_as_skewed_as_deepseek_and_drifts():
    counts = generate().counts
    loads = counts.reshape(32, 58, 64, 4).sum(axis=3)
    assert 3 < loads.max(axis=2).sum() / loads.mean(axis=2).sum() < 7
    assert (counts.sum(axis=2) == 4096 * 8).all()
    assert np.abs(counts[16:] - counts[:-16]).mean() > 1.5 * np.abs(counts[1:] - counts[:-1]).mean()
    assert np.array_equal(generate(windows=2).counts, counts[:2])


def test_real_dumps_are_read(reference_data):
    shapes = {"labelled-csv": (58, 256, 0), "sglang-json": (58, 256, 3), "sglang-recorder": (58, 256, 3)}
    for name, shape in (shapes | {"sparse-steps": (48, 128, 0)}).items():
        folder = reference_data / "hotness" / name
        whole, parts = read(folder), [read(path) for path in folder.glob("*.*")]
        assert (whole.layers, whole.experts, whole.dense_layers) == shape
        assert np.array_equal(whole.totals(), sum(part.totals() for part in parts))
    with pytest.raises(InputError, match="every count is zero"):
        read(reference_data / "hotness" / "sglang-recorder" / "all-zero")


def test_cells_settle_an_ambiguous_csv_for_every_command(trimtab, tmp_path):
    (path := tmp_path / "load.csv").write_text("1,2,3,4\n500,300,200,900\n")
    assert "--cells A2:D2" in trimtab("hotness", "show", path).stderr
    assert "such as B2:I4" in trimtab("hotness", "show", path, "--cells", "2-4").stderr
    assert totals(trimtab("hotness", "show", path, "--cells", "A2:D2", "--json")) == {"decode": [[500, 300, 200, 900]]}
    table = tmp_path / "decode_global_deployment.json"
    for words in (("hotness", "pack"), ("place", "--devices", 2, "-o", tmp_path), ("score", table)):
        assert trimtab(*words, path, "--cells", "A2:D2").exit_code == 0
