"""A serving study's terminal text, table and report."""

import math
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from trimtab.api.serving import StepGain
from trimtab.api.simulation.serving import PhaseGain, ServingSummary
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.units import duration
from trimtab.reports import charts
from trimtab.reports.csv_table import csv_table
from trimtab.reports.page import render
from trimtab.reports.text_table import text_table

Curve = Mapping[int, StepGain]
"""A decode step before and after, by the batch of a device."""

PARTS = {"attention": "blue", "dispatch": "teal", "experts": "orange", "combine": "purple", "other": "grey"}


def describe(serving: ServingSummary) -> str:
    headings, *rows = _table(serving)
    return "\n".join([text_table(headings, rows), "", *_verdicts(serving)])


def encode_steps(prefill: PhaseGain, curve: Curve) -> bytes:
    gains = [*(("decode", gain) for gain in curve.values()), ("prefill", prefill)]
    rows = [
        [phase, gain.tokens, table, *(f"{time:.9f}" for time in (step.seconds, *map(step.part, PARTS)))]
        for phase, gain in gains
        for table, step in (("before", gain.before), ("after", gain.after))
    ]
    return csv_table([["phase", "tokens", "table", "seconds", *PARTS], *rows])


def render_report(name: str, summary: SimulationSummary, restart: str, curve: Curve, warnings: Sequence[str]) -> bytes:
    serving = summary.serving
    assert serving
    return render(
        "serving.html",
        name=name,
        summary=summary,
        restart=restart,
        warnings=warnings,
        duration=duration,
        phases=_phases(serving),
        verdicts=_verdicts(serving),
        figures=_table(serving),
        parts={phase: _parts(gain) for phase, gain in _phases(serving).items()},
        latency=_by_batch(curve, "token_milliseconds", "Milliseconds a token"),
        throughput=_by_batch(curve, "tokens_per_second_per_device", "Tokens a second a device"),
    )


def _by_batch(curve: Curve, figure: str, title: str) -> Markup:
    series = [
        charts.Series("before", [getattr(gain, f"{figure}_before") for gain in curve.values()], "grey"),
        charts.Series("after", [getattr(gain, figure) for gain in curve.values()], "blue"),
    ]
    return charts.lines(list(curve), series, x_title="Requests for each device", y_title=title, log_x=True)


def _phases(serving: ServingSummary) -> dict[str, PhaseGain]:
    return {"Decode": serving.decode, "Prefill": serving.prefill}


def _table(serving: ServingSummary) -> list[list[str]]:
    """With its headings first."""
    gains = _phases(serving).values()
    steps = [step for gain in gains for step in (gain.before, gain.after)]
    rates = [
        one for gain in gains for one in (gain.tokens_per_second_per_device_before, gain.tokens_per_second_per_device)
    ]
    latencies = [one for gain in gains for one in (gain.token_milliseconds_before, gain.token_milliseconds)]
    return [
        ["", "Decode before", "after", "Prefill before", "after"],
        *([part.capitalize(), *(duration(step.part(part)) for step in steps)] for part in PARTS),
        ["Step", *(duration(step.seconds) for step in steps)],
        ["Time a token", *(duration(one / 1000) if one else "-" for one in latencies)],
        ["Tokens/s a device", *(f"{one:,.0f}" if one else "-" for one in rates)],
        ["Imbalance", *(f"{value:.2f}" for gain in gains for value in (gain.imbalance_before, gain.imbalance_after))],
        ["Weight-bound", *(f"{step.weight_bound_percent:.0f}%" for step in steps)],
    ]


def _verdicts(serving: ServingSummary) -> list[str]:
    return [f"{phase}: {_verdict(gain)}" for phase, gain in _phases(serving).items()]


def _verdict(gain: PhaseGain) -> str:
    change = f"a step is {abs(gain.gain_percent):.1f}% {'shorter' if gain.gain_percent >= 0 else 'longer'}"
    if gain.payback_seconds is not None:
        minutes = math.ceil(gain.payback_seconds / 60)
        return f"{change}, so a restart is made up for within {minutes:,} min at full load."
    reason = " Experts wait for their weights, not for tokens." if gain.after.weight_bound_percent > 50 else ""
    return f"{change}, so a restart does not pay.{reason}"


def _parts(gain: PhaseGain) -> Markup:
    steps = gain.before, gain.after
    series = [charts.Series(part, [step.part(part) for step in steps], tone) for part, tone in PARTS.items()]
    return charts.stacked_bars(["Before", "After"], series, show=duration)
