"""The argument and options of every command that reads a hotness dump."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from trimtab.api.placement.spec import CELL_RANGE, Phase
from trimtab.cli.terminal import Spelling

Command = TypeVar("Command", bound=Callable[..., Any])


def _checked_cells(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(CELL_RANGE, value):
        raise click.BadParameter(f"{value!r} is not a range such as B2:I4.")
    return value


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
    click.option(
        "--cells",
        metavar="RANGE",
        callback=_checked_cells,
        help="Where the counts are in a CSV of totals, such as B2:I4. Default: told by its structure.",
    ),
)


def dump_options(command: Command) -> Command:
    """Adds `dump`, `phase`, `recorded_under`, `skip_windows` and `cells`, as `hotness.dumps.read` takes them."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
