"""`trimtab backtest`: what the live loop would have done on a recording."""

import io
from pathlib import Path
from typing import Any

import click
import numpy as np

from trimtab.api.placement.rollout import LiveRollout
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.dump_options import DumpOptions, dump_options
from trimtab.cli.placement.request_options import gate_options, request_of, request_options
from trimtab.cli.terminal import json_option, print_json, progress_bar, say, warn
from trimtab.common.writing import write_file
from trimtab.reports.backtest import backtest_page, describe
from trimtab.tasks.placement import backtest as task
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.previous import LiveTable, interpret


@click.command()
@dump_options
@request_options
@click.option(
    "--every",
    type=click.IntRange(min=1),
    metavar="K",
    required=True,
    help="Windows in a period, which stands for the interval and the cooldown.",
)
@click.option(
    "--history",
    type=click.IntRange(min=1),
    metavar="N",
    default=task.HISTORY_PERIODS,
    help="Periods that a decision looks back on: the collectors' window over the cooldown.",
)
@click.option(
    "--previous",
    type=click.Path(path_type=Path),
    metavar="TABLE",
    help="The table of the first period. Default: the experts in order.",
)
@gate_options(LiveRollout())
@click.option("-o", "--output", type=shared.FOLDER, metavar="DIR", help="Write tables.npz and report.html here.")
@json_option
def backtest(
    dump: DumpOptions,
    every: int,
    history: int,
    previous: Path | None,
    output: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Play the recording INPUT through the live loop, beside DeepSeek's EPLB and the default layout.

    After each K windows a table is chosen from the past alone, and scored on the next K.
    """
    request = request_of(LiveRollout, **given)
    with progress_bar() as progress:
        context = PlacementContext.of(request, dump.read(progress))
        start = interpret(LiveTable.read(previous), request, context.layout) if previous else None
        result = task.backtest(context, start, every, history, progress)

    warn(result.warnings)
    lines = [describe(result.summary)]
    if output:
        np.savez_compressed(tables := io.BytesIO(), tables=result.tables)
        page = backtest_page(dump.name, result.summary, result.runs, result.warnings)
        for name, content in (("tables.npz", tables.getvalue()), ("report.html", page)):
            write_file(output / name, content)
            lines.append(f"Wrote {output / name}")
    if as_json:
        print_json(result.summary.dump())
    else:
        say("\n".join(lines))
