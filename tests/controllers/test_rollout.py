"""There are real workload controllers and no kubelet here, so the tests say when a pod is ready or has ended."""

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, place, pod_spec, shift_traffic, wait_for
from trimtab.api.labels import HOLD
from trimtab.kube.client import CRD, POD, Kind
from trimtab.kube.workloads.ascend_job import ASCEND_JOB
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.leader_worker_set import LEADER_WORKER_SET
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

NODE = Kind("Node", "v1", "nodes")
OPTED_IN = {"labels": {"trimtab.dev/placement": "p"}}
RUNNING = {"/status/phase": "Running", "/status/conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture
def old(cluster):
    """The ConfigMap of a placement's first table."""
    cluster.client.create(NODE, {"metadata": {"name": cluster.name}})
    return place(cluster, rollout={"strategy": "Restart"})["configMap"]


def template(cluster, name, table):
    return {"metadata": {"labels": {"app": name}}, "spec": pod_spec(table) | {"nodeName": cluster.name}}


def serve(cluster, kind, name, table, metadata=OPTED_IN, replicas=2, **spec):
    spec |= {"podManagementPolicy": "Parallel"} if kind == STATEFUL_SET else {}
    spec |= {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(cluster, name, table),
    }
    cluster.create(kind, name, metadata, spec=spec)
    make_ready(cluster, name, table, replicas)


def pods(cluster, name, table=None):
    found = cluster.client.list(POD, cluster.name, {"app": name})
    return [pod for pod in found if table in (None, pod["spec"]["volumes"][0]["configMap"]["name"])]


def make_ready(cluster, name, table, count=2):
    eventually(lambda: len(pods(cluster, name, table)) == count)
    for pod in pods(cluster, name, table):
        cluster.client.patch(POD, pod, RUNNING, "status")


def leaving(cluster, name, count=2):
    eventually(lambda: sum("deletionTimestamp" in pod["metadata"] for pod in pods(cluster, name)) == count)
    return [pod for pod in pods(cluster, name) if "deletionTimestamp" in pod["metadata"]]


def end(cluster, *ending):
    """What a kubelet does once a deleted pod's containers have stopped."""
    cluster.kubectl("delete", "pod", *(pod["metadata"]["name"] for pod in ending), "--force", "--wait=false")


def mounted(cluster, kind, name):
    return cluster.get(kind, name)["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"]


def rollout_is(cluster, state):
    return wait_for(cluster, lambda status: status["rollout"]["state"] == state)["rollout"]


def test_instances_restart_one_at_a_time_and_all_their_pods_together(cluster, operator, old):
    for name in ("a", "b"):
        serve(cluster, STATEFUL_SET, name, old)
    serve(cluster, STATEFUL_SET, "bystander", old, metadata={})
    new = f"p-experts-{shift_traffic(cluster, 1)}"

    first, second = leaving(cluster, "a")
    end(cluster, first)
    cluster.request(XP, "p", "1")
    assert pods(cluster, "a", new) == []
    assert len(pods(cluster, "a", old)) == 2
    assert mounted(cluster, STATEFUL_SET, "a") == old

    operator.kill()
    end(cluster, second)
    operator.start()
    eventually(lambda: len(pods(cluster, "a", new)) == 2)
    cluster.request(XP, "p", "2")
    assert mounted(cluster, STATEFUL_SET, "b") == old

    make_ready(cluster, "a", new)
    end(cluster, *leaving(cluster, "b"))
    make_ready(cluster, "b", new)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"
    assert [cluster.get(STATEFUL_SET, name)["metadata"]["generation"] for name in ("a", "b", "bystander")] == [2, 2, 1]


def test_an_instance_that_does_not_come_back_is_put_back_and_the_rollout_stops(cluster, old):
    for name in ("a", "b"):
        serve(cluster, STATEFUL_SET, name, old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "a"))
    eventually(lambda: len(pods(cluster, "a", new)) == 2)

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    end(cluster, *leaving(cluster, "a"))
    make_ready(cluster, "a", old)
    assert f"put back on {old}" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]
    assert cluster.get(STATEFUL_SET, "b")["metadata"]["generation"] == 1

    cluster.change(XP, "p", {"/spec/revision": old.removeprefix("p-experts-")})
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"


def test_a_restart_is_seen_through_despite_a_mistyped_pin_and_a_lost_status(cluster, operator, old):
    serve(cluster, STATEFUL_SET, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    held = leaving(cluster, "a")
    operator.kill()
    end(cluster, *held)
    cluster.change(STATEFUL_SET, "a", {"/spec/template/spec/volumes/0/configMap/name": new})
    cluster.change(XP, "p", {"/status": {}}, "status")
    cluster.change(XP, "p", {"/spec/revision": "r0123456789"})
    operator.start()
    make_ready(cluster, "a", new)
    rollout_is(cluster, "Complete")


def test_an_instance_that_was_down_before_does_not_fail_the_table(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    serve(cluster, STATEFUL_SET, "broken", old)
    cluster.client.patch(POD, pods(cluster, "broken")[0], {"/status/conditions": []}, "status")
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "broken"))
    eventually(lambda: len(pods(cluster, "broken", new)) == 2)
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    leaving(cluster, "a")
    assert mounted(cluster, STATEFUL_SET, "broken") == new


