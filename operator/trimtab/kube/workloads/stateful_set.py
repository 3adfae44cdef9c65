"""StatefulSets: all pods are one instance."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.workloads.pods import controller_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets")


class StatefulSetAdapter(WorkloadAdapter):
    kind = STATEFUL_SET
    rolls_itself = False

    def roles(self, found: Object) -> list[Role]:
        spec = found["spec"]
        size, template = spec.get("replicas", 1), spec["template"]
        rolling = spec.get("updateStrategy", {}).get("rollingUpdate", {})
        selector = spec["selector"].get("matchLabels", {})
        return [Role(min(size, 1), [(template, size)], {"/spec/template": template}, selector, rolling)]

    def instance_of(self, pod: Object) -> str | None:
        owner = controller_of(pod)
        return owner["name"] if owner.get("kind") == self.kind.name else None

    def is_current(self, found: Object) -> bool:
        return bool(found.get("status", {}).get("observedGeneration", 0) >= found["metadata"]["generation"])
