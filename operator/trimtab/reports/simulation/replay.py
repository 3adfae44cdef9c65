"""What a Replay measured: for the terminal, as a page, and as the CSV that `trimtab calibrate` reads."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from trimtab.api.simulation.replay import MeasuredTransfer, ReplaySummary
from trimtab.common.units import duration, size
from trimtab.reports import charts
from trimtab.reports.csv_table import csv_table
from trimtab.reports.page import render
from trimtab.reports.text_table import text_table
from trimtab.simulation.replay.plan import WORLD

_HEADINGS = ("Group", "Operation", "Ranks", "Nodes", "Size", "Calls", "Time", "Algorithm GB/s", "Bus GB/s")


def describe(replay: ReplaySummary) -> str:
    scale = [f"Sizes are 1/{replay.scale_down:,} of the workload's."] if replay.scale_down > 1 else []
    return "\n".join([replay.headline(), *scale, "", text_table(_HEADINGS, map(_cells, replay.transfers), words=2)])


def encode_csv(rows: Sequence[MeasuredTransfer]) -> bytes:
    return csv_table([list(rows[0].dump()), *(list(row.dump().values()) for row in rows)])


def render_report(name: str, replay: ReplaySummary, rows: Sequence[MeasuredTransfer], warnings: Sequence[str]) -> bytes:
    return render(
        "replay.html",
        name=name,
        replay=replay,
        warnings=warnings,
        fastest=max(rows, key=lambda row: row.bus_gigabytes_per_second),
        quickest=min(rows, key=lambda row: row.seconds),
        duration=duration,
        size=size,
        chart=_bandwidth_chart(rows),
        headings=_HEADINGS,
        rows=[_cells(row) for row in rows],
    )


def _cells(row: MeasuredTransfer) -> tuple[str, ...]:
    rates = f"{row.algorithm_gigabytes_per_second:.3g}", f"{row.bus_gigabytes_per_second:.3g}"
    counts = f"{row.ranks:,}", f"{row.nodes:,}", size(row.bytes), f"{row.calls:,}"
    return row.group, row.operation, *counts, duration(row.seconds), *rates


def _bandwidth_chart(rows: Sequence[MeasuredTransfer]) -> Markup:
    """Lines over the sizes of a benchmark; a workload, whose groups have sizes of their own, gets bars."""
    rates = {(row.operation, row.bytes): row.bus_gigabytes_per_second for row in rows}
    sizes, operations = sorted({row.bytes for row in rows}), dict.fromkeys(row.operation for row in rows)
    if len(sizes) > 1 and all(row.group == WORLD for row in rows):
        series = [charts.Series(name, [rates.get((name, each), math.nan) for each in sizes]) for name in operations]
        return charts.lines(sizes, series, x_title="Size", y_title="GB/s on the bus", show_x=size, log_x=True)
    largest = {f"{row.group} {row.operation}": row.bus_gigabytes_per_second for row in rows}  # sizes ascend
    series = [charts.Series("At the largest size", list(largest.values()))]
    return charts.stacked_bars(list(largest), series, x_title="GB/s on the bus, at the largest size")
