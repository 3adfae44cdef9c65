"""Reads SimAI's topology files: a header, the switches' ids, and a line for each cable."""

import math
import re
from collections import defaultdict
from itertools import chain, combinations, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trimtab.api.cluster import Topology, Wiring
from trimtab.common.errors import InputError
from trimtab.common.lines import read_lines
from trimtab.fabric.graph import SCALE_OUT, SCALE_UP, Graph

MAX_TOPOLOGY_BYTES = 64 << 20
MAX_DEVICES_PER_NODE = 1024
MAX_CHECKED_PAIRS = 1 << 22

_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30}
_RATE_UNITS = {
    prefix + unit: scale * size
    for prefix, scale in _PREFIXES.items()
    for unit, size in {"bps": 1 / 8, "b/s": 1 / 8, "Bps": 1, "B/s": 1}.items()
}
_DELAY_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_QUANTITY = re.compile(r"([0-9]{0,20}\.?[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?)(.*)")


class TopologyFile(NamedTuple):
    """The cables, and the figures that the closed forms take from them: those of the worst connected device."""

    graph: Graph
    devices_per_node: int
    scale_up_switches: int
    scale_up_bandwidth: float
    scale_out_bandwidth: float
    scale_up_delay: float
    scale_out_delay: float
    shape: Topology
    gpu_type: str


class _TopologyHeader(NamedTuple):
    nodes: int
    devices_per_node: int
    scale_up_switches: int
    scale_out_switches: int
    cables: int

    @property
    def devices(self) -> int:
        return self.nodes - self.scale_up_switches - self.scale_out_switches


class _Cable(NamedTuple):
    lower: int
    upper: int
    plane: int
    bandwidth: float
    delay: float
    loss: float


def read_topology(path: Path, devices: int = 0) -> TopologyFile:
    """Reads a topology file, and refuses one with fewer than `devices`."""
    rest = ((f"{path}, line {number}", line.split()) for number, line in read_lines(path, MAX_TOPOLOGY_BYTES))
    lines = list(islice(rest, 2))
    if len(lines) < 2:
        raise InputError(f"{path} is not a SimAI topology: it needs a header, the switches' ids, and the links.")
    header = _header(*lines[0])
    if header.devices < devices:
        raise InputError(f"{path} has {header.devices} devices, and {devices} are needed; use fewer, or a larger file.")
    has_switches = header.devices < header.nodes
    planes = _switch_planes(*lines[1], header) if has_switches else {}
    cables = [_cable(*line, header, planes) for line in chain(lines[1 + has_switches :], rest)]
    if len(cables) != header.cables:
        raise InputError(
            f"{lines[0][0]} promises {header.cables} links, but the file has {len(cables)}; "
            "mend the count, or copy the file again if it was cut off."
        )
    return _describe(header, cables, _is_rail_only(path, header, cables), "".join(lines[0][1][5:]))


def _is_whole(word: str) -> bool:
    return word.isascii() and word.isdecimal() and len(word) < 10


def _header(place: str, words: list[str]) -> _TopologyHeader:
    if len(words) not in (5, 6) or not all(map(_is_whole, words[:5])):
        raise InputError(
            f"{place} must give the nodes, GPUs per server, NVSwitches, other switches, links and GPU type, "
            "as in '28 8 2 10 48 H100'."
        )
    header = _TopologyHeader(*map(int, words[:5]))
    if header.devices < 1 or header.devices_per_node < 1:
        raise InputError(f"{place} leaves no GPUs: the nodes must outnumber the switches, and a server needs a GPU.")
    if header.devices_per_node > MAX_DEVICES_PER_NODE:
        raise InputError(f"{place} has {header.devices_per_node} GPUs per server; give up to {MAX_DEVICES_PER_NODE}.")
    return header


def _switch_planes(place: str, words: list[str], header: _TopologyHeader) -> dict[int, int]:
    ids = [int(word) for word in words if _is_whole(word)]
    switches = range(header.devices, header.nodes)
    if not len(words) == len(set(ids)) == len(switches) or not all(switch in switches for switch in ids):
        raise InputError(f"{place} must list the switches {switches[0]} to {switches[-1]}, NVSwitches first.")
    return {switch: SCALE_UP if i < header.scale_up_switches else SCALE_OUT for i, switch in enumerate(ids)}


def _cable(place: str, words: list[str], header: _TopologyHeader, planes: dict[int, int]) -> _Cable:
    if len(words) != 5 or not all(map(_is_whole, words[:2])):
        raise InputError(f"{place} must give two nodes, a rate, a delay and an error rate: '0 16 400Gbps 0.0005ms 0'.")
    lower, upper = sorted(map(int, words[:2]))
    if upper >= header.nodes or lower == upper:
        raise InputError(f"{place} must join two different nodes from 0 to {header.nodes - 1}.")
    plane = planes.get(upper, SCALE_UP)
    if planes.get(lower, plane) != plane:
        raise InputError(f"{place} joins an NVSwitch to a network switch, which cannot be simulated; remove it.")
    bandwidth = bytes_per_second(place, words[2])
    delay = _quantity(place, words[3], _DELAY_UNITS, "a delay such as 0.0005ms")
    lost = _quantity(place, words[4], {"": 1}, "an error rate such as 0")
    if bandwidth * (1 - lost) < 1:
        raise InputError(f"{place}: this link carries nothing; give it a rate and an error rate below 1, or remove it.")
    return _Cable(lower, upper, plane, bandwidth * (1 - lost), delay, lost)


