"""The routing tables of a run: the links by which each flow may leave its source and each switch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.common.errors import InputError
from trimtab.simulation.collectives.traffic import SWITCH
from trimtab.simulation.network.routing import (
    ADAPTIVE,
    DESTINATION_PORT,
    FIRST_PORT,
    Adjacency,
    Floats,
    Ints,
    flow_hash,
    next_links,
    stops_of,
    switch_seed,
)
from trimtab.simulation.network.tables import NOBODY, Table, ranges, table
from trimtab.simulation.packet.tables import CONNECTION, FOOTPRINT

MAX_FOOTPRINT_LINKS = 20_000_000


class Paths(NamedTuple):
    connections: Table
    next_hops: NDArray[np.int32]
    choices: NDArray[np.int32]
    footprints: Table


def find_paths(
    ways: Adjacency, targets: Ints, ends: Ints, edges: Table, routes: Table, striped: bool, seed: int, traced: bool
) -> Paths:
    """Fills in the connections of the edges, which join `ends[edges, 2]`, and the footprints of the routes.

    `targets[links]` says where each link leads. A `striped` message uses all of its source's ports.
    `seed` is that of the hash if it fixes each connection's path, else ADAPTIVE.
    Footprints are left empty unless `traced`.
    """
    next_hops = np.full((ways.first_switch, len(ways.hops)), NOBODY, np.int32)
    rows, fractions, choices = _connect(ways, len(targets), ends, striped, next_hops)
    owners, *columns = rows.T
    names = ("source", "destination", "links", "back_links", "stripe")
    connections = table(CONNECTION, len(rows), fraction=fractions, **dict(zip(names, columns, strict=True)))
    connections["pair"] = np.unique(columns[0] << 32 | columns[1], return_inverse=True)[1]
    edges["first"], edges["stop"] = ranges(owners, len(edges)).values()
    if not traced:
        return Paths(connections, next_hops, choices, table(FOOTPRINT, 0))
    found, weights = _trace(routes, edges, connections, next_hops, choices, targets, seed)
    if len(found) > MAX_FOOTPRINT_LINKS:
        raise InputError(
            f"The flows may take over {MAX_FOOTPRINT_LINKS:,} links in all, too many to keep track of; "
            "give fewer flows, or set network.transport.shortcuts to Never."
        )
    owners = np.repeat(np.arange(len(routes)), routes["stop_link"] - routes["first_link"])
    return Paths(
        connections, next_hops, choices, table(FOOTPRINT, len(found), link=found, route=owners, weight=weights)
    )


@kernel
def _connect(
    ways: Adjacency, links: int, ends: Ints, striped: bool, next_hops: NDArray[np.int32]
) -> tuple[Ints, Floats, NDArray[np.int32]]:
    """Returns each connection's edge and columns, its fraction, and the `choices` that they and `next_hops` name."""
    choices = [place >> 1 if place & 1 else 1 for place in range(2 * links)]  # link n alone is listed at 2n
    choices += [0, 0]
    latest, found = np.full(len(ways.first), 2 * links), np.empty(len(ways.to), np.int64)
    rows, fractions = [0][:0], [0.0][:0]
    for edge in range(len(ends)):
        source, destination = ends[edge]
        if source == SWITCH or destination == SWITCH:
            device = max(source, destination)
            count = next_links(ways, device, source, destination, found)
            for way in found[:count]:
                up, switch = ways.link[way], ways.to[way]
                if source == SWITCH:
                    rows += [edge, switch, device, 2 * (up ^ 1), 2 * up, 0]
                else:
                    rows += [edge, device, switch, 2 * up, 2 * (up ^ 1), 0]
                fractions.append(1 / count)
            continue
        stops = stops_of(ways, source, destination, found)
        for leg in range(3):
            source, destination = stops[leg], stops[leg + 1]
            if source != destination:
                out = _list_ways(ways, source, destination, next_hops, choices, latest, found)
                back = _list_ways(ways, destination, source, next_hops, choices, latest, found)
                stripes = choices[out] if striped else 1
                for stripe in range(stripes):
                    rows += [edge, source, destination, out, back, stripe if striped else NOBODY]
                    fractions.append(1 / stripes)
    return np.array(rows).reshape(-1, 6), np.array(fractions), np.array(choices, np.int32)


