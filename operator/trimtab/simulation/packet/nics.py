"""The two ends of a flow: pacing, the window, acknowledgements, and recovery from loss."""

import numpy as np

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.routing import DESTINATION_PORT, FIRST_PORT, flow_hash, switch_seed
from trimtab.simulation.network.tables import NOBODY
from trimtab.simulation.packet import controls
from trimtab.simulation.packet.calendar import new_event, schedule_on, wake
from trimtab.simulation.packet.tables import ACK, DATA, HASHED, NACK, NEVER, RESEND, SHARED_BUFFER, TIMEOUT, Network

NACK_INTERVAL = 500_000
RETRANSMIT_AFTER = 1_000_000
"""Nanoseconds without progress. This is assumed: SimAI has no such timer, and stalls when a flow's tail is lost."""
_NIC_SEED = 0x8BADF00D


@kernel_unmanaged
def open_flow(net: Network, edge: int, step: int, via: int, size: int, now: int) -> None:
    """Starts a flow of `size` bytes at line rate, for one step of an edge, on its connection `via`."""
    counters, settings, connection = net.counters[0], net.settings[0], net.connections[via]
    number = counters.first_free_flow
    flow = net.flows[number]
    counters.first_free_flow = flow.next
    counters.free_flows -= 1
    counters.offered += size
    net.flows[number] = net.flows[0]
    flow.edge, flow.route, flow.size, flow.bytes, flow.started_at = edge, net.edges[edge].route, size, size, now
    flow.step = step
    flow.source, flow.destination, flow.lane = connection.source, connection.destination, net.routes[flow.route].lane
    flow.port, flow.timer_at, flow.nacked, flow.pace = FIRST_PORT, NEVER, NOBODY, -1
    if settings.new_ports:
        flow.port += net.ports_used[connection.pair] % (65536 - FIRST_PORT)
        net.ports_used[connection.pair] += 1
    seed = switch_seed(_NIC_SEED, settings.seed)
    flow.key = out = flow_hash(seed, flow.source, flow.destination, flow.port, DESTINATION_PORT)
    back = flow_hash(seed, flow.destination, flow.source, DESTINATION_PORT, flow.port)
    if connection.stripe != NOBODY:
        out = back = connection.stripe
    flow.link = net.choices[connection.links + 1 + out % net.choices[connection.links]]
    flow.back_link = net.choices[connection.back_links + 1 + back % net.choices[connection.back_links]]

    link, queue = net.links[flow.link], net.queues[flow.link, flow.lane]
    controlled = settings.control_inside or link.into == SHARED_BUFFER
    flow.rate = flow.line_rate = link.rate
    flow.control = settings.control if controlled else controls.NONE
    flow.window = settings.window if controlled and settings.windowed else np.inf
    flow.in_order = settings.routing == HASHED
    if queue.flow == NOBODY:
        queue.flow = queue.last_sender = flow.next = flow.previous = number
    else:
        flow.next, flow.previous = queue.flow, net.flows[queue.flow].previous
        net.flows[flow.next].previous = net.flows[flow.previous].next = number
    link.flows += 1
    link.disturbed_at = now
    wake(net, flow.link, max(now, link.busy_until))


@kernel_unmanaged
def close_flow(net: Network, number: int, now: int) -> None:
    """Takes a flow whose last byte has been acknowledged off its NIC, and logs it."""
    flow, counters = net.flows[number], net.counters[0]
    link, queue = net.links[flow.link], net.queues[flow.link, flow.lane]
    net.flows[flow.next].previous, net.flows[flow.previous].next = flow.previous, flow.next
    if queue.flow == number:
        queue.flow = NOBODY if flow.next == number else flow.next
    if queue.last_sender == number:
        queue.last_sender = flow.previous
    flow.done, link.disturbed_at = True, now
    link.flows -= 1
    if counters.ended_flows < len(net.ended_flows):
        row = net.ended_flows[counters.ended_flows]
        row.source, row.destination, row.port = flow.source, flow.destination, flow.port
        row.bytes, row.start, row.duration = flow.bytes, flow.started_at, now - flow.started_at
    counters.ended_flows += 1


@kernel_inlined
def forget(net: Network, number: int) -> None:
    """Notes that a packet or a timer of a flow is gone, and frees the flow with the last."""
    flow, counters = net.flows[number], net.counters[0]
    flow.references -= 1
    if flow.done and not flow.references:
        flow.next, counters.first_free_flow = counters.first_free_flow, number
        counters.free_flows += 1


@kernel_inlined
def may_send(net: Network, number: int) -> bool:
    """Whether a flow has bytes left, and room for them in its window."""
    flow = net.flows[number]
    share = flow.rate / flow.line_rate if net.settings[0].window_follows_rate else 1.0
    return bool(flow.sent < flow.size and flow.sent - flow.acked < flow.window * share)


