"""`trimtab place`: from a hotness dump to a table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import yaml

from trimtab.api.placement.spec import (
    MAX_DEVICES,
    Algorithm,
    Engine,
    InstanceTopology,
    Phase,
    Rebalance,
    SharedExpert,
    SharedMode,
    Solver,
)
from trimtab.api.serving import ServingOptions
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.dump_options import dump_options
from trimtab.cli.terminal import Spelling, json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.hotness import dumps
from trimtab.reports.placement import placement_page
from trimtab.reports.placement_text import describe, describe_advice
from trimtab.tasks.placement.advice import advise
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.previous import LiveTable, interpret
from trimtab.tasks.placement.request import Request

FLAGS = {
    "engineVersion": "--engine-version",
    "model": "--model",
    "serving": "--serving",
    "rebalance.maxPayback": "--max-payback",
    "topology.devices": "--devices",
    "topology.excludedDevices": "--exclude-device",
    "topology.deviceSpeeds": "--device-speed",
    "redundantExperts": "--redundant",
    "sharedExpert.mode": "--shared-expert",
    "sharedExpert.devices": "--shared-devices",
    "sharedExpert.topK": "--top-k",
    "draftLayers": "--draft-layers",
    "denseLayers": "--dense-layers",
    "solver.split": "--split",
    "solver.routingGroups": "--routing-groups",
    "rebalance.minGainPercent": "--min-gain-percent",
    "rebalance.maxMovedPercent": "--max-moved-percent",
}
PERCENT = click.IntRange(0, 100)
PATH = click.Path(path_type=Path)


@click.command()
@dump_options
@click.option(
    "--devices",
    type=shared.DEVICE_COUNT,
    metavar="N",
    required=True,
    help="The whole expert-parallel group, shared-expert and excluded devices included.",
)
@click.option(
    "--redundant",
    type=click.IntRange(0, 65536),
    metavar="R",
    help="Extra slots per layer, over all devices. Default: the fewest that divide.",
)
@click.option("-o", "--output", type=shared.FOLDER, metavar="DIR", help="The folder for the table. Default: this one.")
@click.option("--engine", type=Spelling(Engine), default="mindie", help="Decides the table's format and rules.")
@shared.engine_version_option
@shared.model_option
@click.option("--algorithm", type=Spelling(Algorithm), default="level2", help="level1 is quick and level2 is best.")
@shared.split_option
@shared.hardware_option
@shared.nodes_option
@click.option(
    "--exclude-device",
    "excluded",
    type=click.IntRange(0, MAX_DEVICES - 1),
    metavar="RANK",
    multiple=True,
    help="Plan without this device; the others are renumbered in order. Repeats.",
)
@shared.speed_option
@click.option("--shared-expert", type=Spelling(SharedMode), default="internal", help="Where the shared expert runs.")
@click.option("--shared-devices", type=shared.DEVICE_COUNT, metavar="N", help="With external: its leading devices.")
@shared.top_k_option
@shared.draft_layers_option
@click.option(
    "--dense-layers",
    type=click.IntRange(0, 64),
    metavar="N",
    help="The model's dense layers, before its MoE layers. Default: as --model or INPUT says.",
)
@click.option(
    "--routing-groups",
    type=click.IntRange(min=1),
    metavar="N",
    help="Keep each of this many groups of experts on one node, for prefill.",
)
@click.option("--previous", type=PATH, metavar="TABLE", help="The table in use, to stay close to.")
@click.option(
    "--previous-devices",
    type=shared.DEVICE_COUNT,
    metavar="N",
    help="The devices that --previous runs on, which SGLang's format omits. Default: guessed from its slots.",
)
@click.option("--max-moved-percent", type=PERCENT, metavar="P", default=100, help="Move at most this share of slots.")
@click.option("--min-gain-percent", type=PERCENT, metavar="P", default=2, help="Below this gain, keep --previous.")
@click.option("--max-payback", metavar="TIME", help="Keep --previous unless a restart pays within this, such as 2h.")
@click.option(
    "--serving",
    metavar="YAML",
    help="The fields of spec.serving, such as '{weights: FP8, decode: {batch: 64}}'. Adds simulated step times.",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", default=0, help="Same seed, same table.")
@click.option(
    "--advise",
    "advising",
    is_flag=True,
    help="Show imbalance and step time against redundancy. Without -o or --report, no table is made.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a self-contained HTML page.",
)
@json_option
def place(
    dump: Path,
    phase: Phase | None,
    recorded_under: Path | None,
    skip_windows: int,
    output: Path | None,
    previous: Path | None,
    previous_devices: int | None,
    advising: bool,
    report: Path | None,
    as_json: bool,
    **wishes: Any,
) -> None:
    """Place experts on devices from the hotness dump INPUT, and write <phase>_global_deployment.<suffix>."""
    request = replace(_request(**wishes), serving=_serving(wishes["serving"]), phase=phase)
    if previous is None and (previous_devices or request.rebalance != Rebalance()):
        warn(["With no --previous, there is no table to stay close to or to keep, so this one is made afresh."])
    with progress_bar() as progress:
        hotness = dumps.read(dump, phase, recorded_under, skip_windows, progress)
        context = PlacementContext.of(request, hotness)
        live = interpret(LiveTable.read(previous, previous_devices), request, context.layout) if previous else None
        advice = advise(context, progress) if advising else None
        made = plan(context, live, progress) if output or report or not advising else None

    warn(made.warnings if made else context.warnings())
    document, lines = {}, []
    if made:
        path = (output or Path()) / request.adapter.format.file_name(phase or hotness.phase or Phase.DECODE)
        write_file(path, made.content)
        document, lines = made.summary.dump(), [describe(made.summary), f"Wrote {path}"]
        if report:
            write_file(report, placement_page(dump.resolve().name, made.summary, made.warnings, made.detail, advice))
            lines.append(f"Wrote {report}")
    if advice:
        document["advice"] = advice.dump()
        lines.append(describe_advice(advice))
    if as_json:
        print_json(document)
    else:
        say("\n".join(lines))


def _serving(text: str | None) -> ServingOptions | None:
    try:
        return None if text is None else ServingOptions.parse(yaml.safe_load(text), "--serving")
    except yaml.YAMLError as error:
        raise InputError("--serving is not YAML; write it like '{weights: FP8, decode: {batch: 64}}'.") from error


def _request(shared_expert: SharedMode, shared_devices: int | None, **wishes: Any) -> Request:
    if (shared_expert is SharedMode.EXTERNAL) != (shared_devices is not None):
        raise InputError("--shared-expert external and --shared-devices N go together; give both or neither.")
    topology = InstanceTopology(
        hardware=wishes["hardware"],
        devices=wishes["devices"],
        nodes=wishes["nodes"],
        excluded_devices=sorted(set(wishes["excluded"])),
        device_speeds=list(wishes["speeds"]),
    )
    return Request(
        topology,
        wishes["engine"],
        wishes["redundant"],
        SharedExpert(mode=shared_expert, devices=shared_devices, top_k=wishes["top_k"]),
        wishes["draft_layers"],
        Solver(**{name: wishes[name] for name in Solver.model_fields}),
        Rebalance.parse({name: wishes[name] for name in Rebalance.model_fields if name in wishes}, "An option"),
        wishes["dense_layers"],
        FLAGS,
        wishes["engine_version"],
        wishes["model"],
    )
