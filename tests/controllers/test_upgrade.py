"""This operator takes over the resources and ConfigMaps that each earlier release left in a cluster."""

import json
from pathlib import Path

import pytest

from tests.support import holds
from trimtab.api.config_map import files_of
from trimtab.api.kinds import parse_resource
from trimtab.kube.client import CONFIG_MAP

STORED = Path(__file__).parents[1] / "data" / "stored"
SAMPLES = sorted(STORED.glob("*/cluster.json"))
MID_ROLLOUT = json.loads((STORED / "v2" / "rollouts.json").read_text())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.parent.name)
def test_everything_opens_whole_and_nothing_is_computed_again(cluster, operator, sample):
    stored = json.loads(sample.read_text())
    operator.kill()
    for config_map in stored["configMaps"]:
        metadata = config_map["metadata"] | {"namespace": cluster.name}
        cluster.client.create(CONFIG_MAP, config_map | {"metadata": metadata})
    for resource in stored["resources"]:
        kind, name = resource["kind"], resource["metadata"]["name"]
        cluster.create(kind, name, spec=resource["spec"])
        assert holds(cluster.change(kind, name, {"/status": resource["status"]}, "status"), resource)
    operator.start()

    for resource in stored["resources"]:
        kind, name = resource["kind"], resource["metadata"]["name"]
        cluster.request(kind, name, "1")
        del resource["status"]["conditions"]  # their words may change
        resource["status"]["observedGeneration"] = 1  # it was created afresh here
        status = cluster.status(kind, name)
        assert [key for key, part in resource["status"].items() if not holds(status, {key: part})] == [], name
    for config_map in stored["configMaps"]:
        assert cluster.files(config_map["metadata"]["name"]) == files_of(config_map)
    assert operator.tasks_done() == 0


@pytest.mark.parametrize("resource", MID_ROLLOUT.values(), ids=MID_ROLLOUT)
def test_the_status_of_an_unfinished_rollout_opens_whole(resource):
    assert holds(parse_resource(resource, "The sample").status.dump(), resource["status"])
