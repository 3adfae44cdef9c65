"""A phase as one long flow for each pair of members that it joins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trimtab.fabric.span import Span
from trimtab.simulation.collectives.phases import Pattern

SWITCH = -1
"""In place of a member: the scale-up switch of the flow's other end."""

Members = NDArray[np.int64]


class PhaseFlows(NamedTuple):
    sources: Members
    destinations: Members
    shares: NDArray[np.float64]
    """Of the phase's volume."""

    def reversed(self) -> "PhaseFlows":
        return PhaseFlows(self.destinations, self.sources, self.shares)


def rings(span: Span) -> Members:
    """[channels, ranks]: members in ring order. Each channel leaves a cell by another member, and keeps to its rail."""
    channel, cell, step = np.ogrid[: span.local if span.cells > 1 else 1, : span.cells, : span.local]
    order: Members = cell * span.local + (channel - cell + step) % span.local
    return order.reshape(-1, span.ranks)


def chains(span: Span) -> Members:
    """The rings, each cut open just before member 0."""
    return np.array([np.roll(ring, -int(ring.argmin())) for ring in rings(span)])


def trees(span: Span) -> Members:
    """[channels, ranks]: each member's parent, or its own number at the root. The first is rooted at member 0.

    Two binary trees, mirror images, so that a leaf of one has the children in the other.
    """
    local = span.local if span.cells > 1 else 1
    cell, position = np.divmod(np.arange(span.ranks), local)
    heap = np.maximum(np.arange(span.ranks // local) - 1, 0) // 2
    return np.array(
        [
            np.where(position == head, above[cell] * local + head, cell * local + (position - 1) % local)
            for head in range(local)
            for above in (heap, len(heap) - 1 - heap[::-1])
        ]
    )


def flows_of(pattern: Pattern, distance: int, span: Span) -> PhaseFlows:
    members = np.arange(span.ranks)
    cells = members.reshape(span.cells, span.local)
    match pattern:
        case Pattern.RING:
            return _around(rings(span), 1 / len(rings(span)))
        case Pattern.CHAIN:
            order = chains(span)
            return _merged((order[:, :-1], order[:, 1:], 1 / len(order)))
        case Pattern.NEXT:
            return _around(members[None], 1)
        case Pattern.TREE:
            parents = trees(span)
            return _merged((members, parents, 1 / len(parents)), (parents, members, 1 / len(parents)))
        case Pattern.TREE_DOWN:
            return _merged((trees(span)[0], members, 1))
        case Pattern.EXCHANGE:
            return _merged((members, members ^ distance, 1))
        case Pattern.ALL_PAIRS | Pattern.CELL_PAIRS | Pattern.RAIL_PAIRS:
            rows = {Pattern.ALL_PAIRS: members[None], Pattern.CELL_PAIRS: cells, Pattern.RAIL_PAIRS: cells.T}[pattern]
            return _merged((rows[:, :, None], rows[:, None, :], 1 / (rows.shape[1] - 1)))
        case Pattern.RAIL_RING:
            return _around(cells.T, 1)
        case Pattern.STAR:
            return _merged((0, members, 1 / (span.ranks - 1)))
        case Pattern.SWITCH:
            across = _around(cells.T, 2 * (1 - 1 / span.cells) / span.local)
            return _merged((members, SWITCH, 1), (SWITCH, members, 1), across)


def _around(order: Members, share: float) -> PhaseFlows:
    return _merged((order, np.roll(order, -1, axis=1), share))


def _merged(*parts: tuple[ArrayLike, ArrayLike, ArrayLike]) -> PhaseFlows:
    """Each part is sources, destinations and shares that broadcast together. Nobody sends to themselves."""
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    sources, destinations, shares = (np.concatenate([array.ravel() for array in column]) for column in columns)
    real = sources != destinations
    pairs, pair_of = np.unique((sources[real] + 1 << 32) + destinations[real] + 1, return_inverse=True)
    return PhaseFlows(
        (pairs >> 32) - 1, (pairs & 0xFFFFFFFF) - 1, np.bincount(pair_of, shares[real]).astype(np.float64)
    )
