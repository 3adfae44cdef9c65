"""One pass over a QoSPolicy: it is rendered only if its table agrees with those that came first on its fabric."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from trimtab.api.qos.spec import Level, QoSPolicy, QoSStatus
from trimtab.common.errors import InputError
from trimtab.controllers.runtime import results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller
from trimtab.controllers.runtime.metrics import Sample
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client, Object
from trimtab.kube.conditions import Reason, Stalled, Verdict
from trimtab.kube.events import Event
from trimtab.kube.ownership import Key, api_kind
from trimtab.qos.fabric import Claim, name_of, refusals
from trimtab.qos.table import Table, clashes, table_of


class _Stake(NamedTuple):
    """All of a policy that the others on its fabrics depend on."""

    fabrics: frozenset[str] = frozenset()
    state: object = None


class QoSController(Controller[QoSPolicy]):
    gauges = {
        "trimtab_qos_priority": "The level of one group or kind of serving traffic: 1 low, 2 middle, 3 high.",
        "trimtab_qos_iteration_seconds": "Simulated iteration time, with the policy and with no QoS.",
        "trimtab_qos_fabric_conflict": "1 while the policy's switch table contradicts an older policy's.",
    }

    def __init__(self, client: Client, settings: Settings, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._stakes: dict[Key, _Stake] = {}

    def reconcile(self, context: ReconcileContext[QoSPolicy]) -> Verdict:
        policy = context.resource
        outdated = _check_fabric(context, policy.spec.fabric) if policy.spec.fabric else []
        verdict = results.reconcile(context, start_job=None, quick=policy.spec.training is None)
        if outdated:
            warning = (
                f"The ConfigMaps of {', '.join(outdated[:10])} still hold a switch table that contradicts this one; "
                "change or delete those policies before you apply switch-apply.txt."
            )
            context.report(warnings=[warning, *(context.resource.status.warnings or [])])
            if warning not in (policy.status.warnings or []):
                context.events.append(Event(Reason.FABRIC_CONFLICT, warning, warning=True))
        return verdict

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
        if resource:
            metadata, summary = resource.metadata, resource.status.summary
            fabrics = frozenset(filter(None, (resource.spec.fabric, summary.fabric if summary else None)))
            self._replace(key, _Stake(fabrics, (metadata.uid, metadata.generation, verdict.reason)))

    def deleted(self, key: Key) -> None:
        self._replace(key, _Stake())

    def _replace(self, key: Key, stake: _Stake) -> None:
        """Wake the other policies of its fabrics if it has changed, so that a clash shows, and clears, at once."""
        with self._lock:
            before = self._stakes.pop(key, _Stake())
            touched = before.fabrics | stake.fabrics if stake != before else frozenset()
            woken = [other for other, theirs in self._stakes.items() if theirs.fabrics & touched]
            if stake.fabrics:
                self._stakes[key] = stake
        for other in woken:
            self._wake(other)


CONTROLLER = QoSController


def _check_fabric(context: ReconcileContext[QoSPolicy], fabric: str) -> list[str]:
    """Raises Stalled unless the policy may publish. Returns the policies whose last result it contradicts."""
    policy = context.resource
    if not _may_name(context.settings, policy, fabric):
        raise Stalled(
            Reason.NOT_ALLOWED,
            f"Namespace {policy.metadata.namespace} may not name fabric {fabric}; "
            "ask an admin to add it to the chart's `fabrics`.",
        )
    own = Claim(name_of(policy), table_of(policy.spec), _published(policy, fabric))
    others = [other for other in _policies(context, fabric) if name_of(other) != own.policy]
    # Times are in whole seconds; within one, whoever has published came first.
    in_order = sorted(
        [policy, *(other for other in others if _may_name(context.settings, other, fabric))],
        key=lambda each: (each.metadata.creation_timestamp, not _published(each, fabric), name_of(each)),
    )
    claims = [
        own if each is policy else Claim(name_of(each), _wanted(each, fabric), _published(each, fabric))
        for each in in_order
    ]
    if refusal := refusals(claims).get(own.policy):
        raise Stalled(Reason.FABRIC_CONFLICT, f"Fabric {fabric}: {refusal}")
    outdated = (other for other in others if clashes(own.wanted, _published(other, fabric)))
    return sorted(map(name_of, outdated))


def _policies(context: ReconcileContext[QoSPolicy], fabric: str) -> Iterator[QoSPolicy]:
    """Those that name the fabric, or whose last result did."""
    for namespace in context.settings.namespaces or [None]:
        for found in context.client.list(api_kind(context.key.kind), namespace):
            named = found["spec"].get("fabric"), found.get("status", {}).get("summary", {}).get("fabric")
            if fabric in named and "deletionTimestamp" not in found["metadata"]:
                with suppress(InputError):  # its own pass reports that
                    yield QoSPolicy.parse(found, "A policy")


def _may_name(settings: Settings, policy: QoSPolicy, fabric: str) -> bool:
    return fabric not in settings.fabrics or policy.metadata.namespace in settings.fabrics[fabric]


def _wanted(policy: QoSPolicy, fabric: str) -> Table:
    """Nothing for a spec that cannot be published anyway, so that a broken policy keeps nobody out."""
    is_broken = any(
        each.type == "Stalled"
        and each.reason not in (Reason.FABRIC_CONFLICT, Reason.NOT_ALLOWED)
        and each.observed_generation == policy.metadata.generation
        for each in policy.status.conditions
    )
    with suppress(InputError):
        return table_of(policy.spec) if policy.spec.fabric == fabric and not is_broken else ()
    return ()


def _published(policy: QoSPolicy, fabric: str) -> Table:
    summary = policy.status.summary
    return summary.table if summary and summary.fabric == fabric else ()
