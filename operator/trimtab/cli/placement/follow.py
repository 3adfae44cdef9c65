"""`trimtab follow`: the live loop for one engine, with no cluster."""

import re
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import Algorithm, Solver, Split
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.options import Command
from trimtab.cli.placement.request_options import gate_options
from trimtab.cli.terminal import Spelling, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.reports.placement import placement_page
from trimtab.tasks.placement.following import FollowOptions, LiveLoop

POLL_SECONDS = 0.25
FILE = click.Path(dir_okay=False, path_type=Path)
_DEFAULT = FollowOptions()


def _duration_option(name: str, default: str, words: str) -> Callable[[Command], Command]:
    def checked(ctx: click.Context, param: click.Parameter, value: str) -> str:
        if not re.fullmatch(r"([0-9]{1,6}[smh]){1,3}", value):
            raise click.BadParameter(f"{value!r} is not a time such as 30s, 5m or 1h30m.")
        return value

    return click.option(name, metavar="TIME", default=default, callback=checked, help=words)


@click.command()
@click.argument("dump", type=click.Path(file_okay=False, path_type=Path))
@click.option("--table", type=FILE, required=True, help="The file to keep up to date: the engine's TRIMTAB_TABLE.")
@_duration_option("--interval", _DEFAULT.pace.interval, "How often the table is scored on fresh traffic.")
@_duration_option("--cooldown", _DEFAULT.pace.cooldown, "The least time between two tables.")
@_duration_option("--window", _DEFAULT.window, "How much recent traffic to place for.")
@gate_options(_DEFAULT.pace)
@click.option("--algorithm", type=Spelling(Algorithm), default="level2", help="level1 is quick and level2 is best.")
@shared.split_option
@shared.hardware_option
@shared.nodes_option
@click.option("--report", type=FILE, metavar="FILE", help="Rewrite this HTML page after each solve.")
def follow(
    dump: Path,
    table: Path,
    window: str,
    algorithm: Algorithm,
    split: Split,
    hardware: str,
    nodes: int | None,
    report: Path | None,
    **pace: Any,
) -> None:
    """Keep a running engine balanced from the plugin's folder DUMP, its TRIMTAB_DUMP_PATH, until stopped.

    The engine, its version and its shape come from the plugin's report. A table that does worse is put back.
    """
    options = FollowOptions(LiveRollout(**pace), window, Solver(algorithm=algorithm, split=split), hardware, nodes)
    loop, stop = LiveLoop(dump, table, options), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    said, shown = None, None
    warned: set[str] = set()
    while not stop.is_set():
        if (news := loop.step(time.time())) and news != said:
            say(f"{time.strftime('%H:%M:%S')} {news}")
            said = news
        if (made := loop.latest) and made is not shown:
            warn(warning for warning in made.warnings if warning not in warned)
            warned, shown = set(made.warnings), made
            if report:
                try:
                    write_file(report, placement_page(dump.resolve().name, made.summary, made.warnings, made.detail))
                except InputError as error:  # a table may be on trial, and still need putting back
                    warn([str(error)])
        stop.wait(POLL_SECONDS)
    if loop.on_trial:
        warn([f"{loop.on_trial} stays in {table}, though the engine has not yet shown that it is no worse."])
