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
_FAR = 100
"""In hops: out of reach."""


class Loads(NamedTuple):
    """A sparse table of the bytes that a link carries for each byte of a group's volume."""

    groups: Ints
    links: Ints
    weights: Floats


class _Adjacency(NamedTuple):
    """Node n's ways on are `first[n]:first[n + 1]`. A switch's lead only to other switches."""

    first_switch: int
    first: Ints
    to: Ints
    link: Ints
    outside: NDArray[np.bool_]
    hops: NDArray[np.int8]
    """[switches, switches]."""


class Router:
    def __init__(self, graph: Graph, seed: int = ADAPTIVE) -> None:
        """`seed` is that of the ECMP hash."""
        switches = len(graph.switches)
        if switches > MAX_SWITCHES:
            raise InputError(f"The fabric has {switches:,} switches; Network mode takes up to {MAX_SWITCHES:,}.")
        self.graph, self.seed = graph, seed
        origins, targets = graph.links.T
        ways = np.flatnonzero((origins < graph.first_switch) | (targets >= graph.first_switch))
        ways = ways[np.argsort(origins[ways], kind="stable")]
        first = np.searchsorted(origins[ways], np.arange(graph.nodes + 1))
        hops = np.full((switches, switches), _FAR, dtype=np.int8)
        self.map = _Adjacency(
            graph.first_switch, first, targets[ways], ways, graph.planes[ways // 2] == SCALE_OUT, hops
        )
        _count_hops(self.map)

    def route(self, nodes: Ints, flows: PhaseFlows) -> Loads:
        """Routes the same flows between the members of each of `nodes[groups, members]`."""
        with_switch = np.column_stack([nodes, np.full(len(nodes), SWITCH)])  # which SWITCH, being -1, indexes
        groups, links, weights, lost = _route(self.map, with_switch, *flows, len(self.graph.links), self.seed)
        if len(lost):
            source, destination = ("its switch" if node == SWITCH else self.graph.name(node) for node in lost)
            raise InputError(f"The topology has no path from {source} to {destination}; add the missing links.")
        return Loads(groups, links, weights)


@kernel
def _count_hops(ways: _Adjacency) -> None:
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
    ways: _Adjacency, nodes: Ints, sources: Ints, destinations: Ints, shares: Floats, links: int, seed: int
) -> tuple[Ints, Ints, Floats, Ints]:
    """The `Loads`, and the two ends of a flow that has no path, if there is one."""
    load, arriving = np.zeros(links), np.zeros(len(ways.first))
    queue, choices = np.empty(len(ways.first), np.int64), np.empty(len(ways.to), np.int64)
    found_groups, found_links, found_weights, lost = [0][:0], [0][:0], [0.0][:0], [0][:0]
    for group in range(len(nodes)):
        before = len(found_links)
        for flow in range(len(shares)):
            source, destination = nodes[group, sources[flow]], nodes[group, destinations[flow]]
            queue[0], head, tail = destination if source == SWITCH else source, 0, 1
            arriving[queue[0]] = shares[flow]
            while head < tail:
                node = queue[head]
                count = _next_links(ways, node, source, destination, choices)
                if count == 0:
                    lost = [source, destination]
                elif seed != ADAPTIVE and node >= ways.first_switch:
                    choices[0], count = choices[_hash(seed, source, destination, node) % count], 1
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
def _next_links(ways: _Adjacency, node: int, source: int, destination: int, choices: Ints) -> int:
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
def _hash(seed: int, source: int, destination: int, switch: int) -> int:
    mixed = seed
    for part in (source, destination, switch, 0):
        mixed = (mixed ^ part) * 0x2545F4914F6CDD1D
        mixed ^= (mixed >> 32) & 0xFFFFFFFF
    return mixed
