"""Moves the serving instances to the live revision: by restarts, or while they serve.

Every change of plan is saved in the status before it is acted on, in the next pass. So an operator that dies at any
moment leaves a status from which its successor does exactly what is left.
"""

from dataclasses import replace

from trimtab.api.base import seconds
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import RolloutState, RolloutStatus
from trimtab.controllers.placement.rollout import disruption, live, restart
from trimtab.controllers.placement.rollout.instances import MAX_LISTED, list_instances
from trimtab.controllers.placement.rollout.snapshot import RolloutDecision, RolloutSnapshot
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube.conditions import Reason, Stalled, Working
from trimtab.kube.events import Event

POLL_SECONDS = 2
WAIT_SECONDS = 5
OUTAGE_SECONDS = 120
_NEEDS_A_PERSON = {RolloutState.FAILED: Reason.ROLLOUT_FAILED, RolloutState.REFUSED: Reason.ROLLOUT_REFUSED}


def decide(snapshot: RolloutSnapshot) -> RolloutDecision:
    """Choose the rollout's next state. A step is finished in the way that it was begun."""
    before, strategy = snapshot.before, snapshot.placement.spec.rollout.strategy
    if before and (step := before.step):
        # If no pass saw the time run out, the API server may have been down, and then no pod could get on.
        if snapshot.is_overdue(step, OUTAGE_SECONDS) and not step.unschedulable:
            step = step.anew(snapshot.now, step.instances_done)
        go_on = live.go_on if step.kind == live.STEP_KIND else restart.go_on
        return go_on(snapshot, before.model_copy(update={"step": step}), step)
    if strategy == "None":
        return RolloutDecision(None)
    if before and before.state is RolloutState.FAILED:
        return RolloutDecision(before)
    if snapshot.table:
        return live.begin(snapshot) if strategy == "Live" else restart.begin(snapshot)
    fit = snapshot.placement.status.fit
    if fit and fit.mismatches:
        return RolloutDecision(snapshot.status(RolloutState.REFUSED, fit.mismatches[0], revision=fit.revision))
    if before and before.state is RolloutState.REFUSED and before.revision != snapshot.live:
        return RolloutDecision(None)  # what did not fit is no longer asked for
    return RolloutDecision(before)


def roll_out(context: ReconcileContext[ExpertPlacement], snapshot: RolloutSnapshot) -> None:
    """Raise Working while instances change or wait, and Stalled if one cannot, or did not come back."""
    placement, before = context.resource, snapshot.before
    if is_live := placement.spec.rollout.strategy == "Live":
        context.come_back_in(max(1, seconds(placement.spec.pace.interval)))  # pods are not watched
        serving = replace(snapshot.serving, passed_over=live.passed_over(placement, snapshot.serving))
        snapshot = replace(snapshot, serving=serving)
    context.report(
        instances=list_instances(placement, snapshot.serving) or None,
        passed_over=list(snapshot.serving.passed_over[:MAX_LISTED]) or None,
    )
    after, actions = decide(snapshot)
    for action in actions:
        action.apply(context.client)
    context.report(rollout=after)
    if after:
        _announce(context, after, is_news=before is None or before.message != after.message, is_live=is_live)


def _announce(
    context: ReconcileContext[ExpertPlacement], rollout: RolloutStatus, *, is_news: bool, is_live: bool
) -> None:
    spec, step = context.resource.spec, rollout.step
    if rollout.state is RolloutState.FAILED and is_news:
        context.come_back_in(0)  # another revision may have been pinned or solved meanwhile
    if rollout.state in _NEEDS_A_PERSON:
        raise Stalled(_NEEDS_A_PERSON[rollout.state], rollout.message)
    if is_news:
        is_bad = rollout.state is RolloutState.ROLLING_BACK or bool(step and step.unschedulable)
        context.events.append(Event(f"Rollout{rollout.state}", rollout.message, is_bad))
    if rollout.state is RolloutState.COMPLETE or (spec.suspend and not step):
        return
    if rollout.state is RolloutState.WAITING:
        opening = disruption.next_opening(spec.rollout, context.now)
        context.come_back_in((opening - context.now).total_seconds() if opening else WAIT_SECONDS)
        raise Working(Reason.WAITING_TO_ROLL_OUT, rollout.message)
    context.come_back_in(0 if is_news else WAIT_SECONDS if is_live else POLL_SECONDS)
    if step and step.unschedulable:
        is_overdue = (context.now - step.since).total_seconds() > seconds(spec.rollout.ready_timeout)
        raise (Stalled if is_overdue else Working)(Reason.WAITING_FOR_DEVICES, rollout.message)
    raise Working(Reason.ROLLING_OUT, rollout.message)
