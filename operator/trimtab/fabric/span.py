"""How a group of ranks lies on the hardware, which is all that a closed-form time needs to know of it."""

from typing import NamedTuple

import numpy as np

from trimtab.api.cluster import Wiring
from trimtab.fabric.groups import Layout, Ranks
from trimtab.fabric.hardware import Hardware


class Span(NamedTuple):
    ranks: int
    local: int
    """Each run of this many members, a cell, is inside one scale-up domain."""
    cells_per_leaf: int = 1
    """Each run of this many cells reaches the others of the run without a spine."""
    paired: bool = False
    """Members 2k and 2k+1 are the dies of one package."""
    leaf_share: float = 1
    """The share of a leaf's devices that do this at the same time. The others leave it their part of the uplinks."""

    @property
    def cells(self) -> int:
        return self.ranks // self.local


def span_of(hardware: Hardware, groups: Ranks) -> Span:
    """The span that holds for every one of `groups[groups, members]`; where they lie unevenly, the worst."""
    ranks = groups.shape[1]
    local = _run_length(groups // hardware.domain)
    cells_per_leaf = _run_length(groups[:, ::local] // devices_per_segment(hardware))
    paired = hardware.die_pair is not None and local % 2 == 0 and bool((groups[:, ::2] ^ 1 == groups[:, 1::2]).all())
    return Span(ranks, local, cells_per_leaf, paired)


def stage_share(hardware: Hardware, layout: Layout) -> float:
    """The largest share of any leaf's devices that belongs to one pipeline stage."""
    if hardware.topology.oversubscription_percent == 100:
        return 1
    wired, segment = hardware.graph.devices if hardware.graph else layout.devices, devices_per_segment(hardware)
    cuts = np.union1d(
        np.arange(0, layout.devices + 1, layout.devices // layout.pp), np.arange(0, layout.devices, segment)
    )
    return float((np.diff(cuts) / np.minimum(segment, wired - cuts[:-1] // segment * segment)).max())


def devices_per_segment(hardware: Hardware) -> int:
    """Consecutive devices that share a leaf, or a set of rail leaves."""
    rails = 1 if hardware.topology.wiring is Wiring.FAT_TREE else hardware.devices_per_node
    return hardware.topology.devices_per_leaf * rails


def _run_length(places: Ranks) -> int:
    """The longest run of columns that divides the rows evenly and never straddles two places."""
    edges = np.flatnonzero((np.diff(places) != 0).any(axis=0)) + 1
    return int(np.gcd.reduce(edges, initial=places.shape[1]))
