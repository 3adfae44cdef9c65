"""The decision rule: from past windows and the table in force to the next table. It does no I/O."""

from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.placement.spec import Algorithm, Split
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.engines.table import Slots
from trimtab.placement.holdout import Holdout, run_holdout
from trimtab.placement.problem import Problem, Solution
from trimtab.placement.scoring import count_moves
from trimtab.placement.search.nearest import spread_replicas
from trimtab.placement.solve import solve
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.previous import Previous
from trimtab.tasks.placement.step_time import reason_not_to_restart

TRUSTED_HOLDOUT_WINDOWS = 8


@dataclass(frozen=True, eq=False)
class Decision:
    slots: Slots
    """The table to use from now on [MoE and draft layers, routed devices, slots]."""
    kept_because: str | None = None
    """Why that is the previous table, if it is."""
    replaced_because: str | None = None
    """Why the previous table could not stay, whatever the gain."""
    holdout: Holdout | None = None
    timed_out: bool = False
    warnings: tuple[str, ...] = ()


def decide(context: PlacementContext, previous: Previous | None = None, progress: Progress = silent) -> Decision:
    """Solve from `previous`, and keep it unless the new table passes the request's gates."""
    request, solver = context.request, context.request.solver
    warnings: list[str] = []
    problem = context.problem(previous.seed(context.layout) if previous else None)
    problem, solution = solve_leniently(context, problem, warnings, progress)
    progress("Forecasting", 0, 1)
    slots = solution.table
    free_nodes = not previous and problem.groups is None and solver.algorithm in (Algorithm.LEVEL1, Algorithm.LEVEL2)
    if request.adapter.may_dispatch_nearest and solver.split is Split.ENGINE and free_nodes:
        slots = spread_replicas(problem, slots, solver.seed)
    holdout = run_holdout(problem, solver.algorithm, solver.seed, context.group, request.dispatch)
    new = Decision(slots, holdout=holdout, timed_out=solution.timed_out, warnings=tuple(warnings))
    if previous is None:
        return new
    if reason := _reason_to_replace(context, problem, previous):
        return replace(new, replaced_because=reason)
    if reason := _reason_to_keep(context, problem, previous, new) or reason_not_to_restart(
        context, previous, new.slots
    ):
        return Decision(previous.slots, kept_because=reason, warnings=new.warnings)
    return new


def solve_leniently(
    context: PlacementContext, problem: Problem, warnings: list[str], progress: Progress
) -> tuple[Problem, Solution]:
    """The solution and the problem that it solves: routing groups are let go if the nodes cannot hold them."""
    solver = context.request.solver
    try:
        return problem, solve(problem, solver.algorithm, solver.seed, progress)
    except InputError as error:
        if problem.groups is None:
            raise
        warnings.append(f"{context.request.name('solver.routingGroups')} is ignored. {error}")
        return solve_leniently(context, replace(problem, groups=None), warnings, progress)


def _reason_to_replace(context: PlacementContext, problem: Problem, previous: Previous) -> str | None:
    if previous.misfit is None and _splits_a_group(context, problem, previous):
        return "It spreads experts over nodes that are now to stay on one."
    return previous.misfit


def _reason_to_keep(context: PlacementContext, problem: Problem, previous: Previous, new: Decision) -> str | None:
    request, before = context.request, context.score(previous.slots)
    least, name = request.rebalance.min_gain_percent, request.name("rebalance.minGainPercent")
    gain = 100 * (1 - context.score(new.slots).imbalance / before.imbalance)
    if problem.max_moves is not None and moves_from(context, previous, new.slots)[0].sum() > problem.max_moves:
        return f"No valid table is within {request.name('rebalance.maxMovedPercent')} of it."
    if gain < 1e-9:
        return "No table that was found balances this traffic better."
    if gain < least:
        return f"A new table would gain {_in_words(gain)}, and {name} is {least}."
    # Any table gains on the windows that it was fitted to, even if they differ by chance alone. The holdout tells,
    # unless the previous table was itself fitted to the windows that it held back.
    seen = previous.live.summary is not None and previous.live.summary.traffic == context.traffic
    if least and new.holdout and context.hotness.windows >= TRUSTED_HOLDOUT_WINDOWS and not seen:
        later = 100 * (1 - new.holdout.imbalance / new.holdout.held_back(before))
        if later < least / 2:
            return (
                f"A new table would gain {_in_words(gain)} on the windows that it was fitted to, "
                f"but {_in_words(later)} on windows held back, and {name} is {least}."
            )
    return None


def moves_from(context: PlacementContext, previous: Previous, slots: Slots) -> Slots:
    """[2, layers]: all moves, and those that cross nodes."""
    old, new = context.request.group(previous.layout), context.group
    return np.array(
        [
            count_moves(previous.slots, old.ranks[old.routed], slots, new.ranks[new.routed]),
            count_moves(previous.slots, old.nodes[old.routed], slots, new.nodes[new.routed]),
        ]
    )


def _splits_a_group(context: PlacementContext, problem: Problem, previous: Previous) -> bool:
    """Whether a node's block of experts, or a routing group, is not all on one node."""
    slots = np.delete(previous.slots, context.idle, axis=0)
    routed = slots < context.layout.experts
    layers, devices, _ = np.nonzero(routed)
    experts, nodes = slots[routed], context.group.nodes[context.group.routed][devices]
    if context.request.solver.algorithm is Algorithm.C2LB_DYNAMIC:
        order = np.lexsort((experts, nodes, layers))
        next_node = (np.diff(layers[order]) == 0) & (np.diff(nodes[order]) > 0)
        return bool((np.diff(experts[order])[next_node] <= 0).any())
    if problem.groups is None:
        return False
    owners = layers * context.layout.experts + problem.groups[experts]
    return len(np.unique(owners * (nodes.max() + 1) + nodes)) > len(np.unique(owners))


def _in_words(gain: float) -> str:
    """Rounded down, so that 1.97 does not read as 2.0."""
    return f"{int(gain * 10) / 10}%" if gain >= 0.1 else "next to nothing"
