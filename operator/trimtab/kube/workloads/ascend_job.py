"""MindCluster's AscendJobs: the pods of all replica types are one instance."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.pods import controller_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

ASCEND_JOB = Kind("AscendJob", "mindxdl.gitee.com/v1", "ascendjobs")
_RETRY_LABEL = "fault-retry-times"
_RETRIES_NEEDED = 3


class AscendJobAdapter(WorkloadAdapter):
    kind = ASCEND_JOB
    rolls_itself = False

    def roles(self, found: Object) -> list[Role]:
        types = found["spec"]["replicaSpecs"]
        pods = [(each.get("template", {}), each.get("replicas", 1)) for each in types.values()]
        templates = {f"/spec/replicaSpecs/{name}/template": each.get("template", {}) for name, each in types.items()}
        # Releases differ in the label that names the job; the templates' own labels are always there.
        own = [template.get("metadata", {}).get("labels", {}) for template, _ in pods]
        selector, instances = {"job-name": found["metadata"]["name"]}, int(any(count for _, count in pods))
        common = {key: value for each in own for key, value in each.items() if all(o.get(key) == value for o in own)}
        return [Role(instances, pods, templates, selector, {}, other_selectors=[common])]

    def instance_of(self, pod: Object) -> str | None:
        owner = controller_of(pod)
        return owner["name"] if owner.get("kind") == self.kind.name else None

    def objection(self, found: Object, pods: list[Object]) -> str | None:
        limit, setting = found["spec"].get("runPolicy", {}).get("backoffLimit", 0), "runPolicy.backoffLimit"
        if limit <= 0:
            limit, setting = _number(labels_of(found).get(_RETRY_LABEL)), f"its label {_RETRY_LABEL}"
        used = max((_number(labels_of(pod).get("version")) or 0 for pod in pods), default=0)
        if limit is not None and limit - used < _RETRIES_NEEDED:
            return (
                f"has used {used} of its {limit} retries. A restart costs one and going back another, and the last is "
                f"for a real fault; raise {setting} to {used + _RETRIES_NEEDED} or more"
            )
        return None

    def has_ended(self, found: Object) -> bool:
        return bool(found.get("status", {}).get("completionTime"))


def _number(label: str | None) -> int | None:
    return int(label) if label and label.isdecimal() else None
