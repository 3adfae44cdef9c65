"""Whether an engine that was given a table should keep it. The operator and `trimtab follow` judge alike."""

from typing import NamedTuple

from trimtab.hotness.collector.payload import EngineReport

MIN_WINDOWS = 2  # the first may have begun while weights were still moving
TOLERANCE = 1.01  # two tables that are as good differ by about this much in a few windows
MAX_BACK_OFF = 16


class CanaryOutcome(NamedTuple):
    fault: str | None = None
    """Why to put the engine back, as words that follow its name."""
    evidence: str = ""
    """The figures, for the end of a sentence."""


def back_off(put_backs: int) -> int:
    """Give the cooldowns to wait after so many tables in a row were put back, each of which moved weights twice."""
    return min(1 << max(0, put_backs - 1), MAX_BACK_OFF)


def judge(report: EngineReport, revision: str, *, compare: bool = True) -> CanaryOutcome | None:
    """Judge an engine that was given `revision`. Give None while it is too early to tell.

    With `compare`, it must be no less balanced than its earlier map would have been on the same traffic, so that a
    shift in the traffic is neither blamed on the table nor credited to it.
    """
    if report.refused == revision:
        return CanaryOutcome(f"refused it ({(report.problem or 'no reason given').rstrip('.')})")
    if report.revision != revision or report.moving:
        return None
    if not compare:
        return CanaryOutcome()
    if report.imbalance is None or report.windows_since_change < MIN_WINDOWS:
        return None
    if report.imbalance_before is None:  # it started on this table
        return CanaryOutcome(evidence=f", at an imbalance of {report.imbalance:.3f}")
    figures = f"an imbalance of {report.imbalance:.3f}, where its earlier map gives {report.imbalance_before:.3f}"
    if report.imbalance > report.imbalance_before * TOLERANCE:
        return CanaryOutcome(f"had {figures}")
    return CanaryOutcome(evidence=f", at {figures}")
