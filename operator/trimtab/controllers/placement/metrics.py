"""A placement's gauges."""

import time
from collections.abc import Iterator

from trimtab.api.placement.status import PlacementStatus, RolloutState
from trimtab.controllers.runtime.metrics import Sample
from trimtab.kube.client import Object

GAUGES = {
    "trimtab_placement_imbalance_ratio": "Busiest device's load over the mean. Only `observed` is measured.",
    "trimtab_placement_moved_ratio": "Share of slots that the last solve of the live table moved.",
    "trimtab_placement_hotness_age_seconds": "Age of the newest traffic from collectors.",
    "trimtab_placement_solve_seconds": "Duration of the last solve.",
    "trimtab_placement_suspended": "1 while suspended.",
    "trimtab_placement_moved_slots": "Slots that the last solve of the live table moved.",
    "trimtab_placement_proposal_waiting": "1 while a newer table waits to become live.",
    "trimtab_placement_mismatches": "Ways in which a table does not fit the workloads that would load it.",
    "trimtab_placement_instances": "Serving instances, by the table that they run: `live`, `other` or `unknown`.",
    "trimtab_placement_passed_over": "Workloads and instances that a rollout leaves alone.",
    "trimtab_placement_rollout_seconds": "Time that all instances took to reach the live table, once they have.",
    "trimtab_placement_rollout_state": "1 for the rollout's present state.",
}


def samples(status: PlacementStatus, spec: Object) -> Iterator[Sample]:
    yield "trimtab_placement_suspended", {}, spec.get("suspend", False)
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
        yield "trimtab_placement_moved_slots", {}, summary.moves
    if status.imbalance:
        measures |= {"latest": status.imbalance.live, "proposed": status.imbalance.proposed}
    for measure, value in measures.items():
        yield "trimtab_placement_imbalance_ratio", {"measure": measure}, value
    newest = seen.newest_window_at if seen else None
    yield "trimtab_placement_hotness_age_seconds", {}, time.time() - newest.timestamp() if newest else None
    yield "trimtab_placement_solve_seconds", {}, status.solve_seconds
    yield "trimtab_placement_proposal_waiting", {}, status.proposed_revision is not None
    yield "trimtab_placement_mismatches", {}, len(status.fit.mismatches) if status.fit else 0
    yield "trimtab_placement_passed_over", {}, len(status.passed_over or [])
    tables = [
        "unknown" if each.revision is None else "live" if each.revision == status.revision else "other"
        for each in status.instances or []
    ]
    for table in ("live", "other", "unknown") if tables else ():
        yield "trimtab_placement_instances", {"table": table}, tables.count(table)
    if status.rollout:
        yield "trimtab_placement_rollout_seconds", {}, status.rollout.seconds
        for state in RolloutState:
            yield "trimtab_placement_rollout_state", {"state": state}, status.rollout.state is state
