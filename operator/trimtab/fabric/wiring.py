"""Lays the cables of a cluster."""

import math
from string import ascii_uppercase

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trimtab.api.cluster import Wiring
from trimtab.common.errors import InputError
from trimtab.fabric.graph import HOST, SCALE_OUT, SCALE_UP, Graph
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import devices_per_segment

MAX_MESH_CABLES = 1 << 21
DELAYS = np.array([25e-9, 500e-9, 25e-9])
"""Of a cable of each plane, as SimAI's generator assumes. Only Packet mode uses them."""


class _Cabling:
    def __init__(self, devices: int) -> None:
        self.devices = np.arange(devices)
        self.switches: list[str] = []
        self.cables: list[tuple[NDArray[np.generic], ...]] = []

    def add_switches(self, kind: str, count: int) -> NDArray[np.int64]:
        first = 2 * len(self.devices) + len(self.switches)
        self.switches += [f"{kind} {number}" for number in range(count)]
        return np.arange(first, first + count)

    def join(self, lower: ArrayLike, upper: ArrayLike, plane: int, bandwidth: ArrayLike) -> None:
        columns = np.broadcast_arrays(lower, upper, plane, bandwidth, DELAYS[plane], 0.0)
        self.cables.append(tuple(column.ravel() for column in columns))

    def graph(self) -> Graph:
        lower, upper, planes, *figures = map(np.concatenate, zip(*self.cables, strict=True))
        ends = np.stack([lower, upper], axis=1).astype(np.int64)
        return Graph(len(self.devices), tuple(self.switches), ends, planes.astype(np.int64), *np.array(figures, float))


def wire(hardware: Hardware, devices: int, separate_spines: bool) -> Graph:
    """Builds the graph of a cluster. Without `separate_spines`, one switch stands for all spines, as under spraying."""
    cabling = _Cabling(hardware.graph.devices if hardware.graph else devices)
    hosts = cabling.devices + len(cabling.devices)
    if given := hardware.graph:
        cabling.switches += given.switches
        cabling.cables.append((*given.ends.T, given.planes, given.bandwidths, given.delays, given.losses))
    elif hardware.mesh:
        _wire_mesh(cabling, hardware)
    else:
        switch_of = _wire_scale_up(cabling, hardware)
        if hardware.host_on_scale_up:
            cabling.join(hosts, switch_of, HOST, hardware.host.bandwidth)
    if not hardware.host_on_scale_up:
        cabling.join(cabling.devices, hosts, HOST, hardware.host.bandwidth)
    if not hardware.graph:
        _wire_scale_out(cabling, hardware, separate_spines)
    return cabling.graph()


def _wire_mesh(cabling: _Cabling, hardware: Hardware) -> None:
    size = hardware.devices_per_node
    if (cables := len(cabling.devices) * (size - 1) // 2) > MAX_MESH_CABLES:
        raise InputError(
            f"Meshes of {size:,} devices are {cables:,} cables, and Network mode takes up to {MAX_MESH_CABLES:,}; "
            "lower cluster.devicesPerNode, or use mode Analytical."
        )
    for distance in range(1, size):
        lower = cabling.devices[:-distance]
        lower = lower[lower % size + distance < size]
        cabling.join(lower, lower + distance, SCALE_UP, hardware.scale_up.bandwidth / (size - 1))


def _wire_scale_up(cabling: _Cabling, hardware: Hardware) -> NDArray[np.int64]:
    """Returns the switch of each device."""
    size, bandwidth = hardware.devices_per_node, hardware.scale_up.bandwidth
    node_of = cabling.devices // size
    switches = cabling.add_switches("node switch", int(node_of[-1]) + 1)
    cabling.join(cabling.devices, switches[node_of], SCALE_UP, bandwidth)
    if hardware.domain > size:
        block_of = np.arange(len(switches)) * size // hardware.domain
        cores = cabling.add_switches("super-pod switch", int(block_of[-1]) + 1)
        cabling.join(switches, cores[block_of], SCALE_UP, size * bandwidth)
    if hardware.die_pair:
        second_dies = cabling.devices[1::2]
        second_dies = second_dies[second_dies % size > 0]
        # Cables of a plane share its efficiency, so the rate is stated in the plane's terms.
        cabling.join(second_dies - 1, second_dies, SCALE_UP, hardware.die_pair.rate / hardware.scale_up.efficiency)
    return switches[node_of]


def _wire_scale_out(cabling: _Cabling, hardware: Hardware, separate_spines: bool) -> None:
    topology = hardware.topology
    rails = 1 if topology.wiring is Wiring.FAT_TREE else hardware.devices_per_node
    leaf_of = cabling.devices // devices_per_segment(hardware) * rails + cabling.devices % rails
    uplinks = np.bincount(leaf_of) * 100 / topology.oversubscription_percent
    planes = topology.plane_count
    bandwidth = hardware.scale_out.bandwidth / planes
    islands = rails if topology.wiring is Wiring.RAIL_ONLY else 1
    width = math.ceil(uplinks.max()) if separate_spines else 1
    for side in [f"{letter}-side " for letter in ascii_uppercase[:planes]] if planes > 1 else [""]:
        leaves = cabling.add_switches(f"{side}leaf", len(uplinks))
        cabling.join(cabling.devices, leaves[leaf_of], SCALE_OUT, bandwidth)
        if islands == 1 or len(leaves) > rails:
            spines = cabling.add_switches(f"{side}spine", islands * width).reshape(islands, width)
            above = spines[np.arange(len(leaves)) % islands]
            cabling.join(leaves[:, None], above, SCALE_OUT, uplinks[:, None] * bandwidth / width)
