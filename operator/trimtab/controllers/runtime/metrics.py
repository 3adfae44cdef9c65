"""Prometheus metrics. Those of a resource are made from its status at each scrape, so they go when it goes."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trimtab.api.kinds import KINDS
from trimtab.api.resource import Status
from trimtab.kube.ownership import Key

LEADER = Gauge("trimtab_leader", "1 on the operator that does the work, 0 on a standby.")
_RECONCILES = Counter("trimtab_reconciles_total", "Passes over a resource, by how they ended.", ["kind", "result"])
_ERRORS = Counter("trimtab_reconcile_errors_total", "Passes that ended in an error and are retried.", ["kind"])
_RECONCILE_SECONDS = Histogram("trimtab_reconcile_duration_seconds", "Duration of a pass.", ["kind"])
_TASK_FAILURES = Counter("trimtab_task_failures_total", "Tasks that ended without a result.", ["kind", "reason"])
_TASK_SECONDS = Histogram(
    "trimtab_task_duration_seconds",
    "Duration of a solve, plan, simulation or analysis that gave a result.",
    ["kind"],
    buckets=(0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000),
)

RESOURCE_GAUGES = {"trimtab_resource_condition": "1 if the condition is true."}
"""With their help. Each controller adds its own."""

Sample = tuple[str, dict[str, str], float | None]
"""A gauge, its labels beyond the resource's, and its value if it has one."""

_resources: dict[Key, tuple[Status, Callable[[], Iterator[Sample]]]] = {}


def count_reconcile(kind: str, result: str, seconds: float) -> None:
    _RECONCILES.labels(kind, result).inc()
    _RECONCILE_SECONDS.labels(kind).observe(seconds)
    if result == "retrying":
        _ERRORS.labels(kind).inc()


def count_task(kind: str, seconds: float) -> None:
    _TASK_SECONDS.labels(kind).observe(seconds)


def count_failure(kind: str, reason: str) -> None:
    _TASK_FAILURES.labels(kind, reason).inc()


def remember(key: Key, status: Status, samples: Callable[[], Iterator[Sample]]) -> None:
    """Export this resource's conditions, and what `samples` gives at each scrape."""
    _resources[key] = status, samples


def forget(key: Key) -> None:
    _resources.pop(key, None)


def _conditions(key: Key, status: Status) -> Iterator[Sample]:
    true = {condition.type for condition in status.conditions if condition.status == "True"}
    for type_ in ("Ready", "Reconciling", "Stalled"):
        yield "trimtab_resource_condition", {"kind": key.kind, "type": type_}, type_ in true


class _Resources(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        samples = defaultdict(list)
        for key, (status, own) in _resources.copy().items():
            for name, extra, value in (*_conditions(key, status), *own()):
                if value is not None:
                    samples[name].append(({"namespace": key.namespace, "name": key.name} | extra, float(value)))
        for name, found in samples.items():
            family = GaugeMetricFamily(name, RESOURCE_GAUGES[name])
            for labels, value in found:
                family.add_sample(name, labels, value)
            yield family


REGISTRY.register(_Resources())
for _kind in KINDS:  # so that the first error shows as an increase
    _ERRORS.labels(_kind)
