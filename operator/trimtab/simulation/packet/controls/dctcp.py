"""DCTCP (RFC 8257) on a rate: at most once a round trip, a mark cuts it by half the share of marked packets."""

from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.packet.tables import Network


@kernel_inlined
def on_ack(net: Network, number: int, now: int) -> None:
    ack, settings = net.events[number], net.settings[0]
    flow = net.flows[ack.subject]
    flow.acks += 1
    flow.marks += ack.marked
    new_round = flow.acked > flow.round_ends
    if new_round:
        flow.alpha = flow.alpha + settings.gain * (flow.marks / flow.acks - flow.alpha) if flow.reacting else 1
        flow.reacting, flow.round_ends, flow.acks, flow.marks = True, flow.sent, 0, 0
    if flow.acked <= flow.recovered_at:
        return
    if ack.marked:
        flow.rate, flow.recovered_at = max(flow.rate * (1 - flow.alpha / 2), settings.min_rate), flow.sent
    elif new_round:
        flow.rate = min(flow.rate + settings.dctcp_increase, flow.line_rate)
