import json

import pytest

from tests.engines.support import document, save_json, save_table

GOOD = [[0, 1, 2], [2, 3, 0]]
FLAT = {"physical_to_logical_map": [[0, 1, 2, 3, 0, 1]] * 2}


def changed(edit):
    content = document([GOOD, GOOD])
    edit(content)
    return content


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (document([GOOD, [[0, 1, 2], [2, 1, 0]]]), "", "layer 1 lacks expert 3"),
        (document([GOOD]), "--experts 6", "layer 0 lacks experts 4, 5"),
        (document([GOOD]), "--experts 2", "layer 0, device 1 holds expert 3, but the ids end at 1"),
        (document([GOOD]), "--devices 4", "for 2 devices, but the expert-parallel group has 4"),
        (document([GOOD]), "--layers 2", "layer 1 is missing"),
        (document([GOOD]), "--layers 1 --draft-layers 1", "draft layer 1 is missing"),
        (document([GOOD]), "--layers 1 --draft-layers 2 --engine vllm-ascend", "draft layer 1 is missing"),
        (document([[[0, 1, 1], [2, 3, 0]]]), "--engine vllm-ascend", "layer 0, device 0 holds expert 1 twice"),
        (document([[[0], *GOOD]]), "--engine vllm-ascend", "only MindIE supports"),
        (document([[[0], *GOOD]]), "--experts 3", "only one of the two"),
        (document([GOOD, [[0, 1, 2], [2, 1, 0]]]), "--experts 3", "layer 1 lacks expert 3"),
        (document([GOOD]), "--experts 3 --shared-expert internal", "would take the shared expert as Mixed"),
        (document([[[1], [0], [2], [0]]]), "", "layer 0 replicates expert 0"),
        (document([[[0], [0], [1], [2]]]), "--shared-expert internal", "layer 0 replicates expert 0"),
        (document([GOOD]), "--engine sglang", "format of MindIE or vLLM-Ascend"),
        (changed(lambda file: file.update(moe_layer_count=58)), "", "moe_layer_count 58"),
        (changed(lambda file: file["layer_list"][1].pop("device_count")), "", "layer 1 has no device_count"),
        (changed(lambda file: file["layer_list"][1].update(layer_id=3)), "", "no layer has layer_id 1"),
        (changed(lambda file: file["layer_list"][0]["device_list"][1].pop("device_id")), "", "has no device_id"),
        (FLAT | {"note": "mine"}, "", "extra key 'note'"),
        (FLAT, "--layers 5", "one for each of the 5 hidden layers"),
        (FLAT, "--devices 4", "4 devices cannot share"),
        (FLAT, "--experts 3", "ids end at 2"),
        (FLAT, "--engine mindie", "format of SGLang"),
    ],
)
def test_a_table_that_an_engine_would_misread_is_refused(trimtab, tmp_path, content, options, message):
    done = trimtab("check", save_json(tmp_path / "t.json", content), *options.split())
    assert done.exit_code == 2
    assert message in done.stderr
    assert "t.json" in done.stderr


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (document([GOOD]), "", {"experts": 4, "redundantExperts": 2, "devices": 2, "sharedExpert": "Internal"}),
        (document([GOOD]), "--layers 1 --draft-layers 1 --engine vllm-ascend", {"engine": "VLLMAscend"}),
        (document([GOOD] * 3), "--layers 1 --draft-layers 1", {"layers": 3}),
        (document([[[0], [0], *GOOD]]), "--devices 4", {"sharedExpert": "External", "sharedDevices": 2}),
        (document([[[0], [0], [1], [2]]]), "", {"sharedExpert": "External", "sharedDevices": 1}),
        (document([[[*range(128), 256], [*range(128, 257)]]]), "", {"sharedExpert": "Mixed", "redundantExperts": 0}),
        (FLAT, "--layers 2 --devices 2", {"engine": "SGLang", "slotsPerDevice": 3}),
    ],
)
def test_a_good_table_is_described(trimtab, tmp_path, content, options, expected):
    done = trimtab("check", save_json(tmp_path / "t.json", content), *options.split(), "--json")
    assert (done.exit_code, done.stderr) == (0, "")
    assert json.loads(done.stdout).items() >= (expected | {"valid": True}).items()


def test_mindie_loads_an_expert_twice_on_a_device_but_wastes_a_slot(trimtab, tmp_path):
    done = trimtab("check", save_table(tmp_path / "t.json", [[[0, 1, 1], [2, 3, 0]]]))
    assert done.exit_code == 0
    assert "meets the rules of MindIE" in done.stdout
    assert "holds expert 1 twice, which wastes a slot" in done.stderr


def test_what_mindie_dislikes_about_the_file_itself_is_a_warning(trimtab, tmp_path):
    real = tmp_path / "my table.json"
    real.write_text(json.dumps(document([GOOD])), encoding="utf-8-sig")
    real.chmod(0o666)
    (tmp_path / "link.json").symlink_to(real)
    done = trimtab("check", tmp_path / "link.json")
    assert done.exit_code == 0
    for words in ("symbolic link", "everyone may write", "letters, digits", "byte-order mark"):
        assert words in done.stderr


def test_many_faults_are_counted_rather_than_listed(trimtab, tmp_path):
    done = trimtab("check", save_table(tmp_path / "t.json", [GOOD] * 50), "--experts", 9, "--json")
    assert done.stderr.endswith("and 30 more.\n")
    assert not json.loads(done.stdout)["valid"]
