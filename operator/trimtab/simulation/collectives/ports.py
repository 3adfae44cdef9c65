"""What a phase asks of its busiest port, in closed form."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trimtab.api.cluster import Wiring
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span
from trimtab.simulation.collectives.phases import CollectivePhase, Pattern


class _Load(NamedTuple):
    """Bytes through one device's ports for each byte of a phase's volume."""

    inside: float = 0
    peers: float = 1
    """`inside` over the most that goes to one device."""
    outside: float = 0
    leaving: float = 0
    """What the average device under the busiest leaf sends through a spine, over `outside`."""


def seconds_per_byte(hardware: Hardware, phase: CollectivePhase, span: Span) -> float:
    load = _load(phase, span, hardware.topology.wiring)
    inside = load.inside / hardware.scale_up.rate
    if hardware.mesh:
        inside *= (hardware.devices_per_node - 1) / load.peers
    elif hardware.die_pair and span.paired:
        to_pair = 1 / load.peers if _always_reaches_pair(phase, span) else 0
        inside = max(inside * (1 - to_pair), load.inside * to_pair / hardware.die_pair.rate)
    oversubscription = max(1, load.leaving * span.leaf_share * hardware.topology.oversubscription_percent / 100)
    return max(inside, load.outside * oversubscription / hardware.scale_out.rate)


def _always_reaches_pair(phase: CollectivePhase, span: Span) -> bool:
    """Whether the other die of its package is among every member's peers."""
    to_all = phase.pattern in (Pattern.ALL_PAIRS, Pattern.CELL_PAIRS, Pattern.STAR)
    both_neighbours = phase.pattern is Pattern.TREE and span.cells > 1
    return to_all or both_neighbours or span.local == 2 or phase.distance == 1


def _load(phase: CollectivePhase, span: Span, wiring: Wiring) -> _Load:
    local, cells, near = span.local, span.cells, span.cells_per_leaf
    ring_leaving = 1 / near if cells > near else 0
    match phase.pattern:
        case Pattern.RING | Pattern.CHAIN:
            relayed = wiring is Wiring.RAIL_ONLY and cells % local > 0  # where the ring closes, it changes rail
            return _Load(1) if cells == 1 else _Load(1 - (not relayed) / local, 1, 1 / local, ring_leaving)
        case Pattern.NEXT:
            return _Load(local > 1, 1, cells > 1, ring_leaving / local)
        case Pattern.TREE | Pattern.TREE_DOWN:
            return _tree_load(phase.pattern, span, wiring)
        case Pattern.EXCHANGE:
            return _Load(1) if phase.distance < local else _Load(0, 1, 1, phase.distance >= local * near)
        case Pattern.ALL_PAIRS | Pattern.STAR:
            return _direct_load(phase.pattern, span, wiring)
        case Pattern.CELL_PAIRS:
            return _Load(1, local - 1)
        case Pattern.RAIL_PAIRS:
            return _Load(0, 1, 1, (cells - near) / (cells - 1))
        case Pattern.RAIL_RING:
            return _Load(0, 1, 1, ring_leaving)
        case Pattern.SWITCH:
            return _Load(1, 1, 2 * (1 - 1 / cells) / local, ring_leaving)


def _direct_load(pattern: Pattern, span: Span, wiring: Wiring) -> _Load:
    local, near, others, peers = span.local, span.cells_per_leaf, span.ranks - span.local, span.ranks - 1
    if not others:
        return _Load(1, local - 1)
    senders = 1 if pattern is Pattern.ALL_PAIRS else 1 / near  # of the cells under a leaf
    if wiring is Wiring.RAIL_ONLY:  # what is for another rail goes to that rail's device in the sender's own node
        nics = 1 if pattern is Pattern.ALL_PAIRS else local
        leaving = (span.cells - near) / (span.cells - 1) * senders
        return _Load((local - 1) * span.cells / peers, max(local - 1, 1), others / peers / nics, leaving)
    under_leaf = local if wiring is Wiring.FAT_TREE else 1  # members of a cell
    leaving = (1 - (near - 1) * under_leaf / others) * (
        senders if pattern is Pattern.ALL_PAIRS else senders / under_leaf
    )
    return _Load((local - 1) / peers, max(local - 1, 1), others / peers, leaving)


def _tree_load(pattern: Pattern, span: Span, wiring: Wiring) -> _Load:
    nodes = span.ranks if span.cells == 1 else span.cells
    children = min(nodes - 1, 2)
    # Each tree carries half. A node has children in only one of them, and from five nodes up two parents as well.
    branch = children if pattern is Pattern.TREE_DOWN else (children + 1 + (nodes >= 5)) / 2
    if span.cells == 1:
        return _Load(branch, branch)
    leaving = _most_edges_off_a_leaf(span.cells, span.cells_per_leaf, pattern) / span.cells_per_leaf / branch
    if pattern is Pattern.TREE_DOWN:
        return _Load(span.local > 1, 1, branch, leaving / (span.local if wiring is Wiring.FAT_TREE else 1))
    return _Load(2 - 2 / span.local, max(min(span.local - 1, 2), 1), branch / span.local, leaving)


@lru_cache(maxsize=1024)
def _most_edges_off_a_leaf(cells: int, near: int, pattern: Pattern) -> float:
    """Counts the edges of the trees over the cells that load one leaf's uplinks; in two trees, each counts half."""
    children = np.arange(1, cells)
    leaves = np.stack([(children - 1) // 2, children]) // near
    down, up = (np.bincount(ends, minlength=cells // near) for ends in leaves[:, leaves[0] != leaves[1]])
    return float(
        np.maximum(down, up).max() if pattern is Pattern.TREE_DOWN else (down + up + (down + up)[::-1]).max() / 2
    )
