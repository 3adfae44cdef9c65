"""`strategy: Restart`: decides how to restart the workloads that opted in, one instance at a time. No I/O."""

from dataclasses import replace

from trimtab.api.placement.status import RolloutState, RolloutStatus, Step
from trimtab.controllers.placement.fit import misfit
from trimtab.controllers.placement.publishing import RETRY
from trimtab.controllers.placement.rollout import disruption
from trimtab.controllers.placement.rollout.snapshot import RolloutDecision, RolloutSnapshot
from trimtab.kube.ownership import Key, is_leaving
from trimtab.kube.workloads import restart
from trimtab.kube.workloads.pods import has_stopped, is_held, tables_of, why_unschedulable
from trimtab.kube.workloads.workload import Workload


def begin(snapshot: RolloutSnapshot) -> RolloutDecision:
    """Choose the next workload: one that is down already before one that serves."""
    placement, serving, live = snapshot.placement, snapshot.serving, snapshot.live or ""
    found = [workload for workload in serving.workloads if not workload.has_ended]
    behind = [workload for workload in found if not workload.is_on(placement.revision_name(live))]
    if not behind:
        which = "that can be restarted" if serving.passed_over else "that opted in"
        done = f"All workloads {which} ({len(found)}) are on {live}."
        return RolloutDecision(snapshot.status(RolloutState.COMPLETE, done + snapshot.left_alone()))
    movable = [workload for workload in behind if not restart.objection(workload)]
    if not movable:
        return RolloutDecision(snapshot.status(RolloutState.REFUSED, f"{behind[0]} {restart.objection(behind[0])}."))
    movable.sort(key=lambda each: (each.instances_ready() >= each.role.instances, str(each)))
    waits = [_wait(snapshot, workload) for workload in movable]
    if all(waits):
        return RolloutDecision(snapshot.status(RolloutState.WAITING, f"{live} waits for {waits[0]}."))
    workload = movable[waits.index(None)]
    step = Step(
        kind=workload.kind.name,
        name=workload.name,
        role=workload.role.name,
        previous=_way_back(snapshot, workload),
        ready_before=workload.instances_ready(),
        since=snapshot.now,
    )
    return RolloutDecision(_restarting(snapshot, workload, step))


def go_on(snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step) -> RolloutDecision:
    """See a restart through, whatever else is amiss, or its instance would stay down."""
    placement = snapshot.placement
    by_name = {(each.kind.name, each.name, each.role.name): each for each in snapshot.serving.workloads}
    workload = by_name.get((step.kind, step.name, step.role))
    going_back = rollout.state is RolloutState.ROLLING_BACK
    if workload is None or not workload.tables or workload.has_ended:
        return RolloutDecision(_without(snapshot, rollout, step, workload), [restart.ReleaseAll(Key.of(placement))])
    if not going_back and snapshot.live not in (None, rollout.revision):
        return RolloutDecision(_restarting(snapshot, workload, step.anew(snapshot.now)))
    if going_back and (stranded := _without_way_back(snapshot, rollout, step, workload)):
        return RolloutDecision(stranded)
    table = step.previous if going_back else placement.revision_name(rollout.revision)
    if not going_back and _is_untouched(workload, table) and (held := _second_look(snapshot, rollout, workload)):
        return RolloutDecision(held, [restart.ReleasePods(list(filter(is_held, workload.pods)))])

    action, ready = restart.next_action(workload, table), workload.instances_ready(table)
    is_done = workload.is_on(table) and ready >= workload.role.instances
    if not is_done:
        if not (action or going_back) and (waiting := _without_devices(snapshot, workload, step, table)):
            return RolloutDecision(waiting)
        # The timeout is for each instance, and does not run while it is the operator's or the scheduler's turn.
        if action or ready > step.instances_done or step.unschedulable:
            step = step.anew(snapshot.now, max(ready, step.instances_done))
            status = rollout.model_copy(update={"step": step}) if going_back else _restarting(snapshot, workload, step)
            return RolloutDecision(status, [action] if action else [])
        if not snapshot.is_overdue(step):
            return RolloutDecision(rollout)
    if going_back:
        return RolloutDecision(_after_going_back(snapshot, rollout, step, workload, is_done))
    return RolloutDecision(_after_going_forward(snapshot, rollout, step, workload))


def _wait(snapshot: RolloutSnapshot, workload: Workload) -> str | None:
    """Say what a restart waits for. One that was begun and then lost from the status waits for nothing."""
    placement, serving = snapshot.placement, snapshot.serving
    if _is_stopping(workload):
        return None
    turn = disruption.turn_to_wait_for(placement, serving, snapshot.now)
    return turn or disruption.room_to_wait_for(placement, serving, workload)


def _is_untouched(workload: Workload, table: str) -> bool:
    """Tell whether its templates and pods all still name one other table, and no pod has been told to stop."""
    running = [tables_of(pod, workload.placement) for pod in workload.pods if not has_stopped(pod)]
    mounted = {*workload.tables.values()}.union(*running)
    return len(mounted) == 1 and table not in mounted and not _is_stopping(workload)


def _is_stopping(workload: Workload) -> bool:
    return any(is_held(pod) and is_leaving(pod) for pod in workload.pods)


