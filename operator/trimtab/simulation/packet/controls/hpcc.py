"""HPCC: switches write their load into each packet, and the sender aims at a share of the busiest hop."""

import numpy as np

from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.packet.tables import Network


@kernel_inlined
def on_ack(net: Network, number: int, now: int) -> None:
    ack, settings = net.events[number], net.settings[0]
    flow = net.flows[ack.subject]
    new_round = flow.acked > flow.round_ends
    if not flow.reacting:
        flow.reacting, flow.utilization, flow.reference, flow.round_ends = True, 1, flow.line_rate, flow.sent
        for place in range(ack.hops):
            state = net.hop_states[ack.subject, place]
            state.utilization, state.reference, state.rate, state.stage = 1, flow.line_rate, flow.line_rate, 0
            _remember(state, net.telemetry[number, place])
        return
    rate = _next_rate(net, number, new_round) if new_round or settings.fast_react else 0.0
    if rate:
        if settings.paced:
            flow.next_send += flow.last_size / rate - flow.last_size / flow.rate
        flow.rate = rate
        if new_round:
            flow.round_ends = flow.sent


@kernel_inlined
def _next_rate(net: Network, number: int, new_round: bool) -> float:
    """Returns the rate that an ACK's telemetry calls for, or 0 if it tells nothing."""
    ack, settings = net.events[number], net.settings[0]
    flow = net.flows[ack.subject]
    busiest, interval, slowest = -1.0, 0, np.inf
    for place in range(ack.hops):
        hop, state = net.telemetry[number, place], net.hop_states[ack.subject, place]
        if new_round or hop.queued or not settings.skip_empty_hops:
            if hop.link == state.link and hop.time > state.time:  # a sprayed packet may have come another way
                elapsed = hop.time - state.time
                backlog = min(hop.queued, state.queued) / settings.window * flow.line_rate
                load = ((hop.sent - state.sent) / elapsed + backlog) / net.links[hop.link].rate
                if load > busiest:
                    busiest, interval = load, elapsed
                if settings.rate_per_hop:
                    state.rate = _aim(state, load, elapsed, flow.line_rate, new_round, settings)
            _remember(state, hop)
        slowest = min(slowest, state.rate)
    if not interval:
        return 0.0
    return slowest if settings.rate_per_hop else _aim(flow, busiest, interval, flow.line_rate, new_round, settings)


@kernel_inlined
def _remember(state: np.record, hop: np.record) -> None:
    state.link, state.time, state.sent, state.queued = hop.link, hop.time, hop.sent, hop.queued


@kernel_inlined
def _aim(state: np.record, load: float, elapsed: int, line_rate: float, new_round: bool, settings: np.record) -> float:
    """Takes a hop's load into the state's utilization, and returns the rate that follows from that."""
    state.utilization += (load - state.utilization) * min(elapsed / settings.round_trip, 1)
    additive = state.utilization < settings.target_utilization and state.stage < settings.additive_rounds
    rate = state.reference * (1 if additive else settings.target_utilization / state.utilization) + settings.increase
    rate = min(max(rate, settings.min_rate), line_rate)
    if new_round:
        state.reference, state.stage = rate, state.stage + 1 if additive else 0
    return float(rate)
