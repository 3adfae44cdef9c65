"""Whether a table fits what would load it. No I/O."""

from collections.abc import Iterator
from dataclasses import replace

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import FitStatus
from trimtab.api.placement.summary import TableLayout
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.engines.fit import Fact, Fit, InstanceSpec, check_fit, check_launch, launch_facts
from trimtab.hotness.collector.payload import EngineReport
from trimtab.kube.ownership import annotations_of
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads import instance_of
from trimtab.kube.workloads.pods import placements_of
from trimtab.kube.workloads.workload import Workload
from trimtab.tasks.task import brief


def check_revision(placement: ExpertPlacement, revision: Revision, serving: ServingSnapshot) -> FitStatus | None:
    """Check a revision against all that would load it. Give None if nothing would."""
    layout = revision.record.summary.layout
    fits = dict(check_all(placement, layout, serving)) if layout else {}
    if not fits:
        return None
    return FitStatus(
        revision=revision.name,
        mismatches=brief([f"{name}: {each}" for name, fit in fits.items() for each in fit.mismatches]),
        unknown=brief([f"{name}: {each}" for name, fit in fits.items() for each in fit.unknown]),
    )


def check_all(placement: ExpertPlacement, layout: TableLayout, serving: ServingSnapshot) -> Iterator[tuple[str, Fit]]:
    """Give each workload or live instance by name, with how the table fits it."""
    for workload in serving.workloads:
        if not workload.has_ended:
            yield str(workload), _check_workload(layout, workload, serving)
    for workload in serving.mirror_users:
        yield f"{workload}, which mounts the mirror", _check_mirror_user(layout, workload, serving)
    if placement.spec.rollout.strategy == "Live":
        opted_in = {instance_of(pod) for pod in serving.pods if placement.name in placements_of(pod)}
        for name, report in sorted((serving.reports or {}).items()):
            if name in opted_in and report.has_plugin:
                yield f"Instance {name}", check_fit(layout, _facts(report, "its plugin's report"))


def _check_workload(layout: TableLayout, workload: Workload, serving: ServingSnapshot) -> Fit:
    """Collectors speak of the pods that run, so they add only what a restart will not change."""
    instance = InstanceSpec(workload.role.pods, annotations_of(workload.found), serving.config_maps)
    lasting = {"layers", "experts"} | ({"devices"} - {fact.name for fact in launch_facts(layout, instance)})
    reported = {
        (fact.name, fact.value): fact
        for name in workload.instances
        if (report := (serving.reports or {}).get(name))
        for fact in _facts(report, f"the collector of {name}")
        if fact.name in lasting
    }
    return check_launch(layout, instance, reported.values())


def _check_mirror_user(layout: TableLayout, workload: Workload, serving: ServingSnapshot) -> Fit:
    """A StatefulSet that has not opted in may be one instance or many, so either reading may fit."""
    readings = [workload]
    if not workload.adapter.rolls_itself:
        readings.insert(0, replace(workload, role=replace(workload.role, pods=[(workload.role.pods[0][0], 1)])))
    return min((_check_workload(layout, each, serving) for each in readings), key=lambda fit: len(fit.mismatches))


def _facts(report: EngineReport, source: str) -> list[Fact]:
    stated = [
        Fact("engine", report.engine or "", source),
        Fact("version", report.version or "", source),
        Fact("layers", report.layers or 0, source),
        Fact("experts", report.experts or 0, source),
        Fact("devices", report.devices or 0, source),
        Fact("slotsPerDevice", report.slots_per_device or 0, source),
    ]
    return [fact for fact in stated if fact.value]
