"""Solves, decides whether the new table is worth a change, and says what it is worth."""

from contextlib import suppress
from dataclasses import dataclass, replace

from trimtab.api.placement.spec import Algorithm, Split
from trimtab.api.placement.summary import Baseline, Imbalance, PlacementSummary, revision_of
from trimtab.common.errors import InputError, TrimtabError
from trimtab.common.progress import Progress, silent
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch
from trimtab.engines.checking import table_faults
from trimtab.engines.table import Slots, Table
from trimtab.placement.holdout import run_holdout
from trimtab.placement.problem import Problem, Solution
from trimtab.placement.scoring import Score
from trimtab.placement.search.nearest import spread_replicas
from trimtab.placement.solve import solve
from trimtab.reports.placement import Detail
from trimtab.tasks.placement.keeping import Candidate, moves_from, reason_to_keep, reason_to_replace
from trimtab.tasks.placement.previous import LiveTable, Previous, interpret
from trimtab.tasks.placement.setting import Setting

NOTABLE_GAP = 1.05
POOR_BOUND = 1.5


@dataclass(frozen=True)
class Plan:
    summary: PlacementSummary
    content: bytes
    """The table's file."""
    warnings: tuple[str, ...]
    detail: Detail


def plan(setting: Setting, previous: Previous | None = None, progress: Progress = silent) -> Plan:
    """The table to use from now on: a new one, or `previous` byte for byte."""
    request, layout, warnings = setting.request, setting.layout, setting.warnings()
    recorded = _recorded(setting)
    baseline, before = _baseline(setting, previous, recorded)
    problem = setting.problem(previous.seed(layout) if previous else None)
    problem, solution = solve_leniently(setting, problem, warnings, progress)
    progress("Forecasting", 0, 1)
    slots = _finish(setting, problem, solution.table, recorded)
    trial = run_holdout(problem, request.solver.algorithm, request.solver.seed, setting.group, request.dispatch)
    new = Candidate(slots, setting.score(slots), trial, solution.timed_out)

    misfit = reason_to_replace(setting, problem, previous) if previous else None
    kept_because = reason_to_keep(setting, problem, previous, before, new) if previous and not misfit else None
    if previous and kept_because:
        new = Candidate(previous.slots, before)
    table = _checked_table(setting, new.slots)
    content = previous.live.content if previous and kept_because else request.adapter.format.encode(table)

    summary = PlacementSummary(
        revision=revision_of(content),
        imbalance=_imbalance(setting, before, new),
        baseline=baseline,
        dispatch=request.dispatch.value,
        kept_because=kept_because,
        replaced_because=misfit,
        timed_out=new.timed_out or None,
        layout=layout,
        traffic=setting.traffic,
    )
    moves = None
    if previous:
        warnings += _unasked_change_of_slots(setting, previous)
        moves = moves_from(setting, previous, new.slots)
        total, crossing = moves.sum(axis=1).tolist()
        percent = round(100 * total / new.slots.size, 2)
        summary = summary.model_copy(update={"moves": total, "cross_node_moves": crossing, "moved_percent": percent})
    warnings += _cautions(setting, problem, table, summary)
    return Plan(summary, content, tuple(warnings), Detail(setting.counts, new.slots, before, new.score, moves))


def _recorded(setting: Setting) -> Previous | None:
    """The table that the dump was recorded under. It mainly informs the report, so an odd one is no reason to stop."""
    path = setting.hotness.recorded_under
    live = LiveTable.read(path) if path else None
    with suppress(InputError):
        if live and (recorded := interpret(live, setting.request, setting.layout)).serves(setting.layout):
            return recorded
    return None


def _baseline(setting: Setting, previous: Previous | None, recorded: Previous | None) -> tuple[Baseline, Score]:
    if previous and previous.serves(setting.layout):
        return "Previous", setting.score(previous.slots, previous.layout)
    if recorded:
        return "Recorded", setting.score(recorded.slots, recorded.layout)
    return "Default", setting.score_default()


