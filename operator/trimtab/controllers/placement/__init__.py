"""ExpertPlacement: solve when the inputs change, publish revisions, and move serving pods to the live one."""

from collections.abc import Callable

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.controllers.placement import metrics
from trimtab.controllers.placement.orphans import Orphans
from trimtab.controllers.placement.reconcile import reconcile
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller, Watch
from trimtab.controllers.runtime.queue import Cause
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client, Object
from trimtab.kube.conditions import Verdict
from trimtab.kube.ownership import Key
from trimtab.kube.workloads import ADAPTERS
from trimtab.kube.workloads.pods import placements_of


def _placements_of(workload: Object) -> dict[Key, Cause]:
    namespace = workload["metadata"]["namespace"]
    return {Key(ExpertPlacement.__name__, namespace, name): Cause.PROGRESS for name in placements_of(workload)}


class PlacementController(Controller[ExpertPlacement]):
    gauges = metrics.GAUGES
    watches = tuple(Watch(adapter.kind, labels.PLACEMENT, _placements_of) for adapter in ADAPTERS.values())
    samples = staticmethod(metrics.samples)

    def __init__(self, client: Client, settings: Settings, wake: Callable[[Key], None]) -> None:
        self._orphans = Orphans(client, settings.orphan_grace_seconds)

    def reconcile(self, context: ReconcileContext[ExpertPlacement]) -> Verdict:
        return reconcile(context)

    def saved(self, key: Key, resource: ExpertPlacement | None, verdict: Verdict) -> None:
        self._orphans.adopt(key)

    def deleted(self, key: Key) -> float | None:
        return self._orphans.sweep(key)


CONTROLLER = PlacementController