def bytes_per_second(place: str, word: str) -> float:
    """Reads a rate as ns-3 spells it; `place` says where it stands, for the error."""
    return _quantity(place, word, _RATE_UNITS, "a rate such as 400Gbps")


def _quantity(place: str, word: str, units: dict[str, float], expected: str) -> float:
    match = _QUANTITY.fullmatch(word)
    if not match or match[2] not in units:
        raise InputError(f"{place}: {word[:40]!r} is not {expected}.")
    return float(match[1]) * units[match[2]]


def _islands_of(header: _TopologyHeader, cables: list[_Cable]) -> defaultdict[int, set[int]]:
    """For each device, the islands of switches that it is cabled to."""
    island: dict[int, int] = {}

    def root(switch: int) -> int:
        while (parent := island.get(switch, switch)) != switch:
            island[switch] = island.get(parent, parent)  # halves the path for next time
            switch = parent
        return switch

    for cable in cables:
        if cable.lower >= header.devices:
            island[root(cable.lower)] = root(cable.upper)
    islands_of = defaultdict(set)
    for cable in cables:
        if cable.lower < header.devices <= cable.upper:
            islands_of[cable.lower].add(root(cable.upper))
    return islands_of


def _is_rail_only(path: Path, header: _TopologyHeader, cables: list[_Cable]) -> bool:
    """Whether only the devices of a server, and those of a rail, are joined. Anything less is refused."""
    islands = _islands_of(header, cables)
    direct = {(cable.lower, cable.upper) for cable in cables if cable.upper < header.devices}
    every, size = range(header.devices), header.devices_per_node
    if not (pair := _unjoined(path, every, islands, direct)):
        return False
    rails, servers = [every[rail::size] for rail in range(size)], [every[at : at + size] for at in every[::size]]
    if any(_unjoined(path, group, islands, direct) for group in rails + servers):
        raise InputError(
            f"{path} is disconnected: no path joins GPU {pair[0]} and GPU {pair[1]}; add the missing links."
        )
    return True


def _unjoined(
    path: Path, devices: range, islands: defaultdict[int, set[int]], direct: set[tuple[int, int]]
) -> tuple[int, int] | None:
    """The first two of the devices that share neither a cable nor an island of switches."""
    if not devices or set.intersection(*(islands[device] for device in devices)):
        return None
    for count, (a, b) in enumerate(combinations(devices, 2)):
        if count > MAX_CHECKED_PAIRS:
            raise InputError(f"{path} has no one network that {len(devices):,} of its GPUs are on; add the links.")
        if (a, b) not in direct and islands[a].isdisjoint(islands[b]):
            return a, b
    return None


def _describe(header: _TopologyHeader, cables: list[_Cable], rail_only: bool, gpu_type: str) -> TopologyFile:
    devices = header.devices
    ends = np.array([cable[:2] for cable in cables], dtype=np.int64).reshape(-1, 2)
    planes = np.array([cable.plane for cable in cables], dtype=np.int64)
    bandwidths, delays, losses = np.array([cable[3:] for cable in cables], dtype=np.float64).reshape(-1, 3).T
    at_device = ends[:, 0] < devices

    def attached(chosen: np.ndarray) -> np.ndarray:
        """The bandwidth of the chosen cables at each node."""
        return np.bincount(ends[chosen].ravel(), bandwidths[chosen].repeat(2), header.nodes)

    def longest_path(plane: int) -> float:
        return 2 * sum(float(delays[(planes == plane) & tier].max(initial=0)) for tier in (at_device, ~at_device))

    nics = (planes == SCALE_OUT) & at_device
    down, up = attached(nics), attached((planes == SCALE_OUT) & ~at_device)
    leaves = np.unique(ends[nics, 1])
    oversubscription = max((down[leaf] / up[leaf] for leaf in leaves if up[leaf]), default=1)
    under_first_leaf = ends[nics & np.isin(ends[:, 1], leaves[:1]), 0]
    wiring = Wiring.FAT_TREE if 1 in np.diff(np.sort(under_first_leaf)) else Wiring.RAIL_OPTIMIZED
    shape = Topology.model_construct(
        wiring=Wiring.RAIL_ONLY if rail_only else wiring,
        devices_per_leaf=max(len(under_first_leaf), 1),
        oversubscription_percent=max(math.ceil(100 * oversubscription - 1e-6), 100),
    )
    names = tuple(f"switch {switch}" for switch in range(devices, header.nodes))
    return TopologyFile(
        Graph(devices, names, ends + devices * (ends >= devices), planes, bandwidths, delays, losses),
        header.devices_per_node,
        header.scale_up_switches,
        float(attached(planes == SCALE_UP)[:devices].min()),
        float(down[:devices].min()),
        longest_path(SCALE_UP),
        longest_path(SCALE_OUT),
        shape,
        gpu_type,
    )
