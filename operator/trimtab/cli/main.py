"""The `trimtab` command. A subcommand's module is imported only when it runs, so `--help` is instant."""

import errno
import importlib
import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from trimtab import __version__
from trimtab.common.errors import BAD_INPUT_EXIT, InputError, TrimtabError

SECTIONS = {
    "Any kind of resource": {
        "demo": "Show the operator at work on a throw-away control plane.",
        "run": "Run the resources of a manifest here, with no cluster.",
        "operator": "Run the operator.",
    },
    "Expert tables from a dump": {
        "placement.hotness": "Describe a dump, pack it into a ConfigMap, or make one up.",
        "placement.place": "Place experts on devices from a hotness dump.",
        "placement.elb": "Place experts, with the flags of `msit elb`.",
        "placement.score": "Rate an expert table on recorded traffic.",
        "placement.check": "Check that a table suits its engine, or its workloads.",
        "placement.backtest": "Play a recording through the live loop, beside DeepSeek's EPLB.",
    },
    "Engines that are serving": {
        "placement.follow": "Keep a running engine balanced, with no cluster.",
        "placement.collect": "Follow an engine's live dump and serve its recent traffic.",
        "placement.status": "Show the cluster's placements, and each instance's table.",
        "placement.revision": "Compare published tables, export one for Git, or import one.",
    },
    "Simulation and QoS": {
        "simulation.simulate": "Time a launch script, or SimAI's workloads and flows.",
        "simulation.collective": "Time one collective operation on given hardware.",
        "simulation.calibrate": "Fit a hardware profile to collectives or a profiled step.",
        "qos": "Render switch commands and job flags from a QoS schedule.",
    },
    "Slow cards": {
        "analysis.diagnose": "Find the slow card in profiler output.",
        "analysis.profiles": "Generate profiler output with a slow card in it.",
    },
}
"""The sections of the help: each command's module under `trimtab.cli`, which ends in its name, and its summary."""
_LISTED = {module.rpartition(".")[2]: module for section in SECTIONS.values() for module in section}
_MODULES = _LISTED | {"job": "job", "join": "simulation.join"}
DEMO_EXTRA = {"cryptography": "cryptography", "rattler": "py-rattler"}
"""Packages, by their modules."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_LISTED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        try:
            command: click.Command = getattr(importlib.import_module(f"trimtab.cli.{_MODULES[cmd_name]}"), cmd_name)
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] not in DEMO_EXTRA:
                raise
            fix = f"run `pip install {' '.join(DEMO_EXTRA.values())}`"
            raise TrimtabError(f"This needs the `demo` extra, which is not installed; {fix}.") from error
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _LISTED))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.rpartition(".")[2].ljust(width), text) for name, text in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _stops_as_interrupts():
                return super().invoke(ctx)
        except TrimtabError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT_EXIT if isinstance(error, InputError) else 1)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)  # which prints --help and --version before any `invoke`
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            click.echo(f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}; make room.", err=True)
            sys.stdout = io.StringIO()  # or Python would try again as it exits, and complain
            sys.exit(1)


@contextmanager
def _stops_as_interrupts() -> Iterator[None]:
    """SIGTERM and SIGHUP act as Ctrl-C, so that ranks and scratch files go with the command.

    Left alone they would skip all clean-up, and a container's first process would not hear them at all.
    """
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            is_unclaimed = signal.getsignal(number) == signal.SIG_DFL  # nohup's choice stands
            if is_unclaimed and threading.current_thread() is threading.main_thread():
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@click.group(
    cls=Commands,
    commands=[click.Command(name) for name in _LISTED],  # only names, for click to suggest after a typo
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="trimtab")
def main() -> None:
    """Tune clusters that serve and train large mixture-of-experts models."""
