"""A serving study's terminal text, table and report."""

import math
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from trimtab.api.simulation.serving import PhaseGain, ServingSummary, StepTime
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.units import duration
from trimtab.reports import charts
from trimtab.reports.page import render
from trimtab.reports.text_table import text_table

Curve = Mapping[int, tuple[StepTime, StepTime]]
"""A decode step before and after, by the batch of a device."""

EVIDENCE = "Dispatch and combine were compared with measurements on H800 only; whole steps were not."
PARTS = {"attention": "blue", "dispatch": "teal", "experts": "orange", "combine": "purple", "other": "grey"}


def describe(serving: ServingSummary) -> str:
    headings, *rows = _table(serving)
    return "\n".join([text_table(headings, rows), "", *_verdicts(serving), EVIDENCE])


def encode_steps(prefill: PhaseGain, curve: Curve) -> bytes:
    steps = [("decode", batch, pair) for batch, pair in curve.items()]
    lines = [
        ",".join([phase, str(tokens), table, *(f"{time:.9f}" for time in (step.seconds, *map(step.part, PARTS)))])
        for phase, tokens, pair in [*steps, ("prefill", prefill.tokens, (prefill.before, prefill.after))]
        for table, step in zip(("before", "after"), pair, strict=True)
    ]
    return "\n".join([",".join(["phase", "tokens", "table", "seconds", *PARTS]), *lines, ""]).encode()


def render_report(name: str, summary: SimulationSummary, restart: str, curve: Curve, warnings: Sequence[str]) -> bytes:
    serving = summary.serving
    assert serving
    before, after = ([step.seconds for step in steps] for steps in zip(*curve.values(), strict=True))
    series = [charts.Series("before", before, "grey"), charts.Series("after", after, "blue")]
    return render(
        "serving.html",
        name=name,
        summary=summary,
        restart=restart,
        evidence=EVIDENCE,
        warnings=warnings,
        duration=duration,
        phases=_phases(serving),
        verdicts=_verdicts(serving),
        figures=_table(serving),
        parts={phase: _parts(gain) for phase, gain in _phases(serving).items()},
        curve=charts.lines(list(curve), series, x_title="Requests for each device", show=duration, log_x=True),
    )


def _phases(serving: ServingSummary) -> dict[str, PhaseGain]:
    return {"Decode": serving.decode, "Prefill": serving.prefill}


def _table(serving: ServingSummary) -> list[list[str]]:
    """With its headings first."""
    gains = _phases(serving).values()
    steps = [step for gain in gains for step in (gain.before, gain.after)]
    return [
        ["", "Decode before", "after", "Prefill before", "after"],
        *([part.capitalize(), *(duration(step.part(part)) for step in steps)] for part in PARTS),
        ["Step", *(duration(step.seconds) for step in steps)],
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
