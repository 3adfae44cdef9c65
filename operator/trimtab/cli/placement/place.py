"""`trimtab place`: from a hotness dump to a table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import yaml

from trimtab.api.placement.spec import Phase, Rebalance
from trimtab.api.serving import ServingOptions
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.dump_options import DumpOptions, dump_options
from trimtab.cli.placement.request_options import gate_options, request_of, request_options
from trimtab.cli.terminal import json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.reports.placement import placement_page
from trimtab.reports.placement_text import describe, describe_advice
from trimtab.tasks.placement.advice import advise
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.previous import LiveTable, interpret

PATH = click.Path(path_type=Path)


@click.command()
@dump_options
@request_options
@click.option("-o", "--output", type=shared.FOLDER, metavar="DIR", help="The folder for the table. Default: this one.")
@click.option(
    "--horizon",
    type=click.IntRange(min=1),
    metavar="K",
    help="Plan for the K windows that will follow INPUT, which is in time order. Default: for windows like all of it.",
)
@click.option("--previous", type=PATH, metavar="TABLE", help="The table in use, to stay close to.")
@click.option(
    "--previous-devices",
    type=shared.DEVICE_COUNT,
    metavar="N",
    help="The devices that --previous runs on, which SGLang's format omits. Default: guessed from its slots.",
)
@gate_options(Rebalance())
@click.option("--max-payback", metavar="TIME", help="Keep --previous unless a restart pays within this, such as 2h.")
@click.option(
    "--serving",
    metavar="YAML",
    help="The fields of spec.serving, such as '{weights: FP8, decode: {batch: 64}}'. Adds simulated step times.",
)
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
    dump: DumpOptions,
    output: Path | None,
    horizon: int | None,
    previous: Path | None,
    previous_devices: int | None,
    advising: bool,
    report: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Place experts on devices from the hotness dump INPUT, and write <phase>_global_deployment.<suffix>."""
    request = replace(request_of(Rebalance, **given), serving=_serving(given["serving"]), phase=dump.phase)
    if previous is None and (previous_devices or request.rebalance != Rebalance()):
        warn(["With no --previous, there is no table to stay close to or to keep, so this one is made afresh."])
    with progress_bar() as progress:
        hotness = dump.read(progress)
        context = PlacementContext.of(request, hotness)
        advice = advise(context, progress) if advising else None
        context = context.planning_for(horizon)
        live = interpret(LiveTable.read(previous, previous_devices), request, context.layout) if previous else None
        made = plan(context, live, progress) if output or report or not advising else None

    if not made and (horizon or previous):
        warn(["--horizon and --previous are for a table, and play no part in the advice; add -o to make one."])
    elif horizon and not context.horizon:
        warn([f"--horizon is ignored, as {hotness.windows:,} windows are too short a past to forecast that far from."])
    warn(made.warnings if made else context.warnings())
    document, lines = {}, []
    if made:
        path = (output or Path()) / request.adapter.format.file_name(dump.phase or hotness.phase or Phase.DECODE)
        write_file(path, made.content)
        document, lines = made.summary.dump(), [describe(made.summary), f"Wrote {path}"]
        if report:
            write_file(report, placement_page(dump.name, made.summary, made.warnings, made.detail, advice))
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
