"""Moving real pods to a table, and back, while things go wrong."""

import hashlib
import json

import pytest

from tests.e2e.cluster import message, restarts
from tests.e2e.manifests import PLACEMENT, example
from tests.e2e.shell import eventually, wait_until

pytestmark = pytest.mark.e2e

PODS = ("d0-0", "d0-1", "d1-0", "d1-1")


@pytest.fixture
def first(tenant, fleet, publish):
    """Two instances of two pods serve this revision. One updates OnDelete, and one has the default strategy."""
    revision = publish(seed=1)
    instances = [fleet.workload("statefulset", name, revision, collector=False) for name in ("d0", "d1")]
    del instances[1]["spec"]["updateStrategy"]
    tenant.apply(*instances)
    fleet.wait_until_serving(revision)
    return revision


def wait_until_pods_are_held(tenant):
    wait_until(lambda: any(pod["metadata"].get("finalizers") for pod in tenant.list("pods")))


def assert_each_pod_held(fleet, *revisions):
    fleet.wait_until_serving(revisions[-1])
    assert fleet.tables_held() == {pod: list(revisions) for pod in PODS}
    assert fleet.mixed_tables() == []
    assert fleet.outages() == []
    assert not any(pod["metadata"].get("finalizers") for pod in fleet.tenant.list("pods"))


def test_the_journal_catches_a_roll_that_goes_pod_by_pod(tenant, fleet, publish):
    """Shows that `mixed_tables` can fail, and why Kubernetes' own rolling update will not do."""
    revision = publish(seed=1)
    for table in ("none", revision):
        workload = fleet.workload("statefulset", "d0", table, collector=False)
        del workload["metadata"]["labels"], workload["spec"]["updateStrategy"]
        tenant.apply(workload)
        fleet.wait_until_serving(table, pods=2)
    assert ("d0-0", "d0-1") in fleet.mixed_tables()


def test_a_rollout_survives_the_operator_being_killed_and_can_be_rolled_back(operator, tenant, fleet, publish, first):
    leader = operator.leader()
    second = publish(seed=2)
    wait_until_pods_are_held(tenant)
    operator.signal(leader, "SIGKILL")
    assert tenant.get(PLACEMENT)["status"]["rollout"]["state"] == "Progressing"
    fleet.wait_for_rollout()
    assert_each_pod_held(fleet, first, second)
    assert restarts(operator.get("pod", leader["metadata"]["name"])) == restarts(leader) + 1

    tenant.change(PLACEMENT, revision=first)
    fleet.wait_for_rollout()
    assert_each_pod_held(fleet, first, second, first)


def test_the_standby_finishes_the_rollout_of_a_leader_that_froze(operator, tenant, fleet, publish, first):
    leader = operator.leader()
    name = leader["metadata"]["name"]
    second = publish(seed=2)
    wait_until_pods_are_held(tenant)
    operator.signal(leader, "SIGSTOP")
    assert tenant.get(PLACEMENT)["status"]["rollout"]["state"] == "Progressing"
    fleet.wait_for_rollout()
    assert operator.leader()["metadata"]["name"] != name
    assert_each_pod_held(fleet, first, second)

    def probe_has_replaced_it():
        pod = operator.get("pod", name)
        assert restarts(pod) > restarts(leader)
        assert "trimtab_leader 0.0" in operator.scrape(name, 8080)

    eventually(probe_has_replaced_it)


def test_an_instance_that_does_not_come_back_is_put_back_and_the_other_left_alone(tenant, fleet, publish, first):
    table = tenant.get("configmap", f"decode-experts-{first}")["data"]["expert_map.json"]
    (fleet.stage / "only-table").write_text(hashlib.sha256(table.encode()).hexdigest())
    publish(seed=2, rollout={"strategy": "Restart", "readyTimeout": "30s"})
    status = tenant.wait_for(PLACEMENT, "Stalled", "RolloutFailed")

    assert ("d0" in message(status), status["revision"]) == (True, first)
    fleet.wait_until_serving(first)
    assert fleet.tables_held() == {"d0-0": [first] * 2, "d0-1": [first] * 2, "d1-0": [first], "d1-1": [first]}


def test_neither_a_table_that_does_not_fit_nor_a_budget_with_no_room_restarts_a_pod(tenant, fleet, first):
    tenant.change(PLACEMENT, topology={"excludedDevices": [5]})
    status = tenant.wait_for(PLACEMENT, "Stalled", "TableMismatch")
    assert ("moe_ep" in message(status), status["revision"]) == (True, first)

    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "mindie"}}}
    tenant.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec})
    tenant.change(PLACEMENT, topology={"excludedDevices": None}, redundantExperts=32)
    status = tenant.wait_for(PLACEMENT, "Reconciling", "WaitingToRollOut")
    assert "PodDisruptionBudget all" in message(status)
    assert not any("deletionTimestamp" in pod["metadata"] for pod in tenant.list("pods"))
    assert_each_pod_held(fleet, first)

    tenant.change("poddisruptionbudget/all", maxUnavailable=2)
    fleet.wait_for_rollout()
    assert_each_pod_held(fleet, first, status["revision"])


def test_a_deployment_rolls_pod_by_pod_and_only_the_table_differs_from_git(tenant, fleet, publish):
    deployment = fleet.workload("deployment", "mindie", collector=False)
    bystander = fleet.workload("deployment", "bystander", collector=False)
    bystander["metadata"]["labels"], bystander["spec"]["replicas"] = {}, 0
    tenant.apply(deployment, bystander)
    fleet.wait_until_serving("none", pods=2)
    revision = publish(seed=1)
    fleet.wait_for_rollout()
    fleet.wait_until_serving(revision, pods=2)

    old, new = ([life for life in fleet.lives() if life.revision == table] for table in ("none", revision))
    assert max(life.serving[-1] for life in old) > min(life.serving[0] for life in new)
    deployment["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"] = f"decode-experts-{revision}"
    assert tenant.diff(deployment, bystander, tenant.last_applied(PLACEMENT)) == ""


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("leaderworkerset", ("leaderWorkerTemplate", "workerTemplate")),
        ("ascendjob", ("replicaSpecs", "Master", "template")),
        ("vllm-ascend", ("template",)),
        ("tensorrt-llm", ("template",)),
        ("sglang", ("leaderWorkerTemplate", "workerTemplate")),
        ("vllm-ascend-0.35", ("leaderWorkerTemplate", "workerTemplate")),
    ],
)
def test_the_examples_that_cannot_run_here_describe_valid_pods(operator, name, path):
    template = example(name)["spec"]
    for key in path:
        template = template[key]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": name},
        "spec": template["spec"],
    }
    operator.node.run("kubectl", "create", "--dry-run=server", "--filename=-", stdin=json.dumps(pod))
