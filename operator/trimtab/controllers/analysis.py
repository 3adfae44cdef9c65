"""One pass over a ProfileAnalysis."""

from trimtab.api.analysis.spec import ProfileAnalysis
from trimtab.controllers.runtime import compute, results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube.conditions import Verdict
from trimtab.kube.events import Event

_MAX_EVENTS = 5


def reconcile(context: ReconcileContext[ProfileAnalysis]) -> Verdict:
    before = context.resource.status.summary
    verdict = results.reconcile(context, compute.one_job)
    summary = context.resource.status.summary
    if summary and summary != before:
        context.events += [
            Event(finding.kind, finding.cause, warning=True) for finding in summary.findings[:_MAX_EVENTS]
        ]
    return verdict
