"""Imbalance against redundancy: how many slots are worth buying."""

from dataclasses import replace

from trimtab.api.placement.spec import Algorithm
from trimtab.api.placement.summary import Advice, Redundancy
from trimtab.common.progress import Progress, silent
from trimtab.hotness.dense import DEEPSEEK, DEEPSEEK_WITH_DRAFT
from trimtab.placement.holdout import run_holdout
from trimtab.tasks.placement.planning import solve_leniently
from trimtab.tasks.placement.setting import Setting

EXTRA_SLOTS = (0, 1, 2, 3, 4, 8)
NEAR_BEST = 1.02
DEEPSEEK_SLOT_GIGABYTES = 2.4


def advise(setting: Setting, progress: Progress = silent) -> Advice:
    """Level 1 tables for several numbers of slots, the requested one among them."""
    counts, options = _redundancies(setting), []
    for done, count in enumerate(counts):
        progress(f"Trying {count} redundant experts", done, len(counts))
        options.append(_try(setting, count))
    expected = {option.redundant_experts: option.held_out or option.imbalance for option in options}
    is_deepseek = setting.hotness.shape in (DEEPSEEK, DEEPSEEK_WITH_DRAFT)
    return Advice(
        options=options,
        recommended=next(count for count in counts if expected[count] <= min(expected.values()) * NEAR_BEST),
        slot_gigabytes=DEEPSEEK_SLOT_GIGABYTES if is_deepseek else None,
    )


def _redundancies(setting: Setting) -> list[int]:
    """As the user would give them, so counted with any excluded devices. They go up to about a copy of every expert."""
    layout = setting.layout
    fewest = -(-layout.experts // layout.routed_devices)
    most = min(max(2 * fewest, fewest + 2), layout.experts)
    slots = {fewest + extra for extra in EXTRA_SLOTS if fewest + extra <= most}
    slots.add(layout.slots_per_device - layout.mixed)
    return [count * setting.request.routed_devices - layout.experts for count in sorted(slots)]


def _try(asked: Setting, redundant: int) -> Redundancy:
    solver = asked.request.solver.model_copy(update={"algorithm": Algorithm.LEVEL1})
    request = replace(asked.request, redundant_experts=redundant, solver=solver)
    setting = Setting.of(request, replace(asked.hotness, samples=None))
    problem, solution = solve_leniently(setting, setting.problem(), [], silent)
    fitted = setting.score(solution.table)
    trial = run_holdout(problem, solver.algorithm, solver.seed, setting.group, request.dispatch)
    return Redundancy(
        redundant_experts=redundant,
        slots_per_device=setting.layout.slots_per_device,
        imbalance=round(fitted.imbalance, 4),
        held_out=round(trial.forecast(fitted), 4) if trial else None,
        lower_bound=round(setting.lower_bound(), 4),
    )
