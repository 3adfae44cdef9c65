"""What every command shares: results on standard output, progress and warnings on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from trimtab.common.printable import printable
from trimtab.common.progress import Progress, silent
from trimtab.common.writing import write_files

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class Spelling(click.ParamType[StrEnum]):
    """A value of a resource's enum, in any letter case and with any dashes: `c2lb-dynamic` for `C2LBDynamic`."""

    def __init__(self, enum: type[StrEnum]) -> None:
        self.enum = enum
        self.name = "|".join(member.name.lower().replace("_", "-") for member in enum)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{self.name}]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> StrEnum:
        for member in self.enum:
            if member.lower() == str(value).lower().replace("-", "").replace("_", ""):
                return member
        return self.fail(f"{value!r} is not one of {self.name}.", param, ctx)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def say(text: str, *, err: bool = False) -> None:
    """Print words for a person, which may hold names from their files."""
    click.echo(printable(text), err=err)


def save(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a result's files, and name them on standard error."""
    write_files(folder, files)
    say(f"Wrote {', '.join(sorted(files))} to {folder}.", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", err=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and nothing in a pipe or a log."""
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda activity, done, total: bar.update(task, description=activity, completed=done, total=total)
