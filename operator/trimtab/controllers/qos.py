"""One pass over a QoSPolicy: it is rendered only if its table agrees with those that came first on its fabric."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from trimtab.api.qos.spec import Level, QoSPolicy, QoSStatus
from trimtab.common.errors import InputError
from trimtab.controllers.qos_fabrics import Fabrics
from trimtab.controllers.runtime import results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller
from trimtab.controllers.runtime.metrics import Sample
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client, Object
from trimtab.kube.conditions import Reason, Stalled, Verdict
from trimtab.kube.events import Event
from trimtab.kube.ownership import Key, api_kind, is_leaving
from trimtab.qos.neighbours import with_neighbours


class QoSController(Controller[QoSPolicy]):
    gauges = {
        "trimtab_qos_priority": "The level of one group or kind of serving traffic: 1 low, 2 middle, 3 high.",
        "trimtab_qos_iteration_seconds": "Simulated iteration time, with the policy and with no QoS.",
        "trimtab_qos_fabric_conflict": "1 while the policy's switch table contradicts an older policy's.",
    }

    def __init__(self, client: Client, settings: Settings, wake: Callable[[Key], None]) -> None:
        self._fabrics = Fabrics(settings, wake)

    def reconcile(self, context: ReconcileContext[QoSPolicy]) -> Verdict:
        policy, fabric = context.resource, context.resource.spec.fabric
        if fabric is None:
            return results.reconcile(context, start_job=None, quick=policy.spec.training is None)
        self._check_fabric(context, fabric)
        neighbours = [] if _keeps_a_plan_made_alone(context) else self._fabrics.neighbours(policy, fabric)
        context.resource, warnings = with_neighbours(policy, neighbours)
        try:
            verdict = results.reconcile(context, start_job=None, quick=policy.spec.training is None)
        finally:
            context.resource = context.resource.model_copy(update={"spec": policy.spec})
        if outdated := self._fabrics.outdated(policy, fabric):
            warning = (
                f"The ConfigMaps of {', '.join(outdated[:10])} still hold a switch table that contradicts this one; "
                "change or delete those policies before you apply switch-apply.txt."
            )
            warnings.insert(0, warning)
            if warning not in (policy.status.warnings or []):
                context.events.append(Event(Reason.FABRIC_CONFLICT, warning, warning=True))
        context.report(warnings=[*warnings, *(context.resource.status.warnings or [])] or None)
        return verdict

    def _check_fabric(self, context: ReconcileContext[QoSPolicy], fabric: str) -> None:
        """Raises Stalled unless the policy may publish."""
        policy = context.resource
        if not self._fabrics.may_name(policy, fabric):
            raise Stalled(
                Reason.NOT_ALLOWED,
                f"Namespace {policy.metadata.namespace} may not name fabric {fabric}; "
                "ask an admin to add it to the chart's `fabrics`.",
            )
        if refusal := self._fabrics.refusal(policy, fabric, partial(_policies, context, fabric)):
            raise Stalled(Reason.FABRIC_CONFLICT, f"Fabric {fabric}: {refusal}")

    @staticmethod
    def samples(status: QoSStatus, spec: Object) -> Iterator[Sample]:
        yield (
            "trimtab_qos_fabric_conflict",
            {},
            any(each.reason == Reason.FABRIC_CONFLICT for each in status.conditions),
        )
        if summary := status.summary:
            for traffic, level in summary.levels().items():
                yield "trimtab_qos_priority", {"traffic": traffic}, Level(level.title()).priority
            if prediction := summary.prediction:
                yield "trimtab_qos_iteration_seconds", {"lanes": "policy"}, prediction.iteration_seconds
                yield "trimtab_qos_iteration_seconds", {"lanes": "none"}, prediction.no_qos_seconds

    def saved(self, key: Key, resource: QoSPolicy | None, verdict: Verdict) -> None:
        stall = verdict.reason if verdict.state == "stalled" else None
        self._fabrics.note(key, resource, stall, at_work=verdict.state in ("working", "retrying"))

    def deleted(self, key: Key) -> None:
        self._fabrics.note(key, None)


CONTROLLER = QoSController


def _keeps_a_plan_made_alone(context: ReconcileContext[QoSPolicy]) -> bool:
    """A plan with no `jobs` is from a release that saw no neighbours. It stays until its own inputs change."""
    summary = context.resource.status.summary
    return bool(summary and summary.prediction and not summary.prediction.jobs) and results.is_current(context)


def _policies(context: ReconcileContext[QoSPolicy], fabric: str) -> Iterator[QoSPolicy]:
    """Those that name the fabric, or whose last result did."""
    for namespace in context.settings.namespaces or [None]:
        for found in context.client.list(api_kind(context.key.kind), namespace):
            named = found["spec"].get("fabric"), found.get("status", {}).get("summary", {}).get("fabric")
            if fabric in named and not is_leaving(found):
                with suppress(InputError):  # its own pass reports that
                    yield QoSPolicy.parse(found, "A policy")
