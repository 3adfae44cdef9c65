"""The `collectives` study, for the terminal and as a page."""

from collections.abc import Sequence

from markupsafe import Markup

from trimtab.api.simulation.collectives import CollectivesSummary
from trimtab.common.units import duration, size, size_unit
from trimtab.reports import charts
from trimtab.reports.page import render
from trimtab.reports.svg import Format
from trimtab.reports.text_table import text_table


def describe(found: CollectivesSummary) -> str:
    return f"{found.headline()}\n\n{text_table(*_table(found))}"


def render_report(name: str, found: CollectivesSummary, warnings: Sequence[str]) -> bytes:
    costs = found.strategies

    def chart(title: str, values: Sequence[float], show: Format, tone: str) -> Markup:
        labels = [cost.strategy.meaning for cost in costs]
        return charts.stacked_bars(labels, [charts.Series(title, values, tone)], show=show)

    measured = [cost.measured_seconds for cost in costs if cost.measured_seconds is not None]
    headings, rows = _table(found)
    unit = size_unit(max(cost.buffer_bytes for cost in costs))  # so that the ticks are round in it
    return render(
        "collectives.html",
        name=name,
        found=found,
        best=next(cost for cost in costs if cost.strategy is found.recommended),
        warnings=warnings,
        duration=duration,
        size=size,
        headings=headings,
        rows=rows,
        measured=chart("Measured on CPUs", measured, duration, "green") if measured else None,
        simulated=chart("Simulated", [cost.simulated_seconds for cost in costs], duration, "blue"),
        buffers=chart(
            "Buffers of one rank", [cost.buffer_bytes / unit for cost in costs], lambda x: size(x * unit), "orange"
        ),
    )


def _table(found: CollectivesSummary) -> tuple[list[str], list[list[str]]]:
    headings = ["Strategy", "Simulated", "Sent", "Buffers"]
    if found.strategies[0].measured_seconds is not None:
        headings += ["Measured", "Off one process by"]
    rows = []
    for cost in found.strategies:
        row = [cost.strategy.meaning, duration(cost.simulated_seconds), size(cost.sent_bytes), size(cost.buffer_bytes)]
        if cost.measured_seconds is not None:
            row += [duration(cost.measured_seconds), f"{cost.relative_error:.2g}"]
        rows.append(row)
    return headings, rows
