"""The event loop. Time jumps from timer to timer; rates change only when a route starts or ends."""

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.simulation.network.actors import Timers, advance, end_phase, set_timer, start_timers, steps_taken
from trimtab.simulation.network.sharing import add_demand, neighbours, note_meetings, share
from trimtab.simulation.network.tables import CLOCK, Links, Programs, Table, table

EVENTS_PER_SLICE = 1 << 20
MAX_EVENTS = 1 << 30


def run(programs: Programs, net: Links, progress: Progress = silent) -> float:
    """Runs, in place, until every actor has ended one iteration; returns the time that the fabric has reached."""
    timers, clock = start_timers(programs), table(CLOCK, 1, unfinished=len(programs.actors))
    changed = np.empty(len(net.routes), np.int64)
    for _ in range(MAX_EVENTS // EVENTS_PER_SLICE):  # in slices, so that Python can show progress and see Ctrl-C
        _run_slice(programs, net, timers, clock, changed)
        if not clock["unfinished"][0]:
            _settle_all(net.routes, clock["now"][0])
            return float(clock["now"][0])
        if np.isinf(timers.times.min()) and not clock["changed"][0]:
            raise InputError("The ranks wait for each other for ever; check that they run the same collectives.")
        progress("Simulating the network", *steps_taken(programs))
    raise InputError(
        f"The simulation needs over {MAX_EVENTS:,} events; use fewer micro-batches, or jobs of more similar length."
    )


def _settle_all(routes: Table, now: float) -> None:
    elapsed = (now - routes["since"]) * routes["active"]
    routes["moved"] += routes["rate"] * elapsed
    routes["busy"] += elapsed


@kernel
def _run_slice(programs: Programs, net: Links, timers: Timers, clocks: Table, changed: NDArray[np.int64]) -> None:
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
            set_timer(timers, timer, np.inf)
            clock.unfinished -= advance(programs, timers, timer - channels, clock.now)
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
                route.starts += 1
                route.left, route.rate = phase.volume * route.scale, route.ceiling
                set_timer(timers, timer, clock.now + route.left / route.rate)
                continue
        clock.unfinished -= end_phase(programs, timers, timer, clock.now)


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
    net: Links, timers: Timers, seed: int, now: float, routes: NDArray[np.int64], links: NDArray[np.int64]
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
            set_timer(timers, route.channel, now + max(route.left, 0) / rate if rate else np.inf)
