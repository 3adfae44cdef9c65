"""The figures of a cluster, in bytes and seconds. Rates are per device and in one direction.

A preset is a file in `presets/`, in the same units, and its name in `HardwareName`.
"""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from trimtab.api.cluster import Algorithms, Cluster, HardwareName, LinkFigures, Topology
from trimtab.api.cluster import CollectiveAlgorithm as Algorithm
from trimtab.api.hardware_profile import FittedLink, HardwareProfile
from trimtab.common.errors import InputError
from trimtab.fabric.graph import Graph
from trimtab.fabric.profile import read_profile
from trimtab.fabric.simai import TopologyFile, read_topology

GB = 1e9
GIB = 1 << 30
MICROSECOND = 1e-6


class Efficiency(NamedTuple):
    """The shares of its peak that a chip's kernels sustain, under its power limit."""

    matmul: float
    fp8: float
    attention: float
    elementwise_factor: float = 1
    """On the time of memory-bound kernels. Only a profile sets this and the next."""
    host_factor: float = 1
    """On the host's time to launch kernels."""


class ServingKernels(NamedTuple):
    """What a serving engine's kernels reach. Shares are of the chip's peak rates."""

    matmul: float
    eight_bit_matmul: float
    attention: float
    memory: float
    """In reading weights and the cache."""
    elementwise: float
    """Of the memory bandwidth, in norms, activations and permutations, on the bytes that we count for them."""
    launch: float
    """Seconds that each kernel loses, in starting and in draining."""
    request: float
    """Seconds that the scheduler and the sampler add to a step for each request."""
    overlap_cost: float
    """The share of a hidden exchange's time that it still takes from the compute beside it."""


class ExchangeKernels(NamedTuple):
    """Dispatch and combine in serving: low-latency kernels in decode, and normal ones in prefill."""

    forwards: bool
    """Normal kernels send a token once to a node and once to a device, however many of its experts are there."""
    eight_bit_is_faster: bool
    low_latency_launch: float
    scale_out_launch: float
    """Further seconds of a low-latency exchange whose peers are all across the scale-out network."""
    low_latency_efficiency: float
    """The share of the scale-up network's rate that they reach."""
    normal_launch: float
    normal_efficiency: float
    """The same for normal kernels, among eight devices."""
    peer_slowdown: float
    """How much longer normal kernels take on the scale-up network each time that its devices double."""


@dataclass(frozen=True)
class Link:
    bandwidth: float
    """The line rate."""
    efficiency: float
    """The share of the line rate that large messages reach."""
    latency: float
    """Of one step of a collective."""
    stretches: tuple[tuple[str, float], ...] = ()
    """Operations that were measured not to reach `rate`, and how many times longer they are on the wire."""

    @property
    def rate(self) -> float:
        return self.bandwidth * self.efficiency


@dataclass(frozen=True)
class Library:
    """What belongs to the collective library rather than to a link."""

    algorithms: tuple[Algorithm, ...]
    """Those that it chooses among."""
    launch: float
    """Seconds to start one operation."""
    slice_cost: float
    """Seconds that each slice of a pipelined message adds."""


