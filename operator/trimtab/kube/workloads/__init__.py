"""The kinds of workload that serve models. Each has an adapter here, and a line in `ADAPTERS`."""

from collections.abc import Iterable, Iterator

from trimtab.kube.client import POD, Client, Object
from trimtab.kube.workloads.ascend_job import AscendJobAdapter
from trimtab.kube.workloads.deployment import DeploymentAdapter
from trimtab.kube.workloads.disaggregated_set import DisaggregatedSetAdapter
from trimtab.kube.workloads.leader_worker_set import LeaderWorkerSetAdapter
from trimtab.kube.workloads.model_serving import ModelServingAdapter
from trimtab.kube.workloads.pods import config_maps_anywhere_in, config_maps_read_by, has_stopped
from trimtab.kube.workloads.role_based_group import RoleBasedGroupAdapter
from trimtab.kube.workloads.stateful_set import StatefulSetAdapter
from trimtab.kube.workloads.workload import Role, Workload, WorkloadAdapter

ADAPTERS: dict[str, WorkloadAdapter] = {
    adapter.kind.name: adapter
    for adapter in (
        RoleBasedGroupAdapter(),
        ModelServingAdapter(),
        DisaggregatedSetAdapter(),
        LeaderWorkerSetAdapter(),
        DeploymentAdapter(),
        StatefulSetAdapter(),
        AscendJobAdapter(),
    )
}
"""By kind. A kind that is built on another comes before it."""


def list_all(
    client: Client, namespace: str, label: str | None = None, kinds: Iterable[str] = ADAPTERS
) -> Iterator[Object]:
    """List the workloads of these kinds; with `label`, only those that have it."""
    for kind in kinds:
        yield from client.list(ADAPTERS[kind].kind, namespace, {label: None} if label else None)


def roles_of(found: Object, placement: str, client: Client | None = None) -> list[Workload]:
    """Split a workload into its roles. Given a client, fetch their pods too."""
    adapter = ADAPTERS[found["kind"]]
    return [
        Workload(adapter, found, role, _pods(client, adapter, found, role) if client else [], placement)
        for role in adapter.roles(found)
    ]


def why_unreadable(found: Object) -> str | None:
    """Say why a workload's spec cannot be read. Custom kinds' schemas let much through, and a file has none."""
    try:
        for workload in roles_of(found, ""):
            role = workload.role
            _ = workload.tables, role.size, role.max_unavailable, role.rolling_update.get("paused")
            workload.adapter.objection(found, [])
            for template, count in role.pods:
                _ = config_maps_read_by(template.get("spec", {})), int(count)
    except KeyError as error:
        return f"its spec lacks {error}"
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        return f"a field of its spec has the wrong type ({error!s:.80})"
    return None


def config_maps_in_use(client: Client, namespace: str) -> set[str]:
    """Name every ConfigMap that a pod mounts, or that a workload's next pod would."""
    pods = [pod for pod in client.list(POD, namespace) if not has_stopped(pod)]
    return set(config_maps_anywhere_in([each.get("spec") for each in (*pods, *list_all(client, namespace))]))


def instance_of(pod: Object) -> str:
    """Give the name shared by all pods that serve one copy of the model together."""
    return next(filter(None, (adapter.instance_of(pod) for adapter in ADAPTERS.values())), pod["metadata"]["name"])


def _pods(client: Client, adapter: WorkloadAdapter, found: Object, role: Role) -> list[Object]:
    for selector in (role.selector, *role.other_selectors):
        if pods := [
            pod for pod in client.list(POD, found["metadata"]["namespace"], selector) if adapter.owns(found, pod)
        ]:
            return pods
    return []