def test_deleting_the_placement_lets_go_of_the_pods_that_it_held(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    shift_traffic(cluster, 1)
    assert all(HOLD in pod["metadata"]["finalizers"] for pod in leaving(cluster, "a"))
    cluster.delete(XP, "p")
    eventually(lambda: not any("finalizers" in pod["metadata"] for pod in pods(cluster, "a")))


def test_a_deployment_rolls_by_its_own_controller(cluster, old):
    serve(cluster, DEPLOYMENT, "a", old, replicas=1)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    make_ready(cluster, "a", new, 1)
    [replaced] = leaving(cluster, "a", 1)
    assert "finalizers" not in replaced["metadata"]
    cluster.status(XP, "p", "Reconciling", "RollingOut")
    end(cluster, replaced)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"


@pytest.mark.parametrize(
    ("kind", "spec", "fix"),
    [
        (DEPLOYMENT, {"strategy": {"type": "Recreate"}}, "maxUnavailable"),
        (DEPLOYMENT, {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}, "maxUnavailable"),
        (STATEFUL_SET, {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "partition"),
    ],
)
def test_a_workload_that_cannot_restart_safely_is_refused(cluster, old, kind, spec, fix):
    serve(cluster, kind, "a", old, **spec)
    shift_traffic(cluster, 1)
    status = cluster.status(XP, "p", "Stalled", "RolloutRefused")
    assert (status["rollout"]["state"], fix in status["message"]) == ("Refused", True)
    assert mounted(cluster, kind, "a") == old


def install_kind(cluster, kind):
    """Only the kind: its controller is not to be had here, so the test creates the pods."""
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": f"{kind.plural}.{group}"}
    cluster.apply({"apiVersion": CRD.api_version, "kind": CRD.name, "metadata": metadata, "spec": spec})
    eventually(lambda: cluster.client.serves(kind, cluster.name))


def serve_ascend_job(cluster, name, table):
    roles = {role: {"replicas": 1, "template": template(cluster, name, table)} for role in ("Master", "Worker")}
    cluster.create(ASCEND_JOB, name, OPTED_IN, spec={"replicaSpecs": roles})
    start_pods(cluster, name)
    make_ready(cluster, name, table)


def start_pods(cluster, name):
    """What an AscendJob's controller does once the pods' names are free."""
    eventually(lambda: not pods(cluster, name))
    job = cluster.get(ASCEND_JOB, name)
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": name, "uid": job["metadata"]["uid"]}
    for role, wanted in job["spec"]["replicaSpecs"].items():
        metadata = wanted["template"]["metadata"] | {"ownerReferences": [owner | {"controller": True}]}
        cluster.create(POD, f"{name}-{role.lower()}-0", metadata, spec=wanted["template"]["spec"])


def test_an_ascend_job_has_every_role_patched_and_every_pod_replaced(cluster, old):
    install_kind(cluster, ASCEND_JOB)
    serve_ascend_job(cluster, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "a"))
    start_pods(cluster, "a")
    make_ready(cluster, "a", new)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"


def test_an_ascend_job_that_fails_on_the_new_table_stops_the_rollout(cluster, operator, old):
    install_kind(cluster, ASCEND_JOB)
    for name in ("a", "b"):
        serve_ascend_job(cluster, name, old)
    shift_traffic(cluster, 1)
    end(cluster, *leaving(cluster, "a"))
    start_pods(cluster, "a")
    cluster.change(ASCEND_JOB, "a", {"/status": {"completionTime": "2026-01-01T00:00:00Z"}})
    assert "AscendJob a ended" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]

    cluster.change(XP, "p", {"/spec/suspend": True})
    eventually(lambda: operator.total("trimtab_placement_suspended", namespace=cluster.name))
    assert not any("deletionTimestamp" in pod["metadata"] for pod in pods(cluster, "b"))


def test_the_deployment_of_an_infer_service_set_is_left_to_its_own_controller(cluster, old):
    owner = {"apiVersion": "mindcluster.huawei.com/v1", "kind": "InstanceSet", "name": "a", "uid": "1"}
    serve(cluster, DEPLOYMENT, "a", old, OPTED_IN | {"ownerReferences": [owner | {"controller": True}]})
    shift_traffic(cluster, 1)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"
    assert mounted(cluster, DEPLOYMENT, "a") == old


def test_a_leader_worker_set_has_both_templates_patched_in_one_write(cluster, old):
    install_kind(cluster, LEADER_WORKER_SET)
    templates = dict.fromkeys(("leaderTemplate", "workerTemplate"), template(cluster, "a", old))
    cluster.create(
        LEADER_WORKER_SET, "a", OPTED_IN, spec={"replicas": 2, "leaderWorkerTemplate": templates | {"size": 2}}
    )
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    eventually(lambda: str(cluster.get(LEADER_WORKER_SET, "a")["spec"]).count(new) == 2)
    assert cluster.get(LEADER_WORKER_SET, "a")["metadata"]["generation"] == 2

    for group in (0, 1):
        wait_for(cluster, lambda status, group=group: status["rollout"]["step"]["instancesDone"] == group)
        labels = {"leaderworkerset.sigs.k8s.io/name": "a", "leaderworkerset.sigs.k8s.io/group-index": str(group)}
        for member in (0, 1):
            pod = cluster.create(POD, f"a-{group}-{member}", {"labels": labels}, spec=pod_spec(new))
            cluster.client.patch(POD, pod, RUNNING, "status")
    rollout_is(cluster, "Complete")
