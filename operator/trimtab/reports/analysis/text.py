"""A diagnosis, for a terminal."""

import textwrap

from trimtab.api.analysis.spec import AnalysisSummary, Difference, Part
from trimtab.profiles.wording import duration, name_places, name_ranks
from trimtab.reports.analysis.details import DETAILS

_UNNAMED = {Part.WAIT: "waiting for other ranks", Part.FREE: "free time"}


def describe(summary: AnalysisSummary) -> str:
    of_world = f" of {summary.world_size}" if summary.world_size else ""
    each = f", of {duration(summary.step_seconds * 1e6)}" if summary.step_seconds else ""
    lines = [f"Ranks profiled: {summary.profiled_ranks}{of_world}. Steps: {summary.steps}{each}."]
    if not summary.findings:
        lines += ["", summary.headline()]
    for number, finding in enumerate(summary.findings, 1):
        where = f" ({name_places(finding.locations)})" if finding.locations else ""
        lost = time_a_step(summary, finding.lost_seconds)
        lines += ["", f"{number}. {finding.kind}, {name_ranks(finding.ranks)}{where}: {lost}"]
        lines += [_wrap(finding.cause, "   "), *(_wrap(fact, "   - ") for fact in finding.evidence)]
        if finding.gain_seconds is not None:
            lines.append(
                f"   Fixing this alone would win the job {time_a_step(summary, finding.gain_seconds)}, simulated."
            )
        lines.append(_wrap(f"Next: {finding.advice}", "   "))
    if more := summary.finding_count - len(summary.findings):
        lines += ["", f"{more} smaller findings are in {DETAILS}."]
    if summary.finding_count > 1 and summary.gain_seconds is not None:
        lines += ["", f"Fixing all of them would win the job {time_a_step(summary, summary.gain_seconds)}, simulated."]
    if baseline := summary.baseline:
        step = f"{duration(baseline.step_seconds * 1e6)} to {duration(summary.step_seconds * 1e6)}"
        lines += [
            "",
            f"Since the baseline, a step has gone from {step}.",
            *_table("baseline", "now", baseline.differences),
        ]
    if comparison := summary.comparison:
        first, second = (f"rank {rank}" for rank in comparison.ranks)
        lines += ["", f"A step of {second} against {first}:", *_table(first, second, comparison.differences)]
        lines += [_wrap(comparison.divergence, "   ")] if comparison.divergence else []
    if summary.not_judged:
        lines += ["", "Not judged:", *(_wrap(gap, "   - ") for gap in summary.not_judged)]
    return "\n".join(lines)


def time_a_step(summary: AnalysisSummary, seconds: float) -> str:
    share = f" ({seconds / summary.step_seconds:.1%})" if summary.step_seconds else ""
    return f"{duration(seconds * 1e6)} a step{share}"


def difference_rows(differences: list[Difference]) -> list[tuple[str, str, str, str]]:
    """What it is, its two times, and the change."""
    return [
        (
            row.name or _UNNAMED.get(row.part, ""),
            duration(row.reference_seconds * 1e6),
            duration(row.seconds * 1e6),
            "+" * (row.seconds >= row.reference_seconds) + duration((row.seconds - row.reference_seconds) * 1e6),
        )
        for row in differences
    ]


def _table(first: str, second: str, differences: list[Difference]) -> list[str]:
    rows = [("", first, second, "change"), *difference_rows(differences)]
    width = max(len(row[0]) for row in rows)
    return [f"   {name:<{width}}" + "".join(f"{cell:>14}" for cell in cells) for name, *cells in rows]


def _wrap(text: str, lead: str) -> str:
    return textwrap.fill(text, 110, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
