"""The shortcut of jumping over steady states.

Routes that share links are checked together, at intervals that double while nothing happens to them. Once every flow
keeps its pace, their links are frozen with all that is on them. They thaw when a flow is about to end, a timer is due
or another route arrives. Each flow then has that much less to send, and goes on from the very state that it was in.
"""

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.tables import NOBODY
from trimtab.simulation.packet.calendar import new_event, schedule
from trimtab.simulation.packet.tables import CHECK, FROZEN, NEVER, RUNNING, Network

TOLERANCE = 0.004
"""By how much a flow's pace may differ from one interval to the next."""
_DRIFT = 0.01
"""By how much a flow's pace would change during a jump, at most, if it went on changing as it has."""
_FEWEST_PACKETS = 16
"""In an interval, for a pace to count."""
_FIRST_INTERVAL, _STARVED_AFTER = 2, 8  # round trips


@kernel_inlined
def watch(net: Network, number: int, now: int, interval: int) -> None:
    """Schedules a route's next check."""
    route = net.routes[number]
    route.interval = max(interval, _FIRST_INTERVAL * net.settings[0].round_trip)
    route.checked_at = now
    if route.left:
        route.due_at = now + route.interval
        schedule(net, new_event(net, CHECK, number), route.due_at)


@kernel_unmanaged
def check(net: Network, number: int, now: int) -> None:
    """Measures the flows that share links with a route, and freezes them if they are steady; or ends their jump."""
    route = net.routes[number]
    if route.due_at != now or not route.left:
        return
    if route.state == FROZEN:
        thaw(net, number, now)
        return
    routes, links = _find_sharers(net, number)
    jump, disturbed, interval = float(NEVER), False, now - route.checked_at
    for other in net.found_routes[:routes]:
        sharer = net.routes[other]
        disturbed |= sharer.starting > 0 or not sharer.left or sharer.lossy or sharer.checked_at != route.checked_at
    for found in net.found_links[:links]:
        link = net.links[found]
        disturbed |= link.disturbed_at >= route.checked_at
        link.pace, link.checked_sent = (link.sent - link.checked_sent) / interval, link.sent
        for lane in range(len(net.lanes)):
            flow = first = net.queues[found, lane].flow
            while flow != NOBODY:
                jump = min(jump, _measure(net, flow, now, interval))
                flow = NOBODY if net.flows[flow].next == first else net.flows[flow].next
    if jump == NEVER and not disturbed:  # nothing moves, and no check will change that
        return
    if disturbed or jump < interval:
        for other in net.found_routes[:routes]:
            watch(net, other, now, 0 if disturbed else 2 * interval)
        return
    for found in net.found_links[:links]:
        net.links[found].frozen, net.links[found].frozen_at = True, now
    for other in net.found_routes[:routes]:
        net.routes[other].state, net.routes[other].due_at, net.routes[other].checked_at = FROZEN, NOBODY, now
    route.due_at = now + int(jump)
    schedule(net, new_event(net, CHECK, number), route.due_at)


@kernel_inlined
def _measure(net: Network, number: int, now: int, interval: int) -> float:
    """Notes a flow's pace since the last check. Returns for how long it can be trusted to keep it."""
    flow, settings = net.flows[number], net.settings[0]
    moved, flight, before = flow.acked - flow.checked_acked, flow.sent - flow.acked, flow.pace
    flow.pace = -1 if moved else 0
    if moved >= _FEWEST_PACKETS * settings.payload and flow.checked_acked:
        flow.pace = moved / (flow.acked_at - flow.checked_acked_at)
    slack = 2 * settings.payload + TOLERANCE * moved
    regular = abs(flight - flow.checked_flight) <= slack and abs(flow.pace * interval - moved) <= 4 * slack
    drift = max(abs(flow.pace - before) / flow.pace, abs(flow.rate - flow.checked_rate) / flow.rate)
    flow.checked_acked, flow.checked_acked_at = flow.acked, flow.acked_at
    flow.checked_flight, flow.checked_rate = flight, flow.rate
    if not moved and not before:
        outranked = net.lanes[flow.lane].priority < net.lanes[len(net.lanes) - 1].priority
        unpaced = flow.rate * interval >= _FEWEST_PACKETS * settings.payload
        starved = outranked and unpaced and regular and interval >= _STARVED_AFTER * settings.round_trip
        return float(NEVER if starved or interval > 1 << 32 else 0)
    if flow.pace <= 0 or drift > TOLERANCE or not regular or interval < 2 * flow.round_trip:
        return 0.0
    drift = max(drift, settings.payload / (_FEWEST_PACKETS * moved))  # a short interval may agree by chance
    unsent = flow.size - flow.sent - 3 * settings.payload
    return float(min(interval * _DRIFT / drift, unsent / flow.pace, flow.timer_at - now))


@kernel_unmanaged
def thaw(net: Network, number: int, now: int) -> None:
    """Ends the jump of a route and of those that were frozen with it."""
    routes, links = _find_sharers(net, number)
    elapsed, interval = now - net.routes[number].checked_at, net.routes[number].interval
    for found in net.found_links[:links]:
        link = net.links[found]
        link.frozen = False
        link.lag += elapsed
        link.busy_until += elapsed
        link.wake_at += elapsed if link.wake_at != NEVER else 0
        link.skipped += link.pace * elapsed
        while link.first_parked != NOBODY:
            parked = link.first_parked
            link.first_parked = net.events[parked].next
            schedule(net, parked, net.events[parked].due + link.lag)
        for lane in range(len(net.lanes)):
            flow = first = net.queues[found, lane].flow
            while flow != NOBODY:
                _skip(net, flow, elapsed)
                flow = NOBODY if net.flows[flow].next == first else net.flows[flow].next
    for other in net.found_routes[:routes]:
        net.routes[other].state = RUNNING
        watch(net, other, now, 2 * interval)


@kernel_inlined
def _skip(net: Network, number: int, elapsed: int) -> None:
    flow, payload = net.flows[number], net.settings[0].payload
    flow.owed_bytes += flow.pace * elapsed
    skipped = int(flow.owed_bytes / payload + 0.5) * payload
    flow.owed_bytes -= skipped
    flow.size -= skipped
    flow.lag += elapsed
    flow.next_send += elapsed
    net.counters[0].skipped += skipped


@kernel_inlined
def park(net: Network, number: int) -> None:
    """Keeps an event that has come due on a frozen link."""
    link = net.links[net.events[number].link]
    if link.first_parked == NOBODY:
        link.first_parked = number
    else:
        net.events[link.last_parked].next = number
    link.last_parked, net.events[number].next = number, NOBODY


@kernel_unmanaged
def _find_sharers(net: Network, number: int) -> tuple[int, int]:
    """Lists the routes that links tie to a route, and those links, in `found_routes` and `found_links`."""
    net.found_routes[0], net.routes[number].seen = number, True
    routes, links, visited = 1, 0, 0
    while visited < routes:
        route = net.routes[net.found_routes[visited]]
        visited += 1
        for row in range(route.first_link, route.stop_link):
            link = net.links[net.footprints[row].link]
            if link.seen:
                continue
            link.seen, net.found_links[links], user = True, net.footprints[row].link, link.first_user
            links += 1
            while user != NOBODY:
                other = net.footprints[user].route
                if not net.routes[other].seen:
                    net.routes[other].seen, net.found_routes[routes] = True, other
                    routes += 1
                user = net.footprints[user].next
    for other in net.found_routes[:routes]:
        net.routes[other].seen = False
    for found in net.found_links[:links]:
        net.links[found].seen = False
    return routes, links
