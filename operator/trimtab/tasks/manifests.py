"""Runs the resources of manifest files with no cluster, resolving their references among the documents."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trimtab.api.base import API_VERSION, GROUP
from trimtab.api.config_map import files_of
from trimtab.api.kinds import KINDS, parse_resource
from trimtab.api.qos.spec import QoSPolicy
from trimtab.api.qos.summary import QoSSummary
from trimtab.api.resource import Resource, Summary
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.common.reading import read_yaml
from trimtab.qos.fabric import refuse_clashes
from trimtab.qos.neighbours import LocalFabrics
from trimtab.tasks.dispatch import Files, Task
from trimtab.tasks.task import Result

Place = tuple[str, str]
"""A namespace and a name."""


@dataclass
class Manifests:
    resources: list[Resource] = field(default_factory=list)
    config_maps: dict[Place, Files] = field(default_factory=dict)
    others: list[dict[str, Any]] = field(default_factory=list)
    """The named documents of Kubernetes' own and other people's kinds, as they were written."""

    def add(self, document: Any, source: Path) -> None:
        """Take in one document."""
        if not isinstance(document, dict) or not isinstance(kind := document.get("kind"), str):
            raise InputError(f"{source} holds a document with no `kind`; give Kubernetes manifests.")
        if kind not in KINDS and isinstance(document.get("metadata"), dict) and "name" in document["metadata"]:
            self.others.append(document)
        if kind == "List" and isinstance(document.get("items"), list):
            for item in document["items"]:
                self.add(item, source)
        elif kind == "ConfigMap":
            metadata = document.get("metadata")
            if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
                raise InputError(f"{source} holds a ConfigMap with no metadata.name; give it one.")
            self.config_maps[str(metadata.get("namespace") or "default"), metadata["name"]] = files_of(document)
        elif kind.lower() == "configmap":
            raise InputError(f"{source}: Kubernetes has no kind {kind}; write ConfigMap.")
        elif kind in KINDS or str(document.get("apiVersion")).startswith(f"{GROUP}/"):
            self._add_resource(document, source)

    def _add_resource(self, document: dict[str, Any], source: Path) -> None:
        if document["kind"] not in KINDS:
            raise InputError(f"{source}: {document['kind']} is not a kind of Trimtab's; use {', '.join(KINDS)}.")
        if document.get("apiVersion") != API_VERSION:
            raise InputError(f"{source}: the apiVersion of a {document['kind']} must be {API_VERSION}.")
        resource = parse_resource(document | {"status": {}}, f"{source}, {document['kind']}")
        if any(resource.output_name == other.output_name for other in self.resources):
            raise InputError(
                f"{source}: {resource.kind} {resource.name} is given twice; rename one, or run them apart."
            )
        self.resources.append(resource)

    def config_maps_of(self, namespace: str) -> dict[str, Files]:
        """A manifest with no namespace goes wherever kubectl is pointed, so it serves any namespace."""
        return {
            name: files
            for wanted in ("default", namespace)
            for (place, name), files in self.config_maps.items()
            if place == wanted
        }

    def is_input(self, resource: Resource) -> bool:
        """Whether another resource reads this one's result."""
        return any(
            resource.metadata.namespace == other.metadata.namespace
            and not set(resource.output_names()).isdisjoint(other.config_map_names())
            for other in self.resources
        )

    def prefix(self, resource: Resource) -> str:
        """What to put before a message about this resource: nothing, if it is the only one."""
        return f"{resource.kind} {resource.name}: " if len(self.resources) > 1 else ""

    @contextmanager
    def _naming(self, resource: Resource) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.prefix(resource)}{error}") from error

    def run(
        self, claims: Mapping[str, Path], progress: Progress = silent
    ) -> Iterator[tuple[Resource, Result[Summary]]]:
        policies = [resource for resource in self.resources if isinstance(resource, QoSPolicy)]
        refuse_clashes(policies)
        planned = LocalFabrics(policies)
        for resource in sorted(self.resources, key=lambda resource: list(KINDS).index(resource.kind)):
            namespace = resource.metadata.namespace
            given = self.config_maps_of(namespace)
            whole, warnings = planned.with_neighbours(resource) if isinstance(resource, QoSPolicy) else (resource, [])
            found = {name: given[name] for name in whole.config_map_names() if name in given}
            with self._naming(resource):
                result = Task(whole, found, claims).run(progress)
            result = replace(result, warnings=(*warnings, *result.warnings))
            if isinstance(result.summary, QoSSummary):
                planned.levels[resource.metadata.namespace, resource.name] = result.summary.priorities
            self.config_maps |= {(namespace, name): result.files for name in resource.output_names()}
            yield resource, result


def read_manifests(paths: Sequence[Path]) -> Manifests:
    manifests = Manifests()
    for path in paths:
        in_folder = (file for file in path.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml", ".json"))
        for file in sorted(in_folder) if path.is_dir() else [path]:
            for document in read_yaml(file):
                manifests.add(document, file)
    if not manifests.resources:
        raise InputError(f"{', '.join(map(str, paths))}: nothing to run; give one of {', '.join(KINDS)}.")
    return manifests