@kernel_inlined
def first_ready(net: Network, first: int, now: int) -> tuple[int, int]:
    """Goes round a ring of flows. Returns one that may send now, or else NOBODY and the time when one may."""
    number, earliest = first, NEVER
    while True:
        flow = net.flows[number]
        if flow.timer_at <= now:
            controls.on_timer(net, number, now)
        if may_send(net, number):
            if int(flow.next_send) <= now:
                return number, NEVER
            earliest = min(earliest, int(flow.next_send))
        number = flow.next
        if number == first:
            return NOBODY, earliest


@kernel_inlined
def next_packet(net: Network, number: int, now: int) -> int:
    flow, settings = net.flows[number], net.settings[0]
    made = new_event(net, DATA, number)
    packet = net.events[made]
    packet.sequence, packet.payload = flow.sent, min(settings.payload, flow.size - flow.sent)
    packet.size = flow.last_size = packet.payload + settings.header
    packet.destination, packet.lane, packet.sent_at = flow.destination, flow.lane, now - flow.lag
    packet.marked, packet.hops = False, 0
    flow.sent += packet.payload
    flow.references += 1
    flow.next_send = now + packet.size / (flow.rate if settings.paced else flow.line_rate)
    net.queues[flow.link, flow.lane].last_sender = number
    net.counters[0].packets += 1
    return made


@kernel_inlined
def answer(net: Network, number: int, now: int) -> bool:
    """Turns a data packet that has arrived into its ACK or NACK. Returns False if it gets neither.

    Packets that take many paths are placed in any order, and acknowledged one by one.
    """
    packet = net.events[number]
    flow = net.flows[packet.subject]
    packet.kind = ACK
    if not flow.in_order or packet.sequence == flow.received:
        net.counters[0].delivered += min(packet.payload, flow.size - flow.received)
        flow.received = min(flow.received + packet.payload, flow.size)
    elif packet.sequence > flow.received:
        if flow.nacked == flow.received and now < flow.nack_again_at:
            return False
        packet.kind, flow.nacked, flow.nack_again_at = NACK, flow.received, now + NACK_INTERVAL
    packet.sequence, packet.destination = flow.received, flow.source
    packet.size, packet.link = net.settings[0].ack_size, NOBODY
    return True


@kernel_inlined
def acknowledge(net: Network, number: int, now: int) -> None:
    """Takes an ACK or a NACK in at its flow's source."""
    packet = net.events[number]
    flow = net.flows[packet.subject]
    flow.acked = max(flow.acked, packet.sequence) if flow.in_order else flow.acked + packet.payload
    flow.sent = max(flow.sent, flow.acked)
    flow.acked_at, flow.round_trip = now - flow.lag, now - flow.lag - packet.sent_at
    if packet.kind == NACK:
        _go_back(net, packet.subject, flow.acked)
    if flow.timer_at <= now:
        controls.on_timer(net, packet.subject, now)
    controls.on_ack(flow.control, net, number, now)


@kernel_inlined
def _go_back(net: Network, number: int, sequence: int) -> None:
    flow = net.flows[number]
    net.counters[0].resent += flow.sent - sequence
    flow.sent = sequence


@kernel_unmanaged
def lose(net: Network, number: int, now: int) -> None:
    """Drops a packet, and starts the timer by which its source will find out if nothing else tells it."""
    packet = net.events[number]
    flow = net.flows[packet.subject]
    net.counters[0].drops += 1
    net.links[packet.link].disturbed_at = now
    if not flow.in_order or not flow.timing_out:
        timer = new_event(net, TIMEOUT if flow.in_order else RESEND, packet.subject)
        net.events[timer].sequence, net.events[timer].payload = flow.acked, packet.payload
        flow.timing_out = flow.in_order
        flow.references += 1
        schedule_on(net, timer, flow.link, now + (RETRANSMIT_AFTER if flow.in_order else net.settings[0].round_trip))


@kernel_unmanaged
def time_out(net: Network, number: int, now: int) -> None:
    """Sends again what a timer finds lost: that one packet if order does not matter, else all since the last ACK."""
    timer = net.events[number]
    flow = net.flows[timer.subject]
    if flow.done:
        return
    if timer.kind == RESEND:
        _go_back(net, timer.subject, flow.sent - timer.payload)
        return
    if flow.acked == timer.sequence:
        _go_back(net, timer.subject, flow.acked)
    again = new_event(net, TIMEOUT, timer.subject)
    net.events[again].sequence = flow.acked
    flow.references += 1
    schedule_on(net, again, flow.link, now + RETRANSMIT_AFTER)
