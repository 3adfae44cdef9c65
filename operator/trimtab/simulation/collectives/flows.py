"""A collective's flows one by one, with the data that each carries and the flows that it must wait for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, permutations
from typing import NamedTuple

from trimtab.api.cluster import CollectiveAlgorithm as Algorithm
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span
from trimtab.simulation.collectives.traffic import chains, rings, trees
from trimtab.workload.operations import Collective

MAX_TABLE_SIZE = 1 << 21
HEADER = "id,parents,source,destination,bytes,channel,link,operation"


class Send(NamedTuple):
    source: int
    destination: int
    """A member, or -1 - c for the switch of cell c."""
    pieces: Sequence[int]
    reduce: bool
    """The destination adds the pieces to its own; otherwise it replaces them."""
    channel: int = 0


class Flow(NamedTuple):
    id: int
    parents: list[int]
    """The flows that bring its source what it sends."""
    bytes: int
    send: Send


def piece_count(collective: Collective, algorithm: Algorithm, span: Span) -> int:
    """How many equal pieces a buffer is cut into. Member m's shard is the m-th run of them.

    In an all-to-all, piece i * ranks + j is what member i has for member j.
    """
    channels = span.local if span.cells > 1 else 1
    if collective in (Collective.BROADCAST, Collective.REDUCE):
        return channels if algorithm is Algorithm.RING else 1
    return {Algorithm.RING: span.ranks * channels, Algorithm.TREE: 2 * channels}.get(algorithm, span.ranks)


def expand(collective: Collective, algorithm: Algorithm, size: int, span: Span) -> Iterator[Flow]:
    """Yields every message of a collective, parents before their children."""
    pieces = piece_count(collective, algorithm, span)
    if span.ranks * pieces > MAX_TABLE_SIZE:
        raise InputError(
            f"The flow table of this collective is too large: {span.ranks:,} ranks x {pieces:,} pieces is over "
            f"{MAX_TABLE_SIZE:,}. Use fewer ranks, or the tree algorithm."
        )
    sizes = [size * (piece + 1) // pieces - size * piece // pieces for piece in range(pieces)]
    writers = defaultdict[tuple[int, int], list[int]](list)
    for number, send in enumerate(_sends(collective, algorithm, span)):
        parents = {parent for piece in send.pieces for parent in writers.get((send.source, piece), ())}
        for piece in send.pieces:
            if not send.reduce:
                writers[send.destination, piece].clear()
            writers[send.destination, piece].append(number)
        yield Flow(number, sorted(parents), sum(sizes[piece % pieces] for piece in send.pieces), send)


def flow_table(flows: Iterable[Flow], devices: Sequence[int], hardware: Hardware) -> bytes:
    """Encodes flows as CSV; `devices[members]` says where each member of the group is."""
    table = bytearray(f"{HEADER}\n".encode())
    for number, parents, size, send in flows:
        ends = [devices[end] for end in (send.source, send.destination) if end >= 0]
        switch = f"switch{ends[0] // hardware.devices_per_node}"
        source, destination = (devices[end] if end >= 0 else switch for end in (send.source, send.destination))
        cells = [number, " ".join(map(str, parents)), source, destination, size, send.channel]
        cells += [_link(ends[0], ends[-1], hardware), "reduce" if send.reduce else "copy"]
        table += f"{','.join(map(str, cells))}\n".encode()
    return bytes(table)


def _link(source: int, destination: int, hardware: Hardware) -> str:
    if source // hardware.domain != destination // hardware.domain:
        return "scale-out"
    return "die-pair" if hardware.die_pair and source ^ 1 == destination else "scale-up"


def _sends(collective: Collective, algorithm: Algorithm, span: Span) -> Iterator[Send]:
    if collective is Collective.ALL_TO_ALL:
        yield from _all_to_all(span.ranks, span.local if algorithm is Algorithm.HIERARCHICAL else span.ranks)
    elif collective is Collective.REDUCE:
        for send in reversed(list(_sends(Collective.BROADCAST, algorithm, span))):
            yield Send(send.destination, send.source, send.pieces, True, send.channel)
    elif algorithm is Algorithm.TREE:
        yield from _tree(span, reduce=collective is Collective.ALL_REDUCE)
    elif algorithm is Algorithm.IN_SWITCH:
        yield from _in_switch(span)
    elif collective is Collective.BROADCAST:
        yield from _broadcast(algorithm, span)
    else:
        if collective is not Collective.ALL_GATHER:
            yield from _HALVES[algorithm](span, True)
        if collective is not Collective.REDUCE_SCATTER:
            yield from _HALVES[algorithm](span, False)


def _around(order: Sequence[int], shard: Callable[[int], Sequence[int]], reduce: bool, channel: int) -> Iterator[Send]:
    """Reduces each member's shard onto it, or spreads it from there, around one ring."""
    for step in range(len(order) - 1):
        for place, member in enumerate(order):
            owner = order[(place - step - reduce) % len(order)]
            yield Send(member, order[(place + 1) % len(order)], shard(owner), reduce, channel)