def solve_leniently(
    setting: Setting, problem: Problem, warnings: list[str], progress: Progress
) -> tuple[Problem, Solution]:
    """The solution and the problem that it solves: routing groups are let go if the nodes cannot hold them."""
    solver = setting.request.solver
    try:
        return problem, solve(problem, solver.algorithm, solver.seed, progress)
    except InputError as error:
        if problem.groups is None:
            raise
        warnings.append(f"{setting.request.name('solver.routingGroups')} is ignored. {error}")
        return solve_leniently(setting, replace(problem, groups=None), warnings, progress)


def _finish(setting: Setting, problem: Problem, slots: Slots, recorded: Previous | None) -> Slots:
    """What the solver cannot know of. With a previous table, each of these would cost moves."""
    request, solver = setting.request, setting.request.solver
    if problem.previous is not None:
        return slots
    free_nodes = problem.groups is None and solver.algorithm in (Algorithm.LEVEL1, Algorithm.LEVEL2)
    if request.adapter.may_dispatch_nearest and solver.split is Split.ENGINE and free_nodes:
        slots = spread_replicas(problem, slots, solver.seed)
    if recorded and not recorded.misfit and not any(rules.duplicates(Table(recorded.slots))):
        slots[setting.idle] = recorded.slots[setting.idle]
    return slots


def _checked_table(setting: Setting, slots: Slots) -> Table:
    """The whole table, dense rows included, once it has passed the engine's rules."""
    adapter, layout = setting.request.adapter, setting.layout
    table = adapter.format.table(slots, layout)
    if faults := table_faults(adapter, table, adapter.format.expected_shape(layout)):
        raise TrimtabError(f"The solver made an invalid table, which is a bug in Trimtab: {faults[0]}")
    return table


def _imbalance(setting: Setting, before: Score, new: Candidate) -> Imbalance:
    by_nearest = setting.request.adapter.may_dispatch_nearest
    figures = {
        "before": before.imbalance,
        "after": new.score.imbalance,
        "held_out": new.trial.forecast(new.score) if new.trial else None,
        "lower_bound": setting.lower_bound(),
        "nearest_replica": setting.score(new.slots, dispatch=Dispatch.NEAREST).imbalance if by_nearest else None,
        "observed": setting.hotness.observed_imbalance,
    }
    return Imbalance.model_validate({name: round(value, 4) for name, value in figures.items() if value is not None})


def _unasked_change_of_slots(setting: Setting, previous: Previous) -> list[str]:
    request, layout = setting.request, setting.layout
    old, new = previous.layout.slots_per_device, layout.slots_per_device
    if request.redundant_experts is not None or new == old:
        return []
    if new < old:
        name, keeping = request.name("redundantExperts"), (old - layout.mixed) * request.routed_devices - layout.experts
        return [f"A device now has {new} slots instead of {old}, since {name} is not set; {keeping} would keep them."]
    return [f"A device now needs {new} slots instead of {old}; make sure that it has the memory."]


def _cautions(setting: Setting, problem: Problem, table: Table, summary: PlacementSummary) -> list[str]:
    adapter = setting.request.adapter
    notes = adapter.warnings(table, adapter.format.expected_shape(setting.layout))
    found = [f"In the table, {note}" if note[0].islower() else note for note in notes]
    imbalance = summary.imbalance
    if problem.max_moves is not None and (summary.moves or 0) > problem.max_moves:
        found.append(
            f"{summary.moved_percent:g}% of the slots move, which passes "
            f"{setting.request.name('rebalance.maxMovedPercent')}: the new layout cannot be reached with fewer."
        )
    if (imbalance.nearest_replica or 0) > imbalance.after * NOTABLE_GAP:
        found.append(
            f"Start SGLang with --ep-dispatch-algorithm dynamic. Its static dispatch prefers the nearest replica, "
            f"which would give an imbalance of {imbalance.nearest_replica:.3f} instead of {imbalance.after:.3f}."
        )
    if setting.request.redundant_experts is None and imbalance.lower_bound > POOR_BOUND:
        found.append(
            f"With the fewest slots, no table gets below {imbalance.lower_bound:.2f}: hot experts need replicas. "
            f"Set {setting.request.name('redundantExperts')}; `trimtab place --advise` shows what each step buys."
        )
    if summary.timed_out:
        found.append("The safety time limit cut the search short, so another run may give another table.")
    return found
