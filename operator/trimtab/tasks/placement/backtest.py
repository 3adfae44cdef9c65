"""Plays a recording through the live loop's decision rule, beside what an engine would do without it."""

from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.base import seconds
from trimtab.api.placement.backtest import BacktestSummary, PolicyResult
from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import DEFAULT_WINDOW
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.engines.table import Slots, default_layer
from trimtab.placement.scoring import count_moves, score
from trimtab.reports.backtest import PolicyRun
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.decision import decide, passed_limits
from trimtab.tasks.placement.previous import LiveTable, Previous, interpret
from trimtab.tasks.placement.request import MAX_SLOTS

HISTORY_PERIODS = seconds(DEFAULT_WINDOW) // seconds(LiveRollout().cooldown)
"""What the live loop sees by default."""
MAX_ALL_SLOTS = 8 * MAX_SLOTS


@dataclass(frozen=True, eq=False)
class Backtest:
    summary: BacktestSummary
    tables: Slots
    """The table in force [periods, layers, routed devices, slots]."""
    runs: dict[str, PolicyRun]
    """By the policy's name in the summary."""
    warnings: tuple[str, ...]


def backtest(
    context: PlacementContext,
    start: Previous | None,
    every: int,
    history: int = HISTORY_PERIODS,
    progress: Progress = silent,
) -> Backtest:
    """Decide after each `every` windows from the last `history` such periods, and score on the period that follows."""
    periods = _periods(context, every)
    previous = _starting_table(context, start)
    tables, kept, warnings = [previous.slots], 0, [*context.warnings(), *_warnings(context, every)]
    for period in range(1, periods):
        progress("Playing the recording", period - 1, periods - 1)
        decision = decide(_past(context, max(period - history, 0) * every, period * every, every), previous)
        warnings += [
            f"The first decision passes {limit}: the starting table is not valid, and cannot be mended with less."
            for limit in passed_limits(context, previous, decision.slots)
        ]
        previous = replace(previous, slots=decision.slots, misfit=None)
        tables.append(decision.slots)
        kept += bool(decision.kept_because)
        warnings += decision.warnings

    ends = range(every, periods * every, every)
    policies = {
        "trimtab": tables,
        "eplb": [tables[0], *(_past(context, end - every, end, None).eplb_slots() for end in ends)],
        "default": [context.default_slots()] * periods,
        **({"previous": tables[:1] * periods} if start else {}),
    }
    runs = {name: _run(context, policy, every) for name, policy in policies.items()}
    results = {name: _result(run) for name, run in runs.items()}
    summary = BacktestSummary(
        **dict(results.pop("trimtab")),
        baselines=results,
        periods=periods,
        every=every,
        changes=periods - 1 - kept,
        dispatch=context.request.dispatch.value,
        layout=context.layout,
        traffic=context.traffic,
    )
    return Backtest(summary, np.array(tables), runs, tuple(dict.fromkeys(warnings)))


def _periods(context: PlacementContext, every: int) -> int:
    windows, layout = context.hotness.windows, context.layout
    if windows < 2:
        raise InputError("The recording has one window; a backtest needs a series of them, not totals.")
    if windows < 2 * every:
        raise InputError(
            f"The recording has {windows:,} windows, and a backtest needs two periods; "
            f"set --every to {windows // 2:,} or less."
        )
    most = MAX_ALL_SLOTS // (context.counts.shape[1] * layout.routed_devices * layout.slots_per_device)
    if windows // every > most:
        raise InputError(
            f"{windows // every:,} tables are too many to hold; set --every to {-(-windows // most):,} or more."
        )
    return windows // every


def _starting_table(context: PlacementContext, start: Previous | None) -> Previous:
    """`start`, or else what an engine lays out by itself in the same slots."""
    layout, table_format = context.layout, context.request.adapter.format
    layer = default_layer(layout.experts + layout.mixed, layout.routed_devices, layout.slots_per_device)
    default = np.array([layer] * context.counts.shape[1])
    if start is None:
        content = table_format.encode(table_format.table(default, layout))
        misfit = interpret(LiveTable(content, "The default layout"), context.request, layout).misfit
        return Previous(LiveTable(content, "The default layout"), layout, default, misfit)
    if start.slots.shape != default.shape or start.layout.ranks != layout.ranks or not start.serves(layout):
        raise InputError(
            f"{start.live.source} cannot serve the first period. {start.misfit} "
            "Give the --devices and --redundant that it was made with."
        )
    return start


def _warnings(context: PlacementContext, every: int) -> list[str]:
    found = []
    if not context.hotness.in_time_order:
        found.append("The input does not say that its windows are in time order; they are taken to be, oldest first.")
    if left := context.hotness.windows % every:
        found.append(f"The recording ends {left:,} of {every:,} windows into a period, and that part is left out.")
    return found


def _past(context: PlacementContext, first: int, end: int, horizon: int | None) -> PlacementContext:
    hotness = replace(context.hotness, counts=context.hotness.counts[first:end], samples=None)
    return replace(context, hotness=hotness).planning_for(horizon)


def _run(context: PlacementContext, tables: list[Slots], every: int) -> PolicyRun:
    scores = [
        score(context.counts[period * every : (period + 1) * every], table, context.group, context.request.dispatch)
        for period, table in enumerate(tables)
    ]
    devices = np.arange(len(tables[0][0]))
    moves = [
        np.zeros(len(new)) if new is old else count_moves(old, devices, new, devices)
        for old, new in zip([tables[0], *tables], tables, strict=False)
    ]
    return PolicyRun(
        peaks=np.array([one.peaks.sum(axis=0) for one in scores]),
        means=np.array([one.means.sum(axis=0) for one in scores]),
        moved=np.array(moves) / tables[0][0].size,
    )


def _result(run: PolicyRun) -> PolicyResult:
    first, later = run.moved[1].mean(), run.moved[2:]
    return PolicyResult(
        imbalance=round(run.peaks[1:].sum() / run.means[1:].sum(), 4) if run.means[1:].any() else 1.0,
        moved_percent=round(100 * (later.mean() if later.size else first), 2),
        first_moved_percent=round(100 * first, 2),
    )