@dataclass(frozen=True)
class Hardware:
    name: str
    calibrated: bool
    """Whether the preset or a profile was fitted to measurements. Other results must say so."""
    flops: float
    """Peak, dense, 16-bit."""
    fp8_speedup: float
    """Peak FP8 over peak 16-bit; 1 on devices without FP8."""
    memory_bytes: float
    memory_bandwidth: float
    efficiency: Efficiency
    devices_per_node: int
    domain: int
    """Consecutive devices that the scale-up network joins: a node, or a block of a super-pod."""
    scale_up: Link
    scale_out: Link
    host: Link
    library: Library
    serving: ServingKernels
    exchange: ExchangeKernels
    stack: str = "Megatron"
    """The usual training framework."""
    fused_permutation: bool = True
    """Whether that usually sorts tokens by expert in one kernel."""
    mesh: bool = False
    """The scale-up network has no switch: its bandwidth is split evenly between the node's other devices."""
    die_pair: Link | None = None
    """Joins devices 2k and 2k+1, past the switches."""
    host_on_scale_up: bool = False
    """Host traffic reaches a device through its scale-up switch."""
    topology: Topology = Topology()  # noqa: RUF009 (frozen)
    algorithms: Algorithms = Algorithms()  # noqa: RUF009 (frozen)
    graph: Graph | None = None
    """The cables of a topology file."""
    fitted: tuple[str, ...] = ()
    """Of compute and the two networks' traffic, those whose figures come from a profile."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a result must say about the figures that no measurement backs."""
        if not self.calibrated:
            return (f"The {self.name} preset is uncalibrated: it has efficiencies that no measurement backs.",)
        if 0 < len(self.fitted) < 3 and not PRESETS[self.name].calibrated:
            parts = " and ".join(self.fitted).replace(" traffic and", " and")
            return (f"The profile calibrates {parts}; no measurement backs the rest of {self.name}.",)
        return ()


def _read_preset(name: str) -> dict[str, Any]:
    """The figures of `presets/<name>.toml`, laid over those of its `base`. Each table names its `source`."""
    own = tomllib.loads((Path(__file__).parent / "presets" / f"{name}.toml").read_text(encoding="utf-8"))
    figures = _read_preset(own.pop("base")) if "base" in own else {}
    for key, value in own.items():
        if isinstance(value, dict):
            del value["source"]
            value = figures.get(key, {}) | value
        figures[key] = value
    return figures


def _preset(name: str) -> Hardware:
    figures = _read_preset(name)
    figures |= figures.pop("device")
    figures["memory_bytes"] = figures.pop("memory_gibibytes") * GIB
    figures["library"]["algorithms"] = tuple(map(Algorithm, figures["library"]["algorithms"]))
    tables = {key: kind(**figures.pop(key)) for key, kind in _TABLES.items() if key in figures}
    return Hardware(name=name, **figures, **tables)


_TABLES: dict[str, Callable[..., Any]] = {
    "efficiency": Efficiency,
    "scale_up": Link,
    "scale_out": Link,
    "host": Link,
    "die_pair": Link,
    "library": Library,
    "serving": ServingKernels,
    "exchange": ExchangeKernels,
}
PRESETS = {name: _preset(name) for name in get_args(HardwareName)}


def hardware_of(cluster: Cluster, topology_file: Path | None = None, profile_file: Path | None = None) -> Hardware:
    """The preset with the cluster's own figures. The files are those that the cluster's topology and profile name."""
    preset = PRESETS[cluster.hardware]
    if profile_file:
        preset = with_profile(preset, read_profile(profile_file, cluster.hardware))
    devices_per_node = cluster.devices_per_node or preset.devices_per_node
    hardware = replace(
        preset,
        flops=cluster.teraflops * 1e12 if cluster.teraflops else preset.flops,
        memory_bytes=cluster.memory_gibibytes * GIB if cluster.memory_gibibytes else preset.memory_bytes,
        memory_bandwidth=(cluster.memory_gigabytes_per_second or 0) * GB or preset.memory_bandwidth,
        devices_per_node=devices_per_node,
        domain=_domain(cluster, preset, devices_per_node),
        scale_up=_overridden(preset.scale_up, cluster.scale_up),
        scale_out=_overridden(preset.scale_out, cluster.scale_out),
        host=_overridden(preset.host, cluster.host),
        library=Library(
            preset.library.algorithms,
            _seconds(cluster.library.launch_nanoseconds, preset.library.launch),
            _seconds(cluster.library.slice_nanoseconds, preset.library.slice_cost),
        ),
        topology=cluster.topology,
        algorithms=cluster.algorithms,
    )
    if topology_file:
        hardware = _wired_as(hardware, read_topology(topology_file, cluster.devices))
    if cluster.algorithms.all_reduce == "InSwitch" and Algorithm.IN_SWITCH not in hardware.library.algorithms:
        raise InputError("cluster.algorithms.allReduce is InSwitch, but these switches cannot reduce; choose another.")
    return hardware


