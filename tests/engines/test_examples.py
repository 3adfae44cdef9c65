"""The examples of serving workloads, against their placements."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from trimtab.api.config_map import files_of
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.engines.fit import InstanceSpec, check_launch
from trimtab.hotness.model import Hotness
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.request import Request
from trimtab.tasks.task import Inputs

FOLDER = Path(__file__).parents[2] / "examples" / "serving"
EXAMPLES = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(FOLDER.glob("*.yaml"))}
PLACEMENTS = {one["metadata"]["name"]: one for one in EXAMPLES.values() if one["kind"] == "ExpertPlacement"}
WORKLOADS = [name for name, one in EXAMPLES.items() if one["kind"] not in ("ExpertPlacement", "ConfigMap")]


def pods(workload):
    spec = workload["spec"]
    if group := spec.get("leaderWorkerTemplate"):
        return [(group["workerTemplate"], group["size"])]
    if roles := spec.get("replicaSpecs"):
        return [(role["template"], role["replicas"]) for role in roles.values()]
    return [(spec["template"], spec["replicas"] if workload["kind"] == "StatefulSet" else 1)]


def fit(name, excluded=()):
    workload = EXAMPLES[name]
    placement = PLACEMENTS[workload["metadata"]["labels"]["trimtab.dev/placement"]]
    request = Request.of(ExpertPlacement.parse(placement, name).spec, Inputs().file)
    layout = PlacementContext.of(request, Hotness(np.ones((1, 58, 256), np.int64))).layout
    instance = InstanceSpec(pods(workload), {}, {"mindie": files_of(EXAMPLES["mindie"])})
    return check_launch(layout.model_copy(update={"excluded_devices": list(excluded)}), instance)


@pytest.mark.parametrize("name", WORKLOADS)
def test_an_example_fits_its_placement_and_says_all_but_perhaps_its_model(name):
    assert fit(name).mismatches == ()
    assert [note for note in fit(name).unknown if "the model's shape" not in note] == []


@pytest.mark.parametrize("name", WORKLOADS)
def test_an_example_does_not_fit_a_table_that_leaves_a_device_out(name):
    (message,) = fit(name, excluded=[5]).mismatches
    assert "excludedDevices" in message


@pytest.mark.parametrize("name", WORKLOADS)
def test_probes_let_a_pod_become_ready_and_keep_its_group_alive(name):
    for template, _ in pods(EXAMPLES[name]):
        probe = template["spec"]["containers"][0]["readinessProbe"]
        assert "httpGet" not in probe or probe["timeoutSeconds"] >= 10
        if EXAMPLES[name]["kind"] == "LeaderWorkerSet":
            assert not any("livenessProbe" in sidecar for sidecar in template["spec"].get("initContainers", []))
