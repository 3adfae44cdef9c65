"""The report of a ProfileAnalysis."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from trimtab.api.analysis.spec import AnalysisSummary, Location
from trimtab.profiles.capture import CallKind
from trimtab.profiles.detectors.divergence import DeviceTask, Divergence
from trimtab.profiles.detectors.links import MeasuredLink, traffic_by_operation
from trimtab.profiles.diagnosis import Diagnosis, RankPair
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.wording import duration, name_places, name_ranks, short
from trimtab.reports import charts
from trimtab.reports.analysis.text import difference_rows, time_a_step
from trimtab.reports.charts import Series, TimelineBar
from trimtab.reports.page import render

MAX_FINDINGS = 30
MAX_COLLECTIVES = 16
MAX_OPERATIONS = 6
MAX_MATRIX_RANKS = 2048
_CLOSE_UP_TASKS = 12

_WAITS = {
    CallKind.COLLECTIVE: ("In collectives", "orange"),
    CallKind.EXPERT_EXCHANGE: ("In dispatch and combine", "purple"),
    CallKind.POINT_TO_POINT: ("In pipeline transfers", "teal"),
}
_TONES = {"Kernel": "blue", "Kernel that grew": "red", "Communication": "orange", "Launch": "grey", "Host call": "gold"}


class DivergenceView(NamedTuple):
    divergence: Divergence
    whole: Markup
    close_up: Markup | None


class OperationMatrices(NamedTuple):
    operation: str
    megabytes: float
    """Over all links, in a step."""
    bandwidth: Markup
    size: Markup | None
    time: Markup | None


def render_report(
    summary: AnalysisSummary,
    diagnosis: Diagnosis,
    pair: RankPair | None,
    locations: Mapping[int, Location],
    warnings: Sequence[str],
) -> bytes:
    job = diagnosis.job
    return render(
        "analysis.html",
        summary=summary,
        findings=summary.findings[:MAX_FINDINGS],
        warnings=warnings,
        divergences=[_view(divergence) for divergence in diagnosis.divergences],
        waits=_waits(job),
        collectives=_collectives(job),
        overlap=_overlap(job, locations),
        pair=pair and pair.divergence and _view(pair.divergence),
        matrix=_matrix(diagnosis.links, lambda link: link.bandwidth, _bandwidth),
        relative_matrix=_extra_time_matrix(diagnosis.links),
        operations=_operation_matrices(job),
        difference_rows=difference_rows,
        size=_size,
        time_a_step=partial(time_a_step, summary),
        duration=duration,
        name_ranks=name_ranks,
        name_places=name_places,
    )


def _waits(job: ProfiledJob) -> Markup:
    series = [
        Series(name, list(job.waits[kind].values()), tone)
        for kind, (name, tone) in _WAITS.items()
        if any(job.waits[kind].values())
    ]
    if not series:
        return charts.NOTHING
    return charts.stacked_bars([f"rank {rank}" for rank in job.captures], series, show=duration)


def _collectives(job: ProfiledJob) -> list[tuple[str, ...]]:
    """A row for each group and operation; those in which members wait longest come first."""
    rows = []
    for group in job.groups:
        for operation, own in group.by_operation().items():
            waited, last = max((wait, rank) for rank, wait in own.caused_waits.items())
            megabytes = np.mean([call.megabytes for call in own.calls])
            transfer = float(own.elapsed.min(axis=0).sum())
            cells = (
                f"{short(operation)}, {group.name}",
                name_ranks(group.ranks),
                f"{len(own.calls):,}",
                _size(float(megabytes)) if megabytes else "-",
                duration(transfer / job.steps),
                f"rank {last}" if waited else "",
                duration(waited / job.steps),
            )
            rows.append((waited, transfer, cells))
    return [cells for *_, cells in sorted(rows, reverse=True)[:MAX_COLLECTIVES]]


def _overlap(job: ProfiledJob, locations: Mapping[int, Location]) -> Markup:
    computing, exposed, hidden, free = np.array([capture.overlap for capture in job.captures.values()]).T
    return charts.stacked_bars(
        [
            f"rank {rank}" + (f", {name_places([locations[rank]])}" if rank in locations else "")
            for rank in job.captures
        ],
        [
            Series("Computing", computing - hidden, "blue"),
            Series("Computing, with communication hidden", hidden, "green"),
            Series("Exposed communication", exposed, "orange"),
            Series("Free", free, "grey"),
        ],
        show=duration,
    )


def _bandwidth(value: float) -> str:
    return f"{value:.1f} GB/s"


def _size(megabytes: float) -> str:
    return f"{megabytes:,.1f} MB" if megabytes >= 1 else f"{megabytes * 1e3:.3g} kB"


def _extra_time_matrix(links: Sequence[MeasuredLink]) -> Markup | None:
    compared = [link for link in links if link.compared]
    return _matrix(compared, lambda link: link.compared / link.expected - 1, "{:+.0%}".format, least_top=0.25)


def _operation_matrices(job: ProfiledJob) -> list[OperationMatrices]:
    return [
        OperationMatrices(
            operation,
            sum(link.megabytes for link in links) / job.steps,
            bandwidth,
            _matrix(links, lambda link: link.megabytes / job.steps, _size),
            _matrix(links, lambda link: link.time * 1e3 / job.steps, duration),
        )
        for operation, links in list(traffic_by_operation(job).items())[:MAX_OPERATIONS]
        if (bandwidth := _matrix(links, lambda link: link.bandwidth, _bandwidth))
    ]


def _matrix(
    links: Sequence[MeasuredLink],
    value: Callable[[MeasuredLink], float],
    show: Callable[[float], str],
    least_top: float = 0,
) -> Markup | None:
    """One `value` of each link, by sender and receiver, on a scale from zero."""
    values = {
        (link.source, link.target.rank): value(link)
        for link in sorted(links, key=lambda link: link.megabytes)
        if link.target.rank is not None
    }
    sources = sorted({source for source, _ in values})
    targets = sorted({rank for ends in values for rank in ends})
    if not values or len(targets) > MAX_MATRIX_RANKS:
        return None
    grid = np.full((len(sources), len(targets)), np.nan)
    grid[
        np.searchsorted(sources, [ends[0] for ends in values]), np.searchsorted(targets, [ends[1] for ends in values])
    ] = list(values.values())
    limits = 0, max(*values.values(), least_top)
    return charts.heat_map(grid, sources, targets, x_title="to rank", y_title="from rank", show=show, limits=limits)


def _view(divergence: Divergence) -> DivergenceView:
    pairs = divergence.lead_in + divergence.pairs
    close = pairs[: len(divergence.lead_in) + _CLOSE_UP_TASKS]
    return DivergenceView(
        divergence,
        _timelines(divergence, pairs),
        _timelines(divergence, close) if len(pairs) > 2 * len(close) else None,
    )


def _timelines(divergence: Divergence, pairs: Sequence[tuple[DeviceTask, DeviceTask]]) -> Markup:
    """Both ranks' host and device lanes, with time counted from where they part."""
    origin = divergence.pairs[0][1].start
    first = min(task.start for task in pairs[0])
    last = max(task.start + task.duration for pair in pairs for task in pair)
    grown = divergence.kernel_growth()
    lanes: dict[str, list[TimelineBar]] = {}
    for rank, tasks in zip((divergence.slow, divergence.fast), zip(*pairs, strict=True), strict=True):
        tick = (last - first) / 900
        host = [
            TimelineBar(task.launched, task.launched + tick, "Launch", short(task.name))
            for task in tasks
            if not math.isnan(task.launched) and task.launched >= first
        ]
        if rank == divergence.slow and divergence.stall and divergence.stall.start < last:
            end = min(divergence.stall.start + divergence.stall.duration, last)
            host.append(TimelineBar(max(divergence.stall.start, first), end, "Host call", short(divergence.stall.name)))
        lanes[f"rank {rank} host"] = host
        for lane, is_call in (("kernels", False), ("communication", True)):
            lanes[f"rank {rank} {lane}"] = [
                TimelineBar(
                    task.start,
                    task.start + task.duration,
                    _kind(task, rank == divergence.slow and task.name in grown),
                    short(task.name),
                )
                for task in tasks
                if task.is_call == is_call
            ]
    shifted = {
        name: [span._replace(start=span.start - origin, end=span.end - origin) for span in spans]
        for name, spans in lanes.items()
        if spans
    }
    return charts.timeline(shifted, x_title="time since they were last level", show=duration, tones=_TONES)


def _kind(task: DeviceTask, grew: bool) -> str:
    return "Communication" if task.is_call else "Kernel that grew" if grew else "Kernel"
