"""A sweep's ranking: its summary, terminal text, tables and report."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from markupsafe import Markup
from pydantic.alias_generators import to_camel

from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.simulation.sweep import MAX_RANKED, RankedVariant, SweepSummary
from trimtab.common.units import duration
from trimtab.reports import charts
from trimtab.reports.csv_table import csv_table
from trimtab.reports.page import render
from trimtab.reports.text_table import text_table
from trimtab.simulation.sweep.ranking import WHOLE, Ranking

TERMINAL_ROWS = 10
VALUES_SHOWN = 4
MOST_PLOTTED = 600
SLOWEST_PLOTTED = 3  # times the fastest
HEADINGS = ("Iteration", "Tokens/s", "GiB", "Behind")


def summarize(ranking: Ranking, flags: Sequence[str]) -> SweepSummary:
    varying = ranking.variants.varying()
    return SweepSummary(
        variants=len(ranking.trials),
        invalid=len(ranking.invalid),
        too_big=len(ranking.too_big),
        pruned=int(ranking.pruned.sum()),
        flags=list(flags),
        ranked=len(ranking.order),
        best=[
            RankedVariant(
                settings={to_camel(axis): _words(ranking.variants.settings(index)[axis]) for axis in varying},
                iteration_seconds=round(ranking.trial(index).seconds, 9),
                tokens_per_second=float(f"{ranking.tokens_per_second(index):.6g}"),
                memory_gibibytes=round(ranking.trial(index).gibibytes, 2),
                behind_percent=round(ranking.behind_percent(index), 2),
            )
            for index in ranking.order[:MAX_RANKED]
        ],
    )


def describe(sweep: SweepSummary) -> str:
    counts = f"Variants: {sweep.ranked:,} ranked, {sweep.too_big:,} too big for memory, {sweep.invalid:,} invalid"
    counts += f", {sweep.pruned:,} pruned as too slow." if sweep.pruned else "."
    if not sweep.best:
        return counts
    headings, *rows = _table(sweep)
    flags = "\n  ".join(["The best, as its stack's settings:", *sweep.flags])
    return f"{counts}\n\n{text_table(headings, rows[:TERMINAL_ROWS], words=0)}\n\n{flags}"


def encode_ranking(ranking: Ranking) -> bytes:
    def row(place: int, index: int) -> list[object]:
        trial = ranking.trial(index)
        times = f"{trial.seconds:.6g}", f"{ranking.tokens_per_second(index):.0f}"
        shares = (f"{100 * share / WHOLE:.1f}" for share in (trial.exposed, trial.bubble))
        return [place, *map(_words, ranking.variants.values[index]), *times, f"{trial.gibibytes:.1f}", *shares]

    figures = "iterationSeconds", "tokensPerSecond", "memoryGibibytes", "exposedPercent", "bubblePercent"
    header = ["rank", *map(to_camel, ranking.variants.axes), *figures]
    return csv_table([header, *(row(place, index) for place, index in enumerate(ranking.order, 1))])


def encode_dropped(ranking: Ranking, faults: Mapping[int, str]) -> bytes:
    reasons = {index: f"It needs {ranking.trial(index).gibibytes:.1f} GiB." for index in ranking.too_big} | dict(faults)
    header = [*map(to_camel, ranking.variants.axes), "reason"]
    return csv_table(
        [header, *([*map(_words, ranking.variants.values[index]), reason] for index, reason in reasons.items())]
    )


def render_report(
    name: str, summary: SimulationSummary, ranking: Ranking, faults: Mapping[int, str], warnings: Sequence[str]
) -> bytes:
    assert summary.sweep
    ranked = bool(ranking.order)
    return render(
        "sweep.html",
        name=name,
        summary=summary,
        warnings=warnings,
        duration=duration,
        ranking=_table(summary.sweep) if ranked else None,
        times=_times(ranking) if ranked else None,
        trade_off=_trade_off(ranking) if ranked else None,
        effects=[(to_camel(axis), _effect(ranking, axis)) for axis in ranking.variants.varying() if ranked],
        faults=Counter(re.sub(r" \(\d+\)", "", fault) for fault in faults.values()).most_common(10),
    )


def _table(sweep: SweepSummary) -> list[list[str]]:
    """With its headings first."""
    rows = [
        [
            str(place),
            *variant.settings.values(),
            duration(variant.iteration_seconds),
            f"{variant.tokens_per_second:,.0f}",
            f"{variant.memory_gibibytes:,.1f}",
            f"{variant.behind_percent:.1f}%",
        ]
        for place, variant in enumerate(sweep.best, 1)
    ]
    return [["Rank", *sweep.best[0].settings, *HEADINGS], *rows]


def _times(ranking: Ranking) -> Markup:
    trials = [ranking.trial(index) for index in ranking.order[:MAX_RANKED]]
    series = [
        charts.Series("compute", [one.seconds * (1 - (one.exposed + one.bubble) / WHOLE) for one in trials], "blue"),
        charts.Series("exposed traffic", [one.seconds * one.exposed / WHOLE for one in trials], "orange"),
        charts.Series("bubble", [one.seconds * one.bubble / WHOLE for one in trials], "grey"),
    ]
    return charts.stacked_bars([f"Rank {place + 1}" for place in range(len(trials))], series, show=duration)


def _trade_off(ranking: Ranking) -> Markup:
    """Time against memory. The front is the variants that no other beats in both."""
    by_time = sorted(ranking.order, key=lambda index: ranking.trial(index).seconds)
    varying, slowest = ranking.variants.varying(), SLOWEST_PLOTTED * ranking.trial(by_time[0]).seconds
    front, others = list[int](), list[int]()
    for index in takewhile(lambda index: ranking.trial(index).seconds <= slowest, by_time):
        leaner = not front or ranking.trial(index).gibibytes < ranking.trial(front[-1]).gibibytes
        (front if leaner else others).append(index)

    def point(index: int) -> charts.Point:
        settings = ", ".join(f"{to_camel(axis)} {_words(ranking.variants.settings(index)[axis])}" for axis in varying)
        return charts.Point(ranking.trial(index).gibibytes, ranking.trial(index).seconds, settings)

    groups = {
        ("other variants", "grey"): list(map(point, others[:: len(others) // MOST_PLOTTED + 1])),
        ("fastest for their memory", "blue"): list(map(point, front)),
    }
    return charts.scatter(groups, x_title="GiB on the fullest device", y_title="Iteration", show=duration)


def _effect(ranking: Ranking, axis: str) -> str:
    """The best values of an axis, each with how far behind its best variant is."""
    column = ranking.variants.axes.index(axis)
    best: dict[object, int] = {}
    for index in ranking.order:
        best.setdefault(ranking.variants.values[index][column], index)
    shown = [f"{_words(value)}: {ranking.behind_percent(index):.1f}%" for value, index in best.items()]
    return " · ".join(shown[:VALUES_SHOWN])


def _words(value: object) -> str:
    """A variant's value for one axis."""
    return "-" if value in (None, ()) else "+".join(value) if isinstance(value, tuple) else str(value)
