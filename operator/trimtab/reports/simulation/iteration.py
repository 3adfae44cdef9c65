"""The report of a SimulationRun."""

from collections.abc import Sequence

from markupsafe import Markup

from trimtab.api.network import NetworkSummary
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.units import duration, size
from trimtab.fabric.hardware import GIB
from trimtab.reports import charts
from trimtab.reports.page import render
from trimtab.reports.simulation.iteration_text import GROUP_NAMES, time_parts
from trimtab.simulation.training.memory import Memory
from trimtab.simulation.training.outcome import AFTER, BACKWARD, BEFORE, FORWARD, SKIPPED, Outcome, both_ends
from trimtab.workload.operations import Group

MAX_DRAWN_PASSES = 200  # of one stage
_GROUP_TONES = {
    Group.TP: "orange",
    Group.PP: "gold",
    Group.CP: "teal",
    Group.DP: "green",
    Group.EP: "purple",
    Group.EXPERT_TP: "pink",
    Group.EXPERT_TP_EP: "navy",
    Group.EXPERT_DP: "lime",
    Group.EMBEDDING: "brown",
    Group.HOST: "red",
}
_PASS_TONES = {FORWARD: "blue", BACKWARD: "orange", BEFORE: "teal", AFTER: "green", SKIPPED: "grey"}


def render_report(
    name: str,
    summary: SimulationSummary,
    outcome: Outcome | None,
    memory: Sequence[Memory],
    warnings: Sequence[str],
    packets: Markup | None = None,
) -> bytes:
    assert summary.breakdown
    assert summary.iteration_seconds
    parts = time_parts(summary.breakdown)
    return render(
        "simulation.html",
        name=name,
        summary=summary,
        warnings=warnings,
        duration=duration,
        parts=[(part, duration(time), f"{time / summary.iteration_seconds:.1%}") for part, time in parts.items()],
        stages=_stage_times(outcome) if outcome else None,
        timeline=_timeline(outcome) if outcome else None,
        memory=_stage_memory(memory) if memory else None,
        network=_network_tables(summary.network) if summary.network else None,
        packets=packets,
        traffic=[
            (
                f"{GROUP_NAMES[row.group]} ({row.group})",
                row.operation,
                size(row.bytes),
                f"{row.calls:,}",
                size(row.bytes * row.calls),
                duration(row.seconds),
            )
            for row in summary.traffic
        ],
    )


def link_rows(network: NetworkSummary) -> list[tuple[str, ...]]:
    """The busiest links of all networks, the fullest first."""
    links = sorted(network.busiest_links, key=lambda link: -link.utilization_percent)
    return [(link.link, f"{link.alike:,}", f"{link.utilization_percent:.1f}%") for link in links]


def _network_tables(network: NetworkSummary) -> dict[str, list[tuple[str, ...]]]:
    return {
        "delays": [(delay.traffic, f"{delay.slowdown:.2f}") for delay in network.traffic],
        "links": link_rows(network),
        "jobs": [(job.name, duration(job.iteration_seconds)) for job in network.jobs],
    }


def _stage_times(outcome: Outcome) -> Markup:
    stages = both_ends(len(outcome.stages))
    totals = [outcome.totals(stage) for stage in stages]
    exposed = {group: [one.exposed.get(group, 0) for one in totals] for group in Group}
    series = [
        charts.Series("compute", [one.compute for one in totals], "blue"),
        *(
            charts.Series(GROUP_NAMES[group], times, _GROUP_TONES[group])
            for group, times in exposed.items()
            if any(times)
        ),
        charts.Series("bubble", [one.bubble for one in totals], "grey"),
    ]
    return charts.stacked_bars([f"Stage {stage}" for stage in stages], series, show=duration)


def _timeline(outcome: Outcome) -> Markup:
    """The start of a long iteration, where its pipeline fills; a page has no room for thousands of passes."""
    stages = both_ends(len(outcome.stages))
    passes = [one for one in outcome.timeline if one.stage in stages and one.kind in _PASS_TONES]
    starts = sorted(one.start for one in passes if one.stage == 0)
    gaps = [one.start for one in passes if one.kind == SKIPPED]
    horizon = min([outcome.seconds, *starts[MAX_DRAWN_PASSES:], *gaps])
    lanes: dict[str, list[charts.TimelineBar]] = {f"Stage {stage}": [] for stage in stages}
    for one in passes:
        if one.start < horizon:
            lanes[f"Stage {one.stage}"].append(charts.TimelineBar(one.start, min(one.end, horizon), one.kind, one.name))
    title = f"The first {duration(horizon)} of {duration(outcome.seconds)}" if horizon < outcome.seconds else ""
    return charts.timeline(lanes, x_title=title, show=duration, tones=_PASS_TONES)


def _stage_memory(memory: Sequence[Memory]) -> Markup:
    stages = both_ends(len(memory))
    series = [charts.Series(part, [getattr(memory[stage], part) / GIB for stage in stages]) for part in Memory._fields]
    return charts.stacked_bars(
        [f"Stage {stage}" for stage in stages], series, x_title="GiB on one device", show="{:,.1f}".format
    )
