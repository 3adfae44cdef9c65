"""A diagnosis, for a terminal."""

import textwrap

from trimtab.api.analysis.spec import AnalysisSummary
from trimtab.profiles.wording import duration, name_places, name_ranks

DETAILS = "analysis.json"


def describe(summary: AnalysisSummary) -> str:
    of_world = f" of {summary.world_size}" if summary.world_size else ""
    each = f", of {duration(summary.step_seconds * 1e6)}" if summary.step_seconds else ""
    lines = [f"Ranks profiled: {summary.profiled_ranks}{of_world}. Steps: {summary.steps}{each}."]
    if not summary.findings:
        lines += ["", summary.headline()]
    for number, finding in enumerate(summary.findings, 1):
        where = f" ({name_places(finding.locations)})" if finding.locations else ""
        share = f" ({finding.lost_seconds / summary.step_seconds:.1%})" if summary.step_seconds else ""
        lost = f"{duration(finding.lost_seconds * 1e6)} a step{share}"
        lines += ["", f"{number}. {finding.kind}, {name_ranks(finding.ranks)}{where}: {lost}"]
        lines += [_wrap(finding.cause, "   "), *(_wrap(fact, "   - ") for fact in finding.evidence)]
        lines.append(_wrap(f"Next: {finding.advice}", "   "))
    if more := summary.finding_count - len(summary.findings):
        lines += ["", f"{more} smaller findings are in {DETAILS}."]
    if summary.not_judged:
        lines += ["", "Not judged:", *(_wrap(gap, "   - ") for gap in summary.not_judged)]
    return "\n".join(lines)


def _wrap(text: str, lead: str) -> str:
    return textwrap.fill(text, 110, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
