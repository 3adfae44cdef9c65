"""Moves one workload to a table, so that no two live pods of an instance ever hold different ones.

Most kinds replace whole instances by themselves. A StatefulSet would roll pod by pod, and an
AscendJob not at all, so their pods are deleted together. Each old pod is first given a finalizer: it keeps the pod's
name taken, so the workload's controller cannot start a successor until the last old pod has stopped and all are let go.
"""

from dataclasses import dataclass
from itertools import filterfalse

from trimtab.api.labels import HOLD
from trimtab.kube.client import POD, Action, Client, Object
from trimtab.kube.ownership import Key, is_leaving
from trimtab.kube.workloads.pods import has_stopped, is_held, tables_of
from trimtab.kube.workloads.workload import Workload


@dataclass(frozen=True)
class StopPods:
    pods: list[Object]

    def apply(self, client: Client) -> None:
        for pod in filterfalse(is_held, self.pods):
            _set_finalizers(client, pod, {*_finalizers(pod), HOLD})
        for pod in self.pods:
            client.delete(POD, pod)


@dataclass(frozen=True)
class MountTable:
    workload: Workload
    table: str

    def apply(self, client: Client) -> None:
        outdated = {pointer: name for pointer, name in self.workload.tables.items() if name != self.table}
        unmoved = {f"?{pointer}": name for pointer, name in outdated.items()}
        client.patch(self.workload.kind, self.workload.found, unmoved | dict.fromkeys(outdated, self.table))


@dataclass(frozen=True)
class ReleasePods:
    pods: list[Object]

    def apply(self, client: Client) -> None:
        for pod in self.pods:
            _set_finalizers(client, pod, set(_finalizers(pod)) - {HOLD})


@dataclass(frozen=True)
class ReleaseAll:
    """For when the workload or the placement has gone in the middle of a move."""

    placement: Key

    def apply(self, client: Client) -> None:
        held = filter(is_held, client.list(POD, self.placement.namespace))
        ReleasePods([pod for pod in held if tables_of(pod, self.placement.name)]).apply(client)


def objection(workload: Workload) -> str | None:
    """Say why this workload cannot be moved safely, with the fix."""
    role = workload.role
    if not workload.tables:
        return f"mounts no table of this placement; add a configMap volume that names {workload.placement}-experts"
    if role.rolling_update.get("paused"):
        return "is paused; resume it"
    if role.rolling_update.get("partition") not in (None, 0, "0%"):
        return "has a partition, which would keep some pods on the old table; remove it"
    if role.max_unavailable > 1:
        return "would restart several instances at once; give it a rolling update with maxUnavailable 0 or 1"
    others = (other for other in workload.adapter.roles(workload.found) if other.name != role.name)
    for other in others:
        if any(pointer.startswith(f"{shared}/") for pointer in workload.tables for shared in other.templates):
            return f"shares the table's volume with role {other.name}; move the volume into each role's own patch"
    return workload.adapter.objection(workload.found, workload.pods)


def next_action(workload: Workload, table: str) -> Action | None:
    """Choose the one thing that is due now to move a workload to this table, if anything is."""
    old_pods = [] if workload.adapter.rolls_itself else workload.pods_not_on(table)
    if staying := list(filterfalse(is_leaving, old_pods)):
        return StopPods(staying)
    # Until they have all stopped the templates stay, so a pod that starts out of turn starts on the old table too.
    if not all(map(has_stopped, old_pods)):
        return None
    if set(workload.tables.values()) - {table}:
        return MountTable(workload, table)
    held = list(filter(is_held, workload.pods))
    return ReleasePods(held) if held and workload.adapter.is_current(workload.found) else None


def _set_finalizers(client: Client, pod: Object, finalizers: set[str]) -> None:
    unchanged = {"?/metadata/finalizers": _finalizers(pod)} if _finalizers(pod) else {}
    client.patch(POD, pod, unchanged | {"/metadata/finalizers": sorted(finalizers)})


def _finalizers(pod: Object) -> list[str]:
    return list(pod["metadata"].get("finalizers", []))
