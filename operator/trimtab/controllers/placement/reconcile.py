"""One pass over an ExpertPlacement: solve, publish, roll out. Each stage gathers, decides with no I/O, and acts."""

from collections.abc import Iterator
from contextlib import contextmanager

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import PastRevision, RolloutState
from trimtab.common.errors import TrimtabError
from trimtab.controllers.placement import decisions, rollout, solving
from trimtab.controllers.placement.ledger import Ledger
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube import workloads
from trimtab.kube.conditions import Reason, Stalled, Unfinished, Verdict, Working, ready
from trimtab.kube.events import Event
from trimtab.kube.revisions import Revision

POLL_SECONDS = 2
_NEEDS_A_PERSON = {RolloutState.FAILED: Reason.ROLLOUT_FAILED, RolloutState.REFUSED: Reason.ROLLOUT_REFUSED}


class DeferredErrors(list[Exception]):
    """Lets each stage go as far as it can, whatever stops the others."""

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except (Unfinished, TrimtabError) as error:
            self.append(error)

    def raise_worst(self) -> None:
        """Raise an error first, so that it is retried; then what needs a person; then mere waiting."""
        for kind in (TrimtabError, Stalled, Unfinished):
            if worst := next((error for error in self if isinstance(error, kind)), None):
                raise worst


def reconcile(context: ReconcileContext[ExpertPlacement]) -> Verdict:
    errors, is_published = DeferredErrors(), False
    if not context.resource.spec.suspend:
        with errors.caught():
            is_published = _solve_and_publish(context, errors)
    if live := context.resource.status.revision:
        with errors.caught():
            _roll_out(context, live, may_begin=is_published)
    errors.raise_worst()
    return _verdict(context.resource, is_published)


def _roll_out(context: ReconcileContext[ExpertPlacement], live: str, may_begin: bool) -> None:
    """Raise Working while instances restart, and Stalled if one cannot, or did not come back."""
    placement, before = context.resource, context.resource.status.rollout
    found = (
        workloads.opted_in(context.client, context.key) if before or placement.spec.rollout.strategy != "None" else []
    )
    after, actions = rollout.decide(
        placement, found, live, context.now, may_begin=may_begin, retry=context.is_requested
    )
    for action in actions:
        action.apply(context.client)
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


def _solve_and_publish(context: ReconcileContext[ExpertPlacement], errors: DeferredErrors) -> bool:
    """Bring the revisions and the mirror up to date, and return whether there is a live table."""
    spec, status = context.resource.spec, context.resource.status
    ledger = Ledger(context.client, context.resource)
    ledger.restore_all()
    if status.last_handled_reconcile_at is None and ledger.latest:  # a recreated resource; see `digest_of_inputs`
        context.report(last_handled_reconcile_at=ledger.latest.record.request)
    context.report(report=context.resource.report_name if ledger.has_report else None)

    current = ledger.revisions.get(status.revision or "") or ledger.mirrored
    pinned = ledger.revisions.get(spec.revision or "")
    if spec.revision and not pinned:
        fix = "restore it with `trimtab revision import`, or name one of status.history"
        errors.append(
            Stalled(Reason.REVISION_MISSING, f"spec.revision names {spec.revision}, which does not exist; {fix}.")
        )
    solved = None
    with errors.caught():
        snapshot = solving.gather(context, ledger, pinned or current)
        solved = solving.act(context, ledger, snapshot, decisions.decide_solve(snapshot))
    chosen = decisions.live_revision(spec, pinned, current, solved)
    live = ledger.revisions.get(chosen.name) if chosen else None  # with its record as the solve has left it

    if live:
        _publish(context, ledger, live)
    if solved:
        context.report(
            proposed_revision=None if solved == live else solved.name,
            solve_seconds=solved.record.solve_seconds,
            warnings=solved.record.warnings or None,
        )
    if not (status.rollout and status.rollout.step):
        ledger.prune(needed=_needed(context.resource))
    context.report(history=list(map(_past, ledger.newest_first)) or None)
    return live is not None


def _publish(context: ReconcileContext[ExpertPlacement], ledger: Ledger, live: Revision) -> None:
    placement = context.resource
    ledger.mirror(live)
    name = placement.revision_name(live.name)
    if live.name != placement.status.revision:
        context.events.append(Event("Published", f"{live.name} is live, as ConfigMap {name}."))
        context.report(previous_revision=placement.status.revision)
    context.report(revision=live.name, config_map=name, mirror=placement.output_name, summary=live.record.summary)


def _past(revision: Revision) -> PastRevision:
    record = revision.record
    return PastRevision(revision=revision.name, created_at=record.created_at, imbalance=record.summary.imbalance.after)


def _needed(placement: ExpertPlacement) -> set[str]:
    """Name the ConfigMaps of revisions that must stay, mounted or not."""
    status = placement.status
    revisions = filter(None, (status.revision, status.previous_revision, status.proposed_revision))
    return {*map(placement.revision_name, revisions), *placement.config_map_names()}


def _verdict(placement: ExpertPlacement, is_published: bool) -> Verdict:
    status = placement.status
    if placement.spec.suspend:
        if status.revision is None:
            raise Stalled(Reason.SUSPENDED, "There is no table yet; set spec.suspend to false.")
        return ready("Suspended: nothing is solved, repaired or rolled out.", Reason.SUSPENDED)
    approve = f"{status.proposed_revision} is proposed; set spec.revision to make it live."
    if not (is_published and status.summary):
        raise Stalled(Reason.AWAITING_APPROVAL, approve)
    return ready(f"{status.summary.headline()} {approve}" if status.proposed_revision else status.summary.headline())
