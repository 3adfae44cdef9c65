"""The event loop. Time jumps from timer to timer; rates change only when a route starts or ends."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.simulation.network.sharing import add_demand, neighbours, note_meetings, share
from trimtab.simulation.network.tables import AWAIT, CLOCK, NOBODY, POST, WORK, Links, Programs, Table, table

EVENTS_PER_SLICE = 1 << 20
MAX_EVENTS = 1 << 30


class _Timers(NamedTuple):
    """One for each channel, then one for each actor, in a tournament tree: `earliest[1]` is the next to ring."""

    times: NDArray[np.float64]
    earliest: NDArray[np.int64]


def run(programs: Programs, net: Links, progress: Progress = silent) -> float:
    """Runs, in place, until every actor has ended one iteration; returns the time that the fabric has reached."""
    channels, actors = len(programs.channels), programs.actors
    leaves = 1 << (channels + len(actors)).bit_length()
    times = np.full(leaves, np.inf)
    times[channels : channels + len(actors)] = actors["clock"]
    timers = _Timers(times, _tournament(times))
    clock = table(CLOCK, 1, unfinished=len(actors))
    changed = np.empty(len(net.routes), np.int64)
    steps = int((actors["stop"] - actors["first"]).sum())
    for _ in range(MAX_EVENTS // EVENTS_PER_SLICE):  # in slices, so that Python can show progress and see Ctrl-C
        _run_slice(programs, net, timers, clock, changed)
        if not clock["unfinished"][0]:
            _settle_all(net.routes, clock["now"][0])
            return float(clock["now"][0])
        if np.isinf(times.min()) and not clock["changed"][0]:
            raise InputError("The ranks wait for each other for ever; check that they run the same collectives.")
        at = np.where(np.isnan(actors["ended"]), actors["at"], actors["stop"])
        progress("Simulating the network", int((at - actors["first"]).sum()), steps)
    raise InputError(
        f"The simulation needs over {MAX_EVENTS:,} events; use fewer micro-batches, or jobs of more similar length."
    )


def _tournament(times: NDArray[np.float64]) -> NDArray[np.int64]:
    levels = [np.arange(len(times))]
    while len(levels[-1]) > 1:
        left, right = levels[-1][::2], levels[-1][1::2]
        levels.append(np.where(times[right] < times[left], right, left))
    return np.concatenate([levels[-1], *levels[::-1]])  # place 0 is unused


def _settle_all(routes: Table, now: float) -> None:
    elapsed = (now - routes["since"]) * routes["active"]
    routes["moved"] += routes["rate"] * elapsed
    routes["busy"] += elapsed


@kernel
def _run_slice(programs: Programs, net: Links, timers: _Timers, clocks: Table, changed: NDArray[np.int64]) -> None:
    clock, channels = clocks[0], len(programs.channels)
    routes, links = np.empty(len(net.routes), np.int64), np.empty(len(net.links), np.int64)
    for _ in range(EVENTS_PER_SLICE):
        timer = timers.earliest[1]
        if clock.changed and timers.times[timer] > clock.now:  # all that happens at one instant is shared out once
            clock.changed -= 1
            _reshare(net, timers, changed[clock.changed], clock.now, routes, links)
            continue
        if not clock.unfinished or timers.times[timer] == np.inf:
            return
        clock.now = timers.times[timer]
        if timer >= channels:
            _set_timer(timers, timer, np.inf)
            clock.unfinished -= _advance(programs, timers, timer - channels, clock.now)
            continue
        channel = programs.channels[timer]
        phase = programs.phases[channel.phase]
        number = channel.routes + phase.shape
        route = net.routes[number]
        if phase.volume > 0:
            if route.first < route.stop and not route.changed:
                route.changed, changed[clock.changed] = True, number
                clock.changed += 1
            if len(net.met):
                note_meetings(net, number, clock.now)
            _settle(route, clock.now)
            route.active = not route.active
            add_demand(net, number, 1 if route.active else -1)
            if route.active:
                route.left, route.rate = phase.volume * route.scale, route.ceiling
                _set_timer(timers, timer, clock.now + route.left / route.rate)
                continue
        if phase.last:
            clock.unfinished -= _finish(programs, timers, timer, clock.now)
        else:
            channel.phase += 1
            _set_timer(timers, timer, clock.now + programs.phases[channel.phase].delay)


@kernel
def _set_timer(timers: _Timers, timer: int, time: float) -> None:
    times, earliest = timers
    times[timer] = time
    place = (len(times) + timer) >> 1
    while place:
        left, right = earliest[2 * place], earliest[2 * place + 1]
        earliest[place] = right if times[right] < times[left] else left
        place >>= 1


@kernel
def _settle(route: np.record, now: float) -> None:
    """Books what a route has moved since its rate was set."""
    if route.active:
        moved = route.rate * (now - route.since)
        route.left -= moved
        route.moved += moved
        route.busy += now - route.since
    route.since = now


@kernel
def _reshare(
    net: Links, timers: _Timers, seed: int, now: float, routes: NDArray[np.int64], links: NDArray[np.int64]
) -> None:
    if not net.routes[seed].changed:
        return
    net.routes[seed].changed = False
    route_count, link_count = neighbours(net, seed, routes, links)
    if route_count > 1:
        share(net, routes[:route_count], links[:link_count])
    for index in range(route_count):
        route = net.routes[routes[index]]
        route.changed = False
        rate = route.fair if route_count > 1 else route.ceiling
        if rate != route.rate:
            _settle(route, now)
            route.rate = rate
            _set_timer(timers, route.channel, now + max(route.left, 0) / rate if rate else np.inf)


@kernel
def _finish(programs: Programs, timers: _Timers, number: int, now: float) -> int:
    """Ends a channel's operation. Returns how many actors thereby end their first iteration."""
    channel, ended = programs.channels[number], 0
    channel.done += 1
    channel.missing, channel.ready = 0, now
    for member in range(channel.first, channel.stop):
        port = programs.ports[programs.members[member]]
        channel.missing += port.sends and port.posted == channel.done
        if port.posted == channel.done + 1:
            channel.ready = max(channel.ready, port.posted_at)
    if channel.missing:
        _set_timer(timers, number, np.inf)
    else:
        _begin(programs, timers, number)
    for member in range(channel.first, channel.stop):
        port = programs.ports[programs.members[member]]
        if programs.actors[port.actor].blocked_on == programs.members[member] and port.awaited <= channel.done:
            ended += _advance(programs, timers, port.actor, now)
    return ended


