"""One pass over an ExpertPlacement: solve, publish, roll out. Each stage gathers, decides with no I/O, and acts."""

from collections.abc import Iterator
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
from trimtab.kube.conditions import Reason, Stalled, Unfinished, Verdict, ready
from trimtab.kube.events import Event
from trimtab.kube.revisions import Revision

Context = ReconcileContext[ExpertPlacement]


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
            found = snapshot.serving if snapshot else _gather(context, collectors, is_new=False)
            roll_out(
                context,
                snapshot or RolloutSnapshot(context.resource, found, context.now, context.resource.status.revision),
            )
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


def _gather(context: Context, collectors: CollectorClient, *, is_new: bool) -> ServingSnapshot:
    """Read what serves the tables. `is_new` says that another table is about to become live."""
    placement, fit = context.resource, context.resource.status.fit
    found = serving.gather(context.client, placement, mirror_changes=is_new)
    step = placement.status.step
    is_live = placement.spec.rollout.strategy == "Live" or (step and step.kind == live.STEP_KIND)
    matters = placement.spec.hotness.collectors and (is_new or collectors.has_asked or (fit and fit.mismatches))
    if is_live or matters:
        return replace(found, pods=collectors.pods, reports=collectors.fleet.reports)
    return found


def _publish(
    context: Context, ledger: Ledger, history: History, collectors: CollectorClient, errors: DeferredErrors
) -> RolloutSnapshot:
    """Make the right revision live, and return what a rollout needs to know."""
    current, candidate = history.current, history.candidate
    found = ServingSnapshot()
    if history.revisions or context.resource.status.rollout:
        good = {name: each for name, each in history.revisions.items() if name not in history.failed}
        is_new = candidate not in (None, current)
        found = live.recovered(context.resource, _gather(context, collectors, is_new=is_new), good)
    publication = publishing.decide(history, found)
    errors += filter(None, [publication.stall])
    _make_live(context, ledger, publication)
    _report_revisions(context, ledger, history, publication.live)

    rollout, wanted = context.resource.status.rollout, history.wanted
    if rollout and rollout.state is RolloutState.FAILED and wanted and wanted.name not in history.failed:
        context.report(rollout=None)
    table = publication.live if publication.may_roll_out else None
    name = publication.live.name if publication.live else None
    return RolloutSnapshot(
        context.resource, found, context.now, name, table, is_latest=publication.live == ledger.latest
    )


def _make_live(context: Context, ledger: Ledger, publication: Publication) -> None:
    placement, revision, before = context.resource, publication.live, context.resource.status.revision
    context.report(fit=publication.fit)
    if revision is None:
        if before in ledger.failed:  # the first table has failed, and there is none to go back to
            ledger.retract_mirror()
            context.report(revision=None, config_map=None, mirror=None, summary=None)
        return
    ledger.mirror(revision)
    name = placement.revision_name(revision.name)
    if revision.name != before:
        context.events.append(Event("Published", f"{revision.name} is live, as ConfigMap {name}."))
        context.report(previous_revision=None if before in ledger.failed else before)
    summary = ledger.revisions[revision.name].record.summary
    context.report(revision=revision.name, config_map=name, mirror=placement.output_name, summary=summary)


def _report_revisions(context: Context, ledger: Ledger, history: History, revision: Revision | None) -> None:
    if solved := history.solved:
        proposed = publishing.proposal(history, revision)
        context.report(
            proposed_revision=proposed.name if proposed else None,
            imbalance=publishing.latest_imbalance(solved, revision, proposed),
            solve_seconds=solved.record.solve_seconds,
            warnings=_warnings(context.resource.spec, solved) or None,
        )
    placement, status = context.resource, context.resource.status
    if not status.step:
        latest = ledger.latest.name if ledger.latest else None
        needed = filter(
            None, (status.revision, status.previous_revision, status.proposed_revision, placement.spec.revision, latest)
        )
        ledger.prune(needed={*map(placement.revision_name, needed), *placement.config_map_names()})
    past = [
        PastRevision(
            revision=each.name,
            created_at=each.record.created_at,
            imbalance=each.record.summary.imbalance.after,
            failed=ledger.failed.get(each.name),
        )
        for each in ledger.newest_first
    ]
    context.report(history=past or None)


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
        words.append(
            f"{len(status.passed_over)} passed over, {status.passed_over[0].workload} first; see status.passedOver."
        )
    if status.fit and status.fit.unknown:
        words.append("Not all of its fit could be checked; see status.fit.")
    return ready(" ".join(words))


def _warnings(spec: PlacementSpec, solved: Revision) -> list[str]:
    """A change of strategy causes no solve, so what it ignores is told from the present spec."""
    of_solve = [warning for warning in solved.record.warnings if not warning.startswith(IGNORED_UNDER)]
    return of_solve + spec.strategy_warnings()
