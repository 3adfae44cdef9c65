"""The decision rule: from past windows and the table in force to the next table. It does no I/O."""

from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.engines.table import Slots
from trimtab.placement.holdout import Holdout, run_holdout
from trimtab.placement.problem import Problem, Solution
from trimtab.placement.scoring import count_moves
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
    """Solve from `previous`, and keep it unless the new table passes the request's gates.

    The operator's task, `place`, `backtest` and `follow` all decide here.
    """
    request, solver = context.request, context.request.solver
    warnings: list[str] = []
    problem = context.problem(previous.seed(context.layout) if previous else None)
    problem, solution = solve_leniently(context, problem, warnings, progress)
    holdout = None
    if not (context.horizon or request.move_cost):
        progress("Trying on windows held back", 0, 1)
        holdout = run_holdout(problem, solver.algorithm, solver.seed, context.group, request.dispatch)
    new = Decision(solution.table, holdout=holdout, timed_out=solution.timed_out, warnings=tuple(warnings))
    if previous is None:
        return new
    if reason := _reason_to_replace(context, problem, previous):
        return replace(new, replaced_because=reason)
    if reason := (
        _passes_a_limit(context, previous, new.slots)
        or _gains_too_little(context, previous, new, solution.expected_gain)
        or reason_not_to_restart(context, previous, new.slots)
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


def _passes_a_limit(context: PlacementContext, previous: Previous, slots: Slots) -> str | None:
    passed = passed_limits(context, previous, slots)
    return f"No valid table is within {passed[0]} of it." if passed else None


def _gains_too_little(context: PlacementContext, previous: Previous, new: Decision, expected: float) -> str | None:
    """A gain that is asked for must show on the latest windows, and in the forecast or on windows held back."""
    request, before = context.request, context.score(previous.slots)
    least, name = request.rebalance.min_gain_percent, request.name("rebalance.minGainPercent")
    gain = 100 * (1 - context.score(new.slots).imbalance / before.imbalance)
    if context.horizon:
        gain = min(gain, 100 * expected) if least else 100 * expected
    if gain < 1e-9:
        return "No move would pay." if request.move_cost else "No table that was found balances this traffic better."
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


def passed_limits(context: PlacementContext, previous: Previous, slots: Slots) -> list[str]:
    """The names of the limits on moves that `slots` passes, as the moves that make a table valid may."""
    request, held = context.request, previous.seed(context.layout)
    if context.max_moves is None and request.rebalance.max_moved_per_device is None:
        return []
    arrivals = np.array(
        [(new[:, :, None] != old[:, None]).all(axis=2).sum(axis=1) for old, new in zip(held, slots, strict=True)]
    )
    limits = {
        "rebalance.maxMovedPercent": (arrivals.sum(), context.max_moves),
        "rebalance.maxMovedPerDevice": (arrivals.max(), request.rebalance.max_moved_per_device),
    }
    return [request.name(field) for field, (moves, most) in limits.items() if most is not None and moves > most]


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