def _ring(span: Span, reduce: bool) -> Iterator[Send]:
    orders = rings(span).tolist()
    for channel, order in enumerate(orders):
        shards = [(member * len(orders) + channel,) for member in range(span.ranks)]
        yield from _around(order, shards.__getitem__, reduce, channel)


def _direct(span: Span, reduce: bool) -> Iterator[Send]:
    for source, destination in permutations(range(span.ranks), 2):
        yield Send(source, destination, (destination if reduce else source,), reduce)


def _halving_doubling(span: Span, reduce: bool) -> Iterator[Send]:
    distances = [1 << bit for bit in range(span.ranks.bit_length() - 1)]
    for distance in distances if reduce else distances[::-1]:
        for member in range(span.ranks):
            keeper = member ^ distance if reduce else member
            yield Send(member, member ^ distance, range(keeper % (2 * distance), span.ranks, 2 * distance), reduce)


def _hierarchical(span: Span, reduce: bool) -> Iterator[Send]:
    inside = (Send(a, b, _rail(span, b if reduce else a), reduce) for a, b in _cell_pairs(span.ranks, span.local))
    return chain(inside, _on_rails(span, True)) if reduce else chain(_on_rails(span, False), inside)


_HALVES = {
    Algorithm.RING: _ring,
    Algorithm.DIRECT: _direct,
    Algorithm.HALVING_DOUBLING: _halving_doubling,
    Algorithm.HIERARCHICAL: _hierarchical,
}
"""Reduce-scatter and all-gather, which are also the halves of an all-reduce."""


def _rail(span: Span, member: int) -> range:
    """The members at the same position in every cell."""
    return range(member % span.local, span.ranks, span.local)


def _on_rails(span: Span, reduce: bool) -> Iterator[Send]:
    for position in range(span.local):
        yield from _around(_rail(span, position), lambda member: (member,), reduce, position)


def _cell_pairs(ranks: int, local: int) -> Iterable[tuple[int, int]]:
    return (pair for first in range(0, ranks, local) for pair in permutations(range(first, first + local), 2))


def _in_switch(span: Span) -> Iterator[Send]:
    """Each member gets its cell's sum of one rail's shards, finishes them with the other cells, and hands them out."""
    members = [(member, -1 - member // span.local, _rail(span, member)) for member in range(span.ranks)]
    others = [[piece for piece in range(span.ranks) if piece not in own] for _, _, own in members]
    yield from (Send(member, switch, others[member], True) for member, switch, _ in members)
    yield from (Send(switch, member, own, True) for member, switch, own in members)
    yield from _on_rails(span, True)
    yield from _on_rails(span, False)
    yield from (Send(member, switch, own, False) for member, switch, own in members)
    yield from (Send(switch, member, others[member], False) for member, switch, _ in members)


def _tree(span: Span, reduce: bool) -> Iterator[Send]:
    for channel, parents in enumerate(trees(span)[: None if reduce else 1].tolist()):
        children = defaultdict[int, list[int]](list)
        for member, parent in enumerate(parents):
            children[parent if parent != member else -1].append(member)
        downward = children[-1]  # the root
        for member in downward:
            downward += children[member]
        if reduce:
            yield from (Send(member, parents[member], (channel,), True, channel) for member in downward[:0:-1])
        yield from (Send(parents[member], member, (channel,), False, channel) for member in downward[1:])


def _broadcast(algorithm: Algorithm, span: Span) -> Iterator[Send]:
    if algorithm is Algorithm.DIRECT:
        yield from (Send(0, member, (0,), False) for member in range(1, span.ranks))
    else:
        for channel, order in enumerate(chains(span).tolist()):
            yield from (Send(a, b, (channel,), False, channel) for a, b in pairwise(order))


def _all_to_all(ranks: int, local: int) -> Iterator[Send]:
    """Inside the cell to the member on the destination's rail, then along that rail."""
    for a, b in _cell_pairs(ranks, local):
        yield Send(a, b, range(a * ranks + b % local, (a + 1) * ranks, local), False)
    for position in range(local):
        for a, b in permutations(range(position, ranks, local), 2):
            first = a - position
            yield Send(a, b, range(first * ranks + b, (first + local) * ranks, ranks), False, position)
