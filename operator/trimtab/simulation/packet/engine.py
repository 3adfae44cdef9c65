"""The event loop. It allocates nothing: when a pool runs low it returns, and is called again with a larger one."""

import numpy as np

from trimtab.common.compiled import kernel, kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.actors import Timers, advance, end_phase, set_timer
from trimtab.simulation.network.tables import NOBODY, Programs
from trimtab.simulation.packet import nics, operations, ports, steady, switches
from trimtab.simulation.packet.calendar import chance, free_event, new_event, next_time, schedule, take
from trimtab.simulation.packet.tables import (
    CREDITS,
    DATA,
    FINISH,
    LAUNCH,
    NACK,
    NEVER,
    RESUME,
    SHARED_BUFFER,
    START,
    TRANSMIT,
    Network,
)

DONE, STUCK, AT_TIME, AT_EVENTS, POOL_LOW = range(5)


@kernel
def run(
    net: Network, programs: Programs, timers: Timers, until: int, events: int, spare_events: int, spare_flows: int
) -> int:
    """Runs up to a time or a count of events, while the pools have more than the spares free; says why it ended."""
    return _loop(net, programs, timers, until, events, spare_events, spare_flows)


@kernel_unmanaged
def _loop(
    net: Network, programs: Programs, timers: Timers, until: int, events: int, spare_events: int, spare_flows: int
) -> int:
    counters = net.counters[0]
    while counters.unfinished:
        now, ringing = next_time(net), timers.times[timers.earliest[1]]
        rings_at = max(int(ringing * 1e9 + 0.5), counters.cursor) if ringing < np.inf else NEVER
        if min(now, rings_at) >= until:
            return STUCK if min(now, rings_at) == NEVER else AT_TIME
        if counters.events >= events:
            return AT_EVENTS
        if counters.free_events <= spare_events or counters.free_flows <= spare_flows:
            return POOL_LOW
        counters.events += 1
        if rings_at <= now:
            counters.cursor = rings_at
            _ring(net, programs, timers, ringing)
            continue
        number = take(net, now)
        event = net.events[number]
        if event.kind >= START:
            _on_route(net, programs, timers, number, now)
            continue
        link = net.links[event.link]
        if link.frozen:
            steady.park(net, number)
        elif event.due + link.lag > now:
            schedule(net, number, event.due + link.lag)
        else:
            ready = _arrive(net, number, now) if event.kind <= NACK else _on_link(net, number, now)
            if ready != NOBODY:
                ports.transmit(net, ready, now)
    return DONE


@kernel_inlined
def _arrive(net: Network, number: int, now: int) -> int:
    """Takes a packet in at the end of its link. Returns the link that may now have something to send."""
    packet = net.events[number]
    link, flow = net.links[packet.link], net.flows[packet.subject]
    arrived, corrupt = link.target == packet.destination, link.loss > 0 and chance(net) < link.loss
    if link.into == CREDITS and (arrived or corrupt):
        switches.release(net, number, now)
    way_on, passed_on = NOBODY, False
    if corrupt or (not arrived and link.into == SHARED_BUFFER and not switches.admit(net, number, now)):
        nics.lose(net, number, now)
    elif not arrived:
        way_on, passed_on = switches.next_link(net, number, link.target, now), True
    elif packet.kind == DATA:
        if nics.answer(net, number, now):
            way_on, passed_on = flow.back_link, True
    elif not flow.done:
        nics.acknowledge(net, number, now)
        if flow.acked >= flow.size:
            operations.end_flow(net, packet.subject, now)
        elif nics.may_send(net, packet.subject):
            way_on = flow.link
    if passed_on:
        ports.enqueue(net, number, way_on)
    else:
        nics.forget(net, packet.subject)
        free_event(net, number)
    return way_on


@kernel_inlined
def _on_link(net: Network, number: int, now: int) -> int:
    """Handles a link's timer or a PFC frame. Returns the link, if it may now have something to send."""
    event = net.events[number]
    ready, link = int(event.link), net.links[event.link]
    if event.kind == TRANSMIT:
        if link.wake_at == now:
            link.wake_at = NEVER
        else:
            ready = NOBODY
    elif event.kind <= RESUME:
        switches.obey(net, number, now)
    else:
        nics.time_out(net, number, now)
        nics.forget(net, event.subject)
    free_event(net, number)
    return ready


@kernel_inlined
def _on_route(net: Network, programs: Programs, timers: Timers, number: int, now: int) -> None:
    kind, subject, step = net.events[number].kind, net.events[number].subject, net.events[number].sequence
    free_event(net, number)
    if kind == START:
        operations.start_message(net, subject, step, now)
    elif kind == LAUNCH:
        operations.launch(net, subject, now)
    elif kind != FINISH:
        steady.check(net, subject, now)
    elif operations.finish(net, subject, now):
        net.counters[0].unfinished -= end_phase(programs, timers, net.routes[subject].channel, now * 1e-9)


@kernel_inlined
def _ring(net: Network, programs: Programs, timers: Timers, seconds: float) -> None:
    """Handles the programs' next timer: an actor goes on, or a channel's phase starts."""
    timer, counters = timers.earliest[1], net.counters[0]
    set_timer(timers, timer, np.inf)
    if timer >= len(programs.channels):
        counters.unfinished -= advance(programs, timers, timer - len(programs.channels), seconds)
        return
    channel = programs.channels[timer]
    phase, number = programs.phases[channel.phase], channel.routes + programs.phases[channel.phase].shape
    if phase.volume > 0:
        route = net.routes[number]
        route.volume, route.memo = phase.volume, route.memos + phase.number
        schedule(net, new_event(net, LAUNCH, number), counters.cursor)
    else:
        counters.unfinished -= end_phase(programs, timers, timer, seconds)
