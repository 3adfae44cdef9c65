"""The kinds of workload that serve models. Each has an adapter here, and a line in `ADAPTERS`."""

from trimtab.api import labels
from trimtab.kube.client import POD, Client, Object
from trimtab.kube.ownership import Key
from trimtab.kube.workloads import ascend_job, deployment, leader_worker_set, stateful_set
from trimtab.kube.workloads.pods import config_maps_in, controller_of, has_stopped
from trimtab.kube.workloads.workload import Workload, WorkloadAdapter

ADAPTERS: tuple[WorkloadAdapter, ...] = (
    deployment.DeploymentAdapter(),
    leader_worker_set.LeaderWorkerSetAdapter(),
    stateful_set.StatefulSetAdapter(),
    ascend_job.AscendJobAdapter(),
)
"""A kind that is built on another comes before it."""


def opted_in(client: Client, placement: Key) -> list[Workload]:
    """List the workloads labelled for this placement. One that another controller owns is that one's to change."""
    return [
        Workload(
            adapter,
            found,
            role,
            [pod for pod in client.list(POD, placement.namespace, role.selector) if adapter.owns(found, pod)],
            placement.name,
        )
        for adapter in ADAPTERS
        for found in client.list(adapter.kind, placement.namespace, {labels.PLACEMENT: placement.name})
        if not controller_of(found) and "deletionTimestamp" not in found["metadata"]
        for role in adapter.roles(found)
    ]


def config_maps_in_use(client: Client, namespace: str) -> set[str]:
    """Name every ConfigMap that a pod mounts, or that a workload's next pod would."""
    specs = [pod["spec"] for pod in client.list(POD, namespace) if not has_stopped(pod)]
    for adapter in ADAPTERS:
        for found in client.list(adapter.kind, namespace):
            specs += [each.get("spec", {}) for role in adapter.roles(found) for each in role.templates.values()]
    return {name for spec in specs for name in config_maps_in(spec).values()}


def instance_of(pod: Object) -> str:
    """Give the name shared by all pods that serve one copy of the model together."""
    return next(filter(None, (adapter.instance_of(pod) for adapter in ADAPTERS)), pod["metadata"]["name"])
