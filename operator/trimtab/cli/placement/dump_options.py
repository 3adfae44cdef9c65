"""The argument and options of every command that reads a hotness dump."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from trimtab.api.placement.spec import CELL_RANGE, Phase
from trimtab.cli.terminal import Spelling
from trimtab.common.progress import Progress
from trimtab.hotness import dumps
from trimtab.hotness.model import Hotness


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


class DumpOptions(NamedTuple):
    path: Path
    phase: Phase | None
    recorded_under: Path | None
    skip_windows: int
    cells: str | None

    @property
    def name(self) -> str:
        return self.path.resolve().name

    def read(self, progress: Progress) -> Hotness:
        return dumps.read(self.path, self.phase, self.recorded_under, self.skip_windows, progress, self.cells)

    def read_phases(self, progress: Progress) -> dict[Phase, Hotness]:
        return dumps.read_phases(self.path, self.phase, self.recorded_under, self.skip_windows, progress, self.cells)


def dump_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add INPUT and its options to a command, which gets them together as `dump`."""

    @wraps(command)
    def with_dump(dump: Path, **options: Any) -> None:
        command(dump=DumpOptions(dump, *map(options.pop, DumpOptions._fields[1:])), **options)

    decorated: Callable[..., None] = with_dump
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
