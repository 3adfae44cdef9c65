"""Which objects are a resource's own, and how a resource is named."""

from typing import NamedTuple, Self

from trimtab.api import labels
from trimtab.api.base import API_VERSION
from trimtab.api.kinds import KINDS
from trimtab.api.resource import Resource
from trimtab.kube.client import FIELD_MANAGER, Kind, Object


class Key(NamedTuple):
    """Names a resource, whether or not it exists."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: Resource) -> Self:
        return cls(resource.kind, resource.metadata.namespace, resource.name)

    @classmethod
    def of_owner(cls, child: Object) -> Self | None:
        found = labels_of(child)
        if found.get(labels.OWNER_KIND) not in KINDS or not found.get(labels.OWNER_NAME):
            return None
        return cls(found[labels.OWNER_KIND], child["metadata"].get("namespace", ""), found[labels.OWNER_NAME])

    @property
    def selector(self) -> dict[str, str]:
        """The labels that mark this resource's children."""
        return {labels.OWNER_KIND: self.kind, labels.OWNER_NAME: self.name}

    def owns(self, child: Object) -> bool:
        """By its labels or, where someone has stripped those, by the API server's note that Trimtab wrote it."""
        if labels.OWNER_NAME in labels_of(child):
            return labels_of(child)[labels.OWNER_NAME] == self.name and (
                labels_of(child).get(labels.OWNER_KIND, self.kind) == self.kind
            )
        return any(entry.get("manager") == FIELD_MANAGER for entry in child["metadata"].get("managedFields", []))

    def child_metadata(self, name: str) -> Object:
        return {"name": name, "namespace": self.namespace, "labels": {labels.MANAGED_BY: "trimtab"} | self.selector}

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def api_kind(name: str) -> Kind:
    return Kind(name, API_VERSION, KINDS[name].plural)


def dependent_metadata(resource: Resource, name: str) -> Object:
    """For a child that Kubernetes deletes together with the resource."""
    owner = {"apiVersion": API_VERSION, "kind": resource.kind, "name": resource.name, "uid": resource.metadata.uid}
    return Key.of(resource).child_metadata(name) | {"ownerReferences": [owner | {"controller": True}]}


def labels_of(found: Object) -> dict[str, str]:
    return found["metadata"].get("labels") or {}


def annotations_of(found: Object) -> dict[str, str]:
    return found["metadata"].get("annotations") or {}


def is_leaving(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]
