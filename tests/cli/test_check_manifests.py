import json
from pathlib import Path

import pytest
import yaml

from tests.controllers.placements import pod_spec

SERVING = Path(__file__).parents[2] / "examples" / "serving"
FLAGS = ["--tp=16", "--ep-size=16", "--ep-num-redundant-experts=16", "--init-expert-location=/experts/expert_map.json"]


@pytest.fixture
def check(trimtab, tmp_path):
    """Checks an SGLang placement and its Deployment, with these changes."""

    def check(*documents, flags=(), table="p-experts-none", labelled=True, **changes):
        spec = {
            "engine": "SGLang",
            "hotness": {"collectors": {"selector": {"matchLabels": {"app": "a"}}}},
            "topology": {"devices": 16},
            "redundantExperts": 16,
            "rollout": {"strategy": "Restart"},
        }
        placement = {"apiVersion": "trimtab.dev/v1alpha1", "kind": "ExpertPlacement", "metadata": {"name": "p"}}
        pod = pod_spec(table)
        pod["containers"][0] |= {
            "command": ["python3", "-m", "sglang.launch_server", *FLAGS, *flags],
            "volumeMounts": [{"name": "table", "mountPath": "/experts"}],
        }
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "a", "labels": {"trimtab.dev/placement": "p"} if labelled else None},
            "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": {"spec": pod}},
        }
        (file := tmp_path / "all.yaml").write_text(
            yaml.safe_dump_all([placement | {"spec": spec | changes}, deployment, *documents])
        )
        return trimtab("check", "-f", file, "--json")

    return check


def test_a_workload_that_fits_passes_with_what_could_not_be_told(check):
    report = json.loads(check().stdout)
    assert report["workloads"] == [{"placement": "p", "workload": "Deployment a", "fits": True}]
    assert any("spec.model" in warning for warning in report["warnings"])


@pytest.mark.parametrize(
    ("changes", "culprit"),
    [
        ({"topology": {"devices": 16, "excludedDevices": [5]}}, "--ep-size"),
        ({"redundantExperts": 32}, "--ep-num-redundant-experts"),
        ({"redundantExperts": None, "model": {"preset": "deepseek-v3"}}, "--ep-num-redundant-experts"),
        (
            {"model": {"preset": "qwen3-235b-a22b"}, "flags": ["--model-path=deepseek-ai/DeepSeek-V3"]},
            "experts a layer",
        ),
        ({"redundantExperts": 32, "table": "p-experts", "labelled": False}, "--ep-num-redundant-experts"),
        ({"engine": "VLLM"}, "spec.engine"),
        ({"table": "other"}, "mounts no table"),
    ],
)
def test_a_mismatch_fails_and_names_what_to_change(check, changes, culprit):
    done = check(**changes)
    assert (done.exit_code, json.loads(done.stdout)["valid"], culprit in done.stderr) == (2, False, True)


def test_the_shape_comes_from_hotness_that_is_among_the_files(check, trimtab):
    packed = trimtab("hotness", "pack", "tests/data/dumps/mindie-raw", "--name", "traffic").stdout
    done = check(
        yaml.safe_load(packed),
        hotness={"configMap": {"name": "traffic"}},
        flags=["--model-path=deepseek-ai/DeepSeek-V3"],
    )
    assert "The table has 16 experts a layer" in done.stderr


def test_a_placement_with_no_workload_is_said_to_be_unchecked(check):
    assert "nothing was checked" in check(labelled=False).stderr


def on_mirror(replicas, **spec):
    pod = pod_spec("p-experts")
    pod["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 8}}
    spec |= {"replicas": replicas, "selector": {"matchLabels": {"app": "b"}}, "template": {"spec": pod}}
    return {"kind": "Deployment", "metadata": {"name": "b"}, "spec": spec}


def test_a_deployment_on_the_mirror_may_be_one_instance_over_its_replicas(check):
    done = check(on_mirror(2))
    assert (done.exit_code, "only if all its replicas" in done.stderr) == (0, True)
    assert check(on_mirror(3)).exit_code == 2


def test_another_placements_table_in_the_same_pod_is_told_from_ours(check):
    def engine(volume, *flags):
        mounts = [{"name": "table", "mountPath": "/unused"}] * (not flags) + [{"name": volume, "mountPath": "/experts"}]
        return {"command": ["python3", "-m", "sglang.launch_server", *FLAGS, *flags], "volumeMounts": mounts}

    both = on_mirror(1)
    pod = both["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "theirs", "configMap": {"name": "q-experts"}})
    pod["containers"] = [engine("table"), engine("theirs", "--ep-size=8")]
    assert check(both).exit_code == 0
    pod["containers"] = [engine("theirs")]
    assert "is not on the placement's volume" in check(both).stderr


def test_fields_that_a_template_left_empty_count_as_absent(check):
    done = check(on_mirror(2, strategy={"type": "Recreate", "rollingUpdate": None}))
    assert [each["fits"] for each in json.loads(done.stdout)["workloads"]] == [True, True]


def test_a_broken_workload_that_has_nothing_to_do_with_the_placement_is_left_alone(check):
    assert check({"kind": "StatefulSet", "metadata": {"name": "b"}, "spec": {}}).exit_code == 0


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"name": None}, "no text as its metadata.name"),
        ({"name": "b", "labels": ["p"]}, "metadata.labels must map names to text"),
        ({"name": "b", "labels": {"trimtab.dev/placement": 7}}, "quote any number"),
    ],
)
def test_metadata_that_kubernetes_would_refuse_gets_one_message(check, metadata, message):
    done = check({"kind": "StatefulSet", "metadata": metadata, "spec": {}})
    assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize("replicas", [float("nan"), float("inf")])
def test_replicas_that_are_no_number_get_one_message(check, replicas):
    metadata = {"name": "b", "labels": {"trimtab.dev/placement": "p"}}
    spec = {"replicaSpecs": {"Master": {"replicas": replicas}}}
    done = check({"kind": "AscendJob", "metadata": metadata, "spec": spec})
    assert (done.exit_code, "AscendJob b is not valid" in done.stderr) == (2, True)


def test_a_workload_that_is_not_valid_gets_one_message(check):
    broken = {"kind": "StatefulSet", "metadata": {"name": "b", "labels": {"trimtab.dev/placement": "p"}}, "spec": {}}
    done = check(broken)
    assert (done.exit_code, "StatefulSet b is not valid" in done.stderr) == (2, True)


@pytest.mark.parametrize("words", [(), ("table.json", "-f", SERVING), ("-f", SERVING, "--devices", 4)])
def test_it_takes_either_a_table_or_manifests(trimtab, words):
    assert trimtab("check", *words).exit_code == 2
