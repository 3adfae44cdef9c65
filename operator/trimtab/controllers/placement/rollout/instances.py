"""Lists a placement's instances, and the revision that each runs. No I/O."""

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import InstanceStatus
from trimtab.controllers.placement.rollout.live import instances_of
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.kube.client import Object
from trimtab.kube.workloads.pods import is_ready, tables_of
from trimtab.kube.workloads.workload import Workload

MAX_LISTED = 200


def list_instances(placement: ExpertPlacement, serving: ServingSnapshot) -> list[InstanceStatus]:
    """Join what pods mount with what collectors report. Between two looks, the collectors' last word stands."""
    if serving.reports is None:
        earlier = placement.status.instances if placement.spec.hotness.collectors else None
        reported = {each.name: each for each in earlier or [] if each.imbalance or not each.workload}
    else:
        reported = {
            name: InstanceStatus(
                name=name,
                revision=each.report.revision,
                ready=all(map(is_ready, each.pods)),
                imbalance=each.report.imbalance and round(each.report.imbalance, 4),
                note="Weights are moving." if each.report.moving else each.report.problem,
            )
            for name, each in instances_of(placement, serving).items()
            if each.report
        }
    mounted = {
        name: _mounted(placement, workload, name, pods, reported.get(name))
        for workload in serving.workloads
        for name, pods in workload.instances.items()
    }
    unclaimed = {name: each for name, each in reported.items() if not each.workload}
    return [each for _, each in sorted((unclaimed | mounted).items())][:MAX_LISTED]


def _mounted(
    placement: ExpertPlacement, workload: Workload, name: str, pods: list[Object], reported: InstanceStatus | None
) -> InstanceStatus:
    tables = sorted(set().union(*(tables_of(pod, placement.name) for pod in pods)) - {placement.revision_name("none")})
    revision = note = None
    if len(tables) > 1:
        note = f"Its pods mount different tables: {', '.join(tables)}."
    elif tables == [placement.output_name]:
        revision = reported.revision if reported else None
        note = "It mounts the mirror, and runs whichever table that held when it started."
    elif tables:
        revision = tables[0].rpartition("-")[2]
    return InstanceStatus(
        name=name,
        workload=str(workload),
        revision=revision,
        ready=workload.is_whole(pods),
        imbalance=reported.imbalance if reported and reported.revision == revision else None,
        note=note,
    )
