"""The options that describe a table to make, and the gates on a change of table."""

from collections.abc import Callable
from typing import Any

import click

from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import (
    MAX_DEVICES,
    Algorithm,
    Engine,
    InstanceTopology,
    Rebalance,
    SharedExpert,
    SharedMode,
    Solver,
)
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.options import Command
from trimtab.cli.terminal import Spelling
from trimtab.common.errors import InputError
from trimtab.tasks.placement.request import Request

FLAGS = {
    "engineVersion": "--engine-version",
    "model": "--model",
    "serving": "--serving",
    "rebalance.maxPayback": "--max-payback",
    "topology.devices": "--devices",
    "topology.excludedDevices": "--exclude-device",
    "topology.deviceSpeeds": "--device-speed",
    "topology.tensorParallel": "--tensor-parallel",
    "solver.split": "--split",
    "redundantExperts": "--redundant",
    "sharedExpert.mode": "--shared-expert",
    "sharedExpert.devices": "--shared-devices",
    "sharedExpert.topK": "--top-k",
    "draftLayers": "--draft-layers",
    "denseLayers": "--dense-layers",
    "solver.routingGroups": "--routing-groups",
    "rebalance.minGainPercent": "--min-gain-percent",
    "rebalance.maxMovedPercent": "--max-moved-percent",
    "rebalance.maxMovedPerDevice": "--max-moved-per-device",
}
PERCENT = click.IntRange(0, 100)

_OPTIONS = (
    click.option(
        "--devices",
        type=shared.DEVICE_COUNT,
        metavar="N",
        required=True,
        help="The whole expert-parallel group, shared-expert and excluded devices included.",
    ),
    click.option(
        "--redundant",
        type=click.IntRange(0, 65536),
        metavar="R",
        help="Extra slots per layer, over all devices. Default: the fewest that divide.",
    ),
    click.option("--engine", type=Spelling(Engine), default="mindie", help="Decides the table's format and rules."),
    shared.engine_version_option,
    shared.model_option,
    click.option("--algorithm", type=Spelling(Algorithm), default="level2", help="level1 is quick and level2 is best."),
    shared.split_option,
    shared.hardware_option,
    shared.nodes_option,
    shared.tensor_parallel_option,
    click.option(
        "--exclude-device",
        "excluded",
        type=click.IntRange(0, MAX_DEVICES - 1),
        metavar="RANK",
        multiple=True,
        help="Plan without this device; the others are renumbered in order. Repeats.",
    ),
    shared.speed_option,
    click.option(
        "--shared-expert", type=Spelling(SharedMode), default="internal", help="Where the shared expert runs."
    ),
    click.option("--shared-devices", type=shared.DEVICE_COUNT, metavar="N", help="With external: its leading devices."),
    shared.top_k_option,
    shared.draft_layers_option,
    click.option(
        "--dense-layers",
        type=click.IntRange(0, 64),
        metavar="N",
        help="The model's dense layers, before its MoE layers. Default: as --model or INPUT says.",
    ),
    click.option(
        "--routing-groups",
        type=click.IntRange(min=1),
        metavar="N",
        help="Keep each of this many groups of experts on one node, for prefill.",
    ),
    click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", default=0, help="Same seed, same table."),
)


def request_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def gate_options(defaults: Rebalance | LiveRollout) -> Callable[[Command], Command]:
    """Options named after the gates of `defaults`."""
    gates = [
        ("max_moved_percent", PERCENT, "P", "Move at most this share of slots at a time."),
        ("max_moved_per_device", click.IntRange(0, 4096), "N", "Give a device at most this many new experts a layer."),
        ("min_gain_percent", PERCENT, "P", "Below this gain, the table in use stays."),
        (
            "move_cost_percent",
            click.IntRange(1, 1000),
            "P",
            "What moving a whole layer must gain. Raise it for fewer moves.",
        ),
    ]

    def add(command: Command) -> Command:
        for name, kind, metavar, words in reversed(gates):
            if hasattr(defaults, name):
                flag = f"--{name.replace('_', '-')}"
                command = click.option(flag, type=kind, metavar=metavar, default=getattr(defaults, name), help=words)(
                    command
                )
        return command

    return add


def request_of(
    pace: type[Rebalance] | type[LiveRollout], shared_expert: SharedMode, shared_devices: int | None, **given: Any
) -> Request:
    """The request that the values of `request_options` and `gate_options` describe."""
    if (shared_expert is SharedMode.EXTERNAL) != (shared_devices is not None):
        raise InputError("--shared-expert external and --shared-devices N go together; give both or neither.")
    topology = InstanceTopology(
        hardware=given["hardware"],
        devices=given["devices"],
        nodes=given["nodes"],
        tensor_parallel=given["tensor_parallel"],
        excluded_devices=sorted(set(given["excluded"])),
        device_speeds=list(given["speeds"]),
    )
    return Request(
        topology,
        given["engine"],
        given["redundant"],
        SharedExpert(mode=shared_expert, devices=shared_devices, top_k=given["top_k"]),
        given["draft_layers"],
        Solver(**{name: given[name] for name in Solver.model_fields}),
        pace.parse({name: given[name] for name in pace.model_fields if name in given}, "An option"),
        given["dense_layers"],
        FLAGS,
        given["engine_version"],
        given["model"],
    )
