"""There are real workload controllers and no kubelet here, so the tests say when a pod is ready or has ended."""

from tests.controllers.cluster import eventually
from tests.controllers.placements import pod_spec, wait_for
from trimtab.kube.client import CRD, POD, Kind
from trimtab.kube.workloads.ascend_job import ASCEND_JOB
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

NODE = Kind("Node", "v1", "nodes")
OPTED_IN = {"labels": {"trimtab.dev/placement": "p"}}
RUNNING = {"/status/phase": "Running", "/status/conditions": [{"type": "Ready", "status": "True"}]}


def template(cluster, name, table, container=None):
    spec = pod_spec(table) | {"nodeName": cluster.name}
    spec["containers"][0] |= container or {}
    return {"metadata": {"labels": {"app": name}}, "spec": spec}


def serve(cluster, kind, name, table, metadata=OPTED_IN, replicas=2, container=None, **spec):
    spec |= {"podManagementPolicy": "Parallel"} if kind == STATEFUL_SET else {}
    spec |= {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(cluster, name, table, container),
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


def install_kind(cluster, kind, spec=None):
    """Only the kind: its controller is not to be had here, so the test creates the pods."""
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    if spec:
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": f"{kind.plural}.{group}"}
    cluster.apply({"apiVersion": CRD.api_version, "kind": CRD.name, "metadata": metadata, "spec": spec})
    eventually(lambda: cluster.client.serves(kind, cluster.name))


def serve_ascend_job(cluster, name, table, labels=None, retries=0, **spec):
    roles = {role: {"replicas": 1, "template": template(cluster, name, table)} for role in ("Master", "Worker")}
    cluster.create(
        ASCEND_JOB, name, {"labels": OPTED_IN["labels"] | (labels or {})}, spec={"replicaSpecs": roles} | spec
    )
    start_pods(cluster, name, retries)
    make_ready(cluster, name, table)


def start_pods(cluster, name, retries=0):
    """What an AscendJob's controller does once the pods' names are free."""
    eventually(lambda: not pods(cluster, name))
    job = cluster.get(ASCEND_JOB, name)
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": name, "uid": job["metadata"]["uid"]}
    for role, wanted in job["spec"]["replicaSpecs"].items():
        labels = wanted["template"]["metadata"]["labels"] | {"job-name": name, "version": str(retries)}
        metadata = {"labels": labels, "ownerReferences": [owner | {"controller": True}]}
        cluster.create(POD, f"{name}-{role.lower()}-0", metadata, spec=wanted["template"]["spec"])