def _second_look(snapshot: RolloutSnapshot, rollout: RolloutStatus, workload: Workload) -> RolloutStatus | None:
    """Check once more before the first pod is touched, since any time may have passed since the step was saved."""
    if snapshot.table is None or snapshot.placement.spec.rollout.strategy != "Restart" or restart.objection(workload):
        return snapshot.status(RolloutState.WAITING, f"{workload} was not restarted.")
    if wait := _wait(snapshot, workload):
        if disruption.keeps_its_turn(snapshot.placement, snapshot.serving, snapshot.now):
            return rollout
        return snapshot.status(RolloutState.WAITING, f"{rollout.revision} waits for {wait}.")
    return None


def _without_devices(snapshot: RolloutSnapshot, workload: Workload, step: Step, table: str) -> RolloutStatus | None:
    """Say so if an old pod does not stop, or a new one has no node. Going back would mend neither."""
    waiting = step.model_copy(update={"unschedulable": True})
    stuck = [pod for pod in workload.pods_not_on(table) if is_leaving(pod) and not has_stopped(pod)]
    if stuck and snapshot.is_overdue(step):
        message = (
            f"The old pod {stuck[0]['metadata']['name']} of {workload} has not stopped, which is not the table's "
            "fault; mend its node, or delete it with --force once its processes have ended."
        )
        return snapshot.status(RolloutState.PROGRESSING, message, waiting)
    for pod in workload.pods:
        if tables_of(pod, workload.placement) == {table} and (why := why_unschedulable(pod)):
            is_surge = workload.adapter.rolls_itself and workload.role.max_unavailable == 0
            fix = "give it a rolling update with maxSurge 0 and maxUnavailable 1" if is_surge else "free a node for it"
            message = (
                f"A new pod of {workload} waits for devices ({why.rstrip('.')}), which is not the table's fault; {fix}."
            )
            return snapshot.status(RolloutState.PROGRESSING, message, waiting)
    return None


def _after_going_forward(
    snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, workload: Workload
) -> RolloutStatus:
    """Judge a workload that is ready or out of time. The table is not blamed for instances that were down before."""
    revision, table = rollout.revision, snapshot.placement.revision_name(rollout.revision)
    ready, wanted = workload.instances_ready(table), workload.role.instances
    if workload.is_on(table) and ready >= min(wanted, step.ready_before):
        message = f"{workload} is on {revision}, with {ready} of {wanted} instances ready."
        return snapshot.status(RolloutState.PROGRESSING, message)
    message = f"{workload} was not ready on {revision} within {snapshot.placement.spec.rollout.ready_timeout}."
    message += f" It is being put back on {step.previous}."
    return snapshot.status(RolloutState.ROLLING_BACK, message, step.anew(snapshot.now), revision)


def _without_way_back(
    snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, workload: Workload
) -> RolloutStatus | None:
    """Leave a workload on the failed table if its flags have changed with it, so that the earlier one does not fit."""
    placement, earlier = snapshot.placement, snapshot.serving.way_back
    has_begun = step.previous in workload.tables.values() or any(map(is_held, workload.pods))
    alone = replace(snapshot.serving, workloads=[workload], mirror_users=[], reports=None)
    if has_begun or not (earlier and (why := misfit(placement, earlier, alone))):
        return None
    message = (
        f"{workload} did not come back ready on {rollout.revision}, and was not put back, as {earlier.name} does not "
        f"fit. {why} Undo the change to the workload, pin another revision, or {RETRY}."
    )
    return snapshot.status(RolloutState.FAILED, message, revision=rollout.revision)


def _after_going_back(
    snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, workload: Workload, is_ready: bool
) -> RolloutStatus:
    if workload.is_on(step.previous):
        outcome = "is ready again" if is_ready else "is not ready there either"
    elif workload.adapter.rolls_itself:
        outcome = "its own controller has not finished that"
    else:
        return rollout  # its pods have yet to stop, and no others may start until they have
    message = (
        f"{workload} did not come back ready on {rollout.revision}. It was put back on {step.previous}, "
        f"and {outcome}. Pin another revision, or {RETRY}."
    )
    return snapshot.status(RolloutState.FAILED, message, revision=rollout.revision)


def _without(snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, workload: Workload | None) -> RolloutStatus:
    """End a step whose workload has gone or ended. A failure passes through RollingBack, in which it is marked."""
    name, revision = f"{step.kind} {step.name}", rollout.revision
    has_ended = workload is not None and workload.has_ended
    cause = f"{name} {'ended' if has_ended else 'left the rollout'} while it was restarted on {revision}"
    if rollout.state is RolloutState.ROLLING_BACK:
        fix = f"{'Create it again. Then pin' if has_ended else 'Pin'} another revision, or {RETRY}"
        return snapshot.status(RolloutState.FAILED, f"{cause}, so it cannot be put back. {fix}.", revision=revision)
    if has_ended:
        return snapshot.status(RolloutState.ROLLING_BACK, f"{cause}.", step, revision)
    return snapshot.status(RolloutState.PROGRESSING, f"{cause}.")


def _restarting(snapshot: RolloutSnapshot, workload: Workload, step: Step) -> RolloutStatus:
    return snapshot.status(RolloutState.PROGRESSING, f"Restarting {workload} on {snapshot.live}.", step)


def _way_back(snapshot: RolloutSnapshot, workload: Workload) -> str:
    """Name the table that the workload runs now. For one on the mirror, that is what the mirror held before."""
    placement = snapshot.placement
    mounted = {*workload.tables.values()}.union(*(tables_of(pod, placement.name) for pod in workload.pods))
    if named := mounted - {placement.revision_name(snapshot.live or ""), placement.output_name}:
        return min(named)
    previous = placement.status.previous_revision
    return placement.revision_name(previous) if previous else placement.output_name
