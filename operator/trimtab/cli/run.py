"""`trimtab run`: what the operator would compute for a manifest, with no cluster."""

from pathlib import Path

import click

from trimtab.cli.terminal import json_option, print_json, progress_bar, save, say, warn
from trimtab.common.errors import InputError
from trimtab.tasks.dispatch import task_of
from trimtab.tasks.manifests import read_manifests


@click.command()
@click.option(
    "-f",
    "--filename",
    "paths",
    type=click.Path(path_type=Path, allow_dash=True),
    multiple=True,
    required=True,
    help="A manifest, a folder of them, or - for standard input. Repeat it for the ConfigMaps that they name.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="Write the result's files here.")
@click.option("--volume", "volumes", multiple=True, metavar="CLAIM=DIR", help="The folder that a claim stands for.")
@json_option
def run(paths: tuple[Path, ...], output: Path | None, volumes: tuple[str, ...], as_json: bool) -> None:
    """Run the resources of a manifest here, with no cluster.

    A resource that another one refers to is only an input to it. If several results remain, --json prints a line for
    each, and -o makes a folder for each, named as its ConfigMap would be.
    """
    claims = dict(map(_claim, volumes))
    manifests = read_manifests([Path("/dev/stdin") if path == Path("-") else path for path in paths])
    with progress_bar() as progress:
        results = list(manifests.run(claims, progress))
    answers = [resource for resource, _ in results if not manifests.is_input(resource)]
    for resource, result in results:
        warn(manifests.prefix(resource) + warning for warning in result.warnings)
        if output:
            save(output if answers == [resource] else output / resource.output_name, result.files)
        if not as_json:
            say(f"{resource.kind} {resource.name}\n{task_of(resource).describe(result.summary)}")
        elif resource in answers:
            print_json(result.summary.dump() | {"resource": f"{resource.kind}/{resource.name}"})


def _claim(option: str) -> tuple[str, Path]:
    name, _, folder = option.partition("=")
    if not folder or not Path(folder).is_dir():
        raise InputError(f"--volume {option}: write CLAIM=DIR, with a folder that exists.")
    return name, Path(folder)
