"""Kthena's ModelServings: each replica of a role is an instance, and a change replaces whole serving groups."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

MODEL_SERVING = Kind("ModelServing", "workload.serving.volcano.sh/v1alpha1", "modelservings")
_NAME, _GROUP, _ROLE, _ROLE_ID = (f"modelserving.volcano.sh/{key}" for key in ("name", "group-name", "role", "role-id"))


class ModelServingAdapter(WorkloadAdapter):
    kind = MODEL_SERVING
    rolls_all_roles = True

    def roles(self, found: Object) -> list[Role]:
        spec = found["spec"]
        return [
            Role(
                name=role["name"],
                instances=spec.get("replicas", 1) * role.get("replicas", 1),
                batch=role.get("replicas", 1),
                pods=[(role["entryTemplate"], 1), (role.get("workerTemplate", {}), role.get("workerReplicas", 0))],
                templates={
                    f"/spec/template/roles/{index}/{name}": role.get(name, {})
                    for name in ("entryTemplate", "workerTemplate")
                },
                selector={_NAME: found["metadata"]["name"], _ROLE: role["name"]},
                rolling_update=spec.get("rolloutStrategy", {}).get("rollingUpdateConfiguration", {}),
            )
            for index, role in enumerate(spec["template"]["roles"])
        ]

    def instance_of(self, pod: Object) -> str | None:
        found = labels_of(pod)
        return f"{found.get(_GROUP)}-{found[_ROLE_ID]}" if _ROLE_ID in found else None
