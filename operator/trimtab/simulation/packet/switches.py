"""What a switch does with a packet: choose its way on, find it room, mark it, and hold back its sender."""

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.routing import DESTINATION_PORT, flow_hash, switch_seed
from trimtab.simulation.network.tables import NOBODY
from trimtab.simulation.packet.calendar import chance, new_event, schedule_on, wake
from trimtab.simulation.packet.tables import (
    CREDITS,
    DATA,
    HASHED,
    NEVER,
    PAUSE,
    RESUME,
    SPRAYED,
    TELEMETRY_HOPS,
    Network,
)

RESERVED_BYTES = 4096
"""Of the buffer, for each port."""
_RESUME_MARGIN = 3072


@kernel_inlined
def next_link(net: Network, number: int, switch: int, now: int) -> int:
    """Chooses one of the links that lead from a switch to a packet's destination."""
    packet, settings = net.events[number], net.settings[0]
    place = net.next_hops[packet.destination, switch - 2 * settings.devices]
    count, turn = net.choices[place], 0
    if count > 1:
        flow = net.flows[packet.subject]
        if settings.routing == HASHED:
            seed = switch_seed(switch - settings.devices, settings.seed)
            if packet.kind == DATA:
                turn = flow_hash(seed, flow.source, flow.destination, flow.port, DESTINATION_PORT) % count
            else:
                turn = flow_hash(seed, flow.destination, flow.source, DESTINATION_PORT, flow.port) % count
        else:
            turn = (flow.key + packet.sequence // settings.payload) % count
            if settings.routing != SPRAYED:
                return _least_queued(net, place + 1, count, turn, now)
    return int(net.choices[place + 1 + turn])


@kernel_inlined
def _least_queued(net: Network, first: int, count: int, turn: int, now: int) -> int:
    best, shortest = 0, float(NEVER)
    for step in range(count):
        number = net.choices[first + turn + step - (count if turn + step >= count else 0)]
        link = net.links[number]
        wait = max(link.busy_until - now, 0) + link.queued / link.rate
        if wait < shortest:
            best, shortest = number, wait
            if not wait:
                break
    return best


@kernel_inlined
def admit(net: Network, number: int, now: int) -> bool:
    """Books a packet in the shared buffer of the switch that it has reached, and pauses its sender if need be.

    Returns False if there is no room.
    """
    packet = net.events[number]
    link, queue = net.links[packet.link], net.queues[packet.link, packet.lane]
    shared = queue.held + packet.size - RESERVED_BYTES
    if shared <= max(net.free_buffer[link.target] * link.buffer_share, 0):
        queue.held += packet.size
        net.free_buffer[link.target] -= min(max(shared, 0), packet.size)
    elif queue.headroom + packet.size <= link.allowance:
        queue.headroom += packet.size
    else:
        return False
    full = queue.headroom or queue.held - RESERVED_BYTES >= max(net.free_buffer[link.target] * link.buffer_share, 1)
    if full and not queue.pausing and net.settings[0].lossless:
        _signal(net, packet.link, packet.lane, PAUSE, now)
    return True


@kernel_inlined
def release(net: Network, number: int, now: int) -> None:
    """Frees the room or the credits of a packet that leaves a switch, and lets its sender go on if it can."""
    packet = net.events[number]
    link, queue = net.links[packet.link], net.queues[packet.link, packet.lane]
    if link.into == CREDITS:
        queue.held -= packet.size
        if queue.held < link.allowance <= queue.held + packet.size:
            wake(net, packet.link, now + link.delay)
        return
    from_headroom = min(queue.headroom, packet.size)
    net.free_buffer[link.target] += min(packet.size - from_headroom, max(queue.held - RESERVED_BYTES, 0))
    queue.headroom -= from_headroom
    queue.held -= packet.size - from_headroom
    if queue.pausing and not queue.headroom:
        shared = queue.held - RESERVED_BYTES
        if shared <= 0 or shared + _RESUME_MARGIN <= net.free_buffer[link.target] * link.buffer_share:
            _signal(net, packet.link, packet.lane, RESUME, now)


@kernel_unmanaged
def _signal(net: Network, link: int, lane: int, kind: int, now: int) -> None:
    """Sends a PFC frame back along a link, straight after the packet that is being sent."""
    net.queues[link, lane].pausing = kind == PAUSE
    frame, back = new_event(net, kind, NOBODY), net.links[link ^ 1]
    net.events[frame].lane = lane
    schedule_on(net, frame, link, max(now, back.busy_until) + back.delay)


@kernel_unmanaged
def obey(net: Network, number: int, now: int) -> None:
    """Pauses or resumes a lane, as a PFC frame that has arrived says."""
    frame, counters = net.events[number], net.counters[0]
    link, queue, pause = net.links[frame.link], net.queues[frame.link, frame.lane], frame.kind == PAUSE
    link.disturbed_at = now
    if pause:
        queue.paused_at = now
        link.pauses += 1
        counters.pauses += 1
    else:
        link.paused_for += now - queue.paused_at
    queue.paused = pause
    if counters.pause_frames < len(net.pause_frames):
        row = net.pause_frames[counters.pause_frames]
        row.time, row.link, row.pause = now, frame.link, pause
    counters.pause_frames += 1


@kernel_inlined
def stamp(net: Network, number: int, way_on: int, now: int) -> None:
    """Marks a departing data packet by the queue that it leaves behind, and writes its telemetry."""
    packet, link, settings = net.events[number], net.links[way_on], net.settings[0]
    queued = net.queues[way_on, packet.lane].bytes
    if queued > link.marks_from:
        net.routes[net.flows[packet.subject].route].varies = True
        slope = link.mark_chance / (link.marks_all_from - link.marks_from)
        if queued > link.marks_all_from or chance(net) < slope * (queued - link.marks_from):
            net.counters[0].marks += not packet.marked
            packet.marked = True
        link.disturbed_at = now
    if settings.telemetry and net.links[packet.link].into != CREDITS and packet.hops < TELEMETRY_HOPS:
        hop = net.telemetry[number, packet.hops]
        hop.link, hop.time = way_on, now - link.lag
        hop.sent = link.sent - link.sent % (128 * settings.telemetry_scale)
        hop.queued = link.queued - link.queued % (80 * settings.telemetry_scale)
        packet.hops += 1
