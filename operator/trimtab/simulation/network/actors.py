"""Runs the actors' programs, and tells an engine by a channel's timer when that channel's next phase starts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.simulation.network.tables import AWAIT, NOBODY, POST, WORK, Programs


class Timers(NamedTuple):
    """One for each channel, then one for each actor, in a tournament tree: `earliest[1]` is the next to ring."""

    times: NDArray[np.float64]
    earliest: NDArray[np.int64]


def start_timers(programs: Programs) -> Timers:
    """Sets each actor's timer to its start."""
    channels, actors = len(programs.channels), programs.actors
    times = np.full(1 << (channels + len(actors)).bit_length(), np.inf)
    times[channels : channels + len(actors)] = actors["clock"]
    return Timers(times, _tournament(times))


def steps_taken(programs: Programs) -> tuple[int, int]:
    """Counts the instructions of the first iteration: those that have been run, and all."""
    actors = programs.actors
    at = np.where(np.isnan(actors["ended"]), actors["at"], actors["stop"])
    return int((at - actors["first"]).sum()), int((actors["stop"] - actors["first"]).sum())


def _tournament(times: NDArray[np.float64]) -> NDArray[np.int64]:
    levels = [np.arange(len(times))]
    while len(levels[-1]) > 1:
        left, right = levels[-1][::2], levels[-1][1::2]
        levels.append(np.where(times[right] < times[left], right, left))
    return np.concatenate([levels[-1], *levels[::-1]])  # place 0 is unused


@kernel
def set_timer(timers: Timers, timer: int, time: float) -> None:
    times, earliest = timers
    times[timer] = time
    place = (len(times) + timer) >> 1
    while place:
        left, right = earliest[2 * place], earliest[2 * place + 1]
        earliest[place] = right if times[right] < times[left] else left
        place >>= 1


@kernel
def end_phase(programs: Programs, timers: Timers, number: int, now: float) -> int:
    """Moves a channel on to its next phase. Returns how many actors thereby end their first iteration."""
    channel = programs.channels[number]
    if programs.phases[channel.phase].last:
        return _finish(programs, timers, number, now)
    channel.phase += 1
    set_timer(timers, number, now + programs.phases[channel.phase].delay)
    return 0


@kernel
def _finish(programs: Programs, timers: Timers, number: int, now: float) -> int:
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
        set_timer(timers, number, np.inf)
    else:
        _begin(programs, timers, number)
    for member in range(channel.first, channel.stop):
        port = programs.ports[programs.members[member]]
        if programs.actors[port.actor].blocked_on == programs.members[member] and port.awaited <= channel.done:
            ended += advance(programs, timers, port.actor, now)
    return ended


@kernel
def _begin(programs: Programs, timers: Timers, number: int) -> None:
    channel = programs.channels[number]
    channel.phase = programs.operations[channel.operations + channel.done % channel.length]
    set_timer(timers, number, channel.ready + programs.phases[channel.phase].delay)


@kernel
def advance(programs: Programs, timers: Timers, number: int, now: float) -> bool:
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
                set_timer(timers, len(programs.channels) + number, port.posted_at)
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
