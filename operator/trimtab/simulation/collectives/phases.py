"""Each algorithm as a few phases, in each of which a fixed set of flows runs at one pace."""

import math
from enum import Enum, auto
from typing import NamedTuple

from trimtab.api.cluster import CollectiveAlgorithm as Algorithm
from trimtab.fabric.span import Span
from trimtab.workload.operations import Collective


class Pattern(Enum):
    """Who sends to whom. Where a group has several cells, a ring or tree has a channel for each member of a cell."""

    RING = auto()
    CHAIN = auto()
    """A ring that starts at member 0 and does not close."""
    NEXT = auto()
    """To the next member, on one channel."""
    TREE = auto()
    """Up and down two binary trees over the cells, with a chain inside each cell."""
    TREE_DOWN = auto()
    """Down one such tree, from member 0."""
    EXCHANGE = auto()
    """With the member whose number differs by the bit `distance`."""
    ALL_PAIRS = auto()
    CELL_PAIRS = auto()
    """With every other member of the cell."""
    RAIL_PAIRS = auto()
    """With the member at the same position in every other cell."""
    RAIL_RING = auto()
    STAR = auto()
    """From member 0 to each of the others."""
    SWITCH = auto()
    """To the cell's switch and back, and meanwhile an all-reduce on each rail's ring."""


class CollectivePhase(NamedTuple):
    pattern: Pattern
    volume: float
    """What a member sends, in buffers. In a tree or a switch: what there is to reduce or spread."""
    steps_inside: int = 0
    """Messages that must follow one another over the scale-up network."""
    steps_outside: int = 0
    distance: int = 0


ALGORITHMS = {
    Collective.ALL_REDUCE: tuple(Algorithm),
    Collective.ALL_GATHER: (Algorithm.RING, Algorithm.HALVING_DOUBLING, Algorithm.DIRECT, Algorithm.HIERARCHICAL),
    Collective.REDUCE_SCATTER: (Algorithm.RING, Algorithm.HALVING_DOUBLING, Algorithm.DIRECT, Algorithm.HIERARCHICAL),
    Collective.ALL_TO_ALL: (Algorithm.DIRECT, Algorithm.HIERARCHICAL),
    Collective.BROADCAST: (Algorithm.RING, Algorithm.TREE, Algorithm.DIRECT),
    Collective.REDUCE: (Algorithm.RING, Algorithm.TREE, Algorithm.DIRECT),
    Collective.SEND: (Algorithm.DIRECT,),
}


def phases_of(collective: Collective, algorithm: Algorithm, span: Span) -> list[CollectivePhase]:
    """Returns the phases of one of the collective's `ALGORITHMS`, for two ranks or more."""
    one_step = int(span.cells == 1), int(span.cells > 1)
    if collective is Collective.SEND:
        return [CollectivePhase(Pattern.NEXT, 1, *one_step)]
    if collective is Collective.REDUCE:  # a broadcast with its flows turned round, which loads the ports alike
        return phases_of(Collective.BROADCAST, algorithm, span)
    if algorithm is Algorithm.TREE:
        return [_tree(collective, span)]
    if algorithm is Algorithm.IN_SWITCH:
        return [CollectivePhase(Pattern.SWITCH, 1, 2, 2 * (span.cells - 1))]
    if collective is Collective.BROADCAST:
        if algorithm is Algorithm.DIRECT:
            return [CollectivePhase(Pattern.STAR, span.ranks - 1, *one_step)]
        return [CollectivePhase(Pattern.CHAIN, 1, span.ranks - span.cells, span.cells - 1)]
    if collective is Collective.ALL_TO_ALL and algorithm is Algorithm.HIERARCHICAL:
        inside = CollectivePhase(Pattern.CELL_PAIRS, 1 - 1 / span.local, steps_inside=span.local - 1)
        outside = CollectivePhase(Pattern.RAIL_PAIRS, 1 - 1 / span.cells, steps_outside=span.cells - 1)
        return [phase for phase in (inside, outside) if phase.volume]
    scatter = _reduce_scatter(algorithm, span)
    if collective is not Collective.ALL_REDUCE:
        return scatter[::-1] if collective is Collective.ALL_GATHER else scatter
    *outer, turn = scatter  # the last phase of the scatter runs straight on into the first of the gather
    both = CollectivePhase(turn.pattern, 2 * turn.volume, 2 * turn.steps_inside, 2 * turn.steps_outside, turn.distance)
    return [*outer, both, *outer[::-1]]


def _reduce_scatter(algorithm: Algorithm, span: Span) -> list[CollectivePhase]:
    ranks, local, cells = span.ranks, span.local, span.cells
    if algorithm is Algorithm.RING:
        return [CollectivePhase(Pattern.RING, 1 - 1 / ranks, ranks - cells, cells - 1)]
    if algorithm is Algorithm.DIRECT:
        return [CollectivePhase(Pattern.ALL_PAIRS, 1 - 1 / ranks, local - 1, ranks - local)]
    if algorithm is Algorithm.HIERARCHICAL:
        inside = CollectivePhase(Pattern.CELL_PAIRS, 1 - 1 / local, steps_inside=local - 1)
        outside = CollectivePhase(Pattern.RAIL_RING, (1 - 1 / cells) / local, steps_outside=cells - 1)
        return [phase for phase in (inside, outside) if phase.volume]
    # Nearest partner first, so that the largest halves stay on the fastest links.
    distances = [1 << bit for bit in range(ranks.bit_length() - 1)]
    return [CollectivePhase(Pattern.EXCHANGE, 0.5 / d, int(d < local), int(d >= local), d) for d in distances]


def _tree(collective: Collective, span: Span) -> CollectivePhase:
    if span.cells == 1:
        inside, outside = int(math.log2(span.ranks)), 0
    else:
        inside, outside = span.local - 1, int(math.log2(span.cells))
    if collective is Collective.BROADCAST:
        return CollectivePhase(Pattern.TREE_DOWN, 1, inside, outside)
    return CollectivePhase(Pattern.TREE, 1, 2 * inside, 2 * outside)
