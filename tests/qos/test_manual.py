import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.qos.policies import job, manifest, render, template
from trimtab.api.qos.spec import QoSPolicy
from trimtab.common.errors import InputError
from trimtab.qos.levels import GROUPS, parse_schedule
from trimtab.tasks import qos
from trimtab.tasks.task import Inputs

EXAMPLES = Path(__file__).parents[2] / "examples" / "qos"
USUAL = {"tp": "High", "pp": "Middle", "dp": "Low"}
TRAINING_TABLE = template((2, 0, 0, 1), (4, 4, 1, 2), (6, 5, 2, 3))
COMMAND = r"system-view|commit|(undo )?hccs (qos remap|(vl remap|sp) peer-type (cpu|npu|sw))( \d+){2,3}"


def lines(result, name):
    return result.files[name].decode().splitlines()


def at(level, result):
    return {name for name, own in result.summary.priorities.items() if own == level}


def test_a_class_stands_for_the_groups_that_carry_it():
    result = render(priorities=USUAL | {"ep": "High", "cp": "Low"})
    assert at("high", result) == {"tp", "ep-tp", "ep", "tp-ep-mp"}
    assert at("low", result) == {"dp", "dp-cp", "intra-dp-cp", "inter-dp-cp", "ep-dp", "cp", "hcp"}
    assert len(result.summary.priorities) == 19
    assert not result.warnings


@pytest.mark.parametrize("priorities", [{"dp": "Low", "ep-dp": "High"}, {"ep-dp": "High", "dp": "Low"}])
def test_a_group_wins_over_its_class_in_either_order(priorities):
    levels = render(priorities=priorities).summary.priorities
    assert (levels["ep-dp"], levels["dp-cp"]) == ("high", "low")


