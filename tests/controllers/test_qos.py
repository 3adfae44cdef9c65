import json
from pathlib import Path

import pytest

from tests.controllers.cluster import Namespace, OperatorProcess, eventually
from tests.controllers.conftest import NAMESPACE
from trimtab.common.errors import TrimtabError
from trimtab.kube.client import CONFIG_MAP

KIND = "QoSPolicy"
TRAINING = {"priorities": {"tp": "High", "dp": "Low"}}
SERVING = {"inference": {}}
OTHER_LANES = [{"qos": qos, "lane": qos // 2, "priority": qos // 2} for qos in (2, 4, 6)]


def policy(name, **spec):
    return {"apiVersion": "trimtab.dev/v1alpha1", "kind": KIND, "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def neighbour(plane, cluster):
    name = f"{cluster.name}-neighbour"
    plane.client.create(NAMESPACE, {"metadata": {"name": name}})
    yield Namespace(plane, name)
    plane.client.delete(NAMESPACE, plane.client.get(NAMESPACE, None, name))


def test_a_plan_is_published_measured_and_repaired(cluster, operator):
    training = {"model": {"preset": "llama3-8b"}, "parallelism": {"tp": 4, "pp": 2}, "overlap": ["DP"]}
    cluster.apply(policy("job", cluster={"hardware": "a3", "devices": 16}, training=training))
    summary = cluster.status(KIND, "job")["summary"]
    files = cluster.files("job-qos")
    assert summary["priorities"]["dp-cp"] == "low"
    assert b"dp-cp:low" in files["AIQOS_ARGS"]
    assert "Auto" in cluster.kubectl("get", "qos")
    own = {"namespace": cluster.name, "name": "job"}
    assert eventually(lambda: operator.total("trimtab_qos_priority", traffic="dp-cp", **own)) == 1
    seconds = operator.total("trimtab_qos_iteration_seconds", lanes="policy", **own)
    assert seconds == summary["prediction"]["iterationSeconds"]
    assert "llvmlite" not in Path(f"/proc/{operator.process.pid}/maps").read_text()

    cluster.change(CONFIG_MAP, "job-qos", {"/data/AIQOS_ARGS": "edited"})
    eventually(lambda: cluster.files("job-qos") == files)


def test_the_api_server_refuses_what_cannot_work(namespace):
    row = {"qos": 2, "lane": 0, "priority": 1}
    for spec, message in [
        ({"priorities": {"dp_cp": "Low"}}, "keys must be"),
        ({"priorities": {"dp": "Medium"}}, "Unsupported value"),
        ({"priorities": {"h2d": "High"}}, "Low or Middle"),
        ({"mode": "Auto"}, "needs training"),
        ({"fabric": "a\ncommit"}, "should match"),
        ({"template": [row, row]}, "twice"),
        ({"template": [row, row | {"qos": 4, "priority": 2}]}, "two priorities"),
        ({"template": [row, row | {"qos": 4, "mappedQos": 2, "lane": 1}]}, "two lanes"),
    ]:
        with pytest.raises(TrimtabError, match=message):
            namespace.create(KIND, "bad", spec=spec)


def test_the_newer_of_two_contradicting_policies_waits_until_the_older_goes(cluster, neighbour, operator):
    cluster.apply(policy("older", fabric=cluster.name, **TRAINING))
    cluster.status(KIND, "older")
    neighbour.apply(policy("newer", fabric=cluster.name, **SERVING), policy("elsewhere", fabric="other", **SERVING))
    message = neighbour.status(KIND, "newer", "Stalled", "FabricConflict")["message"]
    assert f"{cluster.name}/older" in message
    assert "QoS 6 is mapped to 6 here and 5 there" in message
    assert neighbour.files("newer-qos") is None
    assert eventually(lambda: operator.total("trimtab_qos_fabric_conflict", namespace=neighbour.name)) == 1
    neighbour.status(KIND, "elsewhere")
    cluster.status(KIND, "older")

    cluster.delete(KIND, "older")
    neighbour.status(KIND, "newer")


def test_an_edit_that_makes_a_clash_shows_on_both_and_keeps_the_last_result(cluster):
    for name in ("first", "second"):
        cluster.apply(policy(name, fabric=cluster.name, **TRAINING))
        cluster.status(KIND, name)
    published = cluster.files("second-qos")

    cluster.change(KIND, "first", {"/spec/template": OTHER_LANES})
    cluster.status(KIND, "second", "Stalled", "FabricConflict")
    assert f"{cluster.name}/second still hold" in cluster.status(KIND, "first")["warnings"][0]
    assert cluster.files("second-qos") == published

    cluster.change(KIND, "second", {"/spec/template": OTHER_LANES})
    cluster.status(KIND, "second")
    cluster.status(KIND, "first", where=lambda status: "warnings" not in status)
    assert cluster.files("second-qos") == cluster.files("first-qos") != published


def test_a_section_with_only_defaults_is_not_the_same_as_no_section(cluster):
    cluster.apply(policy("job"))
    before = cluster.status(KIND, "job")["summary"]["table"]
    cluster.apply(policy("job", **SERVING))
    assert cluster.status(KIND, "job")["summary"]["table"] != before


def test_only_listed_namespaces_may_name_a_fabric(cluster, neighbour, operator):
    operator.kill()
    watched = (f"--namespace={cluster.name}", f"--namespace={neighbour.name}")
    strict = OperatorProcess(operator.kubeconfig, *watched, f"--fabric=reserved={cluster.name}")
    try:
        neighbour.apply(policy("squatter", fabric="reserved", **SERVING))
        neighbour.status(KIND, "squatter", "Stalled", "NotAllowed")
        cluster.apply(policy("owner", fabric="reserved", **TRAINING))
        cluster.status(KIND, "owner")
        assert neighbour.files("squatter-qos") is None
    finally:
        strict.kill()


def test_a_policy_is_planned_again_when_a_neighbour_comes_and_goes(cluster):
    training = {"model": {"layers": 2, "hidden": 1024, "heads": 8}}
    spec = {"fabric": cluster.name, "cluster": {"hardware": "a3", "devices": 16}, "training": training}

    def sees(*names):
        return lambda status: [job["name"] for job in status["summary"]["prediction"]["jobs"]] == ["main", *names]

    cluster.apply(policy("first", **spec))
    cluster.status(KIND, "first", where=sees())
    cluster.apply(policy("second", **spec))
    cluster.status(KIND, "second", where=sees("first"))
    cluster.status(KIND, "first", where=sees("second"))
    cluster.delete(KIND, "second")
    cluster.status(KIND, "first", where=sees())


def test_a_plan_of_the_first_release_stays_beside_other_policies_until_it_is_edited(cluster, operator):
    stored = json.loads((Path(__file__).parents[1] / "data/stored/v1/cluster.json").read_text())
    [old] = [one for one in stored["resources"] if one["kind"] == KIND]
    [config_map] = [one for one in stored["configMaps"] if one["metadata"]["name"] == "q-qos"]
    operator.kill()
    for name in ("first", "second"):
        metadata = config_map["metadata"] | {"namespace": cluster.name, "name": f"{name}-qos"}
        metadata["labels"] = metadata["labels"] | {"trimtab.dev/owner-name": name}
        cluster.client.create(CONFIG_MAP, config_map | {"metadata": metadata})
        cluster.create(KIND, name, spec=old["spec"])
        cluster.change(KIND, name, {"/status": old["status"]}, "status")
    operator.start()
    for name in ("first", "second"):
        cluster.request(KIND, name, "1")
        assert cluster.status(KIND, name)["summary"]["hash"] == old["status"]["summary"]["hash"]
    assert operator.tasks_done() == 0

    cluster.change(KIND, "first", {"/spec/training/sequenceLength": 2048})
    assert [job["name"] for job in cluster.status(KIND, "first")["summary"]["prediction"]["jobs"]] == ["main", "second"]
    assert not cluster.status(KIND, "second")["summary"]["prediction"].get("jobs")
    assert operator.tasks_done() == 1


def test_a_crowded_fabric_takes_a_few_passes_for_each_policy(cluster, operator):
    names = [f"q{number}" for number in range(40)]
    before = operator.total("trimtab_reconciles_total", kind=KIND) or 0
    cluster.apply(*(policy(name, fabric=cluster.name, **TRAINING) for name in names))
    for name in names:
        cluster.status(KIND, name)
    assert operator.total("trimtab_reconciles_total", kind=KIND) - before < 6 * len(names)
