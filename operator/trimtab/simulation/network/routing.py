"""Finds the links that flows take: all their shortest paths evenly, or the one that a hash picks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.common.errors import InputError
from trimtab.fabric.graph import SCALE_OUT, Graph
from trimtab.simulation.collectives.traffic import SWITCH, PhaseFlows

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

MAX_SWITCHES = 16_384
ADAPTIVE = -1
FIRST_PORT, DESTINATION_PORT = 10_000, 100
"""SimAI's UDP ports, which go into the hash."""
NO_PATH = -2
_WORD = 0xFFFFFFFF
_FAR = 100
"""In hops: out of reach."""


class Loads(NamedTuple):
    """A sparse table of the bytes that a link carries for each byte of a group's volume."""

    groups: Ints
    links: Ints
    weights: Floats


class Adjacency(NamedTuple):
    """Node n's ways on are `first[n]:first[n + 1]`. A switch's lead only to other switches."""

    first_switch: int
    devices_per_node: int
    first: Ints
    to: Ints
    link: Ints
    outside: NDArray[np.bool_]
    hops: NDArray[np.int8]
    """[switches, switches]."""


class Router:
    def __init__(self, graph: Graph, seed: int, devices_per_node: int, failed: NDArray[np.bool_]) -> None:
        """`seed` is that of the ECMP hash, or ADAPTIVE; `failed[cables]` says which carry nothing."""
        switches = len(graph.switches)
        if switches > MAX_SWITCHES:
            raise InputError(f"The fabric has {switches:,} switches; Network mode takes up to {MAX_SWITCHES:,}.")
        self.graph, self.seed, self.faulty = graph, seed, bool(failed.any())
        origins, targets = graph.links.T
        ways = np.flatnonzero(((origins < graph.first_switch) | (targets >= graph.first_switch)) & ~failed.repeat(2))
        ways = ways[np.argsort(origins[ways], kind="stable")]
        first = np.searchsorted(origins[ways], np.arange(graph.nodes + 1))
        hops = np.full((switches, switches), _FAR, dtype=np.int8)
        self.map = Adjacency(
            graph.first_switch, devices_per_node, first, targets[ways], ways, graph.planes[ways // 2] == SCALE_OUT, hops
        )
        _count_hops(self.map)

    def route(self, nodes: Ints, flows: PhaseFlows) -> Loads:
        """Routes the same flows between the members of each of `nodes[groups, members]`."""
        with_switch = np.column_stack([nodes, np.full(len(nodes), SWITCH)])  # which SWITCH, being -1, indexes
        groups, links, weights, lost = _route(self.map, with_switch, *flows, len(self.graph.links), self.seed)
        if len(lost):
            source, destination = ("its switch" if node == SWITCH else self.graph.name(node) for node in lost)
            fix = "network.failedLinks cut it off; fail fewer" if self.faulty else "add the missing links"
            raise InputError(f"The topology has no path from {source} to {destination}; {fix}.")
        return Loads(groups, links, weights)


@kernel
def _count_hops(ways: Adjacency) -> None:
    queue = np.empty(len(ways.hops), np.int64)
    for origin, hops in enumerate(ways.hops):
        queue[0], hops[origin], head, tail = origin, 0, 0, 1
        while head < tail:
            node = queue[head] + ways.first_switch
            for way in range(ways.first[node], ways.first[node + 1]):
                switch = ways.to[way] - ways.first_switch
                if hops[switch] > hops[queue[head]] + 1:
                    hops[switch] = hops[queue[head]] + 1
                    queue[tail] = switch
                    tail += 1
            head += 1


@kernel
def _route(
    ways: Adjacency, nodes: Ints, sources: Ints, destinations: Ints, shares: Floats, links: int, seed: int
) -> tuple[Ints, Ints, Floats, Ints]:
    """The `Loads`, and the two ends of a flow that has no path, if there is one."""
    load, arriving = np.zeros(links), np.zeros(len(ways.first))
    queue, choices = np.empty(len(ways.first), np.int64), np.empty(len(ways.to), np.int64)
    found_groups, found_links, found_weights, lost = [0][:0], [0][:0], [0.0][:0], [0][:0]
    for group in range(len(nodes)):
        before = len(found_links)
        for flow in range(len(shares)):
            stops = stops_of(ways, nodes[group, sources[flow]], nodes[group, destinations[flow]], choices)
            if stops[1] == NO_PATH:
                lost = [stops[0], stops[3]]
                continue
            for leg in range(3):
                source, destination = stops[leg], stops[leg + 1]
                queue[0], head, tail = destination if source == SWITCH else source, 0, int(source != destination)
                arriving[queue[0]] = shares[flow] * tail
                while head < tail:
                    node = queue[head]
                    count = next_links(ways, node, source, destination, choices)
                    if seed != ADAPTIVE and node >= ways.first_switch:
                        salt = switch_seed(node - ways.first_switch // 2, seed)
                        hashed = flow_hash(salt, source, destination, FIRST_PORT, DESTINATION_PORT)
                        choices[0], count = choices[hashed % count], 1
                    for way in choices[:count]:
                        # A last link is known by the destination's way up it, and so is the switch's way down.
                        backward = source == SWITCH or ways.first[destination] <= way < ways.first[destination + 1]
                        link, onto = ways.link[way] ^ backward, ways.to[way]
                        if load[link] == 0:
                            found_links.append(link)
                        load[link] += arriving[node] / count
                        if not backward and onto >= ways.first_switch and destination != SWITCH:
                            queue[tail] = onto
                            tail += arriving[onto] == 0
                            arriving[onto] += arriving[node] / count
                    arriving[node] = 0
                    head += 1
        for link in found_links[before:]:
            found_groups.append(group)
            found_weights.append(load[link])
            load[link] = 0
    return np.array(found_groups), np.array(found_links), np.array(found_weights), np.array(lost)


@kernel
def stops_of(ways: Adjacency, source: int, destination: int, choices: Ints) -> tuple[int, int, int, int]:
    """Returns the source, the devices whose NICs send and receive the flow, and the destination.

    Where no switches join the two, other devices of their nodes relay it along one rail, as NCCL's PXN does. If none
    can, the two in the middle are NO_PATH.
    """
    if _joined(ways, source, destination, choices):
        return source, source, destination, destination
    size, devices = ways.devices_per_node, ways.first_switch // 2
    for attempt in range(size + 1 if 0 <= source < devices and 0 <= destination < devices else 0):
        rail = (source if attempt == 1 else destination + max(attempt - 1, 0)) % size
        sender, receiver = source - source % size + rail, destination - destination % size + rail
        if max(sender, receiver) >= devices or not _joined(ways, sender, receiver, choices):
            continue
        if _joined(ways, sender, destination, choices):
            receiver = destination
        elif _joined(ways, source, receiver, choices):
            sender = source
        if _joined(ways, source, sender, choices) and _joined(ways, receiver, destination, choices):
            return source, sender, receiver, destination
    return source, NO_PATH, NO_PATH, destination


@kernel
def _joined(ways: Adjacency, source: int, destination: int, choices: Ints) -> bool:
    start = destination if source == SWITCH else source
    return source == destination or next_links(ways, start, source, destination, choices) > 0


@kernel
def next_links(ways: Adjacency, node: int, source: int, destination: int, choices: Ints) -> int:
    """Puts the best ways on from a node into `choices`, and counts them. The scale-out network is a last resort."""
    count, best = 0, 2 * _FAR
    if node >= ways.first_switch:
        for way in range(ways.first[destination], ways.first[destination + 1]):
            if ways.to[way] == node:
                choices[count] = way
                count += 1
        if count:
            return count
    for way in range(ways.first[node], ways.first[node + 1]):
        onto, cost = ways.to[way], 2 * _FAR + 1
        if onto < ways.first_switch:
            cost = -1 if onto == destination else cost
        elif source == SWITCH or destination == SWITCH:
            cost = cost if ways.outside[way] else 0
        else:
            for last in range(ways.first[destination], ways.first[destination + 1]):
                if ways.to[last] >= ways.first_switch:
                    hops = ways.hops[ways.to[last] - ways.first_switch, onto - ways.first_switch]
                    cost = min(cost, hops + _FAR * ways.outside[way]) if hops < _FAR else cost
        if cost < best:
            count, best = 0, cost
        if cost == best:
            choices[count] = way
            count += 1
    return count


@kernel
def address(node: int) -> int:
    """SimAI's IP address for a node."""
    return 0x0B000001 + 256 * node


@kernel
def switch_seed(number: int, seed: int) -> int:
    """With seed 0, a switch hashes with its number in the topology file, as in SimAI."""
    return (number + seed * 0x9E3779B1) & _WORD


@kernel
def flow_hash(seed: int, source: int, destination: int, source_port: int, destination_port: int) -> int:
    """32-bit Murmur3 of a flow's addresses and ports."""
    mixed = seed
    for word in (address(source), address(destination), source_port + (destination_port << 16)):
        word = word * 0xCC9E2D51 & _WORD
        mixed ^= (word << 15 | word >> 17) * 0x1B873593 & _WORD
        mixed = ((mixed << 13 | mixed >> 19) * 5 + 0xE6546B64) & _WORD
    mixed ^= 12  # the key's length
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B & _WORD
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35 & _WORD
    return mixed ^ mixed >> 16
