"""Turns a decision into a table's file, its summary and its warnings."""

from contextlib import suppress
from dataclasses import dataclass

from trimtab.api.placement.summary import Baseline, Imbalance, PlacementSummary, revision_of
from trimtab.common.errors import InputError, TrimtabError
from trimtab.common.progress import Progress, silent
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch
from trimtab.engines.checking import table_faults
from trimtab.engines.table import Slots, Table
from trimtab.placement.scoring import Score
from trimtab.reports.placement import Detail
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.decision import Decision, decide, moves_from, passed_limits
from trimtab.tasks.placement.previous import LiveTable, Previous, interpret
from trimtab.tasks.placement.step_time import simulated_gain, step_time_warnings

NOTABLE_GAP = 1.05
POOR_BOUND = 1.5


@dataclass(frozen=True)
class PlacementPlan:
    summary: PlacementSummary
    content: bytes
    """The table's file."""
    warnings: tuple[str, ...]
    detail: Detail


def plan(context: PlacementContext, previous: Previous | None = None, progress: Progress = silent) -> PlacementPlan:
    """The table to use from now on, as a file with its summary: a new one, or `previous` byte for byte."""
    request, layout = context.request, context.layout
    recorded = _recorded(context)
    baseline, before = _baseline(context, previous, recorded)
    new = decide(context, previous, progress)
    if previous is None and recorded and not recorded.misfit and not any(rules.duplicates(Table(recorded.slots))):
        new.slots[context.idle] = recorded.slots[context.idle]
    after, table = context.score(new.slots), _checked_table(context, new.slots)
    content = previous.live.content if previous and new.kept_because else request.adapter.format.encode(table)
    warnings = [*context.warnings(), *new.warnings]

    summary = PlacementSummary(
        revision=revision_of(content),
        imbalance=_imbalance(context, before, after, new),
        baseline=baseline,
        dispatch=request.dispatch.value,
        kept_because=new.kept_because,
        replaced_because=new.replaced_because,
        timed_out=new.timed_out or None,
        layout=layout,
        traffic=context.traffic,
        serving=simulated_gain(context, previous if baseline == "Previous" else recorded, new.slots),
    )
    moves = None
    if previous:
        warnings += _unasked_change_of_slots(context, previous)
        moves = moves_from(context, previous, new.slots)
        total, crossing = moves.sum(axis=1).tolist()
        percent = round(100 * total / new.slots.size, 2)
        summary = summary.model_copy(update={"moves": total, "cross_node_moves": crossing, "moved_percent": percent})
        warnings += [
            f"{percent:g}% of the slots move, which passes {limit}: the new layout cannot be reached with fewer."
            for limit in passed_limits(context, previous, new.slots)
        ]
    warnings += _table_warnings(context, table, summary) + step_time_warnings(context, summary.serving)
    detail = Detail(context.counts, new.slots, before, after, moves, context.hotness.timeline)
    return PlacementPlan(summary, content, tuple(warnings), detail)


def _recorded(context: PlacementContext) -> Previous | None:
    """The table that the dump was recorded under. It mainly informs the report, so an odd one is no reason to stop."""
    path = context.hotness.recorded_under
    live = LiveTable.read(path) if path else None
    with suppress(InputError):
        if live and (recorded := interpret(live, context.request, context.layout)).serves(context.layout):
            return recorded
    return None


def _baseline(
    context: PlacementContext, previous: Previous | None, recorded: Previous | None
) -> tuple[Baseline, Score]:
    if previous and previous.serves(context.layout):
        return "Previous", context.score(previous.slots, previous.layout)
    if recorded:
        return "Recorded", context.score(recorded.slots, recorded.layout)
    return "Default", context.score(context.default_slots())


def _checked_table(context: PlacementContext, slots: Slots) -> Table:
    """The whole table, dense rows included, once it has passed the engine's rules."""
    adapter, layout = context.request.adapter, context.layout
    table = adapter.format.table(slots, layout)
    if faults := table_faults(adapter, table, adapter.format.expected_shape(layout)):
        raise TrimtabError(f"The solver made an invalid table, which is a bug in Trimtab: {faults[0]}")
    return table


def _imbalance(context: PlacementContext, before: Score, after: Score, new: Decision) -> Imbalance:
    # The plugin spreads an expert's tokens over all its replicas, whatever the backend.
    by_nearest = context.request.adapter.may_dispatch_nearest and not context.request.is_live
    figures = {
        "before": before.imbalance,
        "after": after.imbalance,
        "held_out": new.holdout.forecast(after) if new.holdout else None,
        "eplb": context.score(context.eplb_slots()).imbalance,
        "lower_bound": context.lower_bound(),
        "nearest_replica": context.score(new.slots, dispatch=Dispatch.NEAREST).imbalance if by_nearest else None,
        "observed": context.hotness.observed_imbalance,
    }
    return Imbalance.model_validate({name: round(value, 4) for name, value in figures.items() if value is not None})


def _unasked_change_of_slots(context: PlacementContext, previous: Previous) -> list[str]:
    request, layout = context.request, context.layout
    old, new = previous.layout.slots_per_device, layout.slots_per_device
    if request.redundant_experts is not None or new == old:
        return []
    if new < old:
        name, keeping = request.name("redundantExperts"), (old - layout.mixed) * request.routed_devices - layout.experts
        return [f"A device now has {new} slots instead of {old}, since {name} is not set; {keeping} would keep them."]
    return [f"A device now needs {new} slots instead of {old}; make sure that it has the memory."]


def _table_warnings(context: PlacementContext, table: Table, summary: PlacementSummary) -> list[str]:
    adapter = context.request.adapter
    notes = adapter.warnings(table, adapter.format.expected_shape(context.layout))
    found = [f"In the table, {note}" if note[0].islower() else note for note in notes]
    imbalance = summary.imbalance
    if (imbalance.nearest_replica or 0) > imbalance.after * NOTABLE_GAP:
        found.append(
            "With an all-to-all backend such as DeepEP, SGLang sends tokens to the nearest replica, which gives an "
            f"imbalance of {imbalance.nearest_replica:.3f} instead of {imbalance.after:.3f}. There, set "
            f"{context.request.name('solver.split')} to Nearest, and start it with --ep-dispatch-algorithm dynamic."
        )
    limited = adapter.max_replicas(context.layout) is not None
    if limited and imbalance.lower_bound > (free := context.lower_bound(engine_limits=False)) * NOTABLE_GAP:
        found.append(
            f"{adapter.replica_limit}, which raises the lower bound from {free:.3f} to {imbalance.lower_bound:.3f}. "
            f"More slots a device would lift that; see {context.request.name('redundantExperts')}."
        )
    elif context.request.redundant_experts is None and imbalance.lower_bound > POOR_BOUND:
        found.append(
            f"With the fewest slots, no table gets below {imbalance.lower_bound:.2f}: hot experts need replicas. "
            f"Set {context.request.name('redundantExperts')}; `trimtab place --advise` shows what each step buys."
        )
    if summary.timed_out:
        found.append("The safety time limit cut the search short, so another run may give another table.")
    return found
