import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.engines.support import rows
from trimtab.cli.placement.elb import elb as command

DUMPS = Path(__file__).parents[1] / "data" / "dumps"
DECODE, PREFILL = "decode_global_deployment.json", "prefill_global_deployment.json"


@pytest.fixture
def out(tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def elb(trimtab, out):
    return lambda dump, options: trimtab("elb", "-icp", DUMPS / dump, "-nn", 4, "-nre", 4, *options.split())


def test_flags_and_defaults_are_those_of_msit():
    flags = {tuple(option.opts): "required" if option.required else option.default for option in command.params}
    assert list(flags.items())[:8] == [
        (("-icp", "--info-csv-path"), "required"),
        (("-o", "--output-dir"), "./"),
        (("-nre", "--num-redundant-expert"), 64),
        (("-nsed", "--num-share-expert-devices"), 0),
        (("-nd", "--num-nodes"), 8),
        (("-nn", "--num-npus"), 64),
        (("-al", "--algorithm"), "3"),
        (("-dt", "--device-type"), "required"),
    ]


@pytest.mark.parametrize("hardware", ["a2", "a3"])
@pytest.mark.parametrize("algorithm", range(6))
def test_every_algorithm_makes_a_valid_table_with_msits_slot_count(elb, out, algorithm, hardware):
    assert elb("mindie-raw", f"-al {algorithm} -dt {hardware} -nd 2 --phase decode").exit_code == 0
    layers, mixed = np.array(rows((out / DECODE).read_bytes())), algorithm >= 4
    assert layers.shape == (4, 4, 5 + mixed)
    assert all(set(layer.ravel()) == set(range(16 + mixed)) for layer in layers)
    assert all(len(set(device)) == len(device) for layer in layers for device in layer)


def test_both_phases_are_written_for_the_owner_and_group_only(elb, out):
    phases = json.loads(elb("mindie-raw", "-al=1 --device-type=a2 --json").stdout)["phases"]
    assert sorted(phases) == ["decode", "prefill"]
    assert {file.name: file.stat().st_mode & 0o777 for file in out.iterdir()} == {DECODE: 0o640, PREFILL: 0o640}


def test_long_flags_can_be_abbreviated_as_with_argparse(elb, out):
    assert elb("mindie-raw", "--alg=1 --device a2 --output sub").exit_code == 0
    assert (out / "sub" / DECODE).exists()
    assert elb("mindie-raw", "-dt a2 --num-n 4").exit_code == 2  # --num-nodes or --num-npus


def test_the_dynamic_seed_runs_on_eight_devices_with_the_default_of_eight_nodes(elb, out):
    assert "nodes follow from -dt" in elb("mindie-raw", "-al 2 -dt a2 -nn 8 -nre 8").stderr
    assert np.shape(rows((out / DECODE).read_bytes())) == (4, 8, 3)


def test_shared_expert_devices_go_in_front_of_the_others(elb, out):
    elb("mindie-raw", "-al 1 -dt a3 -nsed 2")
    assert [len(ids) for ids in rows((out / DECODE).read_bytes())[0]] == [1, 1, 5, 5, 5, 5]


@pytest.mark.parametrize(
    ("dump", "options", "warning"),
    [
        ("mindie-raw", "-al 0 -nsed 2", "adds no devices"),
        ("mindie-raw", "-al 2 -nsed 2 -nd 2", "adds no devices"),
        ("summed-csv", "-al 4", "mixes no shared expert"),
        ("vllm-ascend-pt", "-al 4", "mixes no shared expert"),
        ("mindie-raw", "-al 1 -nd 3", "-nd 3 does not divide 4 devices"),
    ],
)
def test_where_msit_ignores_a_flag_the_slots_match_and_the_user_is_told(elb, out, dump, options, warning):
    assert warning in elb(dump, f"-dt a2 {options}").stderr
    assert np.shape(rows((out / DECODE).read_bytes())) == (4, 4, 5)


def test_the_dynamic_seed_keeps_each_nodes_block(elb, out):
    elb("mindie-raw", "-al 2 -dt a2 -nd 2")
    for layer in rows((out / DECODE).read_bytes()):
        assert set(np.ravel(layer[:2])) == set(range(8))


@pytest.mark.parametrize("algorithm", [0, 2])
def test_c2lb_reads_slots_through_the_table_that_was_live(elb, out, algorithm):
    live = DUMPS / "mindie-with-table" / "expert_map_file.json"
    elb("mindie-with-table", f"-al {algorithm} -dt a2 -nd 2 --recorded-under {live}")
    assert np.max(rows((out / DECODE).read_bytes())) == 15


@pytest.mark.parametrize("dump", ["mindie-torn", "mindie-mixed-no-table", "mindie-per-node", "sglang-stat-pt"])
def test_dumps_that_msit_fails_on_give_a_table(elb, out, dump):
    assert elb(dump, "-al 1 -dt a2").exit_code == 0
    assert np.shape(rows((out / DECODE).read_bytes())) == (4, 4, 5)


def test_a_missing_rank_is_noticed_and_neither_phase_is_written(elb, out, tmp_path):
    dump = shutil.copytree(DUMPS / "mindie-raw", tmp_path / "dump", ignore=shutil.ignore_patterns("prefill_1*"))
    assert elb(dump, "-al 1 -dt a2").exit_code == 2
    assert not list(out.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-al 4 -dt a2 -nsed 1", "leave -nsed out"),
        ("-al 0 -dt a3 -nsed 1", "leave -nsed out"),
        ("-dt a2 -nre 3", "-nre is 3"),
        ("-dt a2 -nn 1000000", "limit is 4,096"),
        ("-dt a2 -nsed 1000000", "limit is 4,096"),
        ("-dt a2 -al 6", "'6' is not one of"),
        ("-al 1", "Missing option '-dt'"),
    ],
)
def test_bad_flags_are_named_as_they_were_typed(elb, options, message):
    done = elb("mindie-raw", options)
    assert done.exit_code == 2
    assert message in done.stderr
