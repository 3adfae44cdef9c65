"""`trimtab calibrate`: a hardware profile from measured collectives and profiled steps."""

import json
from pathlib import Path

import click

from trimtab.api.cluster import MAX_CLUSTER_DEVICES, Cluster
from trimtab.api.training import Training
from trimtab.cli.simulation.launch import training_of
from trimtab.cli.terminal import json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.fabric.hardware import PRESETS, hardware_of
from trimtab.simulation.calibration.fitting import FITTED_OPERATIONS
from trimtab.simulation.calibration.logs import RunDescription
from trimtab.tasks import calibration, step_calibration
from trimtab.workload.resolve import JobFiles

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--hardware", "preset", type=click.Choice(list(PRESETS), case_sensitive=False), required=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write the profile here.")
@click.option("--devices-per-node", type=int, help="Default: the preset's.")
@click.option("--sp-block", type=int, help="Devices in one logical super-pod of a3, as the runs had it.")
@click.option("--operation", type=click.Choice(FITTED_OPERATIONS), help="For a log that does not name its program.")
@click.option("--ranks", type=click.IntRange(2, MAX_CLUSTER_DEVICES), help="For a log that does not list its ranks.")
@click.option("--nodes", type=click.IntRange(1), help="For such a log. Default: as few as hold the ranks.")
@click.option("--script", type=EXISTING_FILE, help="The Megatron or MindSpeed launch script of a profiled run.")
@click.option("--model-config", type=EXISTING_FILE, help="A Hugging Face config.json; it replaces the script's model.")
@click.option("--gpus", type=click.IntRange(1, MAX_CLUSTER_DEVICES), help="Its devices, if the profile does not say.")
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
    script: Path | None,
    model_config: Path | None,
    gpus: int | None,
    as_json: bool,
) -> None:
    """Fit a hardware profile, for `cluster.profile`, to measured collectives and a profiled training step.

    A FILE is a Replay's replay.csv, or the output of nccl-tests or hccl_test. Runs inside one node or super-pod
    calibrate the scale-up network, and runs across several the scale-out network. With --script, one of them is
    profiler output, as for `trimtab diagnose`, which calibrates compute too.
    """
    figures = {"hardware": preset, "devices": 1, "devicesPerNode": devices_per_node, "spBlock": sp_block}
    cluster = Cluster.parse(figures, "The cluster that the options describe")
    profiles = [path for path in paths if step_calibration.is_profiler_output(path)]
    if len(profiles) != (1 if script else 0) or (not script and (model_config or gpus)):
        raise InputError("To fit compute, give the profiler output of one run together with its launch --script.")
    profile, texts = None, []
    if logs := [path for path in paths if path not in profiles]:
        network = calibration.run(logs, RunDescription(operation, ranks, nodes), hardware_of(cluster))
        warn(network.warnings)
        profile, texts = network.profile, [calibration.describe(network)]
    elif operation or ranks or nodes:
        raise InputError("--operation, --ranks and --nodes describe logs of collectives; for a profile, use --gpus.")
    if script:
        training, inputs = training_of(script, model_config)
        files = JobFiles.read(Training.parse(training, "The options"), inputs.file)
        with progress_bar() as progress:
            step = step_calibration.run(profiles[0], files, cluster, gpus, profile, progress)
        warn(step.warnings)
        profile, texts = step.profile, [*texts, step_calibration.describe(step)]
    assert profile
    if output:
        write_file(output, (json.dumps(profile.dump(), indent=2) + "\n").encode())
    if as_json:
        print_json(profile.dump())
    else:
        say("\n\n".join(texts))
