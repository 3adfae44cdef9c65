"""What a phase asks of its busiest port, in closed form."""

from typing import NamedTuple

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
    """The share of `outside` that goes through a spine."""


def seconds_per_byte(hardware: Hardware, phase: CollectivePhase, span: Span) -> float:
    load = _load(phase, span, rails=hardware.topology.wiring is not Wiring.FAT_TREE)
    inside = load.inside / hardware.scale_up.rate
    if hardware.mesh:
        inside *= (hardware.devices_per_node - 1) / load.peers
    elif hardware.die_pair and span.paired:
        to_pair = 1 / load.peers if _always_reaches_pair(phase, span) else 0
        inside = max(inside * (1 - to_pair), load.inside * to_pair / hardware.die_pair.rate)
    oversubscription = max(1, load.leaving * hardware.topology.oversubscription_percent / 100)
    return max(inside, load.outside * oversubscription / hardware.scale_out.rate)


def _always_reaches_pair(phase: CollectivePhase, span: Span) -> bool:
    """Whether the other die of its package is among every member's peers."""
    to_all = phase.pattern in (Pattern.ALL_PAIRS, Pattern.CELL_PAIRS, Pattern.STAR)
    both_neighbours = phase.pattern is Pattern.TREE and span.cells > 1
    return to_all or both_neighbours or span.local == 2 or phase.distance == 1


def _load(phase: CollectivePhase, span: Span, rails: bool) -> _Load:
    ranks, local, cells, near = span.ranks, span.local, span.cells, span.cells_per_leaf
    ring_leaving = 1 / near if cells > near else 0
    match phase.pattern:
        case Pattern.RING | Pattern.CHAIN:
            return _Load(1) if cells == 1 else _Load(1 - 1 / local, 1, 1 / local, ring_leaving)
        case Pattern.NEXT:
            return _Load(local > 1, 1, cells > 1, ring_leaving / local)
        case Pattern.TREE | Pattern.TREE_DOWN:
            return _tree_load(phase.pattern, span)
        case Pattern.EXCHANGE:
            return _Load(1) if phase.distance < local else _Load(0, 1, 1, phase.distance >= local * near)
        case Pattern.ALL_PAIRS | Pattern.STAR:
            others, under_leaf = ranks - local, (near - 1) * (1 if rails else local)
            leaving = 1 - under_leaf / others if others and phase.pattern is Pattern.ALL_PAIRS else 0
            return _Load((local - 1) / (ranks - 1), max(local - 1, 1), others / (ranks - 1), leaving)
        case Pattern.CELL_PAIRS:
            return _Load(1, local - 1)
        case Pattern.RAIL_PAIRS:
            return _Load(0, 1, 1, (cells - near) / (cells - 1))
        case Pattern.RAIL_RING:
            return _Load(0, 1, 1, ring_leaving)
        case Pattern.SWITCH:
            return _Load(1, 1, 2 * (1 - 1 / cells) / local, ring_leaving)


def _tree_load(pattern: Pattern, span: Span) -> _Load:
    nodes = span.ranks if span.cells == 1 else span.cells
    children = min(nodes - 1, 2)
    # Each tree carries half. A node has children in only one of them, and from five nodes up two parents as well.
    branch = children if pattern is Pattern.TREE_DOWN else (children + 1 + (nodes >= 5)) / 2
    if span.cells == 1:
        return _Load(branch, branch)
    if pattern is Pattern.TREE_DOWN:
        return _Load(span.local > 1, 1, branch)
    leaving = span.cells > span.cells_per_leaf
    return _Load(2 - 2 / span.local, max(min(span.local - 1, 2), 1), branch / span.local, leaving)
