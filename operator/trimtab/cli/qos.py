"""`trimtab qos`: a manual QoSPolicy from a schedule in MindSpeed's spelling."""

from pathlib import Path

import click

from trimtab.api.qos.spec import QoSPolicy, QoSSpec, Roce
from trimtab.cli.terminal import json_option, print_json, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_files
from trimtab.qos.levels import parse_schedule
from trimtab.tasks import qos as task
from trimtab.tasks.task import Inputs


@click.command(context_settings={"allow_extra_args": True})
@click.option("--schedule", "--aiqos-schedule", required=True, help="Such as '{tp:high,pp:middle,dp:low}'.")
@click.option("--roce", "--aiqos-enable-roce", is_flag=True, help="Mark RoCE traffic too.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR", help="Write the files here.")
@json_option
@click.pass_context
def qos(context: click.Context, schedule: str, roce: bool, output: Path | None, as_json: bool) -> None:
    """Render switch commands and job flags from a schedule in MindSpeed's spelling.

    tp, pp, dp, ep, cp and h2d stand for every group that carries that traffic; any other of MindSpeed's group names
    wins over its class. For Auto mode, serving pods or a template, write a QoSPolicy and use `trimtab run`.
    """
    if stray := next((word for word in context.args if ":" not in word), None):
        raise InputError(f"{stray!r:.60} is no part of a schedule; put the schedule in quotes.")
    # A shell splits an unquoted {a:x,b:y} into words.
    priorities = parse_schedule(",".join([schedule, *context.args]))
    spec = QoSSpec.parse({"priorities": priorities, "roce": Roce.MARKED if roce else Roce.UNMARKED}, "--schedule")
    policy = QoSPolicy.parse({"kind": "QoSPolicy", "metadata": {"name": "schedule"}, "spec": spec}, "--schedule")
    result = task.run(policy, Inputs())
    warn(result.warnings)
    if output:
        write_files(output, result.files)
    if as_json:
        print_json(result.summary.dump())
    else:
        say(f"{task.describe(result.summary)}\n\nFlags: {result.files['AIQOS_ARGS'].decode()}")
