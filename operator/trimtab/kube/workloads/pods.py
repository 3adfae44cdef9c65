"""What a pod mounts, and how it is doing."""

import re
from collections.abc import Iterator

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.kube.client import Object
from trimtab.kube.ownership import is_leaving, labels_of


def config_maps_in(pod_spec: Object) -> dict[str, str]:
    """Name the mounted ConfigMaps, by JSON pointer from the pod's spec."""
    sources = {f"volumes/{index}": volume for index, volume in enumerate(pod_spec.get("volumes") or [])}
    for pointer, volume in list(sources.items()):
        projected = (volume.get("projected") or {}).get("sources") or []
        sources |= {f"{pointer}/projected/sources/{index}": source for index, source in enumerate(projected)}
    return {
        f"{pointer}/configMap/name": source["configMap"]["name"]
        for pointer, source in sources.items()
        if "name" in (source.get("configMap") or {})  # in a patch, null removes a field
    }


def config_maps_anywhere_in(part: object) -> Iterator[str]:
    """Name the ConfigMaps that any volume within an object mounts, whatever its kind, and however malformed it is."""
    match part:
        case {"configMap": {"name": str(name)}}:
            yield name
        case dict():
            yield from config_maps_anywhere_in(list(part.values()))
        case list():
            for item in part:
                yield from config_maps_anywhere_in(item)


def config_maps_read_by(pod_spec: Object) -> set[str]:
    """Name the ConfigMaps that a pod mounts, or takes variables from."""
    containers = pod_spec.get("containers") or []
    references = [each.get("configMapRef") for container in containers for each in container.get("envFrom") or []]
    variables = (each for container in containers for each in container.get("env") or [])
    references += [each.get("valueFrom", {}).get("configMapKeyRef") for each in variables]
    return {*config_maps_in(pod_spec).values(), *(each["name"] for each in references if each and "name" in each)}


def is_table_of(placement: str, config_map: str) -> bool:
    """Tell whether it is the mirror, a revision, or `-none`, which a workload names until there is a table."""
    prefix = re.escape(f"{placement}-{ExpertPlacement.output_suffix}")
    return bool(re.fullmatch(rf"{prefix}(-r[0-9a-f]{{10}}|-none)?", config_map))


def placements_of(found: Object) -> list[str]:
    """Name the placements to which a workload or a pod has opted in."""
    return [name for name in labels_of(found).get(labels.PLACEMENT, "").split("_") if name]


def tables_of(pod: Object, placement: str) -> set[str]:
    return {name for name in config_maps_in(pod["spec"]).values() if is_table_of(placement, name)}


def controller_of(found: Object) -> Object:
    """Give the reference to the owner that controls an object, or an empty one."""
    return next((owner for owner in found["metadata"].get("ownerReferences", []) if owner.get("controller")), {})


def has_stopped(pod: Object) -> bool:
    # A pod that no node ever ran has no final phase, but is deleted with no grace period.
    return pod["status"]["phase"] in ("Succeeded", "Failed") or pod["metadata"].get("deletionGracePeriodSeconds") == 0


def is_held(pod: Object) -> bool:
    return labels.HOLD in pod["metadata"].get("finalizers", [])


def is_ready(pod: Object) -> bool:
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))
    return ready and not is_leaving(pod)


def why_unschedulable(pod: Object) -> str | None:
    """Give the scheduler's words if it has found no node for the pod."""
    for condition in pod["status"].get("conditions", []):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            return str(condition.get("message") or condition.get("reason") or "no node")
    return None
