"""The operator's fit check on manifests, with no cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from trimtab.api.base import GROUP
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.controllers.placement.fit import check_all, instance_spec
from trimtab.controllers.placement.serving import ServingSnapshot, mirror_users_among
from trimtab.engines.fit import Fit, launch_facts
from trimtab.kube.client import Object
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads import ADAPTERS, restart, roles_of, why_unreadable
from trimtab.kube.workloads.pods import config_maps_anywhere_in, placements_of
from trimtab.kube.workloads.workload import Workload
from trimtab.tasks.dispatch import Files, Task
from trimtab.tasks.manifests import Manifests
from trimtab.tasks.placement.layout import planned_layout
from trimtab.tasks.task import Inputs


class WorkloadFit(NamedTuple):
    placement: str
    workload: str
    fit: Fit


def check_manifests(manifests: Manifests) -> Iterator[WorkloadFit]:
    """Check each placement against each workload that opts in to it, or mounts its mirror."""
    for placement in (each for each in manifests.resources if isinstance(each, ExpertPlacement)):
        for name in placement.config_map_names():
            placement.refuse_as_input(name)
        namespace = placement.metadata.namespace
        config_maps = manifests.config_maps_of(namespace)
        documents = [
            each for each in manifests.others if _namespace(each) in ("default", namespace) or namespace == "default"
        ]
        known = _pinned_layout(placement, documents)
        for found in (_without_nulls(each) for each in documents if each["kind"] in ADAPTERS):
            _check_metadata(found)
            for workload, serving in _roles(placement, found, config_maps):
                yield WorkloadFit(placement.name, str(workload), _check(placement, known, workload, serving))


def _namespace(document: Object) -> str:
    return str(document["metadata"].get("namespace") or "default")


def _check_metadata(found: Object) -> None:
    """Check what says whose workload it is, as the API server would."""
    metadata = found["metadata"]
    if not isinstance(metadata.get("name"), str):
        raise InputError(f"A {found['kind']} has no text as its metadata.name; give it a name.")
    for field in ("labels", "annotations"):
        values = metadata.get(field, {})
        if not isinstance(values, dict) or any(GROUP in str(key) and type(values[key]) is not str for key in values):
            raise InputError(
                f"{found['kind']} {metadata['name']}: metadata.{field} must map names to text; quote any number."
            )


def _pinned_layout(placement: ExpertPlacement, documents: list[Object]) -> TableLayout | None:
    name = placement.revision_name(placement.spec.revision or "")
    found = (
        Revision.within(each) for each in documents if (each["kind"], each["metadata"]["name"]) == ("ConfigMap", name)
    )
    return next((revision.record.summary.layout for revision in found if revision), None)


def _roles(
    placement: ExpertPlacement, found: Object, config_maps: Mapping[str, Files]
) -> list[tuple[Workload, ServingSnapshot]]:
    """Give each role that would load the placement's table, in a snapshot of its own."""
    nothing = ServingSnapshot(config_maps=config_maps)
    is_labelled = placement.name in placements_of(found) and placement.spec.rollout.strategy != "Live"
    if (is_labelled or placement.output_name in config_maps_anywhere_in(found)) and (why := why_unreadable(found)):
        name = f"{found['kind']} {found['metadata']['name']}"
        raise InputError(f"{name} is not valid: {why}; `kubectl apply --dry-run=server` says where.")
    if not is_labelled:
        return [(each, replace(nothing, mirror_users=[each])) for each in mirror_users_among([found], placement)]
    roles = roles_of(found, placement.name)
    return [(role, replace(nothing, workloads=[role])) for role in [each for each in roles if each.tables] or roles[:1]]


def _without_nulls(part: Any) -> Any:
    """Drop what a template left empty, as the API server does. In a patch a null has a meaning, and stays."""
    if isinstance(part, dict):
        fields = {key: value for key, value in part.items() if value is not None}
        return {
            key: value if str(key).lower().endswith("patch") else _without_nulls(value) for key, value in fields.items()
        }
    return [_without_nulls(item) for item in part] if isinstance(part, list) else part


def _check(placement: ExpertPlacement, pinned: TableLayout | None, workload: Workload, serving: ServingSnapshot) -> Fit:
    files = {name: serving.config_maps[name] for name in placement.config_map_names() if name in serving.config_maps}
    with Task(placement, files).inputs() as (_, inputs):
        layout = pinned or planned_layout(placement, inputs)
        notes: tuple[str, ...] = ()
        if layout is None:
            layout, notes = _assumed_layout(placement, workload, serving, inputs)
    [(_, fit)] = check_all(placement, layout, serving)
    is_restarted = serving.workloads and placement.spec.rollout.strategy == "Restart"
    objection = restart.objection(workload) if is_restarted else None
    return Fit((*fit.mismatches, *([f"It {objection}."] if objection else [])), (*notes, *fit.unknown))


def _assumed_layout(
    placement: ExpertPlacement, workload: Workload, serving: ServingSnapshot, inputs: Inputs
) -> tuple[TableLayout, tuple[str, ...]]:
    """Make a layout for a placement whose model is not known: what the spec cannot decide is as the workload says."""
    spec = placement.spec
    layout = TableLayout(
        engine=spec.engine,
        engine_version=spec.engine_version,
        layers=0,
        experts=0,
        devices=spec.topology.devices,
        excluded_devices=sorted(set(spec.topology.excluded_devices)),
        shared_expert=spec.shared_expert.mode,
        shared_devices=spec.shared_expert.devices or 0,
        slots_per_device=0,
        redundant_experts=0,
    )
    said = {fact.name: fact.value for fact in launch_facts(layout, instance_spec(workload, serving))}
    note = "The table's model is not known here, so its shape was not checked; set spec.model."
    if "layers" in said and "experts" in said:
        shape = int(said["layers"]), int(said["experts"])
        return planned_layout(placement, inputs, shape) or layout, (note,)
    redundant = None if layout.excluded_devices else spec.redundant_experts
    facts = {
        "layers": "layers",
        "experts": "experts",
        "slotsPerDevice": "slots_per_device",
        "redundantExperts": "redundant_experts",
    }
    as_said = {field: said[name] for name, field in facts.items() if name in said}
    if redundant is None:
        return layout.model_copy(update=as_said), (note.replace("shape was", "shape and redundancy were"),)
    return layout.model_copy(update=as_said | {"redundant_experts": redundant}), (note,)
