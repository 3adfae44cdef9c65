"""`trimtab diagnose`: a ProfileAnalysis with no cluster."""

from pathlib import Path

import click

from trimtab.cli.terminal import json_option, print_json, progress_bar, save, say, warn
from trimtab.tasks import analysis


@click.command()
@click.argument("profiles", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--rank-table", type=click.Path(path_type=Path), help="The job's hccl.json, to name nodes and devices.")
@click.option("--baseline", metavar="DIR", type=click.Path(path_type=Path), help="A good run, to find what got slower.")
@click.option("--compare", metavar="RANK RANK", type=click.IntRange(0), nargs=2, help="Set two ranks side by side.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Folder for report.html and analysis.json.")
@json_option
def diagnose(
    profiles: Path,
    rank_table: Path | None,
    baseline: Path | None,
    compare: tuple[int, int] | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find the slow card, and its cause, in the profiler output of one job.

    DIR holds the ranks' *_ascend_pt folders or Kineto traces, at any depth; a tar or zip archive will do.
    The exit status is 0 whether or not something is found.
    """
    with progress_bar() as progress:
        result = analysis.analyse(
            profiles, rank_table, progress, baseline=baseline, compare=compare, with_files=output is not None
        )
    warn(result.warnings)
    if output:
        save(output, result.files)
    if as_json:
        print_json(result.summary.dump())
    else:
        say(analysis.describe(result.summary))
