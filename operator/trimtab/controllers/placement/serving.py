"""Gathers what serves a placement's tables: workloads, pods, collectors' reports, and what limits a restart."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from trimtab.api import labels
from trimtab.api.config_map import files_of
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import PassedOver, RolloutState
from trimtab.common.errors import InputError
from trimtab.hotness.collector import assignment
from trimtab.hotness.collector.assignment import Assignment
from trimtab.hotness.collector.payload import EngineReport
from trimtab.kube import config_maps, workloads
from trimtab.kube.client import CONFIG_MAP, DISRUPTION_BUDGET, POD, Client, Object
from trimtab.kube.ownership import Key, api_kind, is_leaving
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads.pods import (
    config_maps_anywhere_in,
    config_maps_read_by,
    controller_of,
    has_stopped,
    placements_of,
)
from trimtab.kube.workloads.workload import Workload
from trimtab.tasks.dispatch import Files


@dataclass(frozen=True)
class ServingSnapshot:
    workloads: Sequence[Workload] = ()
    """Those that opted in and mount a table, or ought to."""
    other_roles: Sequence[Workload] = ()
    """Their roles that mount none."""
    mirror_users: Sequence[Workload] = ()
    """Other workloads that mount the mirror. They are not looked for in every pass of a rollout."""
    passed_over: Sequence[PassedOver] = ()
    config_maps: Mapping[str, Files] = field(default_factory=dict)
    """Those that the workloads' pods read."""
    budgets: Sequence[Object] = ()
    busy_peers: Sequence[str] = ()
    """The other placements of the group that have a step under way."""
    way_back: Revision | None = None
    """The revision that a workload is being put back on."""
    pods: Sequence[Object] = ()
    """Those that the collectors' selector matches, if the collectors were asked."""
    reports: Mapping[str, EngineReport] | None = None
    """By instance, if the collectors were asked."""
    has_assignment: bool = False
    """Whether the live ConfigMap is there, and sound."""
    assigned: Assignment = field(default_factory=lambda: Assignment(None, {}))
    assigned_tables: Mapping[str, bytes] = field(default_factory=dict)


def gather(
    client: Client, placement: ExpertPlacement, *, with_mirror_users: bool, kinds: Iterable[str]
) -> ServingSnapshot:
    """Read all but the collectors. Of workloads, read only these kinds."""
    spec, namespace = placement.spec, placement.metadata.namespace
    everything = list(workloads.list_all(client, namespace, None if with_mirror_users else labels.PLACEMENT, kinds))
    labelled = [each for each in everything if placement.name in placements_of(each)]
    step = placement.status.step
    if spec.rollout.strategy == "Live" and not (step and step.kind in workloads.ADAPTERS):
        labelled = []  # their pods opt in, and are not restarted
    own = [each for each in labelled if _is_restartable(each)]
    serving, other_roles = [], []
    for found in own:
        roles = workloads.roles_of(found, placement.name, client)
        with_table = [role for role in roles if role.tables] or roles[:1]
        serving += with_table
        other_roles += [role for role in roles if role not in with_table]
    mirror_users = mirror_users_among([each for each in everything if each not in own], placement)
    restarts = spec.rollout.strategy == "Restart"
    strays = client.list(POD, namespace, {labels.PLACEMENT: None}) if restarts else []
    stored = _assignment(client, placement) if spec.rollout.strategy == "Live" or step else None
    assigned, tables = stored or (Assignment(None, {}), {})
    return ServingSnapshot(
        workloads=serving,
        other_roles=other_roles,
        mirror_users=mirror_users,
        passed_over=_passed_over(placement, labelled, [*serving, *other_roles], strays) if restarts else [],
        config_maps={
            name: files_of(config_map)
            for name in {name for each in (*serving, *mirror_users) for name in _config_map_names(each)}
            if (config_map := client.get(CONFIG_MAP, namespace, name))
        },
        budgets=client.list(DISRUPTION_BUDGET, namespace) if restarts and serving else [],
        busy_peers=_busy_peers(client, placement) if spec.rollout.group else [],
        way_back=_way_back(client, placement),
        has_assignment=stored is not None,
        assigned=assigned,
        assigned_tables=tables,
    )


