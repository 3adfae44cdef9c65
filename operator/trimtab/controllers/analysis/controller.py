"""One pass over a ProfileAnalysis."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from trimtab.api.analysis.spec import AnalysisStatus, FindingKind, ProfileAnalysis, Suspect
from trimtab.api.base import seconds
from trimtab.controllers.analysis.suspects import REPEATS, extended, suspects_of
from trimtab.controllers.runtime import compute, results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller
from trimtab.controllers.runtime.metrics import Sample
from trimtab.kube.client import POD, Object
from trimtab.kube.conditions import Verdict, Working, ready
from trimtab.kube.events import Event

_MAX_EVENTS = 5


class AnalysisController(Controller[ProfileAnalysis]):
    gauges = {
        "trimtab_analysis_findings": "Findings of one kind.",
        "trimtab_analysis_lost_seconds": "Time lost per step to the worst finding of one kind.",
        "trimtab_analysis_slow_rank": "Captures in a row, from two on, in which a finding has named this rank.",
    }

    def reconcile(self, context: ReconcileContext[ProfileAnalysis]) -> Verdict:
        before = context.resource.status
        checked_at = _time_of_check(context)
        try:
            verdict = results.reconcile(context, compute.one_job, as_of=checked_at)
        except Working:
            if checked_at and before.summary and _is_only_checking_again(context):
                return ready(before.summary.headline())
            raise
        _note_result(context, before)
        return verdict

    @staticmethod
    def samples(status: AnalysisStatus, spec: Object) -> Iterator[Sample]:
        if status.summary:
            for kind in FindingKind:
                lost = [finding.lost_seconds for finding in status.summary.findings if finding.kind == kind]
                yield "trimtab_analysis_findings", {"finding": kind}, len(lost)
                yield "trimtab_analysis_lost_seconds", {"finding": kind}, max(lost, default=0)
        for one in status.suspects or ():
            if one.captures >= REPEATS:  # Prometheus puts its own `pod` and `node` on what it scrapes
                where = {"rank": str(one.rank), "slow_node": one.node or one.host or "", "slow_pod": one.pod or ""}
                yield "trimtab_analysis_slow_rank", {"finding": one.kind} | where, one.captures


def _time_of_check(context: ReconcileContext[ProfileAnalysis]) -> datetime | None:
    """When the volume was last due to be read. The operator cannot see into it; a ConfigMap it watches."""
    spec, status = context.resource.spec, context.resource.status
    checked_at = None
    if spec.interval and spec.profiles.volume:
        interval = timedelta(seconds=seconds(spec.interval))
        checked_at = status.checked_at or context.now
        if context.now >= checked_at + interval and not status.job:
            checked_at = context.now
        context.come_back_in(max((checked_at + interval - context.now).total_seconds(), compute.JOB_POLL_SECONDS))
    context.report(checked_at=checked_at)
    return checked_at


def _is_only_checking_again(context: ReconcileContext[ProfileAnalysis]) -> bool:
    """Whether the result is still that of the present spec, so that the resource stays Ready meanwhile."""
    resource = context.resource
    was_ready = any(one.type == "Ready" and one.status == "True" for one in resource.status.conditions)
    return (
        was_ready and resource.status.observed_generation == resource.metadata.generation and not context.is_requested
    )


def _note_result(context: ReconcileContext[ProfileAnalysis], before: AnalysisStatus) -> None:
    summary = context.resource.status.summary
    noted = before.history[-1].capture_id if before.history else None
    if not summary or (summary == before.summary and summary.capture_id == noted):
        return
    suspects = suspects_of(summary, lambda: context.client.list(POD, context.key.namespace), before.history or [])
    history = extended(before.history or [], summary, suspects, context.now) if summary.capture_id else None
    context.report(suspects=suspects or None, history=history)
    context.events += [Event(finding.kind, finding.cause, warning=True) for finding in summary.findings[:_MAX_EVENTS]]
    context.events += [_repeated(one) for one in suspects[:_MAX_EVENTS] if one.captures == REPEATS]


def _repeated(suspect: Suspect) -> Event:
    where = "".join(f", {word} {name}" for word, name in (("pod", suspect.pod), ("node", suspect.node)) if name)
    command = f" To take the node out of service: {suspect.command}" if suspect.command else ""
    return Event("FindingRepeated", f"{suspect.kind} again on rank {suspect.rank}{where}.{command}", warning=True)
