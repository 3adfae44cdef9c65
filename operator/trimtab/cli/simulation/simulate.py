"""`trimtab simulate`: time a launch script, or an AICB workload with SimAI's flags as well as our own."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from trimtab.api.cluster import MAX_CLUSTER_DEVICES, Cluster, HardwareName
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.cli.simulation.launch import launch_run
from trimtab.cli.simulation.packets import PACKET_FLAGS, figures_of_topology, packet_options, run_packets
from trimtab.cli.terminal import json_option, print_json, save, say, warn
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import GB, Hardware, Link, hardware_of
from trimtab.tasks.simulation import describe, run
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.simulation.workload import END_TO_END, run_file
from trimtab.tasks.task import Result
from trimtab.workload.aicb.to_iteration import HiddenShares

# SimAI's GPU types: our preset, and the figures in which they differ from it.
GPU_TYPES: dict[str, dict[str, object]] = {
    "a800": {"hardware": "a100", "scaleUp": {"bandwidthGbps": 1600}},
    **{name: {"hardware": name} for name in get_args(HardwareName)},
}
NIC_GBPS = {"cx6": 200, "cx7": 400, "bf3": 400}
_LAUNCH_FLAGS = ("gpus", "hardware", "gpus_per_server", "nic_type", "output", "prefix", "visual", "as_json")


class Number(click.FloatRange):
    """Click's range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(number) else number


