"""LeaderWorkerSets: each group is an instance."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

LEADER_WORKER_SET = Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "leaderworkersets")
_NAME, _GROUP = "leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"


class LeaderWorkerSetAdapter(WorkloadAdapter):
    kind = LEADER_WORKER_SET

    def roles(self, found: Object) -> list[Role]:
        return [role_of(found["spec"], "/spec", {_NAME: found["metadata"]["name"]})]

    def instance_of(self, pod: Object) -> str | None:
        found = labels_of(pod)
        return f"{found.get(_NAME)}-{found[_GROUP]}" if _GROUP in found else None


def role_of(spec: Object, pointer: str, selector: dict[str, str]) -> Role:
    """Read a LeaderWorkerSet's spec that stands at this JSON pointer."""
    group = spec["leaderWorkerTemplate"]
    worker = group.get("workerTemplate", {})
    return Role(
        instances=spec.get("replicas", 1),
        pods=[(group.get("leaderTemplate", worker), 1), (worker, group.get("size", 1) - 1)],
        templates={
            f"{pointer}/leaderWorkerTemplate/{name}": group.get(name, {})
            for name in ("leaderTemplate", "workerTemplate")
        },
        selector=selector,
        rolling_update=spec.get("rolloutStrategy", {}).get("rollingUpdateConfiguration", {}),
    )
