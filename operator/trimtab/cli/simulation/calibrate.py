"""`trimtab calibrate`: a hardware profile from measured collectives."""

import json
from pathlib import Path

import click

from trimtab.api.cluster import MAX_CLUSTER_DEVICES, Cluster
from trimtab.cli.terminal import json_option, print_json, say, warn
from trimtab.common.writing import write_file
from trimtab.fabric.hardware import PRESETS, hardware_of
from trimtab.simulation.calibration.fitting import FITTED_OPERATIONS
from trimtab.simulation.calibration.logs import RunDescription
from trimtab.tasks import calibration


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--hardware", "preset", type=click.Choice(list(PRESETS), case_sensitive=False), required=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the profile here.")
@click.option("--devices-per-node", type=int, help="Default: the preset's.")
@click.option("--sp-block", type=int, help="Devices in one logical super-pod of a3, as the runs had it.")
@click.option("--operation", type=click.Choice(FITTED_OPERATIONS), help="For a log that does not name its program.")
@click.option("--ranks", type=click.IntRange(2, MAX_CLUSTER_DEVICES), help="For a log that does not list its ranks.")
@click.option("--nodes", type=click.IntRange(1), help="For such a log. Default: as few as hold the ranks.")
@json_option
def calibrate(
    paths: tuple[Path, ...],
    preset: str,
    output: Path | None,
    devices_per_node: int | None,
    sp_block: int | None,
    operation: str | None,
    ranks: int | None,
    nodes: int | None,
    as_json: bool,
) -> None:
    """Fit a hardware profile, for `cluster.profile`, to measured collectives.

    Each FILE is a Replay's replay.csv, or the output of nccl-tests or hccl_test. Runs inside one node or super-pod
    calibrate the scale-up network, and runs across several the scale-out network.
    """
    figures = {"hardware": preset, "devices": 1, "devicesPerNode": devices_per_node, "spBlock": sp_block}
    hardware = hardware_of(Cluster.parse(figures, "The cluster that the options describe"))
    result = calibration.run(paths, RunDescription(operation, ranks, nodes), hardware)
    warn(result.warnings)
    if output:
        write_file(output, (json.dumps(result.profile.dump(), indent=2) + "\n").encode())
    if as_json:
        print_json(result.profile.dump())
    else:
        say(calibration.describe(result))