def overlap_option(kind: str, traffic: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    names = (f"--{kind}-overlap", f"-{kind}_o", f"--{kind}-overlap-ratio", f"--{kind}_overlap")
    default = getattr(HiddenShares(), kind)
    return click.option(*names, kind, type=Number(0, 1), default=default, help=f"Share of {traffic} beside compute.")


FILE = click.Path(path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
RATE = Number(0.001, 1e6)


@click.command()
@click.option("-w", "--workload", type=FILE, help="An AICB workload file.")
@click.option(
    "--script", type=EXISTING_FILE, help="A Megatron or MindSpeed launch script, which is read and never run."
)
@click.option("--profile", type=EXISTING_FILE, help="With --script: a hardware profile from `trimtab calibrate`.")
@click.option("--model-config", type=EXISTING_FILE, help="A Hugging Face config.json; it replaces a script's model.")
@click.option("--best", is_flag=True, help="With either of those: try every layout, and print the flags of the best.")
@click.option("--busbw", "-busbw", "--bus-bandwidth", type=FILE, help="SimAI's busbw.yaml; selects its table model.")
@click.option("-g", "--gpus", type=click.IntRange(1, MAX_CLUSTER_DEVICES), help="Devices in all. Default: a script's.")
@click.option("--gpus-per-server", "-g_p_s", type=click.IntRange(1, 1024), help="Default: the hardware's.")
@click.option(
    "--hardware",
    "-g_type",
    "--gpu_type",
    type=click.Choice(sorted(GPU_TYPES), case_sensitive=False),
    default="h100",
    help="The preset, which a busbw file replaces.",
)
@click.option("--nvlink", "-nv", type=RATE, help="GB/s that a device reaches inside a server.")
@click.option("--nic", "-nic", "--nic_busbw", type=RATE, help="GB/s that one NIC reaches.")
@click.option(
    "--nic-type",
    "-nic_t",
    "--nic_type",
    type=click.Choice(list(NIC_GBPS), case_sensitive=False),
    help="Sets the NICs' line rate. Default: the hardware's.",
)
@click.option(
    "--nics-per-server", "-n_p_s", "--nic_per_server", type=click.IntRange(1, 1024), help="Default: one a device."
)
@overlap_option("dp", "data-parallel traffic")
@overlap_option("tp", "tensor-parallel traffic")
@overlap_option("ep", "expert-parallel traffic")
@overlap_option("pp", "pipeline sends")
@click.option("-o", "--output", "-r_f", "--result_folder", type=FILE, default="results", help="Folder for the files.")
@click.option("-r", "--result", "prefix", default="", help="Put before each file's name.")
@click.option(
    "-v",
    "--visual",
    is_flag=False,
    flag_value="1",
    default="0",
    metavar="[0|1]",
    help="Also write the report and timeline.",
)
@click.option("-l", "--language", hidden=True, expose_value=False)  # of SimAI's chart
@packet_options
@json_option
def simulate(script: Path | None, model_config: Path | None, profile: Path | None, best: bool, **flags: Any) -> None:
    """Predict a launch script's time and memory, or time an AICB workload and write EndToEnd.csv.

    With --busbw this is SimAI's table model. Without it, Trimtab's own model times the file on the given hardware.
    With -n, -c or --flows it simulates packets, as SimAI's ns-3 mode does, and writes fct.txt and pfc.txt too.
    """
    if script or model_config:
        _simulate_launch(script, model_config, profile, best, flags)
    elif not (best or profile) and any(flags[name] for name in ("topology", "config", "flows", "congestion_control")):
        _simulate_packets(flags)
    elif others := [flag for name, flag in _given_flags().items() if name in PACKET_FLAGS]:
        raise InputError(f"{others[0]} is for Packet mode; add -n or -c, or remove it.")
    elif best or profile:
        raise InputError(f"{'--best' if best else '--profile'} needs --script or --model-config; add one.")
    elif not flags["workload"]:
        raise InputError("There is nothing to simulate; give --script, --model-config, --workload or --flows.")
    elif not flags["gpus"]:
        raise InputError("--workload needs the size of the cluster; add --gpus, or --topology for Packet mode.")
    else:
        _simulate_workload(flags)


def _simulate_launch(
    script: Path | None, config: Path | None, profile: Path | None, best: bool, flags: dict[str, Any]
) -> None:
    given = _given_flags()
    if others := [flag for name, flag in given.items() if name in flags and name not in _LAUNCH_FLAGS]:
        raise InputError(f"{others[0]} is not for --script or --model-config; remove it, or write a SimulationRun.")
    cluster = _cluster(flags["gpus"], flags["hardware"], flags["gpus_per_server"], flags["nic_type"])
    result = run(*launch_run(script, config, profile, cluster, best))
    _show(result, result.files if given.keys() & {"output", "visual"} else (), flags)


def _simulate_packets(flags: dict[str, Any]) -> None:
    given, source = _given_flags(), flags["workload"] or flags["flows"]
    if others := [given[name] for name in ("busbw", "nvlink", "nic", "nics_per_server") if name in given]:
        raise InputError(f"{others[0]} is not for Packet mode, which takes its rates from the topology; remove it.")
    if not source or (flags["workload"] and flags["flows"]) or not (flags["topology"] or flags["gpus"]):
        raise InputError("Packet mode needs either --workload or --flows, and either --topology or --gpus.")
    gpus, hardware = flags["gpus"], flags["hardware"]
    cluster = _cluster(gpus, hardware, flags["gpus_per_server"], flags["nic_type"])
    if flags["topology"]:
        if "nic_type" in given:
            raise InputError("--topology sets the NICs' rates; leave out --nic-type.")
        gpus, named = figures_of_topology(flags["topology"], gpus, flags["gpus_per_server"])
        cluster = _cluster(gpus, named if named in GPU_TYPES and "hardware" not in given else hardware, None, None)
    result = run_packets(flags["prefix"] or source.stem, cluster, flags["workload"], _hidden(flags), flags)
    left_out = () if _is_on(flags["visual"]) else ("report.html", "timeline.json", "traffic.csv")
    _show(result, result.files.keys() - left_out, flags)


def _show(result: Result[SimulationSummary], names: Collection[str], flags: dict[str, Any]) -> None:
    """Write the result's files of these names, and print its summary."""
    warn(result.warnings)
    if names:
        save(flags["output"], {flags["prefix"] + name: result.files[name] for name in names})
    if flags["as_json"]:
        print_json(result.summary.dump())
    else:
        say(describe(result.summary))


def _is_on(flag: str) -> bool:
    return flag.lower() not in ("0", "false")


def _given_flags() -> dict[str, str]:
    """The options on the command line: each one's spelling, by its name."""
    context, typed = click.get_current_context(), click.core.ParameterSource.COMMANDLINE
    names = {one.name or "": one.opts[0] for one in context.command.params}
    return {name: flag for name, flag in names.items() if context.get_parameter_source(name) is typed}


def _simulate_workload(flags: dict[str, Any]) -> None:
    workload, busbw = flags["workload"], flags["busbw"]
    if busbw and any(flags[name] for name in ("nvlink", "nic", "nic_type", "nics_per_server")):
        raise InputError("--busbw replaces --nvlink and the NIC flags; give the file or the flags.")
    simulator = Simulator(_hardware(flags), flags["gpus"])
    result = run_file(flags["prefix"] or workload.stem, workload, busbw, _hidden(flags), simulator)
    _show(result, result.files if _is_on(flags["visual"]) else [END_TO_END], flags)


def _hidden(flags: dict[str, Any]) -> HiddenShares:
    return HiddenShares(*(flags[kind] for kind in HiddenShares._fields))


def _cluster(gpus: int | None, hardware: str, gpus_per_server: int | None, nic_type: str | None) -> dict[str, object]:
    scale_out = {"bandwidthGbps": NIC_GBPS.get(nic_type or "")}
    return GPU_TYPES[hardware] | {"devices": gpus, "devicesPerNode": gpus_per_server, "scaleOut": scale_out}


def _hardware(flags: dict[str, Any]) -> Hardware:
    cluster = _cluster(flags["gpus"], flags["hardware"], flags["gpus_per_server"], flags["nic_type"])
    preset = hardware_of(Cluster.parse(cluster, "The flags"))
    one_nic = _reaching(preset.scale_out, flags["nic"])
    nics_per_device = (flags["nics_per_server"] or preset.devices_per_node) / preset.devices_per_node
    scale_out = replace(one_nic, bandwidth=one_nic.bandwidth * nics_per_device)
    return replace(preset, scale_up=_reaching(preset.scale_up, flags["nvlink"]), scale_out=scale_out)


def _reaching(link: Link, gigabytes_per_second: float | None) -> Link:
    """SimAI's figures are what large messages reach, not line rates."""
    return replace(link, bandwidth=gigabytes_per_second * GB / link.efficiency) if gigabytes_per_second else link