def mirror_users_among(found: Sequence[Object], placement: ExpertPlacement) -> list[Workload]:
    """Pick the workloads that mount the mirror. An owned StatefulSet is often part of an instance, and is left out."""
    mirror = placement.output_name
    users = (each for each in found if mirror in config_maps_anywhere_in(each.get("spec")))
    whole = (each for each in users if not controller_of(each) or workloads.ADAPTERS[each["kind"]].rolls_itself)
    roles = (
        role
        for each in whole
        if not workloads.why_unreadable(each)
        for role in workloads.roles_of(each, placement.name)
    )
    return [role for role in roles if mirror in role.tables.values() and not role.has_ended]


def _is_restartable(found: Object) -> bool:
    return not (controller_of(found) or is_leaving(found) or workloads.why_unreadable(found))


def _way_back(client: Client, placement: ExpertPlacement) -> Revision | None:
    rollout = placement.status.rollout
    if not (rollout and rollout.step and rollout.state is RolloutState.ROLLING_BACK):
        return None
    found = client.get(CONFIG_MAP, placement.metadata.namespace, rollout.step.previous)
    return Revision.within(found) if found else None


def _config_map_names(workload: Workload) -> set[str]:
    names = {name for template, _ in workload.role.pods for name in config_maps_read_by(template.get("spec", {}))}
    return names - set(workload.tables.values())


def _passed_over(
    placement: ExpertPlacement, labelled: list[Object], own: list[Workload], pods: list[Object]
) -> list[PassedOver]:
    """List what has the label and will not be restarted. Children that merely inherit the label do not count."""
    reasons = {str(each): "It has ended; create it again." for each in own if each.has_ended}
    covered = {pod["metadata"]["uid"] for each in own for pod in each.pods}
    uids = {each["metadata"]["uid"] for each in labelled}
    redeploy = f"Mount {placement.status.config_map or 'the live revision'} yourself, or use strategy Live."
    for found in labelled:
        name = f"{found['kind']} {found['metadata']['name']}"
        if why := workloads.why_unreadable(found):
            reasons[name] = f"It cannot be read: {why}."
        elif owner := controller_of(found):
            roles = [each.role for each in workloads.roles_of(found, "")]
            its_pods = {pod["metadata"]["uid"] for pod in pods if any(role.selects(pod) for role in roles)}
            if owner["uid"] not in uids and owner["kind"] != "Pod" and not its_pods & covered:
                reasons[name] = f"{owner['kind']} {owner['name']} owns it, and would undo a change. {redeploy}"
            covered |= its_pods
    for pod in pods:
        if placement.name in placements_of(pod) and pod["metadata"]["uid"] not in covered and not has_stopped(pod):
            owner = controller_of(pod) or {"kind": "Pod", "name": pod["metadata"]["name"]}
            why = "Its pods have the label, but no workload of a kind that Trimtab can restart has."
            reasons.setdefault(f"{owner['kind']} {owner['name']}", f"{why} {redeploy}")
    return [PassedOver(workload=name, reason=reason) for name, reason in sorted(reasons.items())]


def _busy_peers(client: Client, placement: ExpertPlacement) -> list[str]:
    return sorted(
        found["metadata"]["name"]
        for found in client.list(api_kind(placement.kind), placement.metadata.namespace)
        if found["spec"].get("rollout", {}).get("group") == placement.spec.rollout.group
        and found["metadata"]["name"] != placement.name
        and "step" in found.get("status", {}).get("rollout", {})
    )


def _assignment(client: Client, placement: ExpertPlacement) -> tuple[Assignment, dict[str, bytes]] | None:
    """Read which table each pod has been given. A damaged ConfigMap counts as none, and is written again."""
    if found := config_maps.read_own(client, Key.of(placement), placement.assignment_name):
        with suppress(InputError):
            return assignment.decode(files_of(found))
    return None
