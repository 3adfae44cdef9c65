"""The report of a list of flows."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.units import duration, size
from trimtab.reports.page import render
from trimtab.reports.simulation.iteration import link_rows
from trimtab.simulation.network.flow_list import FlowList

FLOWS_SHOWN = 20


def render_report(
    name: str,
    summary: SimulationSummary,
    flows: FlowList,
    durations: NDArray[np.int64],
    packets: Markup | None,
    warnings: Sequence[str],
) -> bytes:
    """`durations[flows]` are in nanoseconds."""
    assert summary.network
    rates = 8 * flows.sizes / np.maximum(durations, 1)
    return render(
        "flows.html",
        name=name,
        summary=summary,
        warnings=warnings,
        duration=duration,
        size=size,
        packets=packets,
        slowest=[
            (
                flows.sources[at],
                flows.destinations[at],
                size(flows.sizes[at]),
                duration(durations[at] / 1e9),
                f"{rates[at]:,.1f}",
            )
            for at in np.argsort(-durations, kind="stable")[:FLOWS_SHOWN]
        ],
        links=link_rows(summary.network),
    )
