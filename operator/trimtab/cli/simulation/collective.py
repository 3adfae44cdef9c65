"""`trimtab collective`: the time of one collective operation."""

import re
from dataclasses import replace
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Any

import click
import numpy as np

from trimtab.api.cluster import MAX_CLUSTER_DEVICES, Cluster, CollectiveAlgorithm
from trimtab.api.network import NetworkOptions
from trimtab.api.transport import CongestionControl, Routing, Transport
from trimtab.cli.terminal import Spelling, json_option, print_json, say
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import GB, PRESETS, Hardware, hardware_of
from trimtab.fabric.span import Span, span_of
from trimtab.simulation.collectives.flows import expand, flow_table
from trimtab.simulation.collectives.phases import ALGORITHMS
from trimtab.simulation.collectives.timing import obstacle, plan_collective, plan_with
from trimtab.simulation.replay import plan as replay
from trimtab.workload.operations import Collective

MAX_BYTES = 1 << 50


class CollectiveName(StrEnum):
    ALL_REDUCE = "AllReduce"
    ALL_GATHER = "AllGather"
    REDUCE_SCATTER = "ReduceScatter"
    ALL_TO_ALL = "AllToAll"
    BROADCAST = "Broadcast"
    REDUCE = "Reduce"


class Size(click.ParamType[int]):
    """A bare K, M or G is a power of two, as in nccl-tests."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?(?:E[0-9]{1,2})?) ?(?:([KMGT])(I?B?)|B)?", value.upper())
        if not match:
            return self.fail(f"{value!r} is not a size such as 1048576, 64MiB or 1GB.", param, ctx)
        unit = (1000 if match[3] == "B" else 1024) ** " KMGT".index(match[2] or " ")
        size = int(Decimal(match[1]) * unit)
        return size if 1 <= size <= MAX_BYTES else self.fail(f"{value} is not from 1 byte to 1 PiB.", param, ctx)


@click.command()
@click.argument("operation", type=Spelling(CollectiveName))
@click.option("--hardware", "preset", type=click.Choice(list(PRESETS), case_sensitive=False), required=True)
@click.option("--ranks", type=click.IntRange(2, MAX_CLUSTER_DEVICES), required=True, help="Members of the group.")
@click.option("--bytes", "size", type=Size(), required=True, help="The whole buffer, as nccl-tests counts it: 64MiB.")
@click.option("--algorithm", type=Spelling(CollectiveAlgorithm), help="Default: the library's fastest.")
@click.option("--stride", type=click.IntRange(1), default=1, help="Devices from one member to the next.")
@click.option("--devices-per-node", type=int, help="Default: the preset's.")
@click.option("--sp-block", type=int, help="Devices in one logical super-pod of a3.")
@click.option("--scale-up-gbps", type=int, help="A device's NVLink, HCCS or UB rate, in gigabits per second.")
@click.option("--scale-out-gbps", type=int, help="A device's NIC rate.")
@click.option("--topology", type=click.Path(path_type=Path), help="A SimAI topology file to take the links from.")
@click.option("--profile", type=click.Path(path_type=Path), help="A hardware profile from `trimtab calibrate`.")
@click.option("--flows", type=click.Path(path_type=Path), help="Write the flow table to this CSV file.")
@click.option("--congestion-control", type=Spelling(CongestionControl), help="Simulate it packet by packet, with this.")
@click.option("--routing", type=Spelling(Routing), help="Simulate it packet by packet, with this. Default: adaptive.")
@json_option
def collective(
    operation: CollectiveName,
    preset: str,
    ranks: int,
    size: int,
    algorithm: CollectiveAlgorithm | None,
    stride: int,
    devices_per_node: int | None,
    sp_block: int | None,
    scale_up_gbps: int | None,
    scale_out_gbps: int | None,
    topology: Path | None,
    profile: Path | None,
    flows: Path | None,
    congestion_control: CongestionControl | None,
    routing: Routing | None,
    as_json: bool,
) -> None:
    """Time one collective operation on a quiet fabric."""
    if topology and (devices_per_node or sp_block or scale_up_gbps or scale_out_gbps):
        raise InputError("--topology sets the node size and link rates; leave out the options that set them too.")
    figures = {
        "hardware": preset,
        "devices": ranks * stride,
        "devicesPerNode": devices_per_node,
        "spBlock": sp_block,
        "scaleUp": {"bandwidthGbps": scale_up_gbps},
        "scaleOut": {"bandwidthGbps": scale_out_gbps},
    }
    hardware = hardware_of(Cluster.parse(figures, "The cluster that the options describe"), topology, profile)
    kind, devices = Collective[operation.name], np.arange(ranks) * stride
    span = span_of(hardware, devices[None])
    plans = {
        one: plan_with(hardware, kind, one, size, span) for one in ALGORITHMS[kind] if not obstacle(hardware, one, span)
    }
    if algorithm and algorithm not in plans:
        reason = obstacle(hardware, algorithm, span) if algorithm in ALGORITHMS[kind] else f"cannot do {kind}"
        raise InputError(f"--algorithm {algorithm} {reason}; choose one of {', '.join(plans)}.")
    plan = plans[algorithm] if algorithm else plan_collective(hardware, kind, size, span)
    if flows:
        write_file(flows, flow_table(expand(kind, plan.algorithm, size, span), devices.tolist(), hardware))
    times = {one: plans[one].seconds for one in plans}
    if congestion_control or routing:
        transport = Transport(congestion_control=congestion_control, flow_model="Library")
        options = NetworkOptions(routing=routing or Routing.ADAPTIVE, transport=transport)
        layout = Layout(ranks * stride, tp=stride)
        times = {plan.algorithm: _packet_seconds(hardware, options, layout, kind, plan.algorithm, size)}
    result = _result(hardware, kind, size, span, plan.algorithm, times[plan.algorithm]) | {"algorithms": times}
    if as_json:
        print_json(result)
    else:
        say(_describe(result))


def _packet_seconds(
    hardware: Hardware, options: NetworkOptions, layout: Layout, kind: Collective, algorithm: str, size: int
) -> float:
    from trimtab.tasks.simulation.packets import PacketMode, PacketTimer  # it loads numba

    hardware = replace(hardware, algorithms=hardware.algorithms.model_copy(update={kind.name.lower(): algorithm}))
    return PacketTimer(PacketMode.of(hardware, options, None, "training"), layout).collective(kind, size)


def _result(
    hardware: Hardware, kind: Collective, size: int, span: Span, algorithm: str, seconds: float
) -> dict[str, Any]:
    sent = replay.MpiOperation(kind).bus_factor(span.ranks)
    return {
        "seconds": seconds,
        "operation": kind,
        "bytes": size,
        "ranks": span.ranks,
        "hardware": hardware.name,
        "calibrated": hardware.calibrated,
        "algorithm": algorithm,
        "algorithmGigabytesPerSecond": size / seconds / GB,
        "busGigabytesPerSecond": sent * size / seconds / GB,
    }


def _describe(result: dict[str, Any]) -> str:
    basis = "simulated" if result["calibrated"] else "simulated on an uncalibrated preset"
    lines = [
        f"{result['operation']} of {result['bytes']:,} bytes on {result['ranks']:,} ranks of {result['hardware']}: "
        f"{result['seconds'] * 1e6:,.1f} us ({basis})",
        f"Bandwidth: {result['algorithmGigabytesPerSecond']:,.4g} GB/s, "
        f"or {result['busGigabytesPerSecond']:,.4g} GB/s on the bus",
        "",
    ]
    for name, seconds in result["algorithms"].items():
        lines.append(f"  {name:<16}{seconds * 1e6:>14,.1f} us{'  used' if name == result['algorithm'] else ''}")
    return "\n".join(lines)
