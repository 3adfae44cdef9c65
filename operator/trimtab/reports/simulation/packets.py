"""The part of a report that shows Packet mode's queues, rates and pauses over time."""

import numpy as np
from markupsafe import Markup

from trimtab.api.transport import PacketSummary
from trimtab.common.units import duration, size, size_unit
from trimtab.reports import charts
from trimtab.reports.page import render
from trimtab.simulation.network.routing import Floats
from trimtab.simulation.packet.simulate import PacketRun

LINKS_DRAWN = 6


def draw(run: PacketRun, summary: PacketSummary) -> Markup:
    links, history, graph = run.net.links, run.history, run.scenario.site.graph
    seconds = np.array(history.times) / 1e9

    def most(scores: Floats, count: int = LINKS_DRAWN) -> list[int]:
        return [int(link) for link in np.argsort(-scores, kind="stable")[:count] if scores[link] > 0]

    def chart(chosen: list[int], column: int, scale: float, title: str) -> Markup | None:
        series = [
            charts.Series(" to ".join(map(graph.name, graph.links[link])), history.of(link)[column] * scale)
            for link in chosen
        ]
        return charts.lines(seconds, series, y_title=title, show_x=duration) if chosen else None

    queues = most(history.peaks() * links["at_switch"])
    # A sender's rate shows its congestion control at work, so those that spent longest below their rate are drawn.
    senders = np.flatnonzero(~links["at_switch"] & (links["sent"] > 0.05 * links["sent"].max()))[:4096]
    throttled = np.zeros(len(links))
    throttled[senders] = [1 + _throttled(history.of(link)[1] / links["rate"][link]) for link in senders]
    unit = size_unit(summary.max_queue_bytes)
    page = render(
        "packets.html",
        summary=summary,
        duration=duration,
        size=size,
        queues=chart(queues, 0, 1 / unit, f"Longest queue, {size(unit).split()[1]}"),
        rates=chart([*queues[:2], *most(throttled, LINKS_DRAWN - 2)], 1, 8, "Gb/s"),
        pauses=chart(most(links["paused_for"].astype(float)), 2, 100, "Paused, % of the time"),
        paused=[(one.by, one.paused, f"{one.pauses:,}", duration(one.seconds)) for one in summary.paused_links],
    )
    return Markup(page.decode())


def _throttled(shares: Floats) -> int:
    """Counts the intervals in which a link sent, but well below its rate."""
    return int(((shares > 0.02) & (shares < 0.9)).sum())