def test_the_examples_launch_line_gives_the_intended_words_in_bash(tmp_path):
    files = render(priorities=USUAL, roce="Marked").files
    ascend_job = yaml.safe_load((EXAMPLES / "ascendjob.yaml").read_text())
    [container] = ascend_job["spec"]["replicaSpecs"]["Worker"]["template"]["spec"]["containers"]
    (tmp_path / "torchrun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "torchrun").chmod(0o755)
    variables = {name: raw.decode() for name, raw in files.items()} | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    words = subprocess.check_output([*container["command"], *container["args"]], env=variables, text=True).splitlines()
    schedule = variables["AIQOS_SCHEDULE"]
    assert words[-6:] == ["--aiqos", "--aiqos-mode", "manual", "--aiqos-schedule", schedule, "--aiqos-enable-roce"]
    assert re.fullmatch(r"\{tp:high(,[a-z-]+:(low|middle|high)){18}\}", schedule)
    assert parse_schedule(schedule)["dp-cp"] == "Low"


@pytest.mark.parametrize(
    ("cluster", "roce", "marked"),
    [
        ({"hardware": "a3", "devices": 128}, "Auto", False),
        ({"hardware": "a3", "devices": 128}, "Marked", True),
        ({"hardware": "a3", "devices": 128, "spBlock": 64}, "Auto", True),
        ({"hardware": "a3", "devices": 128, "spBlock": 64}, "Unmarked", False),
        ({"hardware": "a2", "devices": 16}, "Auto", True),
    ],
)
def test_roce_is_marked_on_request_or_when_the_job_leaves_its_block(cluster, roce, marked):
    result = render(priorities=USUAL, cluster=cluster, roce=roce)
    assert result.files["AIQOS_ARGS"].endswith(b" --aiqos-enable-roce") == marked
    has_text = [bool(raw) for name, raw in result.files.items() if name.startswith("switch-")]
    assert has_text == [cluster["hardware"] == "a3"] * 3


def test_the_commands_equal_those_of_vllm_ascend(reference_data):
    theirs = json.loads((reference_data / "qos/ub-switch-cli.json").read_text())
    lanes = template(*((lane["qos"], lane["mapped_qos"], lane["vl"], lane["sp_priority"]) for lane in theirs["lanes"]))
    for result in render(inference={}), render(inference={}, template=lanes[::-1]):
        assert lines(result, "switch-apply.txt") == theirs["apply"]
        assert lines(result, "switch-undo.txt") == theirs["undo"]
        assert [(plan.qos, plan.lane) for plan in result.summary.inference] == [(4, 2), (5, 3), (6, 4)]


def test_the_default_table_serves_high_first_and_can_be_undone():
    result = render(priorities=USUAL)
    apply = lines(result, "switch-apply.txt")
    assert {"hccs qos remap 6 1 5", "hccs vl remap peer-type npu 5 1 2", "hccs sp peer-type npu 2 3"} < set(apply)
    assert {"hccs qos remap 2 0 0", "hccs vl remap peer-type sw 0 0 0", "hccs sp peer-type sw 0 1"} < set(apply)
    assert len(apply) == 2 + 3 * 11
    assert lines(result, "switch-undo.txt") == ["system-view", *(f"undo {line}" for line in apply[1:-1]), "commit"]
    assert render(priorities=USUAL, **yaml.safe_load(result.files["switch-template.yaml"])).files == result.files


def test_host_traffic_is_a_device_setting_and_no_flag():
    plain, lowered = render(priorities=USUAL), render(priorities=USUAL | {"h2d": "Low"})
    calls = [json.loads(each.files["device-settings.json"])["training"]["calls"] for each in (plain, lowered)]
    assert list(calls[0]) == ["set_gbl_qos", "set_bw"]
    assert calls[1]["set_h2d_qos"] == {"mpamid": 20, "qos": 2, "bitmap": [1, 0, 0, 0]}
    assert plain.files["AIQOS_ARGS"] == lowered.files["AIQOS_ARGS"]
    assert plain.files["AIQOS_HASH"] != lowered.files["AIQOS_HASH"] == lowered.summary.hash.encode()


def test_serving_beside_training_takes_the_values_of_the_shared_table():
    result = render(priorities=USUAL, inference={"operatorDispatch": "Middle"})
    masters = json.loads(result.files["device-settings.json"])["serving"]["masters"]
    assert {each["master"]: each["qos"] for each in masters} == {11: 6, 12: 6, 7: 4, 13: 2}
    assert result.files["switch-apply.txt"] == render(priorities=USUAL).files["switch-apply.txt"]
    assert "AIQOS_ARGS" not in render(inference={}).files


def test_no_text_of_a_resource_reaches_a_file():
    named = manifest("telltale", fabric="telltale", priorities=USUAL, inference={}, template=TRAINING_TABLE)
    named["metadata"] |= {"namespace": "telltale\ncommit", "annotations": {"a": "telltale --b"}}
    result = qos.run(QoSPolicy.parse(named, "The policy"), Inputs())
    assert result.files == render(priorities=USUAL, inference={}).files
    assert all(re.fullmatch(COMMAND, line) for line in lines(result, "switch-apply.txt"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"priorities": {"dp_cp": "Low"}}, r"'dp_cp' is no class or group; use dp-cp\.$"),
        ({"priorities": {"TP": "Low"}}, r"use tp\.$"),
        ({"priorities": {7: "Low"}}, "use tp, ep-tp, pp"),
        ({"priorities": yaml.safe_load("{tp:high,dp:low}")}, "MindSpeed's spelling"),
        ({"priorities": {"tp": "High --lr 1"}}, "priorities.tp"),
        ({"priorities": {"h2d": "High"}}, "Low or Middle"),
        ({"fabric": "a\ncommit"}, "fabric"),
        ({"fabric": "a\n"}, "fabric"),
        ({"mode": "Auto"}, "needs training"),
        ({"training": job()["training"]}, "needs cluster"),
        ({"cluster": {"hardware": "h100", "devices": 8}}, "only on Ascend"),
        ({"cluster": {"hardware": "a2", "devices": 8}, "inference": {}}, "no UB Switch"),
        ({"template": template((2, 0, "0\ncommit", 1))}, "template.0.lane"),
        ({"template": template((2, 0, 0, 1), (2, 0, 0, 1))}, "twice"),
        ({"template": template((2, 0, 0, 1), (4, 4, 0, 2))}, "two priorities"),
        ({"template": template((2, 4, 0, 1), (4, None, 1, 2))}, "two lanes"),
        ({"template": TRAINING_TABLE[:2]}, "no row for qos 6"),
        ({"template": TRAINING_TABLE[:2], "inference": {}}, "no row of priority 3"),
    ],
)
def test_what_cannot_work_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        render(**spec)


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        ({"priorities": {"tp-dp-cp": "High"}}, "always Middle"),
        ({"priorities": {"hcp": "High"}}, "hierarchical"),
        ({"priorities": {"tp": "Middle"}}, "one level"),
        ({"priorities": USUAL, "cluster": {"hardware": "a2", "devices": 8}}, "lanes only on RoCE"),
        ({"priorities": USUAL, "cluster": {"hardware": "a3", "devices": 32}, "roce": "Marked"}, "one block"),
        ({"priorities": USUAL, "template": template((2, 0, 0, 1), (4, 4, 1, 3), (6, 5, 2, 2))}, "not serve High"),
        ({"priorities": USUAL, "template": template((2, 0, 0, 1), (4, 4, 1, 2), (6, 5, 9, 3))}, "lane 9"),
        ({"inference": {"dispatchCombine": "Low"}}, "present drivers"),
        ({"inference": {}, "roce": "Marked"}, "nothing for serving pods"),
        ({"inference": {}, "mode": "Auto"}, "nothing without training"),
        ({"inference": {}, "template": TRAINING_TABLE}, "may not reach collectives"),
    ],
)
def test_a_setting_that_does_nothing_is_warned_about(spec, warning):
    [given] = render(**spec).warnings
    assert warning in given


@pytest.mark.parametrize(
    "words",
    [
        ["{tp:high,pp:middle,dp:low}"],
        ["{ TP: High, dp:LOW }"],
        ['{"tp": "high", "dp": "low"}'],
        ["{tp\uff1ahigh\uff0cdp\uff1alow}"],  # as a Chinese keyboard types it
        ["tp:high", "pp:middle", "dp:low"],  # what bash makes of it without quotes
    ],
)
def test_the_command_takes_mindspeeds_spelling(trimtab, tmp_path, words):
    done = trimtab("qos", "--schedule", *words, "--json", "-o", tmp_path)
    expected = render(priorities=USUAL)
    assert json.loads(done.stdout) == expected.summary.dump()
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == expected.files


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("{dp_cp:low}", "use dp-cp."),
        ("", "is empty"),
        ("{tp:medium}", "use low, middle or high"),
        ("{tp:high,}", "not NAME:LEVEL"),
        ("{tp:high --lr 1}", "not NAME:LEVEL"),
        ("{tp:high,tp:low}", "two levels"),
        ("{h2d:high}", "Low or Middle"),
    ],
)
def test_the_command_refuses_a_bad_schedule(trimtab, schedule, message):
    done = trimtab("qos", "--schedule", schedule)
    assert done.exit_code == 2
    assert message in done.stderr


def test_every_group_can_be_named():
    assert set(parse_schedule(render().files["AIQOS_SCHEDULE"].decode())) == set(GROUPS)
    assert all(render(priorities={group: "Low"}).summary.priorities[group] == "low" for group in GROUPS)
    assert parse_schedule("{}") == {}
