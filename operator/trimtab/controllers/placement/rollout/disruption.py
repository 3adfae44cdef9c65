"""Whether a change may begin now: windows, groups, `minAvailable` and PodDisruptionBudgets. No I/O."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from trimtab.api.base import seconds
from trimtab.api.placement.rollout import Rollout
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.kube.client import Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.pods import has_stopped, is_ready
from trimtab.kube.workloads.workload import Workload


def next_opening(rollout: Rollout, now: datetime) -> datetime | None:
    """Give the time at which the next window opens, or None if a change may begin now."""
    openings = [window.opening_after(now - timedelta(seconds=seconds(window.duration))) for window in rollout.windows]
    return min(openings) if openings and min(openings) > now else None


def turn_to_wait_for(placement: ExpertPlacement, serving: ServingSnapshot, now: datetime) -> str | None:
    """Say which window or placement a change waits for.

    Two placements of a group may record a step at once. Each looks again before it touches anything: the later name
    gives its step up, and the earlier keeps its own, but waits until the other's is gone.
    """
    rollout = placement.spec.rollout
    if opening := next_opening(rollout, now):
        return f"the next of rollout.windows, at {opening:%Y-%m-%d %H:%M} UTC"
    if serving.busy_peers:
        return f"placement {serving.busy_peers[0]}, which has the turn in group {rollout.group}"
    return None


def keeps_its_turn(placement: ExpertPlacement, serving: ServingSnapshot, now: datetime) -> bool:
    """Tell whether a step that has touched nothing yet stays recorded while its peers give way."""
    is_first = bool(serving.busy_peers) and placement.name < serving.busy_peers[0]
    return is_first and next_opening(placement.spec.rollout, now) is None


def room_to_wait_for(placement: ExpertPlacement, serving: ServingSnapshot, workload: Workload) -> str | None:
    """Say what forbids taking an instance of this workload down."""
    least, role = placement.spec.rollout.min_available, workload.role
    ready = sum(each.instances_ready() for each in serving.workloads)
    lost = min(workload.instances_ready(), role.batch * (role.max_unavailable if workload.adapter.rolls_itself else 1))
    if lost and ready - lost < least:
        return (
            f"more instances to be ready: restarting {workload} would leave {ready - lost}, "
            f"and rollout.minAvailable is {least}"
        )
    roles = [
        each
        for each in (*serving.workloads, *serving.other_roles)
        if each is workload or (workload.adapter.rolls_all_roles and each.found is workload.found)
    ]
    return next(filter(None, (_budget_objection(budget, roles) for budget in serving.budgets)), None)


def _budget_objection(budget: Object, roles: Sequence[Workload]) -> str | None:
    """Judge a restart as the API server would judge the eviction of all its pods at once."""
    selector, status = budget["spec"].get("selector"), budget.get("status", {})
    needed, has_running = 0, False
    for role in roles:
        covered = [[pod for pod in pods if _selects(selector, pod)] for pods in role.instances.values()]
        needed += sum(sorted((sum(map(is_ready, pods)) for pods in covered), reverse=True)[: role.role.batch])
        has_running |= any(
            pod["status"]["phase"] == "Running" for pods in covered for pod in pods if not has_stopped(pod)
        )
    is_current = status.get("observedGeneration", 0) >= budget["metadata"]["generation"]
    allowed = status.get("disruptionsAllowed", 0) if is_current else 0
    name = f"PodDisruptionBudget {budget['metadata']['name']}"
    if needed > allowed:
        return f"{name}, which allows {allowed} of the {needed} disruptions that restarting {roles[0]} takes"
    is_short = status.get("currentHealthy", 0) < status.get("desiredHealthy", 0)
    if has_running and is_short and budget["spec"].get("unhealthyPodEvictionPolicy") != "AlwaysAllow":
        return f"{name}, which is short of healthy pods; unhealthyPodEvictionPolicy AlwaysAllow would let {roles[0]} go"
    return None


def _selects(selector: Object | None, pod: Object) -> bool:
    if selector is None:
        return False
    found = labels_of(pod)
    terms = [
        {"key": key, "operator": "In", "values": [value]} for key, value in selector.get("matchLabels", {}).items()
    ]
    return all(
        {
            "In": found.get(term["key"]) in term.get("values", ()),
            "NotIn": found.get(term["key"]) not in term.get("values", ()),
            "Exists": term["key"] in found,
            "DoesNotExist": term["key"] not in found,
        }[term["operator"]]
        for term in terms + selector.get("matchExpressions", [])
    )
