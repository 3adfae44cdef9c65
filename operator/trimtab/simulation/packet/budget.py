"""Estimates a run's events beforehand, from a run of the same flows in Network mode."""

from typing import NamedTuple

import numpy as np

from trimtab.fabric.graph import SCALE_OUT
from trimtab.simulation.network.scenario import RoutedPrograms, ScenarioRun
from trimtab.simulation.packet.layout import kept_channels
from trimtab.simulation.packet.operations import SAMPLES

EVENTS_PER_SECOND = 15e6
"""Roughly, on one core."""
_EVENTS_PER_HOP = 3  # a packet arrives, its ACK arrives, and a port is woken
_HOPS_PER_MESSAGE = 4
_HOPS_TO_SETTLE = 1200
"""Packets times links, for a flow to be found steady."""
_CROWDED = 3.5
"""Flows on one port above which their windows fill its queue past the ECN threshold, so that they never settle."""


class EventEstimate(NamedTuple):
    exact: float
    with_shortcuts: float


def estimate(scenario: RoutedPrograms, ideal: ScenarioRun, payload: int, folds: bool) -> EventEstimate:
    """`folds` says whether shortcuts may leave out the channels that others stand for."""
    folded, routes, graph = scenario.folded, ideal.routes, scenario.site.graph
    hops, messages, fan, phases, copies = np.zeros((5, len(routes)))
    for stream, kept in kept_channels(folded, len(graph.ends)).items():
        firsts = folded.programs.channels["routes"][folded.channel_classes[stream]]
        for shape, (loads, (nodes, flows, order, _)) in enumerate(zip(stream.shapes, stream.messages, strict=True)):
            hops[firsts + shape] = np.bincount(loads.groups, loads.weights, len(firsts))
            messages[firsts + shape] = len(flows.shares) * order.steps
            fan[firsts + shape] = len(flows.shares) / nodes.shape[1] if len(flows.shares) > 1 else 1
            phases[firsts + shape] = sum(phase.shape == shape for each in stream.operations for phase in each)
            np.add.at(copies, firsts + shape, kept if folds else 1)
    starts, moved = np.maximum(routes["starts"], 1), np.maximum(routes["moved"], 1e-9)
    each = _EVENTS_PER_HOP * (moved / routes["scale"] / starts * hops / payload + _HOPS_PER_MESSAGE * messages)

    outside = graph.planes[folded.route_ports // 2] == SCALE_OUT
    slowdown = routes["busy"] * np.where(routes["starts"], scenario.wires.port_rates[folded.route_ports], 0) / moved
    crowded = outside & (np.maximum(slowdown, fan / 2) > _CROWDED)
    settled = np.where(crowded, each, np.minimum(each, _EVENTS_PER_HOP * _HOPS_TO_SETTLE * messages))
    met_others = (routes["busy"] * np.where(routes["starts"], routes["ceiling"], 0) / moved - 1).clip(0, 1)
    simulated = np.minimum(starts, phases * np.where(crowded, SAMPLES, 1) + starts * met_others)
    return EventEstimate(float(each * starts @ folded.route_copies), float(settled * simulated @ copies))
