"""`trimtab elb`: the flags, defaults and output names of `msit elb`, on Trimtab's readers and solvers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from trimtab.api.placement.spec import MAX_DEVICES, Algorithm, InstanceTopology, Phase, SharedExpert, SharedMode, Solver
from trimtab.cli.placement.options import FOLDER
from trimtab.cli.terminal import Spelling, json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.engines.mindie import LayerList
from trimtab.hotness import dumps
from trimtab.hotness.model import Hotness
from trimtab.reports.placement_text import describe
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.request import Request

ALGORITHMS = {
    "0": Algorithm.C2LB,
    "1": Algorithm.LEVEL1,
    "2": Algorithm.C2LB_DYNAMIC,
    "3": Algorithm.LEVEL2,
    "4": Algorithm.LEVEL1,
    "5": Algorithm.LEVEL2,
}
MIXED = ("4", "5")
FLAGS = {
    "topology.devices": "-nn",
    "redundantExperts": "-nre",
    "sharedExpert.devices": "-nsed",
    "denseLayers": "`trimtab place --dense-layers`",
}
DEFAULT_NODES = 8
FILE_MODE = 0o640
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(0, 1_000_000)
POSITIVE = click.IntRange(1, 1_000_000)


@dataclass(frozen=True)
class Flags:
    num_redundant_expert: int
    num_share_expert_devices: int
    num_nodes: int
    num_npus: int
    algorithm: str
    device_type: Literal["a2", "a3"]
    seed: int

    def request(self, hotness: Hotness) -> tuple[Request, list[str]]:
        """What msit would make of these flags, and warnings where it would quietly do less than they say."""
        shared, warnings = self._shared_expert(hotness)
        devices = self.num_npus + (shared.devices or 0)
        if devices > MAX_DEVICES:
            raise InputError(f"-nn and -nsed make {devices:,} devices, and the limit is {MAX_DEVICES:,}; lower them.")
        nodes, node_warnings = self._nodes(devices)
        request = Request(
            InstanceTopology(hardware=self.device_type, devices=devices, nodes=nodes),
            redundant_experts=self.num_redundant_expert,
            shared_expert=shared,
            solver=Solver(algorithm=ALGORITHMS[self.algorithm], seed=self.seed),
            flags=FLAGS,
        )
        return request, warnings + node_warnings

    def _nodes(self, devices: int) -> tuple[int | None, list[str]]:
        """-nd has its default whatever -nn is, so a count that cannot be right gives way to the hardware's."""
        nodes = self.num_nodes
        if devices % nodes:
            uneven = f"-nd {nodes} does not divide {devices} devices, so nodes follow from -dt."
            return None, [] if nodes == DEFAULT_NODES else [uneven]
        if nodes == devices > 1 and ALGORITHMS[self.algorithm] is Algorithm.C2LB_DYNAMIC and self.num_redundant_expert:
            return None, [f"-nd {nodes} leaves a node no second device for its replicas, so nodes follow from -dt."]
        return nodes, []

    def _shared_expert(self, hotness: Hotness) -> tuple[SharedExpert, list[str]]:
        algorithm, devices = self.algorithm, self.num_share_expert_devices
        mixed = algorithm in MIXED and hotness.top_k is not None
        if devices and (mixed or (algorithm, self.device_type) == ("0", "a3")):
            raise InputError(f"-al {algorithm} on {self.device_type} has no shared-expert devices; leave -nsed out.")
        if mixed:
            return SharedExpert(mode=SharedMode.MIXED), []
        if devices and algorithm in ("0", "2"):
            other = "trimtab place --shared-expert external"
            return SharedExpert(), [f"As in msit, -nsed adds no devices with -al {algorithm}; `{other}` does."]
        unmixed = (
            f"As in msit, -al {algorithm} mixes no shared expert into a table made from totals alone; "
            "`trimtab place --shared-expert mixed` does."
        )
        external = SharedExpert(mode=SharedMode.EXTERNAL, devices=min(devices, MAX_DEVICES)) if devices else None
        return external or SharedExpert(), [unmixed] if algorithm in MIXED else []


class Abbreviating(click.Command):
    """Takes any unique start of a long flag, as msit's argparse does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = [flag for option in self.params for flag in option.opts]

        def in_full(word: str) -> str:
            start, equals, value = word.partition("=")
            matches = [flag for flag in flags if start.startswith("--") and flag.startswith(start)]
            return matches[0] + equals + value if len(matches) == 1 else word

        return super().parse_args(ctx, [in_full(word) for word in args])


@click.command(cls=Abbreviating)
@click.option("-icp", "--info-csv-path", type=PATH, required=True, help="The hotness dump: a folder or a file.")
@click.option("-o", "--output-dir", type=FOLDER, default="./", help="The folder for the tables.")
@click.option("-nre", "--num-redundant-expert", type=COUNT, default=64, help="Extra slots per layer, in all.")
@click.option("-nsed", "--num-share-expert-devices", type=COUNT, default=0, help="Shared-expert devices, before -nn.")
@click.option("-nd", "--num-nodes", type=POSITIVE, default=DEFAULT_NODES, help="Nodes.")
@click.option("-nn", "--num-npus", type=POSITIVE, default=64, help="Devices that hold routed experts.")
@click.option(
    "-al",
    "--algorithm",
    type=click.Choice(list(ALGORITHMS)),
    default="3",
    help="0 C2LB, 1 Level 1, 2 C2LB dynamic, 3 Level 2; 4 and 5 are 1 and 3 with the shared expert mixed in.",
)
@click.option("-dt", "--device-type", type=click.Choice(["a2", "a3"], case_sensitive=False), required=True)
@click.option("--phase", type=Spelling(Phase), help="Make only this phase's table.")
@click.option("--recorded-under", type=PATH, metavar="TABLE", help="The table that was live during the dump.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", default=0, help="Same seed, same tables.")
@json_option
def elb(
    info_csv_path: Path, output_dir: Path, phase: Phase | None, recorded_under: Path | None, as_json: bool, **given: Any
) -> None:
    """Place experts as `msit elb` is asked to, writing a table for each phase in the dump."""
    contexts = {}
    with progress_bar() as progress:
        for name, hotness in dumps.read_phases(info_csv_path, phase, recorded_under, progress=progress).items():
            request, warnings = Flags(**given).request(hotness)
            contexts[name] = PlacementContext.of(request, hotness.warned(*warnings))
        plans = {name: plan(context, progress=progress) for name, context in contexts.items()}

    warn(dict.fromkeys(warning for made in plans.values() for warning in made.warnings))
    for name, made in plans.items():
        write_file(output_dir / LayerList().file_name(name), made.content, FILE_MODE)
        if not as_json:
            say(f"{name}\n{describe(made.summary)}\nWrote {output_dir / LayerList().file_name(name)}")
    if as_json:
        print_json({"phases": {name.lower(): made.summary.dump() for name, made in plans.items()}})
