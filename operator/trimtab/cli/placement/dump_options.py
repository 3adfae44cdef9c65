"""The argument and options of every command that reads a hotness dump."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from trimtab.api.placement.spec import Phase
from trimtab.cli.terminal import Spelling

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.argument("dump", metavar="INPUT", type=click.Path(path_type=Path)),
    click.option("--phase", type=Spelling(Phase), help="The phase to use. An input that names none serves for either."),
    click.option(
        "--recorded-under",
        metavar="TABLE",
        type=click.Path(path_type=Path),
        help="The expert table that was live while INPUT was recorded.",
    ),
    click.option(
        "--skip-windows",
        metavar="N",
        type=click.IntRange(min=0),
        default=0,
        help="Leading windows to ignore, such as warm-up passes.",
    ),
)


def dump_options(command: Command) -> Command:
    """Adds the parameters `dump`, `phase`, `recorded_under` and `skip_windows`, as `hotness.dumps.read` takes them."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
