"""Prometheus metrics. Those of a resource are made from its status at each scrape, so they go when it goes."""

import time
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trimtab.api.analysis.spec import AnalysisStatus, FindingKind
from trimtab.api.kinds import KINDS
from trimtab.api.placement.status import PlacementStatus, RolloutState
from trimtab.api.qos.spec import Level, QoSStatus
from trimtab.api.resource import Status
from trimtab.api.simulation.spec import SimulationStatus
from trimtab.kube.conditions import Reason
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

RESOURCE_GAUGES = {
    "trimtab_resource_condition": "1 if the condition is true.",
    "trimtab_placement_imbalance_ratio": "Busiest device's load over the mean. Only `observed` is measured.",
    "trimtab_placement_moved_ratio": "Share of slots that the last solve of the live table moved.",
    "trimtab_placement_hotness_age_seconds": "Age of the newest traffic from collectors.",
    "trimtab_placement_solve_seconds": "Duration of the last solve.",
    "trimtab_placement_suspended": "1 while suspended.",
    "trimtab_placement_rollout_state": "1 for the rollout's present state.",
    "trimtab_qos_priority": "The level of one group or kind of serving traffic: 1 low, 2 middle, 3 high.",
    "trimtab_qos_iteration_seconds": "Simulated iteration time, with the policy and with no QoS.",
    "trimtab_qos_fabric_conflict": "1 while the policy's switch table contradicts an older policy's.",
    "trimtab_simulation_iteration_seconds": "Simulated time of one training iteration.",
    "trimtab_simulation_fits": "1 if the simulated layout fits in device memory.",
    "trimtab_analysis_findings": "Findings of one kind.",
    "trimtab_analysis_lost_seconds": "Time lost per step to the worst finding of one kind.",
}

Sample = tuple[str, dict[str, str], float | None]
"""A gauge, its labels beyond the resource's, and its value if it has one."""

_statuses: dict[Key, tuple[Status, bool]] = {}
"""Each with whether its resource is suspended."""


def count_reconcile(kind: str, result: str, seconds: float) -> None:
    _RECONCILES.labels(kind, result).inc()
    _RECONCILE_SECONDS.labels(kind).observe(seconds)
    if result == "retrying":
        _ERRORS.labels(kind).inc()


def count_task(kind: str, seconds: float) -> None:
    _TASK_SECONDS.labels(kind).observe(seconds)


def count_failure(kind: str, reason: str) -> None:
    _TASK_FAILURES.labels(kind, reason).inc()


def remember(key: Key, status: Status, suspended: bool = False) -> None:
    _statuses[key] = status, suspended


def forget(key: Key) -> None:
    _statuses.pop(key, None)


def _samples(key: Key, status: Status, suspended: bool) -> Iterator[Sample]:
    true = {condition.type for condition in status.conditions if condition.status == "True"}
    for type_ in ("Ready", "Reconciling", "Stalled"):
        yield "trimtab_resource_condition", {"kind": key.kind, "type": type_}, type_ in true
    if isinstance(status, PlacementStatus):
        yield "trimtab_placement_suspended", {}, suspended
        yield from _placement_samples(status)
    elif isinstance(status, QoSStatus):
        yield from _qos_samples(status)
    elif isinstance(status, SimulationStatus) and status.summary:
        yield "trimtab_simulation_iteration_seconds", {}, status.summary.iteration_seconds
        yield "trimtab_simulation_fits", {}, status.summary.fits
    elif isinstance(status, AnalysisStatus) and status.summary:
        for kind in FindingKind:
            lost = [finding.lost_seconds for finding in status.summary.findings if finding.kind == kind]
            yield "trimtab_analysis_findings", {"finding": kind}, len(lost)
            yield "trimtab_analysis_lost_seconds", {"finding": kind}, max(lost, default=0)


def _placement_samples(status: PlacementStatus) -> Iterator[Sample]:
    seen = status.observation
    measures = {"observed": seen.imbalance if seen else None}
    if summary := status.summary:
        figures = summary.imbalance
        measures |= {
            "before": figures.before,
            "predicted": figures.after,
            "held_out": figures.held_out,
            "lower_bound": figures.lower_bound,
        }
        yield "trimtab_placement_moved_ratio", {}, summary.moved_percent and summary.moved_percent / 100
    for measure, value in measures.items():
        yield "trimtab_placement_imbalance_ratio", {"measure": measure}, value
    newest = seen.newest_window_at if seen else None
    yield "trimtab_placement_hotness_age_seconds", {}, time.time() - newest.timestamp() if newest else None
    yield "trimtab_placement_solve_seconds", {}, status.solve_seconds
    if status.rollout:
        for state in RolloutState:
            yield "trimtab_placement_rollout_state", {"state": state}, status.rollout.state is state


def _qos_samples(status: QoSStatus) -> Iterator[Sample]:
    yield "trimtab_qos_fabric_conflict", {}, any(each.reason == Reason.FABRIC_CONFLICT for each in status.conditions)
    if summary := status.summary:
        for traffic, level in summary.levels().items():
            yield "trimtab_qos_priority", {"traffic": traffic}, Level(level.title()).priority
        if prediction := summary.prediction:
            yield "trimtab_qos_iteration_seconds", {"lanes": "policy"}, prediction.iteration_seconds
            yield "trimtab_qos_iteration_seconds", {"lanes": "none"}, prediction.no_qos_seconds


class _Resources(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        samples = defaultdict(list)
        for key, (status, suspended) in _statuses.copy().items():
            for name, extra, value in _samples(key, status, suspended):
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
