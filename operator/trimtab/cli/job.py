"""`trimtab job`: what the operator's Jobs run. Not for people."""

from pathlib import Path

import click

from trimtab.common.errors import InputError
from trimtab.tasks import serialization
from trimtab.tasks.dispatch import run_shard_within, run_within


@click.command()
@click.option("--task", envvar=serialization.TASK_VARIABLE, required=True)
@click.option("--mounts", type=click.Path(path_type=Path), default=serialization.MOUNTS)
@click.option("--shard", envvar="JOB_COMPLETION_INDEX", type=int, help="Kubernetes sets it in an Indexed Job.")
def job(task: str, mounts: Path, shard: int | None) -> None:
    """Run a task from the operator, and print its result for the operator to read."""
    try:
        resource, inputs = serialization.decode_task(task, mounts)
        if shard is None:
            click.echo(serialization.encode_result(run_within(mounts, resource, inputs)))
        else:
            click.echo(serialization.encode_shard(run_shard_within(mounts, resource, inputs, shard)))
    except InputError as error:
        click.echo(serialization.encode_error(error))
        raise
