"""A serving sweep's ranking: its summary, terminal text, tables and report."""

from collections.abc import Sequence

from markupsafe import Markup
from pydantic.alias_generators import to_camel

from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.simulation.sweep import MAX_RANKED, RankedVariant, SweepSummary
from trimtab.reports import charts
from trimtab.reports.csv_table import csv_table
from trimtab.reports.page import render
from trimtab.reports.simulation.sweep import TERMINAL_ROWS
from trimtab.reports.text_table import text_table
from trimtab.simulation.serving.variants import ServingRanking


def summarize(ranking: ServingRanking) -> SweepSummary:
    return SweepSummary(
        variants=len(ranking.trials),
        invalid=len(ranking.invalid),
        too_big=len(ranking.too_big),
        too_slow=len(ranking.too_slow),
        ranked=len(ranking.order),
        best=[_ranked(ranking, at) for at in ranking.order[:MAX_RANKED]],
    )


def describe(sweep: SweepSummary) -> str:
    counts = (
        f"Variants: {sweep.ranked:,} ranked, {sweep.too_slow:,} too slow for the target, "
        f"{sweep.too_big:,} too big for memory, {sweep.invalid:,} invalid."
    )
    if not sweep.best:
        return counts
    headings, *rows = _table(sweep.best)
    return f"{counts}\n\n{text_table(headings, rows[:TERMINAL_ROWS], words=0)}"


def encode_ranking(ranking: ServingRanking) -> bytes:
    figures = "iterationSeconds", "tokensPerSecondPerDevice", "tokenMilliseconds", "memoryGibibytes"
    rows: list[list[object]] = [["rank", *map(to_camel, ranking.variants[0].settings), *figures]]
    for place, at in enumerate(ranking.order, 1):
        gibibytes, seconds, rate, milliseconds, _ = ranking.trials[at]
        rows.append(
            [place, *ranking.variants[at].settings.values(), f"{seconds:.6g}", rate, milliseconds, f"{gibibytes:.1f}"]
        )
    return csv_table(rows)


def encode_dropped(ranking: ServingRanking) -> bytes:
    trials = ranking.trials
    reasons = {at: f"A token takes {trials[at].token_milliseconds:.1f} ms." for at in ranking.too_slow}
    reasons |= {at: f"It needs {trials[at].gibibytes:.1f} GiB." for at in ranking.too_big}
    reasons |= {at: trials[at].fault for at in ranking.invalid}
    header = [*map(to_camel, ranking.variants[0].settings), "reason"]
    return csv_table([header, *([*ranking.variants[at].settings.values(), reason] for at, reason in reasons.items())])


def render_report(name: str, summary: SimulationSummary, ranking: ServingRanking, warnings: Sequence[str]) -> bytes:
    assert summary.sweep
    return render(
        "serving_sweep.html",
        name=name,
        summary=summary,
        target=ranking.target,
        warnings=warnings,
        ranking=_table(summary.sweep.best) if ranking.order else None,
        frontier=_frontier(ranking),
    )


def _settings(ranking: ServingRanking, at: int) -> dict[str, str]:
    return {to_camel(axis): str(ranking.variants[at].settings[axis]) for axis in ranking.varying}


def _ranked(ranking: ServingRanking, at: int) -> RankedVariant:
    trial, best = ranking.trials[at], ranking.trials[ranking.order[0]]
    return RankedVariant(
        settings=_settings(ranking, at),
        iteration_seconds=trial.seconds,
        tokens_per_second=float(f"{trial.tokens_per_second_per_device * ranking.variants[at].devices:.6g}"),
        tokens_per_second_per_device=trial.tokens_per_second_per_device,
        token_milliseconds=trial.token_milliseconds,
        memory_gibibytes=round(trial.gibibytes, 2),
        behind_percent=round(100 * (1 - trial.tokens_per_second_per_device / best.tokens_per_second_per_device), 2),
    )


def _table(best: Sequence[RankedVariant]) -> list[list[str]]:
    """With its headings first."""
    rows = [
        [
            str(place),
            *variant.settings.values(),
            f"{variant.tokens_per_second_per_device:,.0f}",
            f"{variant.token_milliseconds:,.1f} ms",
            f"{variant.memory_gibibytes:,.1f}",
            f"{variant.behind_percent:.1f}%",
        ]
        for place, variant in enumerate(best, 1)
    ]
    return [["Rank", *best[0].settings, "Tokens/s a device", "Time a token", "GiB", "Behind"], *rows]


def _frontier(ranking: ServingRanking) -> Markup:
    def points(numbers: Sequence[int]) -> list[charts.Point]:
        return [
            charts.Point(
                ranking.trials[at].token_milliseconds,
                ranking.trials[at].tokens_per_second_per_device,
                ", ".join(f"{axis} {value}" for axis, value in _settings(ranking, at).items()),
            )
            for at in numbers
        ]

    groups = {
        ("too slow", "grey"): points(ranking.too_slow),
        ("ranked", "blue"): points(ranking.order[1:]),
        ("best", "orange"): points(ranking.order[:1]),
    }
    return charts.scatter(
        {key: group for key, group in groups.items() if group},
        x_title="Milliseconds a token",
        y_title="Tokens a second a device",
        line=points(ranking.frontier),
        limit=ranking.target.token_milliseconds if ranking.target else None,
    )
