"""A phase of an operation, from its launch to its last message; and the shortcut of simulating it only once.

A phase that has run with all its links to itself is remembered. When it next finds them idle, only its end is
scheduled. If something else then comes onto one of them, the phase is simulated after all, from its start. Nothing has
touched its links since, so that is exact.
"""

import math

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.tables import NOBODY
from trimtab.simulation.packet import nics, steady
from trimtab.simulation.packet.calendar import new_event, schedule
from trimtab.simulation.packet.tables import FINISH, FROZEN, IDLE, LAUNCH, REMEMBERED, RUNNING, START, Network

SAMPLES = 8
"""How often a phase is simulated before its mean stands for it, if marks, losses or hashes make its time vary."""


@kernel_unmanaged
def launch(net: Network, number: int, now: int) -> None:
    """Starts the phase whose volume and memo the route holds."""
    route = net.routes[number]
    route.alone, catching_up = True, False
    for row in range(route.first_link, route.stop_link):
        user = net.links[net.footprints[row].link].first_user
        if user != NOBODY:  # of several, none is alone or remembered, and all are frozen together
            other = net.footprints[user].route
            route.alone = net.routes[other].alone = False
            if net.routes[other].state == FROZEN:
                steady.thaw(net, other, now)
            elif net.routes[other].state == REMEMBERED:
                _simulate(net, other, net.routes[other].started_at)
                catching_up = True
    if catching_up:
        schedule(net, new_event(net, LAUNCH, number), now)
        return
    for row in range(route.first_link, route.stop_link):
        entry = net.footprints[row]
        link = net.links[entry.link]
        entry.next, entry.previous = link.first_user, NOBODY
        if entry.next != NOBODY:
            net.footprints[entry.next].previous = row
        link.first_user = row
    route.started_at, memo = now, net.memos[route.memo]
    if net.settings[0].takes_shortcuts and route.alone and memo.alone >= (SAMPLES if route.varies else 1):
        route.state, route.due_at = REMEMBERED, now + memo.alone_time // memo.alone
        schedule(net, new_event(net, FINISH, number), route.due_at)
    else:
        _simulate(net, number, now)


@kernel_unmanaged
def _simulate(net: Network, number: int, now: int) -> None:
    route = net.routes[number]
    route.state, route.left, route.due_at = RUNNING, 0, NOBODY
    for row in range(route.first, route.stop):
        edge = net.edges[row]
        route.left += edge.steps * (edge.stop - edge.first)
        if not edge.waits:
            _issue(net, row, 0, now)
    if net.settings[0].takes_shortcuts:
        steady.watch(net, number, now, 0)


@kernel_inlined
def _issue(net: Network, row: int, step: int, time: int) -> None:
    net.routes[net.edges[row].route].starting += 1
    start = new_event(net, START, row)
    net.events[start].sequence = step
    schedule(net, start, time)


@kernel_unmanaged
def start_message(net: Network, row: int, step: int, now: int) -> None:
    edge = net.edges[row]
    route = net.routes[edge.route]
    route.starting -= 1
    size = max(int(route.volume * edge.share * (1 + 1e-14)), 1)  # not a byte short for rounding
    for via in range(edge.first, edge.stop):
        nics.open_flow(net, row, step, via, math.ceil(size * net.connections[via].fraction), now)


@kernel_unmanaged
def end_flow(net: Network, number: int, now: int) -> None:
    """Closes a flow, and releases the messages that waited for it, or ends the phase."""
    nics.close_flow(net, number, now)
    edge = net.edges[net.flows[number].edge]
    for place in range(edge.first_follower, edge.stop_follower):
        follower = net.edges[net.followers[place]]
        step = net.flows[number].step + (not follower.waits)
        if step < follower.steps:
            net.heard[follower.first_step + step] += 1
            if net.heard[follower.first_step + step] == follower.awaited:
                net.heard[follower.first_step + step] = 0
                _issue(net, net.followers[place], step, now + net.settings[0].send_latency)
    route = net.routes[edge.route]
    route.left -= 1
    if not route.left:
        route.due_at = max(now, net.counters[0].cursor)  # even if it was caught up with, and was quicker than before
        schedule(net, new_event(net, FINISH, edge.route), route.due_at)


@kernel_unmanaged
def finish(net: Network, number: int, now: int) -> bool:
    """Ends a phase, and takes it off its links. Returns False if the event that calls for that is out of date."""
    route = net.routes[number]
    remembered = route.state == REMEMBERED
    if route.due_at != now or not (remembered or (route.state == RUNNING and not route.left)):
        return False
    for row in range(route.first_link, route.stop_link):
        entry = net.footprints[row]
        link = net.links[entry.link]
        if entry.previous == NOBODY:
            link.first_user = entry.next
        else:
            net.footprints[entry.previous].next = entry.next
        if entry.next != NOBODY:
            net.footprints[entry.next].previous = entry.previous
        link.disturbed_at = now
        link.skipped += remembered * entry.weight * route.volume
    memo, took = net.memos[route.memo], now - route.started_at
    memo.runs += 1
    memo.time += took
    if route.alone and not remembered:
        memo.alone += 1
        memo.alone_time += took
    route.state = IDLE
    route.moved += route.volume * route.scale
    route.busy += took * 1e-9
    return True
