"""MindCluster's AscendJobs: the pods of all replica types are one instance."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.workloads.pods import controller_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

ASCEND_JOB = Kind("AscendJob", "mindxdl.gitee.com/v1", "ascendjobs")


class AscendJobAdapter(WorkloadAdapter):
    kind = ASCEND_JOB
    rolls_itself = False

    def roles(self, found: Object) -> list[Role]:
        types = found["spec"]["replicaSpecs"]
        pods = [(each.get("template", {}), each.get("replicas", 1)) for each in types.values()]
        templates = {f"/spec/replicaSpecs/{name}/template": each.get("template", {}) for name, each in types.items()}
        return [Role(int(any(count for _, count in pods)), pods, templates, {}, {})]

    def instance_of(self, pod: Object) -> str | None:
        owner = controller_of(pod)
        return owner["name"] if owner.get("kind") == self.kind.name else None

    def has_ended(self, found: Object) -> bool:
        return bool(found.get("status", {}).get("completionTime"))
