import json

import numpy as np
import pytest

from tests.engines.support import Placer, document, rows, save_counts, save_json, save_table, skewed
from trimtab.api.placement.spec import TABLE_KEY

NAME = "decode_global_deployment.json"
BLOCKS = np.arange(16).reshape(4, 4).tolist()


@pytest.fixture
def traffic(tmp_path):
    return save_counts(tmp_path / "traffic.npz", skewed(windows=4))


@pytest.fixture
def place(trimtab, traffic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *options: trimtab("place", traffic, "--devices", 4, "--algorithm", "level1", *options)


def test_place_writes_the_table_and_says_what_it_is_worth(place, tmp_path):
    done = place("--redundant", 4, "-o", "out")
    assert (done.exit_code, done.stderr) == (0, "")
    assert np.shape(rows((tmp_path / "out" / NAME).read_bytes())) == (2, 4, 5)
    for words in ("Before", "After", "Held out", "Lower bound", "replica r mod n", f"Wrote out/{NAME}"):
        assert words in done.stdout


def test_the_command_and_the_resource_agree_defaults_included(trimtab, traffic, tmp_path):
    done = trimtab("place", traffic, "--devices", 4, "-o", tmp_path, "--json")
    result = Placer(tmp_path)(traffic, solver={"algorithm": "Level2"})
    assert json.loads(done.stdout) == result.summary.dump()
    assert (tmp_path / NAME).read_bytes() == result.files[TABLE_KEY]


@pytest.mark.parametrize(("folder", "shown"), [("a\x1b]0;b", "a\\x1b]0;b"), ("a\udcff", "a\\udcff")])
def test_a_folder_name_cannot_steer_the_terminal_or_fail_to_print(place, tmp_path, folder, shown):
    assert f"Wrote {shown}/{NAME}" in place("-o", folder).stdout
    assert (tmp_path / folder / NAME).exists()


def test_the_file_is_named_for_the_phase(place, tmp_path):
    place("--phase", "prefill")
    assert (tmp_path / "prefill_global_deployment.json").exists()


@pytest.mark.parametrize(
    ("made", "read"),
    [
        ("", ""),
        ("--split even", "--split even"),
        ("--engine vllm-ascend --draft-layers 1", "--engine vllm-ascend"),
        ("--engine sglang --dense-layers 2", "--devices 4"),
        ("--shared-expert mixed --top-k 2", "--top-k 2"),
        ("--devices 6 --shared-expert external --shared-devices 2", ""),
        ("--device-speed 1=70%", "--device-speed 1=70"),
    ],
)
def test_check_accepts_and_score_confirms_what_place_makes_and_place_then_keeps_it(place, trimtab, traffic, made, read):
    options = ["--redundant", 8, "--json", *made.split()]
    first = json.loads(place(*options).stdout)
    assert trimtab("check", NAME, "--experts", 16, "--engine", first["layout"]["engine"]).exit_code == 0
    rating = json.loads(trimtab("score", NAME, traffic, "--json", *read.split()).stdout)
    assert rating["imbalance"] == pytest.approx(first["imbalance"]["after"], abs=1e-4)
    assert json.loads(place(*options, "--previous", NAME).stdout)["revision"] == first["revision"]


def test_a_kept_table_is_copied_byte_for_byte(place, tmp_path):
    (old := tmp_path / "old.json").write_text(json.dumps(document([BLOCKS] * 2), indent=4))
    done = place("--previous", old, "--min-gain-percent", 90)
    assert (tmp_path / NAME).read_bytes() == old.read_bytes()
    assert "--min-gain-percent is 90" in done.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kept_table_loses_the_byte_order_mark_that_no_engine_reads(place, tmp_path, encoding):
    text = json.dumps(document([BLOCKS] * 2))
    (old := tmp_path / "old.json").write_text(text, encoding=encoding)
    place("--previous", old, "--min-gain-percent", 90)
    assert (tmp_path / NAME).read_bytes() == text.encode()


def test_forgetting_the_previous_tables_redundancy_is_pointed_out(place):
    place("--redundant", 8)
    assert "4 slots instead of 6, since --redundant is not set; 8 would keep them" in place("--previous", NAME).stderr


def test_a_limit_on_moves_with_nothing_to_move_from_is_pointed_out(place):
    assert "no --previous" in place("--max-moved-percent", 10).stderr


def test_replicas_of_expert_0_are_no_shared_expert_devices_to_vllm_ascend(trimtab, tmp_path):
    old = save_table(tmp_path / "old.json", [[[0], [0], [1], [2]]])
    traffic, engine = save_counts(tmp_path / "t.npz", [2000, 1000, 1000]), ["--engine", "vllm-ascend", "--json"]
    assert json.loads(trimtab("check", old, *engine).stdout)["valid"]
    assert json.loads(trimtab("score", old, traffic, *engine).stdout)["imbalance"] == 1
    done = trimtab(
        "place", traffic, "--devices", 4, "--algorithm", "level1", "--previous", old, "-o", tmp_path, *engine
    )
    assert json.loads(done.stdout)["keptBecause"]


def test_a_table_in_sglangs_format_can_grow_onto_more_devices(place, tmp_path):
    old = save_json(tmp_path / "old.json", {"physical_to_logical_map": [[*range(16)]] * 2})
    options = ["--engine", "sglang", "--devices", 5, "--redundant", 9, "--previous", old, "--max-moved-percent", 0]
    assert "with --previous-devices" in place(*options[:3], 3, "--previous", old).stderr
    summary = json.loads(place(*options, "--previous-devices", 4, "--json").stdout)
    assert summary["moves"] == 2 * 9  # only the new slots


def test_a_previous_table_that_the_engine_would_misread_is_replaced(place, tmp_path):
    old = save_table(tmp_path / "old.json", [[[*ids, ids[0]] for ids in BLOCKS]] * 2)
    done = place("--previous", old, "--redundant", 4, "--engine", "vllm-ascend", "--min-gain-percent", 90)
    assert "could not stay. It breaks a rule of VLLMAscend" in done.stdout
    assert all(len(set(ids)) == 5 for layer in rows((tmp_path / NAME).read_bytes()) for ids in layer)


def test_a_device_can_be_dropped_from_a_table_in_sglangs_format(place, tmp_path):
    old = save_json(tmp_path / "old.json", {"physical_to_logical_map": [[*range(4), *range(16)]] * 2})
    done = place("--previous", old, "--devices", 5, "--exclude-device", 0, "--max-moved-percent", 0)
    assert rows((tmp_path / NAME).read_bytes()) == [BLOCKS] * 2
    assert "0 slots" in done.stdout


def test_advice_shows_what_slots_buy_and_writes_nothing(trimtab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [save_counts(tmp_path / "t.npz", [4000] + [400] * 15), "--devices", 4, "--advise", "--split", "even"]
    advice = json.loads(trimtab("place", *options, "--json").stdout)["advice"]
    assert [option["redundantExperts"] for option in advice["options"]] == [0, 4, 8, 12, 16]
    assert advice["options"][0]["imbalance"] == advice["options"][0]["lowerBound"] == 2.08
    assert advice["options"][advice["recommended"] // 4]["imbalance"] < 1.05
    assert "recommended" in trimtab("place", *options).stdout
    assert not (tmp_path / NAME).exists()


def test_the_report_has_every_view_and_keeps_the_users_text_as_text(trimtab, tmp_path):
    dump, page = save_counts(tmp_path / "<b>x.npz", skewed()), tmp_path / "r.html"
    old = save_table(tmp_path / "old.json", [BLOCKS] * 2)
    options = ["--devices", 4, "--algorithm", "level1", "--previous", old, "--advise"]
    trimtab("place", dump, *options, "-o", tmp_path, "--report", page)
    text = page.read_text()
    for words in ("Device load", "per layer", "over time", "Hottest experts", "<h2>Moves", "slots would buy"):
        assert words in text
    assert "&lt;b&gt;x.npz" in text
    assert not any(outside in text for outside in ("<script", "http:", "https:", "<b>x"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--redundant 3", "--redundant is 3, but 16 + 3 slots do not divide among 4 devices; use 0 or 4."),
        ("--shared-expert external", "--shared-devices N go together"),
        ("--exclude-device 7", "--exclude-device names device 7"),
        ("--device-speed 3:80", "such as 3=80"),
        ("--device-speed 3=0", "from 1 to 1000"),
        ("--previous absent.json", "Cannot read absent.json"),
        ("--previous other.json", "places 4 experts a layer, but the hotness has 16"),
        ("--previous other.json --previous-devices 3", "is for 2 devices, not 3"),
        ("-o other.json", "'other.json' is a file"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_the_last_table(place, tmp_path, options, message):
    save_table(tmp_path / "other.json", [[[0, 1], [2, 3]]])
    (tmp_path / NAME).write_text("last good")
    done = place(*options.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert (tmp_path / NAME).read_text() == "last good"


def test_no_device_takes_more_new_experts_than_allowed(place, tmp_path):
    previous = save_table(tmp_path / "old.json", [BLOCKS, BLOCKS])
    assert place("--previous", previous, "--max-moved-per-device", 1).exit_code == 0
    assert (np.array(rows((tmp_path / NAME).read_bytes())) != BLOCKS).sum(axis=2).max() == 1
    assert (
        "passes --max-moved-per-device"
        in place("--previous", previous, "--max-moved-per-device", 1, "--redundant", 8).stderr
    )


def test_a_horizon_plans_for_the_present(trimtab, tmp_path):
    before, after = np.repeat(skewed(windows=1), 28, axis=0), np.repeat(skewed(windows=1)[..., ::-1], 4, axis=0)
    traffic = save_counts(tmp_path / "changed.npz", np.concatenate([before, after]))
    done = trimtab("place", traffic, "--devices", 4, "--redundant", 4, "--horizon", 4, "-o", tmp_path, "--json")
    summary = json.loads(done.stdout)
    assert (summary["traffic"]["windows"], summary["traffic"]["forecastFrom"]) == (4, 32)
    assert summary["imbalance"]["after"] < 1.05
