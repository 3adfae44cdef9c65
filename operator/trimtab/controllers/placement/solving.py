"""Gathers a placement's inputs, and carries out the solve that `decisions` asks for."""

from dataclasses import replace
from functools import partial

from trimtab.api.config_map import content, fitted
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import PlacementSummary
from trimtab.api.resource import Summary
from trimtab.controllers.placement import decisions
from trimtab.controllers.placement.collectors import CollectorClient
from trimtab.controllers.placement.decisions import SolveDecision, SolveSnapshot
from trimtab.controllers.placement.ledger import Ledger
from trimtab.controllers.runtime import compute
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.engines import TABLE_KEYS, table_in
from trimtab.hotness.packed import pack
from trimtab.kube import config_maps
from trimtab.kube.client import Client
from trimtab.kube.conditions import Reason, Stalled, Working
from trimtab.kube.events import Event
from trimtab.kube.job_manifest import PreviousTable
from trimtab.kube.ownership import api_kind
from trimtab.kube.revisions import Revision, SolveRecord
from trimtab.tasks.dispatch import Task
from trimtab.tasks.task import Result, brief

_MAX_COLLECTED_BYTES = 32 << 20
_SMALL_BYTES = 64 << 10


def gather(
    context: ReconcileContext[ExpertPlacement], ledger: Ledger, live: Revision | None, collectors: CollectorClient
) -> SolveSnapshot:
    """Read the inputs, and the collectors if it is time to."""
    placement = context.resource
    _refuse_feedback(context.client, placement, placement)
    files = config_maps.read_inputs(context.client, placement)
    inputs = compute.digest_of_inputs(context, files, ignoring=decisions.NOT_SOLVER_INPUTS)
    solved = ledger.latest if ledger.latest and ledger.latest.record.inputs == inputs else None
    request = compute.digest(inputs, context.request_token)
    snapshot = SolveSnapshot(placement, context.now, files, inputs, request, live, solved)
    seen, source = placement.status.observation, placement.spec.hotness.collectors
    is_solving = bool(seen and seen.solving and compute.is_under_way(context, snapshot.attempt(seen)))
    if source and decisions.is_time_to_look(snapshot, is_solving):
        return replace(snapshot, fleet=collectors.fleet)
    return snapshot


def _refuse_feedback(client: Client, placement: ExpertPlacement, reader: ExpertPlacement, depth: int = 8) -> None:
    """Refuse inputs that the placement's own solves change, directly or through other placements."""
    for name in reader.config_map_names():
        placement.refuse_as_input(name, through=None if reader is placement else reader.name)
        owner = name.rpartition("-")[0]
        if depth and name in ExpertPlacement.outputs_of(owner):
            found = client.get(api_kind(placement.kind), placement.metadata.namespace, owner)
            if found:
                _refuse_feedback(client, placement, ExpertPlacement.parse(found, f"Placement {owner}"), depth - 1)


def act(
    context: ReconcileContext[ExpertPlacement], ledger: Ledger, snapshot: SolveSnapshot, decision: SolveDecision
) -> Revision:
    """Return the revision that answers the present inputs. Raise Working or Stalled while there is none."""
    solved, seen = snapshot.solved, decision.observation
    context.report(observation=seen)
    context.events += filter(None, [decision.event])
    if seen is None:
        solved = _solve(context, ledger, snapshot, decision) if decision.solve else solved
        compute.finish(context)
        assert solved
        return solved

    if snapshot.fleet:
        compute.finish(context)
    if decision.solve:
        try:
            solved = _solve(context, ledger, snapshot, decision)
        except Working:
            if solved is None:
                raise
            return solved  # a routine look at the traffic does not make the placement unready
        except Stalled as error:
            message = str(error)
        else:
            compute.finish(context)
            message = solved.record.summary.kept_because or solved.record.summary.headline()
        context.report(observation=(seen := seen.model_copy(update={"solving": False, "message": message})))

    context.come_back_in(decisions.seconds_until_next_look(context.resource.spec, seen, snapshot.request, context.now))
    if failure := context.resource.status.failure:
        raise Stalled(failure.reason, failure.message)
    if solved is None:
        raise Working(Reason.WAITING_FOR_TRAFFIC, seen.message)
    return solved


def _solve(
    context: ReconcileContext[ExpertPlacement], ledger: Ledger, snapshot: SolveSnapshot, decision: SolveDecision
) -> Revision:
    """Start the solve or fetch its result, and store that as a revision."""
    placement, inputs = context.resource, snapshot.inputs
    live = snapshot.live.record.summary if snapshot.live else None
    task = Task(
        placement,
        snapshot.files,
        collected=pack(decision.traffic, _MAX_COLLECTED_BYTES) if decision.traffic else None,
        previous=Result(snapshot.live.record.summary, snapshot.live.files) if snapshot.live else None,
    )
    size = len(task.collected or b"") + sum(len(raw) for files in task.config_maps.values() for raw in files.values())
    previous = PreviousTable(live, placement.revision_name(live.revision)) if live else None
    start_job = partial(compute.one_job, previous=previous) if placement.spec.hotness.volume else None
    task = replace(task, quick=size <= _SMALL_BYTES)
    result, seconds = compute.compute(context, task, snapshot.attempt(decision.observation), start_job)
    summary = result.summary
    assert isinstance(summary, PlacementSummary)
    kept = ledger.revisions.get(summary.revision) if live and live.revision == summary.revision else None
    record = SolveRecord(
        sequence=ledger.next_sequence,
        inputs=inputs,
        request=context.request_token,
        created_at=kept.record.created_at if kept else context.now,
        solve_seconds=round(seconds, 3),
        summary=summary,
        previous=live.revision if live else None,
        warnings=_store_report(context, result) + brief(result.warnings),
    )
    if snapshot.solved and snapshot.solved.record.repeats(record):  # it was stored, and the answer lost
        return snapshot.solved
    ledger.add(revision := Revision(table_in(result.files) or b"", record))
    if kept:
        context.events.append(Event("NotRebalanced", summary.kept_because or "The solver found the live table again."))
    else:
        context.events.append(Event("Solved", summary.headline()))
    return revision


def _store_report(context: ReconcileContext[ExpertPlacement], result: Result[Summary]) -> list[str]:
    """Store the report. Return a warning if that cannot be done, since a table is worth publishing without it.

    Like the tables it has no owner reference: a recreated placement does not solve again, and would be left without.
    """
    name = context.resource.report_name
    files, left_out = fitted({key: raw for key, raw in result.files.items() if key not in TABLE_KEYS})
    try:
        found = config_maps.read_own(context.client, context.key, name)
    except Stalled as error:
        return [f"The report was not stored. {error}"]
    config_maps.ensure(context.client, {"metadata": context.key.child_metadata(name)} | content(files), found)
    context.report(report=name, left_out=sorted([*left_out, *result.left_out]) or None)
    return []
