"""Charts as inline SVG. They take their colours from base.html, so they follow the light or dark theme."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike, NDArray

from trimtab.reports import svg
from trimtab.reports.svg import WIDTH, Format, Scale, plain

TONES = ("blue", "orange", "green", "purple", "teal", "red", "gold", "grey", "pink", "brown", "lime", "navy")
NOTHING = Markup('<p class="note">Nothing to show.</p>')

_LEFT, _RIGHT, _TOP, _BOTTOM, _FOOT = 64, WIDTH - 28, 28, 232, 44
_ROW = 26
_SHADES = 12
_MAX_CELLS = 128  # along each side of a heat map
_MAX_MARKED_POINTS = 64
_MAX_TIPS = 512


class Series(NamedTuple):
    name: str
    values: ArrayLike
    """One for each label or x. NaN leaves a gap."""
    tone: str | None = None
    """One of TONES. Default: by position."""


class TimelineBar(NamedTuple):
    start: float
    end: float
    kind: str
    """Decides the colour, and is listed in the legend."""
    name: str = ""


class Point(NamedTuple):
    x: float
    y: float
    name: str


def bars(
    labels: Sequence[object],
    series: Sequence[Series],
    *,
    x_title: str = "",
    y_title: str = "",
    show: Format = plain,
    reference: float | None = None,
) -> Markup:
    """Upright bars from zero, the series side by side. `reference` draws a dashed level line."""
    values = _values(series)
    if not np.isfinite(values).any():
        return NOTHING
    y = Scale.linear(min(0, np.nanmin(values)), max(np.nanmax(values), reference or 0), _BOTTOM, _TOP)
    pitch = (_RIGHT - _LEFT) / len(labels)
    width = min(pitch * 0.8 / len(series), 56)
    parts = svg.value_axis(y, _LEFT, _RIGHT, show, y_title) + svg.column_labels(labels, _LEFT, _RIGHT, _BOTTOM, x_title)
    for index, (name, tone) in enumerate(_tones(series)):
        for at in np.flatnonzero(np.isfinite(values[index])).tolist():
            value = values[index, at]
            left = _LEFT + (at + 0.5) * pitch + (index - len(series) / 2) * width
            tip = f"{x_title} {labels[at]}, {name}: {show(value)}".strip()
            parts.append(svg.box(left, y(max(value, 0)), width, abs(y(value) - y(0)), tone, tip))
    if reference is not None:
        parts.append(f'<path class="reference" d="M{_LEFT} {y(reference):.1f}H{_RIGHT}"/>')
    return svg.figure(_BOTTOM + _FOOT, parts, svg.legend(_tones(series)))


def stacked_bars(
    labels: Sequence[object], series: Sequence[Series], *, x_title: str = "", show: Format = plain
) -> Markup:
    """A level bar for each label, made of the series end to end, with its total."""
    values = np.nan_to_num(_values(series)).clip(0)
    if not values.size:
        return NOTHING
    ends = values.cumsum(axis=0)
    left, pitch = svg.label_width(labels) + 16, _row_pitch(len(labels))
    bottom = 4 + pitch * len(labels)
    x = Scale.linear(0, ends.max(), left, _RIGHT - 48)
    parts = svg.bottom_axis(x, 4, bottom, show, x_title) + svg.row_labels(labels, left, 4, pitch)
    for at, label in enumerate(labels):
        top = 4 + (at + 0.15) * pitch
        for (name, tone), value, end in zip(_tones(series), values[:, at], ends[:, at], strict=True):
            if value:
                tip = f"{label}, {name}: {show(value)}"
                parts.append(svg.box(x(end - value), top, x(value) - left, pitch * 0.7, tone, tip))
        if pitch >= 14:
            parts.append(svg.text(x(ends[-1, at]) + 6, top + pitch * 0.35 + 4, show(ends[-1, at]), "start"))
    return svg.figure(bottom + _FOOT, parts, svg.legend(_tones(series)))


def lines(
    xs: ArrayLike,
    series: Sequence[Series],
    *,
    x_title: str = "",
    y_title: str = "",
    show: Format = plain,
    show_x: Format = plain,
    floor: float = 0,
    log_x: bool = False,
) -> Markup:
    """A line for each series over ascending `xs`, on an axis that starts at `floor` or below."""
    values, steps = _values(series), np.asarray(xs, dtype=float).tolist()
    if not np.isfinite(values).any():
        return NOTHING
    x = _x_scale(steps, log_x)
    y = Scale.linear(min(floor, np.nanmin(values)), np.nanmax(values), _BOTTOM, _TOP)
    parts = svg.value_axis(y, _LEFT, _RIGHT, show, y_title) + svg.bottom_axis(x, _BOTTOM - 4, _BOTTOM, show_x, x_title)
    for (name, tone), row in zip(_tones(series), values.tolist(), strict=True):
        points = list(zip(steps, row, strict=True))
        runs = [list(run) for known, run in groupby(points, lambda point: math.isfinite(point[1])) if known]
        path = "".join("M" + " ".join(f"{x(step):.1f},{y(value):.1f}" for step, value in run) + "h0" for run in runs)
        parts.append(f'<path class="line {escape(tone)}" d="{path}"/>')
        if len(steps) <= _MAX_MARKED_POINTS:
            parts += [
                f'<circle class="{escape(tone)}" cx="{x(step):.1f}" cy="{y(value):.1f}" r="2.6">'
                f"<title>{escape(f'{x_title} {show_x(step)}, {name}: {show(value)}'.strip())}</title></circle>"
                for run in runs
                for step, value in run
            ]
    return svg.figure(_BOTTOM + _FOOT, parts, svg.legend(_tones(series)))


def scatter(
    groups: Mapping[tuple[str, str], Sequence[Point]],
    *,
    x_title: str = "",
    y_title: str = "",
    show: Format = plain,
    line: Sequence[Point] = (),
    limit: float | None = None,
) -> Markup:
    """Points by their group's name and tone. Later groups are drawn over earlier ones.

    `line` joins some of them, and `limit` draws a dashed upright line at that x.
    """
    if not (points := [point for group in groups.values() for point in group]):
        return NOTHING
    xs, ys = [point.x for point in points], [point.y for point in points]
    xs += [] if limit is None else [limit]
    x, y = Scale.linear(min(xs), max(xs), _LEFT, _RIGHT), Scale.linear(min(ys), max(ys), _BOTTOM, _TOP)
    parts = svg.value_axis(y, _LEFT, _RIGHT, show, y_title) + svg.bottom_axis(x, _TOP, _BOTTOM, plain, x_title)
    if line:
        parts.append(f'<path class="line blue" d="M{" ".join(f"{x(one.x):.1f},{y(one.y):.1f}" for one in line)}"/>')
    if limit is not None:
        parts.append(f'<path class="reference" d="M{x(limit):.1f} {_TOP}V{_BOTTOM}"/>')
    parts += [
        f'<circle class="{escape(tone)}" cx="{x(one.x):.1f}" cy="{y(one.y):.1f}" r="3.2">'
        f"<title>{escape(f'{one.name}: {show(one.y)}, {plain(one.x)}')}</title></circle>"
        for (_, tone), group in groups.items()
        for one in group
    ]
    return svg.figure(_BOTTOM + _FOOT, parts, svg.legend(groups))


def heat_map(
    values: ArrayLike,
    rows: Sequence[object],
    columns: Sequence[object],
    *,
    x_title: str = "",
    y_title: str = "",
    show: Format = plain,
    limits: tuple[float, float] | None = None,
) -> Markup:
    """`values` [rows, columns], darker where higher; NaN is blank. Give two maps the same `limits` to compare them.

    Past 128 rows or columns, neighbours share a cell, which shows their highest value.
    """
    grid = np.asarray(values, dtype=float)
    if not np.isfinite(grid).any():
        return NOTHING
    low, high = limits or (float(np.nanmin(grid)), float(np.nanmax(grid)))
    for axis, size in enumerate(grid.shape):
        grid = np.fmax.reduceat(grid, np.arange(0, size, math.ceil(size / _MAX_CELLS)), axis=axis)
    left, height = max(_LEFT, svg.label_width(rows) + 16), min(_ROW * len(grid), max(290, 4 * len(grid)))
    width, pitch = (_RIGHT - left) / grid.shape[1], height / len(grid)
    shades = np.nan_to_num(((grid - low) / ((high - low) or 1)).clip(0, 1) * (_SHADES - 1) + 1).round().astype(int)
    place = f"translate({left} {_TOP + pitch / 2:.2f}) scale({width:.4f} {pitch:.4f})"
    parts = [f'<g class="heat" transform="{place}">', *_shaded_runs(shades), "</g>", svg.text(0, 12, y_title, "start")]
    if len(rows) * len(columns) == grid.size <= _MAX_TIPS:
        for row, column in np.argwhere(shades).tolist():
            tip = f"{y_title} {rows[row]}, {x_title} {columns[column]}: {show(grid[row, column])}".strip()
            parts.append(svg.box(left + column * width, _TOP + row * pitch, width, pitch, "cell", tip))
    parts += svg.row_labels(rows, left, _TOP, height / len(rows))
    parts += svg.column_labels(columns, left, _RIGHT, _TOP + height, x_title)
    key = f'<span>{escape(show(low))}<i class="ramp"></i>{escape(show(high))}</span>'
    return svg.figure(_TOP + height + _FOOT, parts, key)


def timeline(
    lanes: Mapping[str, Sequence[TimelineBar]],
    *,
    x_title: str = "",
    show: Format = plain,
    tones: Mapping[str, str] | None = None,
) -> Markup:
    """A lane of spans for each name. `tones` colours kinds; the others get theirs in order of appearance."""
    spans = [span for lane in lanes.values() for span in lane]
    if not spans:
        return NOTHING
    kinds = dict.fromkeys(span.kind for span in spans)
    colours = dict(_tones([Series(kind, (), (tones or {}).get(kind)) for kind in kinds]))
    left, pitch = svg.label_width(lanes) + 16, _row_pitch(len(lanes))
    bottom = 4 + pitch * len(lanes)
    x = Scale.linear(min(span.start for span in spans), max(span.end for span in spans), left, _RIGHT, widen=False)
    parts = svg.bottom_axis(x, 4, bottom, show, x_title) + svg.row_labels(list(lanes), left, 4, pitch)
    for at, lane in enumerate(lanes.values()):
        for span in _join_slivers(lane, (x.high - x.low) / WIDTH):
            tip = f"{span.name or span.kind}: {show(span.end - span.start)}"
            width = x(span.end) - x(span.start)
            width -= 0.6 if width > 3 else 0  # a hairline between neighbours
            parts.append(svg.box(x(span.start), 4 + (at + 0.12) * pitch, width, pitch * 0.76, colours[span.kind], tip))
    return svg.figure(bottom + _FOOT, parts, svg.legend(colours.items()))


def _values(series: Sequence[Series]) -> NDArray[np.float64]:
    """[series, points], with NaN for anything that cannot be drawn."""
    values = np.array([one.values for one in series], dtype=float, ndmin=2)
    return np.where(np.isfinite(values), values, np.nan)


def _tones(series: Sequence[Series]) -> list[tuple[str, str]]:
    return [(one.name, one.tone or TONES[index % len(TONES)]) for index, one in enumerate(series)]


def _row_pitch(rows: int) -> float:
    return min(_ROW, max(4, 640 / rows))


def _x_scale(steps: list[float], log: bool) -> Scale:
    if log:
        return Scale.logarithmic(steps, _LEFT, _RIGHT)
    if len(steps) <= 7 and all(step.is_integer() for step in steps):  # no "window 0.5"
        return Scale(steps[0], max(steps[-1], steps[0] + 1), _LEFT, _RIGHT, steps)
    return Scale.linear(steps[0], steps[-1], _LEFT, _RIGHT, widen=False)


def _shaded_runs(shades: NDArray[np.int_]) -> list[str]:
    """One path for each shade, in cell units: a tenth of the size of a rectangle for each cell."""
    paths = [""] * (_SHADES + 1)
    for row, cells in enumerate(shades.tolist()):
        column = 0
        for shade, run in groupby(cells):
            length = len(list(run))
            paths[shade] += f"M{column} {row}h{length}"
            column += length
    return [f'<path opacity="{shade / _SHADES:.2f}" d="{path}"/>' for shade, path in enumerate(paths) if shade and path]


def _join_slivers(lane: Sequence[TimelineBar], pixel: float) -> list[TimelineBar]:
    """Join spans of one kind that are too thin and too close to be told apart, so that a page stays small."""
    joined: list[TimelineBar] = []
    latest: dict[str, int] = {}
    for span in sorted(lane):
        at = latest.get(span.kind)
        if at is not None and span.end - joined[at].start < 2 * pixel:
            joined[at] = TimelineBar(joined[at].start, max(joined[at].end, span.end), span.kind)
        else:
            latest[span.kind] = len(joined)
            joined.append(span)
    return joined