@kernel
def _begin(programs: Programs, timers: _Timers, number: int) -> None:
    channel = programs.channels[number]
    channel.phase = programs.operations[channel.operations + channel.done % channel.length]
    _set_timer(timers, number, channel.ready + programs.phases[channel.phase].delay)


@kernel
def _advance(programs: Programs, timers: _Timers, number: int, now: float) -> bool:
    """Runs an actor until it must wait. Returns whether it has ended its first iteration meanwhile."""
    actor, ended = programs.actors[number], False
    actor.clock, actor.blocked_on = max(actor.clock, now), NOBODY
    while actor.blocked_on == NOBODY:
        if actor.traced:
            programs.started[actor.at] = actor.clock
        instruction = programs.instructions[actor.at]
        port = programs.ports[actor.ports + instruction.slot]
        channel = programs.channels[port.channel]
        if instruction.kind == WORK:
            actor.clock += instruction.seconds * actor.slowdown
        elif instruction.kind == POST:
            if port.posted_at > now:  # a port remembers one time, so the last post must be in the past
                _set_timer(timers, len(programs.channels) + number, port.posted_at)
                break
            port.posted, port.posted_at = port.posted + 1, actor.clock
            if port.posted == channel.done + 1:
                channel.missing, channel.ready = channel.missing - 1, max(channel.ready, actor.clock)
                if not channel.missing:
                    _begin(programs, timers, port.channel)
        elif instruction.kind == AWAIT:
            port.awaited += instruction.count
            if port.awaited > channel.done:
                actor.blocked_on = actor.ports + instruction.slot
        elif np.isnan(actor.ended):
            actor.ended, actor.traced, ended = actor.clock, False, True
        actor.at = actor.at + 1 if actor.at + 1 < actor.stop else actor.first
    return ended
