"""Moves the workloads that opted in to the live revision, one instance at a time.

Every change of plan is saved in the status before it is acted on, in the next pass. So an operator that dies at any
moment leaves a status from which its successor does exactly what is left.
"""

from datetime import datetime

from trimtab.api.base import seconds
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import RolloutState, RolloutStatus, Step
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube import restart, workloads
from trimtab.kube.conditions import Reason, Stalled, Working
from trimtab.kube.events import Event
from trimtab.kube.workloads import Workload

POLL_SECONDS = 2
_NEEDS_A_PERSON = {RolloutState.FAILED: Reason.ROLLOUT_FAILED, RolloutState.REFUSED: Reason.ROLLOUT_REFUSED}


def roll_out(context: ReconcileContext[ExpertPlacement], live: str, may_begin: bool) -> None:
    """Raises Working while instances restart, and Stalled if one cannot, or did not come back.

    A restart that has begun is seen through whatever else is amiss, or its instance would stay down.
    """
    placement = context.resource
    before = placement.status.rollout
    has_failed = before and before.state is RolloutState.FAILED and before.revision == live
    if before and before.step:
        after: RolloutStatus | None = _continue(context, before, before.step, live)
    elif placement.spec.rollout.strategy == "None":
        after = None
    elif may_begin and (context.is_requested or not has_failed):
        after = plan(placement, workloads.opted_in(context.client, context.key), live, context.now)
    else:
        after = before

    context.report(rollout=after)
    if after is None:
        return
    if after.state in _NEEDS_A_PERSON:
        raise Stalled(_NEEDS_A_PERSON[after.state], after.message)
    is_news = before is None or before.message != after.message
    if is_news:
        context.events.append(Event(f"Rollout{after.state}", after.message, after.state is RolloutState.ROLLING_BACK))
    if after.step or (may_begin and after.state is RolloutState.PROGRESSING):
        context.come_back_in(0 if is_news else POLL_SECONDS)
        raise Working(Reason.ROLLING_OUT, after.message)


def _continue(
    context: ReconcileContext[ExpertPlacement], rollout: RolloutStatus, step: Step, live: str
) -> RolloutStatus:
    placement, now = context.resource, context.now
    found = workloads.opted_in(context.client, context.key)
    workload = next((each for each in found if (each.kind.name, each.name) == (step.kind, step.name)), None)
    if workload is None or not workload.tables:
        restart.let_go_of_all(context.client, context.key)
        return _between_workloads(live, f"{step.kind} {step.name} has left the rollout.")
    if workload.has_ended:
        restart.let_go_of_all(context.client, context.key)
        return _ended(workload, rollout.revision)
    if rollout.revision != live:
        return _restarting(workload, live, step.anew(now))

    going_back = rollout.state is RolloutState.ROLLING_BACK
    table = step.previous if going_back else placement.revision_name(live)
    # The timeout is for each instance, and does not run while it is the operator's turn.
    acted = restart.move(context.client, workload, table)
    ready = workload.instances_ready(table)
    is_done = workload.is_on(table) and ready >= workload.shape[0]
    if not is_done and (acted or ready > step.instances_done):
        return rollout.model_copy(update={"step": step.anew(now, max(ready, step.instances_done))})
    if not is_done and (now - step.since).total_seconds() <= seconds(placement.spec.rollout.ready_timeout):
        return rollout
    if going_back:
        return after_going_back(rollout, step, workload, is_done)
    return after_going_forward(placement, step, workload, live, now)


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
    workload = min(movable, key=lambda each: (each.instances_ready() >= each.shape[0], str(each)))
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
    """The workload is ready, or its time is up. The table is not blamed for instances that were down before it."""
    table = placement.revision_name(live)
    ready, wanted = workload.instances_ready(table), workload.shape[0]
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
    """The table that the workload runs now. For one on the mirror, that is what the mirror held before."""
    mounted = {*workload.tables.values()}.union(*(workloads.tables_of(pod, placement.name) for pod in workload.pods))
    if named := mounted - {placement.revision_name(live), placement.output_name}:
        return min(named)
    previous = placement.status.previous_revision
    return placement.revision_name(previous) if previous else placement.output_name
