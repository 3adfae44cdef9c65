"""One pass over a ProfileAnalysis."""

from collections.abc import Iterator

from trimtab.api.analysis.spec import AnalysisStatus, FindingKind, ProfileAnalysis
from trimtab.controllers.runtime import compute, results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller
from trimtab.controllers.runtime.metrics import Sample
from trimtab.kube.client import Object
from trimtab.kube.conditions import Verdict
from trimtab.kube.events import Event

_MAX_EVENTS = 5


class AnalysisController(Controller[ProfileAnalysis]):
    gauges = {
        "trimtab_analysis_findings": "Findings of one kind.",
        "trimtab_analysis_lost_seconds": "Time lost per step to the worst finding of one kind.",
    }

    def reconcile(self, context: ReconcileContext[ProfileAnalysis]) -> Verdict:
        before = context.resource.status.summary
        verdict = results.reconcile(context, compute.one_job)
        summary = context.resource.status.summary
        if summary and summary != before:
            context.events += [
                Event(finding.kind, finding.cause, warning=True) for finding in summary.findings[:_MAX_EVENTS]
            ]
        return verdict

    @staticmethod
    def samples(status: AnalysisStatus, spec: Object) -> Iterator[Sample]:
        if status.summary:
            for kind in FindingKind:
                lost = [finding.lost_seconds for finding in status.summary.findings if finding.kind == kind]
                yield "trimtab_analysis_findings", {"finding": kind}, len(lost)
                yield "trimtab_analysis_lost_seconds", {"finding": kind}, max(lost, default=0)


CONTROLLER = AnalysisController
