"""Imbalance against redundancy: how many slots are worth buying."""

from dataclasses import replace

from trimtab.api.placement.spec import Algorithm
from trimtab.api.placement.summary import Advice, Redundancy
from trimtab.common.progress import Progress, silent
from trimtab.hotness.dense import DEEPSEEK, DEEPSEEK_WITH_DRAFT
from trimtab.placement.holdout import run_holdout
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.decision import solve_leniently

EXTRA_SLOTS = (0, 1, 2, 3, 4, 8)
NEAR_BEST = 1.02
DEEPSEEK_SLOT_GIGABYTES = 2.4


def advise(context: PlacementContext, progress: Progress = silent) -> Advice:
    """Level 1 tables for several numbers of slots, the requested one among them."""
    counts, options = _redundancies(context), []
    for done, count in enumerate(counts):
        progress(f"Trying {count} redundant experts", done, len(counts))
        options.append(_try(context, count))
    expected = {option.redundant_experts: option.held_out or option.imbalance for option in options}
    is_deepseek = context.hotness.shape in (DEEPSEEK, DEEPSEEK_WITH_DRAFT)
    return Advice(
        options=options,
        recommended=next(count for count in counts if expected[count] <= min(expected.values()) * NEAR_BEST),
        slot_gigabytes=DEEPSEEK_SLOT_GIGABYTES if is_deepseek else None,
    )


def _redundancies(context: PlacementContext) -> list[int]:
    """As the user would give them, so counted with any excluded devices. They go up to about a copy of every expert."""
    layout = context.layout
    fewest = -(-layout.experts // layout.routed_devices)
    most = min(max(2 * fewest, fewest + 2), layout.experts)
    slots = {fewest + extra for extra in EXTRA_SLOTS if fewest + extra <= most}
    slots.add(layout.slots_per_device - layout.mixed)
    return [count * context.request.routed_devices - layout.experts for count in sorted(slots)]


def _try(asked: PlacementContext, redundant: int) -> Redundancy:
    solver = asked.request.solver.model_copy(update={"algorithm": Algorithm.LEVEL1})
    request = replace(asked.request, redundant_experts=redundant, solver=solver)
    context = PlacementContext.of(request, replace(asked.hotness, samples=None))
    problem, solution = solve_leniently(context, context.problem(), [], silent)
    fitted = context.score(solution.table)
    holdout = run_holdout(problem, solver.algorithm, solver.seed, context.group, request.dispatch)
    return Redundancy(
        redundant_experts=redundant,
        slots_per_device=context.layout.slots_per_device,
        imbalance=round(fitted.imbalance, 4),
        held_out=round(holdout.forecast(fitted), 4) if holdout else None,
        lower_bound=round(context.lower_bound(), 4),
    )
