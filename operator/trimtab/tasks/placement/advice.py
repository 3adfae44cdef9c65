"""Imbalance and step time against redundancy: how many slots are worth buying."""

from dataclasses import replace

from trimtab.api.placement.spec import Algorithm
from trimtab.api.placement.summary import Advice, Redundancy
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import GIB
from trimtab.placement.holdout import run_holdout
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.decision import solve_leniently
from trimtab.tasks.placement.step_time import StepTimer

EXTRA_SLOTS = (0, 1, 2, 3, 4, 8)
NEAR_BEST = 1.02
NEAR_FASTEST = 1.01


def advise(context: PlacementContext, progress: Progress = silent) -> Advice:
    """Level 1 tables for several numbers of slots, the requested one among them."""
    counts, options = _redundancies(context), []
    for done, count in enumerate(counts):
        progress(f"Trying {count} redundant experts", done, len(counts))
        options.append(_try(context, count))
    if timer := StepTimer.of(context):
        fitting = [option for option in options if option.fits] or options[:1]
        costs, near = {option.redundant_experts: option.step_seconds or 0 for option in fitting}, NEAR_FASTEST
    else:
        costs, near = {option.redundant_experts: option.held_out or option.imbalance for option in options}, NEAR_BEST
    return Advice(
        options=options,
        recommended=next(count for count, cost in costs.items() if cost <= min(costs.values()) * near),
        basis=timer.basis if timer else None,
        slot_gigabytes=round(timer.instance.slot_bytes / GIB, 2) if timer else None,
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
    option = Redundancy(
        redundant_experts=redundant,
        slots_per_device=context.layout.slots_per_device,
        imbalance=round(fitted.imbalance, 4),
        held_out=round(holdout.forecast(fitted), 4) if holdout else None,
        lower_bound=round(context.lower_bound(), 4),
    )
    timer = StepTimer.of(context)
    return _timed(option, timer) if timer else option


def _timed(option: Redundancy, timer: StepTimer) -> Redundancy:
    """As a SimulationRun judges it: a table for the earlier half of the windows, on the later half."""
    hotness, half = timer.context.hotness, timer.context.hotness.windows // 2
    earlier = replace(timer.context, hotness=replace(hotness, counts=hotness.counts[: half or 1]))
    slots = solve_leniently(earlier, earlier.problem(), [], silent)[1].table
    step = timer.step(slots, hotness.counts[half:])
    rate = timer.instance.tokens_per_second(timer.phase, step)
    return option.model_copy(
        update={"step_seconds": step.seconds, "tokens_per_second_per_device": rate, "fits": timer.fits(slots)}
    )
