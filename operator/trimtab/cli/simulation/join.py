"""`trimtab join`: what the further pods of a Replay run. Not for people."""

import click

from trimtab.simulation.replay import hydra


@click.command()
@click.argument("address")
@click.option("--index", envvar="JOB_COMPLETION_INDEX", type=click.IntRange(0), required=True)
@click.pass_context
def join(context: click.Context, address: str, index: int) -> None:
    """Run the ranks that the mpiexec at ADDRESS gives this pod."""
    context.exit(hydra.join(address, index + 1))
