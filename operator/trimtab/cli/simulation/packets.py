"""`trimtab simulate` in Packet mode, with the files, flags and variables of SimAI's ns-3 mode."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from trimtab.api.cluster import Cluster
from trimtab.api.network import NetworkOptions
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.transport import CongestionControl, Routing, Shortcuts
from trimtab.cli.terminal import Spelling
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import hardware_of
from trimtab.fabric.simai import read_topology
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.simulation.workload import run_file
from trimtab.tasks.task import Result
from trimtab.workload.aicb.to_iteration import HiddenShares

_FILE = click.Path(path_type=Path)
_OPTIONS = (
    click.option("-n", "--topology", type=_FILE, help="A SimAI topology file; selects Packet mode."),
    click.option("-c", "--config", type=_FILE, help="A SimAI.conf; selects Packet mode."),
    click.option("--flows", type=_FILE, help="Lines of `source destination bytes [start ns]`, in place of -w."),
    click.option(
        "--send-latency-us",
        type=click.FloatRange(0, 1e6),
        envvar="AS_SEND_LAT",
        show_envvar=True,
        help="Before each message. Default: 6, and 0 with --flows.",
    ),
    click.option("--pxn", is_flag=True, envvar="AS_PXN_ENABLE", show_envvar=True, help="Rings keep to their rails."),
    click.option("--nvls", is_flag=True, envvar="AS_NVLS_ENABLE", show_envvar=True, help="NVSwitches add up."),
    click.option("--congestion-control", type=Spelling(CongestionControl), help="Default: the config's, or DCQCN."),
    click.option("--routing", type=Spelling(Routing), help="Default: ECMP, as in SimAI."),
    click.option("--seed", type=click.IntRange(0, (1 << 31) - 1), help="Of hashes, marks and losses. Default: 0."),
    click.option("--shortcuts", type=Spelling(Shortcuts), help="Default: only for runs of over 100 million events."),
    click.option("--max-million-events", type=click.IntRange(1, 1_000_000), help="The budget. Default: 3000."),
    click.option("-t", "--threads", type=int, hidden=True, expose_value=False),  # SimAI's; one is enough here
)
_TRANSPORT_FLAGS = ("pxn", "nvls", "congestion_control", "shortcuts", "max_million_events")
PACKET_FLAGS = ("topology", "config", "flows", "send_latency_us", "routing", "seed", *_TRANSPORT_FLAGS)


def packet_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def figures_of_topology(path: Path, gpus: int | None, gpus_per_server: int | None) -> tuple[int, str]:
    """Returns how many devices to use, and the GPU type that the file names, in lower case."""
    file = read_topology(path, gpus or 0)
    if gpus_per_server not in (None, file.devices_per_node):
        raise InputError(f"{path} has {file.devices_per_node} GPUs per server; leave out --gpus-per-server.")
    return gpus or file.graph.devices, file.gpu_type.lower()


def run_packets(
    name: str, cluster: dict[str, object], workload: Path | None, hidden: HiddenShares, flags: dict[str, Any]
) -> Result[SimulationSummary]:
    """The result's logs have the names that the config gives them."""
    from trimtab.tasks.simulation import flows  # these load numba
    from trimtab.tasks.simulation.packets import PacketMode

    latency = flags["send_latency_us"]
    transport = {name: flags[name] for name in _TRANSPORT_FLAGS if flags[name]}
    transport |= {"flow_model": "SimAI", "send_latency_nanoseconds": latency and round(1000 * latency)}
    given = {"routing": flags["routing"] or Routing.ECMP, "seed": flags["seed"] or 0, "transport": transport}
    options, parsed = NetworkOptions.parse(given, "The flags"), Cluster.parse(cluster, "The flags")
    hardware = hardware_of(parsed, flags["topology"])
    mode = PacketMode.of(hardware, options, flags["config"], "workload" if workload else "flows")
    simulator = Simulator(mode.hardware, parsed.devices, options, packets=mode)
    result = (
        run_file(name, workload, None, hidden, simulator) if workload else flows.run(name, flags["flows"], simulator)
    )
    names = {ours: theirs for ours, theirs in mode.config.outputs.items() if theirs not in result.files}
    names = names if len(set(names.values())) == len(names) else {}
    return replace(result, files={names.get(name, name): file for name, file in result.files.items()})
