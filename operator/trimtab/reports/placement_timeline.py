"""The chart of the imbalance that instances really had, with each change of table marked."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape

from trimtab.hotness.timeline import ImbalanceTimeline, TableChange
from trimtab.reports import svg
from trimtab.reports.charts import TONES
from trimtab.reports.svg import WIDTH, Scale, plain

CHANGE_HEADINGS = ("Time (UTC)", "Instance", "Table", "Moved", "Last window before", "First window after")
MAX_LISTED_CHANGES = 24
_LEFT, _RIGHT, _TOP, _BOTTOM, _FOOT = 64, WIDTH - 28, 28, 232, 44


class ObservedOverTime(NamedTuple):
    chart: Markup
    headings: tuple[str, ...]
    changes: list[tuple[str, ...]]
    """The latest, oldest first."""


def observed_over_time(timelines: Sequence[ImbalanceTimeline]) -> ObservedOverTime | None:
    """None unless some instance has two windows."""
    timelines = [timeline for timeline in timelines if timeline.points]
    if not any(len(timeline.points) > 1 for timeline in timelines):
        return None
    rows = sorted(_change_row(timeline, change) for timeline in timelines for change in timeline.changes)
    return ObservedOverTime(_chart(timelines), CHANGE_HEADINGS, rows[-MAX_LISTED_CHANGES:])


def _chart(timelines: Sequence[ImbalanceTimeline]) -> Markup:
    times, values = np.concatenate([timeline.points for timeline in timelines]).T
    start, end = times.min(), max([times.max(), *(change.time for each in timelines for change in each.changes)])
    unit, seconds = ("Hours", 3600) if end - start > 10800 else ("Minutes", 60) if end - start > 180 else ("Seconds", 1)
    x = Scale.linear(0, (end - start) / seconds, _LEFT, _RIGHT, widen=False)
    y = Scale.linear(1, values.max(), _BOTTOM, _TOP)
    parts = svg.value_axis(y, _LEFT, _RIGHT, plain, "Imbalance")
    parts += svg.bottom_axis(x, _BOTTOM - 4, _BOTTOM, plain, f"{unit} after {_clock(start)} UTC")
    tones = [(timeline.instance, TONES[index % len(TONES)]) for index, timeline in enumerate(timelines)]
    for timeline, (name, tone) in zip(timelines, tones, strict=True):
        path = " ".join(f"{x((time - start) / seconds):.1f},{y(value):.1f}" for time, value in timeline.points)
        parts.append(f'<path class="line {tone}" d="M{path}h0"/>')
        for change in (change for change in timeline.changes if change.time >= start):
            left, tip = x((change.time - start) / seconds), escape(f"{name}: {_table(change)}, {_clock(change.time)}")
            parts.append(f'<path class="reference" d="M{left:.1f} {_TOP}V{_BOTTOM}"/>')
            parts.append(f'<circle class="{tone}" cx="{left:.1f}" cy="{_TOP}" r="4"><title>{tip}</title></circle>')
    return svg.figure(_BOTTOM + _FOOT, parts, svg.legend(tones[: len(TONES)]))


def _change_row(timeline: ImbalanceTimeline, change: TableChange) -> tuple[str, ...]:
    before = [f"{value:.3f}" for time, value in timeline.points if time <= change.time]
    after = [f"{value:.3f}" for time, value in timeline.points if time > change.time]
    moved = "" if change.moved_percent is None else f"{change.moved_percent:.1f}%"
    return _clock(change.time), timeline.instance, _table(change), moved, "".join(before[-1:]), "".join(after[:1])


def _table(change: TableChange) -> str:
    return change.revision or ("start-up map" if change.is_startup_map else "unnamed")


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
