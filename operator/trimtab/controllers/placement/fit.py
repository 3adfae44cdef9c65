"""Whether a table fits what would load it. No I/O."""

from collections.abc import Iterator
from dataclasses import replace

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import FitStatus
from trimtab.api.placement.summary import TableLayout
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.engines.fit import Fact, Fit, InstanceSpec, check_fit, check_launch, launch_facts
from trimtab.engines.manifest import ANNOTATION
from trimtab.hotness.collector.payload import EngineReport
from trimtab.kube.ownership import annotations_of
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads import instance_of
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.pods import placements_of
from trimtab.kube.workloads.stateful_set import STATEFUL_SET
from trimtab.kube.workloads.workload import Workload
from trimtab.tasks.task import brief


def check_revision(placement: ExpertPlacement, revision: Revision, serving: ServingSnapshot) -> FitStatus | None:
    """Check a revision against all that would load it. Give None if nothing would."""
    layout = revision.record.summary.layout
    loading = replace(serving, workloads=[each for each in serving.workloads if each.tables and not each.has_ended])
    fits = dict(check_all(placement, layout, loading)) if layout else {}
    if not fits:
        return None
    mismatches = [f"{name}: {each}" for name, fit in fits.items() for each in fit.mismatches]
    unknown = [f"{name}: {each}" for name, fit in fits.items() for each in fit.unknown]
    unknown = _still_unknown(placement, revision, serving, brief(unknown))
    return FitStatus(revision=revision.name, mismatches=brief(mismatches), unknown=unknown)


def misfit(placement: ExpertPlacement, revision: Revision, serving: ServingSnapshot) -> str | None:
    """Give the first way in which a revision does not fit, if there is one."""
    fit = check_revision(placement, revision, serving)
    return fit.mismatches[0] if fit and fit.mismatches else None


def _still_unknown(
    placement: ExpertPlacement, revision: Revision, serving: ServingSnapshot, unknown: list[str]
) -> list[str]:
    """Between two looks at the collectors, what they told of a workload stays known."""
    before = placement.status.fit
    is_between_looks = placement.spec.hotness.collectors and serving.reports is None
    if not (is_between_looks and before and before.revision == revision.name):
        return unknown
    told = {each.workload for each in placement.status.instances or [] if each.imbalance}
    return [each for each in unknown if each in before.unknown or each.partition(": ")[0] not in told]


def check_all(placement: ExpertPlacement, layout: TableLayout, serving: ServingSnapshot) -> Iterator[tuple[str, Fit]]:
    """Give each workload or live instance by name, with how the table fits it."""
    for workload in serving.workloads:
        yield str(workload), _check_workload(layout, workload, serving)
    for workload in serving.mirror_users:
        yield f"{workload}, which mounts the mirror", _check_mirror_user(layout, workload, serving)
    if placement.spec.rollout.strategy == "Live":
        opted_in = {instance_of(pod) for pod in serving.pods if placement.name in placements_of(pod)}
        for name, report in sorted((serving.reports or {}).items()):
            if name in opted_in and report.has_plugin:
                yield f"Instance {name}", check_fit(layout, _facts(report, "its plugin's report"))


def instance_spec(workload: Workload, serving: ServingSnapshot) -> InstanceSpec:
    return InstanceSpec(workload.role.pods, annotations_of(workload.found), serving.config_maps, workload.placement)


def _check_workload(layout: TableLayout, workload: Workload, serving: ServingSnapshot) -> Fit:
    """Collectors speak of the pods that run, so they add only what a restart will not change."""
    instance = instance_spec(workload, serving)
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
    """The replicas of a Deployment or StatefulSet that has not opted in may be one instance or many."""
    if workload.kind not in (DEPLOYMENT, STATEFUL_SET):
        return _check_workload(layout, workload, serving)
    [(template, size)] = workload.role.pods
    as_many, as_one = (
        _check_workload(layout, replace(workload, role=replace(workload.role, pods=[(template, pods)])), serving)
        for pods in (1, max(1, size * workload.role.instances))
    )
    if len(as_many.mismatches) <= len(as_one.mismatches):
        return as_many
    doubt = f"It fits only if all its replicas are one instance; state devices=... in {ANNOTATION}."
    return replace(as_one, unknown=(doubt, *as_one.unknown)) if workload.kind == DEPLOYMENT else as_one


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
