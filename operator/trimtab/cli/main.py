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

COMMANDS = {
    "run": "Run the resources of a manifest here, with no cluster.",
    "placement.place": "Place experts on devices from a hotness dump.",
    "placement.elb": "Place experts, with the flags of `msit elb`.",
    "placement.backtest": "Play a recording through the live loop, beside DeepSeek's EPLB.",
    "placement.score": "Rate an expert table on recorded traffic.",
    "placement.check": "Check an expert table against an engine's loading rules.",
    "placement.status": "Show the cluster's placements, and the table that each instance runs.",
    "placement.revision": "Compare published tables, export one for Git, or import one.",
    "placement.hotness": "Describe a hotness dump, or pack it into a ConfigMap.",
    "placement.collect": "Follow an engine's live dump and serve its recent traffic.",
    "placement.follow": "Keep a running engine balanced, with no cluster.",
    "qos": "Render switch commands and job flags from a QoS schedule.",
    "simulation.simulate": "Time an AICB workload, with the flags of SimAI.",
    "simulation.collective": "Time one collective operation on given hardware.",
    "simulation.calibrate": "Fit a hardware profile to measured collectives.",
    "analysis.diagnose": "Find the slow card in profiler output.",
    "analysis.profiles": "Generate profiler output with a slow card in it.",
    "operator": "Run the operator.",
    "demo": "Show the operator at work on a throw-away control plane.",
}
"""Each command's module under `trimtab.cli`, which ends in its name, and its summary."""
HIDDEN = ("job", "simulation.join")
_MODULES = {module.rpartition(".")[2]: module for module in (*COMMANDS, *HIDDEN)}
DEMO_EXTRA = {"cryptography": "cryptography", "rattler": "py-rattler"}
"""Packages, by their modules."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name, module in _MODULES.items() if module in COMMANDS]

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
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[_MODULES[name]]) for name in self.list_commands(ctx)])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _stops_as_interrupts():
                return super().invoke(ctx)
        except TrimtabError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT_EXIT if isinstance(error, InputError) else 1)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            click.echo(f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}; make room.", err=True)
            sys.stdout = io.StringIO()  # or Python would try again as it exits, and complain
            ctx.exit(1)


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


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="trimtab")
def main() -> None:
    """Tune clusters that serve and train large mixture-of-experts models."""
