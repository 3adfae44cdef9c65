"""Decides how to move the workloads that opted in to the live revision, one instance at a time. No I/O.

Every change of plan is saved in the status before it is acted on, in the next pass. So an operator that dies at any
moment leaves a status from which its successor does exactly what is left.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from trimtab.api.base import seconds
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import RolloutState, RolloutStatus, Step
from trimtab.kube.client import Action
from trimtab.kube.ownership import Key
from trimtab.kube.workloads import restart
from trimtab.kube.workloads.pods import tables_of
from trimtab.kube.workloads.workload import Workload


class RolloutDecision(NamedTuple):
    status: RolloutStatus | None
    actions: Sequence[Action] = ()


def decide(
    placement: ExpertPlacement, found: list[Workload], live: str, now: datetime, *, may_begin: bool, retry: bool
) -> RolloutDecision:
    """Choose the rollout's next state. A restart that has begun is seen through, or its instance would stay down."""
    before = placement.status.rollout
    if before and before.step:
        return _continue(placement, found, before, before.step, live, now)
    if placement.spec.rollout.strategy == "None":
        return RolloutDecision(None)
    has_failed = before and before.state is RolloutState.FAILED and before.revision == live
    return RolloutDecision(plan(placement, found, live, now) if may_begin and (retry or not has_failed) else before)


def _continue(
    placement: ExpertPlacement, found: list[Workload], rollout: RolloutStatus, step: Step, live: str, now: datetime
) -> RolloutDecision:
    workload = next((each for each in found if (each.kind.name, each.name) == (step.kind, step.name)), None)
    release = [restart.ReleaseAll(Key.of(placement))]
    if workload is None or not workload.tables:
        return RolloutDecision(_between_workloads(live, f"{step.kind} {step.name} has left the rollout."), release)
    if workload.has_ended:
        return RolloutDecision(_ended(workload, rollout.revision), release)
    if rollout.revision != live:
        return RolloutDecision(_restarting(workload, live, step.anew(now)))

    going_back = rollout.state is RolloutState.ROLLING_BACK
    table = step.previous if going_back else placement.revision_name(live)
    # The timeout is for each instance, and does not run while it is the operator's turn.
    action = restart.next_action(workload, table)
    ready = workload.instances_ready(table)
    is_done = workload.is_on(table) and ready >= workload.role.instances
    if not is_done and (action or ready > step.instances_done):
        progress = rollout.model_copy(update={"step": step.anew(now, max(ready, step.instances_done))})
        return RolloutDecision(progress, [action] if action else [])
    if not is_done and (now - step.since).total_seconds() <= seconds(placement.spec.rollout.ready_timeout):
        return RolloutDecision(rollout)
    if going_back:
        return RolloutDecision(after_going_back(rollout, step, workload, is_done))
    return RolloutDecision(after_going_forward(placement, step, workload, live, now))


def plan(placement: ExpertPlacement, found: list[Workload], live: str, now: datetime) -> RolloutStatus:
    """Choose the next workload: one that is down already before one that serves."""
    found = [workload for workload in found if not workload.has_ended]
    behind = [workload for workload in found if not workload.is_on(placement.revision_name(live))]
    if not behind:
        message = f"All workloads that opted in ({len(found)}) are on {live}."
        return RolloutStatus(state=RolloutState.COMPLETE, revision=live, message=message)
    movable = [workload for workload in behind if not restart.objection(workload)]
    if not movable:
        message = f"{behind[0]} {restart.objection(behind[0])}."
        return RolloutStatus(state=RolloutState.REFUSED, revision=live, message=message)
    workload = min(movable, key=lambda each: (each.instances_ready() >= each.role.instances, str(each)))
    step = Step(
        kind=workload.kind.name,
        name=workload.name,
        previous=_way_back(placement, workload, live),
        ready_before=workload.instances_ready(),
        since=now,
    )
    return _restarting(workload, live, step)


def after_going_forward(
    placement: ExpertPlacement, step: Step, workload: Workload, live: str, now: datetime
) -> RolloutStatus:
    """Judge a workload that is ready or out of time. The table is not blamed for instances that were down before."""
    table = placement.revision_name(live)
    ready, wanted = workload.instances_ready(table), workload.role.instances
    if workload.is_on(table) and ready >= min(wanted, step.ready_before):
        return _between_workloads(live, f"{workload} is on {live}, with {ready} of {wanted} instances ready.")
    message = f"{workload} was not ready on {live} within {placement.spec.rollout.ready_timeout}."
    return RolloutStatus(
        state=RolloutState.ROLLING_BACK,
        revision=live,
        message=f"{message} It is being put back on {step.previous}.",
        step=step.anew(now),
    )


def after_going_back(rollout: RolloutStatus, step: Step, workload: Workload, is_ready: bool) -> RolloutStatus:
    if not workload.is_on(step.previous):  # its pods have yet to stop, and no others may start until they have
        return rollout
    message = (
        f"{workload} did not come back ready on {rollout.revision}. It was put back on {step.previous}, "
        f"and {'is ready again' if is_ready else 'is not ready there either'}. "
        "Pin another revision, or set the annotation trimtab.dev/requested-at to try again."
    )
    return RolloutStatus(state=RolloutState.FAILED, revision=rollout.revision, message=message)


def _ended(workload: Workload, revision: str) -> RolloutStatus:
    message = (
        f"{workload} ended while it was restarted on {revision}, so it cannot be put back; create it again. "
        "Then pin another revision, or set the annotation trimtab.dev/requested-at to go on."
    )
    return RolloutStatus(state=RolloutState.FAILED, revision=revision, message=message)


def _restarting(workload: Workload, live: str, step: Step) -> RolloutStatus:
    message = f"Restarting {workload} on {live}."
    return RolloutStatus(state=RolloutState.PROGRESSING, revision=live, message=message, step=step)


def _between_workloads(live: str, message: str) -> RolloutStatus:
    return RolloutStatus(state=RolloutState.PROGRESSING, revision=live, message=message)


def _way_back(placement: ExpertPlacement, workload: Workload, live: str) -> str:
    """Name the table that the workload runs now. For one on the mirror, that is what the mirror held before."""
    mounted = {*workload.tables.values()}.union(*(tables_of(pod, placement.name) for pod in workload.pods))
    if named := mounted - {placement.revision_name(live), placement.output_name}:
        return min(named)
    previous = placement.status.previous_revision
    return placement.revision_name(previous) if previous else placement.output_name
