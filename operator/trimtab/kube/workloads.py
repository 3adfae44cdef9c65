"""Serving workloads and their pods, seen as instances that mount a placement's table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.kube.client import POD, Client, Kind, Object
from trimtab.kube.ownership import Key, labels_of

DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets")
LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "leaderworkersets")
ASCEND_JOB = Kind("AscendJob", "mindxdl.gitee.com/v1", "ascendjobs")
WORKLOAD_KINDS = (DEPLOYMENT, STATEFUL_SET, LEADER_WORKER_SET, ASCEND_JOB)

_SET_NAME, _GROUP = "leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"


@dataclass(frozen=True)
class Workload:
    kind: Kind
    found: Object
    pods: list[Object]
    placement: str

    @property
    def name(self) -> str:
        return str(self.found["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind.name} {self.name}"

    @property
    def is_one_instance(self) -> bool:
        return self.kind in (STATEFUL_SET, ASCEND_JOB)

    @property
    def has_ended(self) -> bool:
        """Of an AscendJob: it has failed or completed, and its controller starts no more pods."""
        return bool(self.found.get("status", {}).get("completionTime"))

    @cached_property
    def tables(self) -> dict[str, str]:
        """The placement's ConfigMaps in the pod templates, by the JSON pointer of their names."""
        return {
            f"{pointer}/spec/{inner}": name
            for pointer, template in _templates(self.kind, self.found)
            for inner, name in config_maps_in(template.get("spec", {})).items()
            if is_table_of(self.placement, name)
        }

    @property
    def shape(self) -> tuple[int, int]:
        """Instances, and pods in each."""
        spec = self.found["spec"]
        if self.kind == DEPLOYMENT:
            return spec.get("replicas", 1), 1
        if self.kind == LEADER_WORKER_SET:
            return spec.get("replicas", 1), spec["leaderWorkerTemplate"].get("size", 1)
        roles = spec["replicaSpecs"].values() if self.kind == ASCEND_JOB else [spec]
        pods = sum(role.get("replicas", 1) for role in roles)
        return min(pods, 1), pods

    def pods_not_on(self, table: str) -> list[Object]:
        return [pod for pod in self.pods if tables_of(pod, self.placement) - {table}]

    def instances_ready(self, table: str | None = None) -> int:
        """Instances whose pods are all ready: on that table, if one is named."""
        others = self.pods_not_on(table) if table else []
        ready = Counter(instance_of(pod) for pod in self.pods if _is_ready(pod) and pod not in others)
        return sum(count >= self.shape[1] for count in ready.values())

    def is_on(self, table: str) -> bool:
        """Whether its templates and all its running pods name this table, and no pod is being held."""
        others_stopped = all(map(has_stopped, self.pods_not_on(table)))
        return set(self.tables.values()) == {table} and others_stopped and not any(map(is_held, self.pods))


def opted_in(client: Client, placement: Key) -> list[Workload]:
    """The workloads labelled for this placement. One that another controller owns is that controller's to change."""
    return [
        Workload(kind, found, _pods(client, kind, found), placement.name)
        for kind in WORKLOAD_KINDS
        for found in client.list(kind, placement.namespace, {labels.PLACEMENT: placement.name})
        if not _controller(found) and "deletionTimestamp" not in found["metadata"]
    ]


def config_maps_in_use(client: Client, namespace: str) -> set[str]:
    """Every ConfigMap that a pod mounts, or that a workload's next pod would."""
    specs = [pod["spec"] for pod in client.list(POD, namespace) if not has_stopped(pod)]
    for kind in WORKLOAD_KINDS:
        for found in client.list(kind, namespace):
            specs += [template.get("spec", {}) for _, template in _templates(kind, found)]
    return {name for spec in specs for name in config_maps_in(spec).values()}


def config_maps_in(pod_spec: Object) -> dict[str, str]:
    """The names of mounted ConfigMaps, by JSON pointer from the pod's spec."""
    sources = {f"volumes/{index}": volume for index, volume in enumerate(pod_spec.get("volumes") or [])}
    for pointer, volume in list(sources.items()):
        projected = volume.get("projected", {}).get("sources") or []
        sources |= {f"{pointer}/projected/sources/{index}": source for index, source in enumerate(projected)}
    return {
        f"{pointer}/configMap/name": source["configMap"]["name"]
        for pointer, source in sources.items()
        if "name" in source.get("configMap", {})
    }


def is_table_of(placement: str, config_map: str) -> bool:
    """The mirror, a revision, or `-none`, which a workload names until there is a table."""
    prefix = re.escape(f"{placement}-{ExpertPlacement.output_suffix}")
    return bool(re.fullmatch(rf"{prefix}(-r[0-9a-f]{{10}}|-none)?", config_map))


def tables_of(pod: Object, placement: str) -> set[str]:
    return {name for name in config_maps_in(pod["spec"]).values() if is_table_of(placement, name)}


def instance_of(pod: Object) -> str:
    """The name shared by all pods that serve one copy of the model together."""
    if _GROUP in (found := labels_of(pod)):
        return f"{found.get(_SET_NAME)}-{found[_GROUP]}"
    owner = _controller(pod)
    return str((owner if owner.get("kind") in (STATEFUL_SET.name, ASCEND_JOB.name) else pod["metadata"])["name"])


def has_stopped(pod: Object) -> bool:
    # A pod that no node ever ran has no final phase, but is deleted with no grace period.
    return pod["status"]["phase"] in ("Succeeded", "Failed") or pod["metadata"].get("deletionGracePeriodSeconds") == 0


def is_held(pod: Object) -> bool:
    return labels.HOLD in pod["metadata"].get("finalizers", [])


def _is_ready(pod: Object) -> bool:
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))
    return ready and "deletionTimestamp" not in pod["metadata"]


def _controller(found: Object) -> Object:
    return next((owner for owner in found["metadata"].get("ownerReferences", []) if owner.get("controller")), {})


def _templates(kind: Kind, found: Object) -> Iterator[tuple[str, Object]]:
    spec = found["spec"]
    if kind == LEADER_WORKER_SET:
        for name in ("leaderTemplate", "workerTemplate"):
            yield f"/spec/leaderWorkerTemplate/{name}", spec["leaderWorkerTemplate"].get(name, {})
    elif kind == ASCEND_JOB:
        for name, role in spec["replicaSpecs"].items():
            yield f"/spec/replicaSpecs/{name}/template", role.get("template", {})
    else:
        yield "/spec/template", spec["template"]


def _pods(client: Client, kind: Kind, found: Object) -> list[Object]:
    metadata = found["metadata"]
    if kind == LEADER_WORKER_SET:
        return client.list(POD, metadata["namespace"], {_SET_NAME: metadata["name"]})
    selector = {} if kind == ASCEND_JOB else found["spec"]["selector"].get("matchLabels")
    pods = client.list(POD, metadata["namespace"], selector)
    if kind == DEPLOYMENT:  # its ReplicaSets are named <deployment>-<template hash>
        return [pod for pod in pods if _controller(pod).get("name", "").rpartition("-")[0] == metadata["name"]]
    return [pod for pod in pods if _controller(pod).get("uid") == metadata["uid"]]
