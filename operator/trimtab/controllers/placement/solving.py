"""Brings the latest revision up to date with a placement's inputs."""

from dataclasses import replace
from functools import partial
from statistics import fmean

from trimtab.api.config_map import content, fitted
from trimtab.api.placement.spec import TABLE_KEY, Collectors, ExpertPlacement
from trimtab.api.placement.status import Observation
from trimtab.api.placement.summary import PlacementSummary
from trimtab.api.resource import Summary
from trimtab.controllers.placement import collectors, decisions
from trimtab.controllers.placement.ledger import Ledger
from trimtab.controllers.runtime import compute
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.hotness.packed import pack
from trimtab.kube import config_maps
from trimtab.kube.conditions import Reason, Stalled, Working
from trimtab.kube.events import Event
from trimtab.kube.job_manifest import PreviousTable
from trimtab.kube.revisions import Revision, SolveRecord
from trimtab.tasks.dispatch import Task
from trimtab.tasks.task import Result, brief

_MAX_COLLECTED_BYTES = 32 << 20


def solved_revision(context: ReconcileContext[ExpertPlacement], ledger: Ledger, live: Revision | None) -> Revision:
    """The revision that answers the present inputs. Raises Working or Stalled while there is none."""
    placement = context.resource
    files = config_maps.read_inputs(context.client, placement)
    inputs = compute.digest_of_inputs(context, files, ignoring=decisions.NOT_SOLVER_INPUTS)
    solved = ledger.latest if ledger.latest and ledger.latest.record.inputs == inputs else None
    previous = Result(live.record.summary, {TABLE_KEY: live.table}) if live else None
    task = Task(placement, files, previous=previous)

    if source := placement.spec.hotness.collectors:
        return _follow_traffic(context, ledger, source, task, inputs, solved)
    context.report(observation=None)
    if solved is None:
        solved = _solve(context, ledger, task, inputs, attempt=inputs)
    compute.finish(context)
    return solved


def _follow_traffic(
    context: ReconcileContext[ExpertPlacement],
    ledger: Ledger,
    source: Collectors,
    task: Task,
    inputs: str,
    solved: Revision | None,
) -> Revision:
    seen = context.resource.status.observation
    asked = compute.digest(inputs, context.request_token)
    is_solving = seen and seen.solving and compute.is_under_way(context, _from_table(_attempt(seen), task))
    is_due = decisions.seconds_until_next_look(context.resource.spec, seen, asked, context.now) == 0
    if seen is None or (is_due and not (is_solving and seen.inputs == asked)):
        seen, collected = _look(context, source, asked, solved)
        task = replace(task, collected=collected)

    if seen.solving:
        try:
            solved = _solve(context, ledger, task, inputs, _attempt(seen))
        except Working:
            if solved is None:
                raise
            return solved  # a routine look at the traffic does not make the placement unready
        except Stalled as error:
            _conclude(context, seen, str(error))
        else:
            compute.finish(context)
            summary = solved.record.summary
            _conclude(context, seen, summary.kept_because or summary.headline())
        seen = seen.model_copy(update={"solving": False})

    context.come_back_in(decisions.seconds_until_next_look(context.resource.spec, seen, asked, context.now))
    if failure := context.resource.status.failure:
        raise Stalled(failure.reason, failure.message)
    if solved is None:
        raise Working(Reason.WAITING_FOR_TRAFFIC, seen.message)
    return solved


def _look(
    context: ReconcileContext[ExpertPlacement], source: Collectors, asked: str, solved: Revision | None
) -> tuple[Observation, bytes | None]:
    """Ask the collectors. Returns their traffic too, packed, if it is to be solved for."""
    compute.finish(context)
    fleet = collectors.fetch(context.client, context.resource, source)
    if fleet.hotness is None:
        objection: str | None = "No usable traffic yet."
    else:
        objection = decisions.reason_not_to_solve(context.resource, solved, context.now)
    before = context.resource.status.observation
    instances = list(fleet.instances.values()) if fleet.hotness else []
    seen = Observation(
        checked_at=context.now,
        inputs=asked,
        solving=objection is None,
        message=" ".join([objection or "Solving for fresh traffic.", *fleet.warnings[:3]]),
        imbalance=round(fmean(each.observed_imbalance for each in instances), 4) if instances else None,
        instances=len(instances),
        newest_window_at=fleet.newest or (before.newest_window_at if before else None),
    )
    if objection and not (before and before.message.startswith(objection)):
        context.events.append(Event("NotRebalanced", seen.message, warning=fleet.hotness is None))
    context.report(observation=seen)
    if fleet.hotness is None or objection:
        return seen, None
    return seen, pack(replace(fleet.hotness, warnings=fleet.warnings), _MAX_COLLECTED_BYTES)


def _conclude(context: ReconcileContext[ExpertPlacement], seen: Observation, message: str) -> None:
    context.report(observation=seen.model_copy(update={"solving": False, "message": message}))


def _attempt(seen: Observation) -> str:
    return compute.digest(seen.inputs, seen.checked_at.timestamp())


def _from_table(attempt: str, task: Task) -> str:
    """A result holds only against the table that it started from; if another goes live meanwhile, start again."""
    return compute.digest(attempt, compute.digest_of_files(task.previous.files) if task.previous else None)


def _solve(
    context: ReconcileContext[ExpertPlacement], ledger: Ledger, task: Task, inputs: str, attempt: str
) -> Revision:
    placement = context.resource
    live = task.previous.summary if task.previous else None
    assert live is None or isinstance(live, PlacementSummary)
    size = len(task.collected or b"") + sum(len(raw) for files in task.config_maps.values() for raw in files.values())
    previous = PreviousTable(live, placement.revision_name(live.revision)) if live else None
    start_job = partial(compute.one_job, previous=previous) if placement.spec.hotness.volume else None
    quick = decisions.is_small(placement.spec, size)
    result, seconds = compute.compute(context, task, _from_table(attempt, task), start_job, quick=quick)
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
        warnings=_store_report(context, result) + brief(result.warnings),
    )
    ledger.add(revision := Revision(result.files[TABLE_KEY], record))
    if kept:
        context.events.append(Event("NotRebalanced", summary.kept_because or "The solver found the live table again."))
    else:
        context.events.append(Event("Solved", summary.headline()))
    return revision


def _store_report(context: ReconcileContext[ExpertPlacement], result: Result[Summary]) -> list[str]:
    """Returns a warning if it cannot be stored, since a table is worth publishing without it.

    Like the tables it has no owner reference: a recreated placement does not solve again, and would be left without.
    """
    name = context.resource.report_name
    files, left_out = fitted({key: raw for key, raw in result.files.items() if key != TABLE_KEY})
    try:
        found = config_maps.read_own(context.client, context.key, name)
    except Stalled as error:
        return [f"The report was not stored. {error}"]
    config_maps.ensure(context.client, {"metadata": context.key.child_metadata(name)} | content(files), found)
    context.report(report=name, left_out=sorted([*left_out, *result.left_out]) or None)
    return []
