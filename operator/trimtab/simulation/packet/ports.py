"""A link's sending end: a queue for each lane, and the choice of what goes next."""

from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.network.tables import NOBODY
from trimtab.simulation.packet import nics, switches
from trimtab.simulation.packet.calendar import schedule_on, wake
from trimtab.simulation.packet.tables import CREDITS, DATA, NEVER, Network


@kernel_inlined
def enqueue(net: Network, number: int, way_on: int) -> None:
    packet, link = net.events[number], net.links[way_on]
    queue = net.queues[way_on, packet.lane]
    if queue.bytes:
        net.events[queue.tail].next = number
    else:
        queue.head = number
    queue.tail = number
    queue.bytes += packet.size
    link.queued += packet.size
    link.peak = max(link.peak, link.queued)


@kernel_inlined
def transmit(net: Network, way_on: int, now: int) -> None:
    """Sends a link's next packet if it is free, and sees to it that the link is woken for the one after."""
    link = net.links[way_on]
    wake_at = link.busy_until
    if wake_at <= now:
        lane, flow, wake_at = _choose(net, way_on, now)
        if lane != NOBODY:
            number = _dequeue(net, way_on, lane, now) if flow == NOBODY else nics.next_packet(net, flow, now)
            _send(net, number, way_on, now)
            wake_at = link.busy_until if link.queued or link.flows else NEVER
    wake(net, way_on, wake_at)


@kernel_inlined
def _choose(net: Network, way_on: int, now: int) -> tuple[int, int, int]:
    """Returns the lane to serve; the flow, unless its queue goes first; and when a flow that is paced may send.

    Priorities are strict, and lanes of one priority take turns by their weights. A NIC's ACKs go before any data.
    """
    link = net.links[way_on]
    best, best_flow, earliest = NOBODY, NOBODY, NEVER
    for lane in range(len(net.lanes) - 1, -1, -1):
        queue, flow = net.queues[way_on, lane], NOBODY
        has_acks = queue.bytes and not link.at_switch
        if link.into == CREDITS and queue.held >= link.allowance:
            continue
        if queue.paused and not (has_acks and net.settings[0].acks_ignore_pauses):
            continue
        if has_acks:
            return lane, NOBODY, NEVER
        if best != NOBODY and (
            net.lanes[lane].priority < net.lanes[best].priority or queue.served >= net.queues[way_on, best].served
        ):
            continue
        if not queue.bytes and queue.flow != NOBODY:
            flow, ready_at = nics.first_ready(net, net.flows[queue.last_sender].next, now)
            earliest = min(earliest, ready_at)
        if queue.bytes or flow != NOBODY:
            best, best_flow = lane, flow
    return best, best_flow, earliest


@kernel_inlined
def _dequeue(net: Network, way_on: int, lane: int, now: int) -> int:
    link, queue = net.links[way_on], net.queues[way_on, lane]
    number = int(queue.head)
    packet = net.events[number]
    queue.head = packet.next
    queue.bytes -= packet.size
    link.queued -= packet.size
    if packet.link != NOBODY:  # it is forwarded, and no ACK that starts here
        switches.release(net, number, now)
        if packet.kind == DATA:
            switches.stamp(net, number, way_on, now)
    return number


@kernel_inlined
def _send(net: Network, number: int, way_on: int, now: int) -> None:
    packet, link = net.events[number], net.links[way_on]
    queue = net.queues[way_on, packet.lane]
    if len(net.lanes) > 1 and (link.at_switch or packet.kind == DATA):
        for lane in range(len(net.lanes)):  # an idle lane saves up no turns
            if net.lanes[lane].priority == net.lanes[packet.lane].priority:
                net.queues[way_on, lane].served = max(net.queues[way_on, lane].served, queue.served)
        queue.served += packet.size / net.lanes[packet.lane].weight
    if link.into == CREDITS:
        queue.held += packet.size
    time = packet.size / link.rate + link.owed_time
    if not net.settings[0].whole_nanoseconds:
        link.owed_time = time - int(time)
    link.busy_until = now + int(time)
    link.sent += packet.size
    schedule_on(net, number, way_on, link.busy_until + link.delay)
