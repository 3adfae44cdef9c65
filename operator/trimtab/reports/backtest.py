"""A backtest's result, for a terminal and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from trimtab.api.placement.backtest import BacktestSummary, PolicyResult
from trimtab.common.wording import counted
from trimtab.engines.adapter import Dispatch
from trimtab.placement.scoring import Floats, ratio
from trimtab.reports import charts
from trimtab.reports.charts import Series
from trimtab.reports.page import render
from trimtab.reports.placement import MAX_POINTS, Figure, layout_in_words

POLICIES = {
    "trimtab": ("Trimtab", "blue"),
    "eplb": ("DeepSeek's EPLB", "purple"),
    "previous": ("The starting table", "grey"),
    "default": ("Default layout", "orange"),
}


@dataclass(frozen=True, eq=False)
class PolicyRun:
    """One policy over the recording; each array is [periods, layers]."""

    peaks: Floats
    means: Floats
    moved: Floats
    """The share of slots that moved before the period."""


def describe(summary: BacktestSummary) -> str:
    rows = [
        f"  {POLICIES[name][0]:<20}{result.imbalance:>9.3f}{result.moved_percent:>17.1f}%"
        for name, result in _results(summary).items()
    ]
    return "\n".join([_shape(summary), f"  {'':<20}Imbalance  Moved a decision", *rows, _basis(summary)])


def backtest_page(name: str, summary: BacktestSummary, runs: Mapping[str, PolicyRun], warnings: Sequence[str]) -> bytes:
    figures = [
        Figure(POLICIES[policy][0], f"{result.imbalance:.3f}", _moves_in_words(result), POLICIES[policy][1])
        for policy, result in _results(summary).items()
    ]
    starts = range(1, summary.periods, -(-summary.periods // MAX_POINTS))
    moving = {policy: runs[policy] for policy in ("trimtab", "eplb")}

    def by_period(values: Floats) -> Floats:
        return np.add.reduceat(values.mean(axis=1), starts)

    def over_time(shown: Mapping[str, PolicyRun]) -> Markup:
        lines = {policy: ratio(by_period(run.peaks), by_period(run.means)) for policy, run in shown.items()}
        return charts.lines(starts, _series(lines), x_title="Period", y_title="Imbalance", floor=1)

    moved = {policy: 100 * by_period(run.moved) / by_period(np.ones_like(run.moved)) for policy, run in moving.items()}
    layers = {policy: ratio(run.peaks[1:].sum(axis=0), run.means[1:].sum(axis=0)) for policy, run in moving.items()}
    return render(
        "backtest.html",
        name=name,
        shape=_shape(summary),
        basis=_basis(summary),
        figures=figures,
        warnings=warnings,
        balancers=over_time(moving),
        everything=over_time(runs),
        moves=charts.lines(starts, _series(moved), x_title="Period", y_title="Percent of slots", floor=0),
        by_layer=charts.lines(
            range(len(layers["eplb"])), _series(layers), x_title="Layer", y_title="Imbalance", floor=1
        ),
    )


def _results(summary: BacktestSummary) -> dict[str, PolicyResult]:
    results = {"trimtab": summary, **summary.baselines}
    return {name: results[name] for name in POLICIES if name in results}


def _series(lines: Mapping[str, Floats]) -> list[Series]:
    return [Series(POLICIES[policy][0], values, POLICIES[policy][1]) for policy, values in lines.items()]


def _moves_in_words(result: PolicyResult) -> str:
    moves = result.moved_percent or result.first_moved_percent
    return f"moving {result.moved_percent:.1f}% of the slots a decision" if moves else "never changed"


def _shape(summary: BacktestSummary) -> str:
    return f"{summary.periods:,} periods of {counted(summary.every, 'window')}: {layout_in_words(summary.layout)}."


def _basis(summary: BacktestSummary) -> str:
    return (
        f"Trimtab changed the table at {summary.changes:,} of {counted(summary.periods - 1, 'decision')}; the first "
        f"moved {summary.first_moved_percent:.1f}% of the slots.\nWorked out from "
        f"{'generated' if summary.traffic.generated else 'recorded'} token counts after the first period, "
        f"assuming that {Dispatch(summary.dispatch).words}."
    )
