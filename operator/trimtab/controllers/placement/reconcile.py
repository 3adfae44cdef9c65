"""One pass over an ExpertPlacement: solve, publish, roll out. Each stage gathers, decides with no I/O, and acts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from trimtab.api.placement.spec import IGNORED_UNDER, ExpertPlacement, PlacementSpec
from trimtab.api.placement.status import PastRevision, RolloutState
from trimtab.common.errors import TrimtabError
from trimtab.controllers.placement import decisions, publishing, serving, solving
from trimtab.controllers.placement.collectors import CollectorClient
from trimtab.controllers.placement.ledger import Ledger
from trimtab.controllers.placement.publishing import History, Publication
from trimtab.controllers.placement.rollout import live, roll_out
from trimtab.controllers.placement.rollout.snapshot import RolloutSnapshot
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube.client import ApiError
from trimtab.kube.conditions import Reason, Stalled, Unfinished, Verdict, ready
from trimtab.kube.events import Event
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads import ADAPTERS

Context = ReconcileContext[ExpertPlacement]
MISMATCH_SECONDS = 30
_UNDER_WAY = (RolloutState.WAITING, RolloutState.PROGRESSING, RolloutState.ROLLING_BACK)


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


def reconcile(context: Context) -> Verdict:
    errors, collectors = DeferredErrors(), CollectorClient(context.client, context.resource)
    snapshot = None
    if not context.resource.spec.suspend:
        with errors.caught():
            ledger = Ledger(context.client, context.resource)
            history = _solve(context, ledger, collectors, errors)
            snapshot = _publish(context, ledger, history, collectors, errors)
    if snapshot or context.resource.status.revision or context.resource.status.rollout:
        with errors.caught():
            roll_out(context, snapshot or _without_table(context, collectors, errors))
    errors.raise_worst()
    return _verdict(context.resource)


def _solve(context: Context, ledger: Ledger, collectors: CollectorClient, errors: DeferredErrors) -> History:
    """Bring the revisions up to date with the inputs, and with what became of the last rollout."""
    placement, status = context.resource, context.resource.status
    ledger.restore_all()
    if status.last_handled_reconcile_at is None and ledger.latest:  # a recreated resource; see `digest_of_inputs`
        context.report(last_handled_reconcile_at=ledger.latest.record.request)
    context.report(report=placement.report_name if ledger.has_report else None)
    rollout = status.rollout
    if context.is_requested and not status.step:
        ledger.mark_failed(placement.spec.revision, None)
    if rollout and rollout.state is RolloutState.FAILED and context.is_requested:
        ledger.mark_failed(rollout.revision, None)
        context.report(rollout=None)
    elif rollout and rollout.state in (RolloutState.ROLLING_BACK, RolloutState.FAILED):
        ledger.mark_failed(rollout.revision, rollout.message)

    history = History(context.resource, ledger.revisions, ledger.failed, ledger.mirrored)
    with errors.caught():
        start = (placement.spec.revision and history.candidate) or history.current
        snapshot = solving.gather(context, ledger, start, collectors)
        return replace(history, solved=solving.act(context, ledger, snapshot, decisions.decide_solve(snapshot)))
    return history


def _gather(
    context: Context, collectors: CollectorClient, *, is_new: bool, kinds: Iterable[str] = ADAPTERS
) -> ServingSnapshot:
    """Read what serves the tables. `is_new` says that another table is about to become live."""
    placement, status = context.resource, context.resource.status
    is_polling = status.rollout is not None and status.rollout.state in _UNDER_WAY
    found = serving.gather(context.client, placement, with_mirror_users=is_new or not is_polling, kinds=kinds)
    is_live = placement.spec.rollout.strategy == "Live" or (status.step and status.step.kind == live.STEP_KIND)
    has_mismatch = status.fit and status.fit.mismatches
    matters = placement.spec.hotness.collectors and (is_new or collectors.has_asked or has_mismatch)
    if is_live or matters:
        return replace(found, pods=collectors.pods, reports=collectors.fleet.reports)
    return found


def _publish(
    context: Context, ledger: Ledger, history: History, collectors: CollectorClient, errors: DeferredErrors
) -> RolloutSnapshot:
    """Make the right revision live, and return what a rollout needs to know."""
    found, before = ServingSnapshot(), context.resource.status.revision
    if history.revisions or context.resource.status.rollout:
        is_going_back = history.mirrored is not None and history.mirrored.name in history.failed
        is_new = is_going_back or history.candidate not in (None, history.current)
        found = live.recovered(context.resource, _gather(context, collectors, is_new=is_new), history.good)
    publication = publishing.decide(history, found)
    errors += filter(None, [publication.stall])
    if publication.fit and publication.fit.mismatches:
        context.come_back_in(MISMATCH_SECONDS)  # the fix may be to something that is not watched
    if publication.live and publishing.may_mirror(history, found, publication.live):
        ledger.mirror(publication.live)
    elif publication.live is None and before in history.failed:
        ledger.retract_mirror()
    _report_live(context, ledger, publication)
    _report_solve(context, history, publication.live, has_changed=context.resource.status.revision != before)
    _prune(context, ledger)
    context.report(history=_past_revisions(ledger) or None)

    rollout, wanted = context.resource.status.rollout, history.wanted
    if rollout and rollout.state is RolloutState.FAILED and wanted and wanted.name not in history.failed:
        context.report(rollout=None)
    table = publication.live if publication.may_roll_out else None
    name = publication.live.name if publication.live else None
    return RolloutSnapshot(
        context.resource, found, context.now, name, table, is_latest=publication.live == ledger.latest
    )


def _without_table(context: Context, collectors: CollectorClient, errors: DeferredErrors) -> RolloutSnapshot:
    """While suspended, or while revisions or a workload kind cannot be read, a step is finished but none is begun."""
    step = context.resource.status.step
    is_cut_short = any(isinstance(error, ApiError) for error in errors)
    kinds = ADAPTERS.keys() & {step.kind} if step and is_cut_short else ADAPTERS.keys()
    found = _gather(context, collectors, is_new=False, kinds=kinds)
    return RolloutSnapshot(context.resource, found, context.now, context.resource.status.revision)


def _report_live(context: Context, ledger: Ledger, publication: Publication) -> None:
    placement, revision, before = context.resource, publication.live, context.resource.status.revision
    context.report(fit=publication.fit)
    if revision is None:
        if before in ledger.failed:  # the first table has failed, and there is none to go back to
            context.report(revision=None, config_map=None, mirror=None, summary=None)
        return
    name = placement.revision_name(revision.name)
    if revision.name != before:
        context.events.append(Event("Published", f"{revision.name} is live, as ConfigMap {name}."))
        context.report(previous_revision=None if before in ledger.failed else before)
    summary = ledger.revisions[revision.name].record.summary
    context.report(revision=revision.name, config_map=name, mirror=placement.output_name, summary=summary)


def _report_solve(context: Context, history: History, revision: Revision | None, *, has_changed: bool) -> None:
    """Report the latest solve. While there is none for the present inputs, drop what is no longer true of the last."""
    if solved := history.solved:
        proposed = publishing.proposal(history, revision)
        context.report(
            proposed_revision=proposed.name if proposed else None,
            imbalance=publishing.latest_imbalance(solved, revision, proposed),
            solve_seconds=solved.record.solve_seconds,
            warnings=_warnings(context.resource.spec, solved) or None,
        )
    elif has_changed:
        status = context.resource.status
        still_proposed = status.proposed_revision if status.proposed_revision != status.revision else None
        context.report(proposed_revision=still_proposed, imbalance=None)


def _prune(context: Context, ledger: Ledger) -> None:
    placement, status = context.resource, context.resource.status
    if status.step:
        return
    latest = ledger.latest.name if ledger.latest else None
    needed = (status.revision, status.previous_revision, status.proposed_revision, placement.spec.revision, latest)
    ledger.prune(needed={*map(placement.revision_name, filter(None, needed)), *placement.config_map_names()})


def _past_revisions(ledger: Ledger) -> list[PastRevision]:
    return [
        PastRevision(
            revision=each.name,
            created_at=each.record.created_at,
            imbalance=each.record.summary.imbalance.after,
            failed=ledger.failed.get(each.name),
        )
        for each in ledger.newest_first
    ]


def _verdict(placement: ExpertPlacement) -> Verdict:
    status = placement.status
    if placement.spec.suspend:
        if status.revision is None:
            raise Stalled(Reason.SUSPENDED, "There is no table yet; set spec.suspend to false.")
        return ready("Suspended: nothing is solved, repaired or rolled out.", Reason.SUSPENDED)
    approve = f"{status.proposed_revision} is proposed; set spec.revision to make it live."
    if not (status.revision and status.summary):
        if status.proposed_revision:
            raise Stalled(Reason.AWAITING_APPROVAL, approve)
        raise Stalled(
            Reason.ROLLOUT_FAILED, "The only table has failed; pin it and set trimtab.dev/requested-at to try again."
        )
    words, latest = [status.summary.headline()], status.imbalance
    if latest and latest.live and latest.live != status.summary.imbalance.after:
        words = [f"Imbalance {latest.live:.3f} on the latest traffic with {status.revision}."]
    if status.proposed_revision:
        words.append(f"{approve[:-1]}, for {latest.proposed:.3f}." if latest and latest.proposed else approve)
    if status.passed_over:
        count, first = len(status.passed_over), status.passed_over[0].workload
        words.append(f"{count} passed over, {first} first; see status.passedOver.")
    if status.fit and status.fit.unknown:
        words.append("Not all of its fit could be checked; see status.fit.")
    return ready(" ".join(words))


def _warnings(spec: PlacementSpec, solved: Revision) -> list[str]:
    """A change of strategy causes no solve, so what it ignores is told from the present spec."""
    of_solve = [warning for warning in solved.record.warnings if not warning.startswith(IGNORED_UNDER)]
    return of_solve + spec.strategy_warnings()
