"""`trimtab profiles`: profiler output to try the analysis on."""

from pathlib import Path

import click

from trimtab.cli.terminal import say
from trimtab.profiles import generated


@click.group()
def profiles() -> None:
    """Generate profiler output with a slow card in it."""


@profiles.command()
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Write it here.")
def generate(output: Path) -> None:
    """Write made-up traces of eight ranks, one of them slow, for `trimtab diagnose` or a ProfileAnalysis."""
    generated.generate(output)
    say(f"Wrote {generated.RANKS} generated traces to {output}; rank {generated.SLOW_RANK} is the slow one.")
