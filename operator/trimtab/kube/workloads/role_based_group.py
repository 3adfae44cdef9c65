"""RoleBasedGroups: each replica of a role is an instance. Its pods come from a template and patches to that."""

from functools import reduce
from typing import Any

from trimtab.kube.client import Kind, Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.leader_worker_set import LeaderWorkerSetAdapter
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

ROLE_BASED_GROUP = Kind("RoleBasedGroup", "workloads.x-k8s.io/v1alpha2", "rolebasedgroups")
_NAME, _ROLE, _INSTANCE = (f"rbg.workloads.x-k8s.io/{key}-name" for key in ("group", "role", "role-instance"))

Layers = dict[str, Object]
"""A pod template and then its patches, by JSON pointer."""


class RoleBasedGroupAdapter(WorkloadAdapter):
    kind = ROLE_BASED_GROUP

    def roles(self, found: Object) -> list[Role]:
        roles = []
        for index, role in enumerate(found["spec"]["roles"]):
            pods = _pods(found["spec"], role, f"/spec/roles/{index}")
            roles.append(
                Role(
                    name=role["name"],
                    instances=role.get("replicas", 1),
                    pods=[(reduce(_patched, layers.values(), {}), count) for layers, count in pods],
                    templates={pointer: layer for layers, _ in pods for pointer, layer in layers.items()},
                    selector={_NAME: found["metadata"]["name"], _ROLE: role["name"]},
                    rolling_update=role.get("rolloutStrategy", {}).get("rollingUpdate", {}),
                )
            )
        return roles

    def instance_of(self, pod: Object) -> str | None:
        if _NAME not in labels_of(pod):
            return None
        return labels_of(pod).get(_INSTANCE) or LeaderWorkerSetAdapter().instance_of(pod) or pod["metadata"]["name"]


def _pods(spec: Object, role: Object, pointer: str) -> list[tuple[Layers, int]]:
    """Give the kinds of pod in one instance, each with its number."""
    if "standalonePattern" in role:
        return [(_base(spec, role["standalonePattern"], f"{pointer}/standalonePattern"), 1)]
    if pattern := role.get("leaderWorkerPattern"):
        pointer = f"{pointer}/leaderWorkerPattern"
        return [
            (_base(spec, pattern, pointer) | {f"{pointer}/{patch}": pattern.get(patch) or {}}, count)
            for patch, count in (("leaderTemplatePatch", 1), ("workerTemplatePatch", pattern.get("size", 1) - 1))
        ]
    return [
        ({f"{pointer}/customComponentsPattern/components/{index}/template": each["template"]}, each.get("size", 1))
        for index, each in enumerate(role.get("customComponentsPattern", {}).get("components", []))
    ]


def _base(spec: Object, pattern: Object, pointer: str) -> Layers:
    if not (reference := pattern.get("templateRef")):
        return {f"{pointer}/template": pattern.get("template", {})}
    named = {
        f"/spec/roleTemplates/{index}/template": each["template"]
        for index, each in enumerate(spec.get("roleTemplates", []))
        if each["name"] == reference["name"]
    }
    return named | {f"{pointer}/templateRef/patch": reference.get("patch") or {}}


def _patched(base: Any, patch: Any) -> Any:
    """Apply a strategic merge patch, as far as pod templates need: lists of named items merge by name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        merged = base | {key: _patched(base.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}
    are_lists = isinstance(base, list) and isinstance(patch, list)
    if are_lists and all(isinstance(item, dict) and "name" in item for item in base + patch):
        by_name = ({item.get("mountPath", item["name"]): item for item in items} for items in (base, patch))
        return list(_patched(*by_name).values())
    return patch
