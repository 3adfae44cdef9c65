"""The fabric that a run takes place on: where its jobs are, and what is slow or down."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trimtab.api.network import (
    MAX_NETWORK_DEVICES,
    FailedLink,
    NetworkOptions,
    NodeAssignment,
    Plane,
    SlowLink,
)
from trimtab.api.transport import Routing
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Ranks
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.wiring import wire
from trimtab.simulation.network.folding import LinkRates
from trimtab.simulation.network.routing import ADAPTIVE, Floats, Ints, Router

PLANES = tuple(Plane)
"""By their numbers in a `Graph`."""


class PlacedFabric:
    def __init__(
        self, hardware: Hardware, job_sizes: Sequence[int], options: NetworkOptions, every_spine: bool = False
    ) -> None:
        """Without `every_spine`, one switch stands for all spines where traffic cannot tell them apart."""
        if sum(job_sizes) > MAX_NETWORK_DEVICES:
            raise InputError(
                f"Network mode takes up to {MAX_NETWORK_DEVICES:,} devices, not {sum(job_sizes):,}; use Analytical."
            )
        self.hardware, self.options = hardware, options
        self.devices = place_jobs(job_sizes, hardware.devices_per_node, options.node_assignment)
        """For each job, the device of each rank."""
        needed = max(int(devices[-1]) for devices in self.devices) + 1
        if hardware.graph and hardware.graph.devices < needed:
            raise InputError(
                f"The jobs need {needed} devices, but cluster.topology.file has {hardware.graph.devices}; "
                "give a larger topology, or smaller network.jobs."
            )
        hashed = options.routing is Routing.ECMP
        self.graph = wire(hardware, needed, separate_spines=every_spine or hashed or bool(options.failed_links))
        failed = np.zeros(len(self.graph.ends), bool)
        for number, fault in enumerate(options.failed_links):
            failed[self._failed_cables(f"network.failedLinks.{number}", fault)] = True
        self.router = Router(self.graph, options.seed if hashed else ADAPTIVE, hardware.devices_per_node, failed)

    @property
    def shared_plane(self) -> Plane:
        """The network on which jobs can meet, since they never share a node."""
        return Plane.SCALE_OUT if self.graph.devices > self.hardware.domain else Plane.SCALE_UP

    def slowdowns(self) -> Floats:
        """For each device, the factor on the time of its work."""
        slowdowns = np.ones(self.graph.devices)
        for number, slow in enumerate(self.options.slow_devices):
            self._check_device(f"network.slowDevices.{number}", slow.device)
            slowdowns[slow.device] = max(slowdowns[slow.device], 100 / slow.speed_percent)
        return slowdowns

    def wires(self) -> LinkRates:
        graph, hardware = self.graph, self.hardware
        efficiencies = np.array([link.efficiency for link in (hardware.scale_up, hardware.scale_out, hardware.host)])
        rates = graph.bandwidths * efficiencies[graph.planes]
        speeds = np.ones(len(rates))
        for number, slow in enumerate(self.options.slow_links):
            cables = self._cables(f"network.slowLinks.{number}", slow)
            speeds[cables] = np.minimum(speeds[cables], slow.speed_percent / 100)
        return LinkRates(
            (rates * speeds).repeat(2), np.where(graph.ends[:, 0] < graph.first_switch, rates, np.inf).repeat(2)
        )

    def _cables(self, field: str, slow: SlowLink) -> NDArray[np.bool_]:
        graph, plane = self.graph, PLANES.index(slow.plane)
        if slow.device is not None:
            self._check_device(field, slow.device)
            touching = np.isin(graph.ends, [slow.device, slow.device + graph.devices]).any(axis=1)
        else:
            switches = graph.access_switches(plane)
            if (slow.switch or 0) >= len(switches):
                raise InputError(
                    f"{field}.switch is {slow.switch}, but the {slow.plane} network has {len(switches)} switches "
                    "with devices on them, counted from 0."
                )
            touching = (graph.ends == switches[slow.switch]).any(axis=1) & (graph.ends[:, 0] >= graph.first_switch)
        cables: NDArray[np.bool_] = touching & (graph.planes == plane)
        if not cables.any():
            raise InputError(f"{field} matches no link of the {slow.plane} network; choose another plane, or a device.")
        return cables

    def _failed_cables(self, field: str, fault: FailedLink) -> Ints:
        graph, plane = self.graph, PLANES.index(fault.plane)
        switches = graph.switches_of(plane)

        def nth(things: Ints, name: str, number: int, plural: str) -> int:
            if number >= len(things):
                raise InputError(f"{field}.{name} is {number}, but there are {len(things)} {plural}, counted from 0.")
            return int(things[number])

        if fault.device is not None:
            self._check_device(field, fault.device)
            nodes = [fault.device, fault.device + graph.devices]
        elif fault.switch is not None:
            nodes = [nth(switches, "switch", fault.switch, f"{fault.plane} switches")]
        elif fault.spine is not None:
            nodes = [nth(switches[len(graph.access_switches(plane)) :], "spine", fault.spine, f"{fault.plane} spines")]
        else:
            sides = self.graph.islands()[switches]
            side = nth(np.unique(sides), "side", fault.side or 0, f"separate {fault.plane} networks")
            nodes = switches[sides == side].tolist()
        cables = np.flatnonzero(np.isin(graph.ends, nodes).any(axis=1) & (graph.planes == plane))
        if not len(cables):
            raise InputError(f"{field} matches no link of the {fault.plane} network; choose another plane.")
        if fault.uplink is None:
            return cables
        uplinks = cables if fault.device is not None else cables[graph.ends[cables, 0] >= graph.first_switch]
        return np.array([nth(uplinks, "uplink", fault.uplink, "such links")])

    def _check_device(self, field: str, device: int) -> None:
        if device >= self.graph.devices:
            raise InputError(f"{field}.device is {device}, but the devices are 0 to {self.graph.devices - 1}.")


def place_jobs(sizes: Sequence[int], devices_per_node: int, placement: NodeAssignment) -> list[Ranks]:
    """Returns each job's devices. Jobs never share a node."""
    nodes = [-(-size // devices_per_node) for size in sizes]
    owners = np.repeat(np.arange(len(sizes)), nodes)
    if placement is NodeAssignment.INTERLEAVED:
        turns = np.concatenate([np.arange(count) for count in nodes])
        owners = owners[np.argsort(turns, kind="stable")]
    return [np.flatnonzero(owners.repeat(devices_per_node) == job)[:size] for job, size in enumerate(sizes)]