def with_profile(hardware: Hardware, profile: HardwareProfile) -> Hardware:
    compute = profile.compute
    parts = {"compute": compute, "scale-up traffic": profile.scale_up, "scale-out traffic": profile.scale_out}
    launch, slice_cost = profile.library.launch_microseconds, profile.library.slice_microseconds
    return replace(
        hardware,
        calibrated=True,
        fitted=tuple(name for name, part in parts.items() if part),
        efficiency=Efficiency(*(getattr(compute, name) for name in Efficiency._fields))
        if compute
        else hardware.efficiency,
        devices_per_node=profile.devices_per_node,
        domain=profile.devices_per_node if hardware.domain == hardware.devices_per_node else hardware.domain,
        scale_up=_fitted(hardware.scale_up, profile.scale_up),
        scale_out=_fitted(hardware.scale_out, profile.scale_out),
        library=Library(hardware.library.algorithms, launch * MICROSECOND, slice_cost * MICROSECOND),
    )


def _fitted(link: Link, fit: FittedLink | None) -> Link:
    if fit is None:
        return link
    best = max(fit.gigabytes_per_second.values())
    stretches = tuple((operation, best / rate) for operation, rate in fit.gigabytes_per_second.items() if rate < best)
    return Link(best * GB / link.efficiency, link.efficiency, fit.latency_microseconds * MICROSECOND, stretches)


def _overridden(link: Link, figures: LinkFigures) -> Link:
    return Link(
        figures.bandwidth_gbps * GB / 8 if figures.bandwidth_gbps else link.bandwidth,
        figures.efficiency_percent / 100 if figures.efficiency_percent else link.efficiency,
        _seconds(figures.latency_nanoseconds, link.latency),
        link.stretches,
    )


def _seconds(nanoseconds: int | None, default: float) -> float:
    return default if nanoseconds is None else nanoseconds * 1e-9


def _domain(cluster: Cluster, preset: Hardware, node: int) -> int:
    if preset.domain == preset.devices_per_node:
        return node
    if cluster.sp_block is None:
        blocks = range(max(preset.domain // node, 1) * node, 0, -node)
        fitting = [] if cluster.devices <= blocks[0] else [block for block in blocks if cluster.devices % block == 0]
        return (fitting or blocks)[0]
    if cluster.sp_block % node or (cluster.devices % cluster.sp_block and cluster.devices > cluster.sp_block):
        raise InputError(
            f"cluster.spBlock is {cluster.sp_block}; make it a multiple of the node's {node} devices "
            f"that divides cluster.devices ({cluster.devices})."
        )
    return cluster.sp_block


def _wired_as(hardware: Hardware, file: TopologyFile) -> Hardware:
    def rated(link: Link, bandwidth: float, delay: float) -> Link:
        return Link(bandwidth or link.bandwidth, link.efficiency, max(link.latency, delay), link.stretches)

    node = file.devices_per_node if file.scale_up_bandwidth else 1
    offered = hardware.library.algorithms
    if not file.scale_up_switches:
        offered = tuple(algorithm for algorithm in offered if algorithm is not Algorithm.IN_SWITCH)
    return replace(
        hardware,
        devices_per_node=file.devices_per_node,
        domain=node if file.scale_out_bandwidth else file.graph.devices,
        scale_up=rated(hardware.scale_up, file.scale_up_bandwidth, file.scale_up_delay),
        scale_out=rated(hardware.scale_out, file.scale_out_bandwidth, file.scale_out_delay),
        library=replace(hardware.library, algorithms=offered),
        mesh=bool(file.scale_up_bandwidth) and not file.scale_up_switches,
        die_pair=None,
        host_on_scale_up=False,
        topology=file.shape,
        graph=file.graph,
    )