@kernel
def _list_ways(
    ways: Adjacency,
    source: int,
    destination: int,
    next_hops: NDArray[np.int32],
    choices: list[int],
    latest: Ints,
    found: Ints,
) -> int:
    """Enters every switch between two nodes in `next_hops`, and returns where the source's own links are listed."""
    nodes, own = [source], 0
    while nodes:
        node = nodes.pop()
        count = next_links(ways, node, source, destination, found)
        for index in range(count):
            way = found[index]
            last = ways.first[destination] <= way < ways.first[destination + 1]  # the destination's way up that link
            found[index], switch = ways.link[way] ^ last, ways.to[way] - ways.first_switch
            if not last and switch >= 0 and next_hops[destination, switch] == NOBODY:
                next_hops[destination, switch] = 0  # until its turn comes
                nodes.append(ways.to[way])
        place = 2 * found[0]
        if count > 1:  # a node's links to most destinations are the same
            place, same = latest[node], choices[latest[node]] == count
            for index in range(count if same else 0):
                same &= choices[place + 1 + index] == found[index]
            if not same:
                place = latest[node] = len(choices)
                choices.append(count)
                choices.extend(found[:count])
        if node == source:
            own = place
        else:
            next_hops[destination, node - ways.first_switch] = place
    return own


@kernel
def _trace(
    routes: Table,
    edges: Table,
    connections: Table,
    next_hops: NDArray[np.int32],
    choices: NDArray[np.int32],
    targets: Ints,
    seed: int,
) -> tuple[Ints, Floats]:
    """Returns every route's links, with the data that each carries for a byte of its volume."""
    first_switch = len(next_hops)
    load, taken = np.zeros(len(targets)), np.zeros(len(targets), np.bool_)
    found, weights = [0][:0], [0.0][:0]
    for number in range(len(routes)):
        route = routes[number]
        route.first_link = len(found)
        for row in range(route.first, route.stop):
            edge = edges[row]
            for turn in range(2 * edge.first, 2 * edge.stop):  # each connection's data, and then its ACKs
                via, back = connections[turn >> 1], turn & 1
                source, destination = (via.destination, via.source) if back else (via.source, via.destination)
                ports = (DESTINATION_PORT, FIRST_PORT) if back else (FIRST_PORT, DESTINATION_PORT)
                share = 0.0 if back else edge.share * edge.steps * via.fraction
                steps = [(via.back_links if back else via.links, via.stripe, share)]
                while steps:
                    place, pick, share = steps.pop()
                    count = choices[place] if pick == NOBODY else 1
                    route.varies |= count > 1
                    for index in range(count):
                        link = int(choices[place + 1 + (index if pick == NOBODY else pick % choices[place])])
                        if not taken[link]:
                            found.append(link)
                        taken[link] = True
                        load[link] += share / count
                        switch = int(targets[link])
                        if switch >= first_switch and switch != destination:
                            hashed = NOBODY
                            if seed != ADAPTIVE:
                                salt = switch_seed(switch - first_switch // 2, seed)
                                hashed = flow_hash(salt, source, destination, ports[0], ports[1])
                            steps.append((next_hops[destination, switch - first_switch], hashed, share / count))
        route.stop_link = len(found)
        for link in found[route.first_link :]:
            weights.append(load[link])
            load[link], taken[link] = 0, False
        if len(found) > MAX_FOOTPRINT_LINKS:
            break
    return np.array(found), np.array(weights)


@kernel
def round_trips(ways: Adjacency, links: Table, pairs: Ints, payload: int) -> tuple[Ints, Floats]:
    """For each of `pairs[count, 2]`: twice its delays plus a payload's time on each link, and its slowest link's rate.

    Both are 0 for a pair with no path.
    """
    times, rates, found = np.zeros(len(pairs), np.int64), np.zeros(len(pairs)), np.empty(len(ways.to), np.int64)
    for row in range(len(pairs)):
        source, destination = pairs[row]
        if max(source, destination) >= ways.first_switch:
            source, destination = min(source, destination), SWITCH
        node = source
        while node != destination and next_links(ways, node, source, destination, found):
            link = links[ways.link[found[0]]]
            times[row] += 2 * link.delay + int(payload / link.rate)
            rates[row] = min(rates[row], link.rate) if rates[row] else link.rate
            node = destination if destination == SWITCH or link.origin == destination else link.target
    return times, rates
