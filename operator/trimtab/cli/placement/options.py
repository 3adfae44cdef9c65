"""The options that several commands about expert tables share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from trimtab.api.placement.spec import MAX_DEVICES, VERSION_PATTERN, DeviceSpeed, InstanceTopology, Split
from trimtab.api.training import ModelShape
from trimtab.cli.terminal import Spelling
from trimtab.workload.architecture import PRESETS, Architecture
from trimtab.workload.resolve import model_of_config, resolve_model

Command = TypeVar("Command", bound=Callable[..., Any])
DEVICE_COUNT = click.IntRange(1, MAX_DEVICES)
FOLDER = click.Path(file_okay=False, path_type=Path)


class Speed(click.ParamType[DeviceSpeed]):
    name = "DEVICE=PERCENT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> DeviceSpeed:
        device, _, percent = str(value).removesuffix("%").partition("=")
        try:
            return DeviceSpeed(device=int(device), speed_percent=int(percent))
        except ValueError:
            return self.fail(f"{value!r} is not a device and a whole percent from 1 to 1000, such as 3=80.", param, ctx)


def _checked_version(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(VERSION_PATTERN, value):
        raise click.BadParameter(f"{value!r} is not a version such as 0.35.0.")
    return value


def _model(ctx: click.Context, param: click.Parameter, value: str | None) -> Architecture | None:
    if value is None:
        return None
    if value.lower() in PRESETS:
        return resolve_model(ModelShape.parse({"preset": value.lower()}, "--model"))
    path = Path(value) / "config.json" if Path(value).is_dir() else Path(value)
    if not path.exists():
        presets = ", ".join(name for name, sizes in PRESETS.items() if sizes.get("experts"))
        raise click.BadParameter(f"there is no file {path}; give a Hugging Face config.json, or one of {presets}.")
    return model_of_config(path, {}, "--model")


engine_version_option = click.option(
    "--engine-version", metavar="V", callback=_checked_version, help="Chooses the format and rules, such as 0.35.0."
)
model_option = click.option(
    "--model", metavar="PRESET|FILE", callback=_model, help="The model, or its config.json. INPUT must match it."
)
nodes_option = click.option("--nodes", type=DEVICE_COUNT, metavar="N", help="Default: derived from the hardware.")
tensor_parallel_option = click.option(
    "--tensor-parallel",
    type=DEVICE_COUNT,
    metavar="N",
    default=1,
    help="The engine's, for vLLM-Ascend's choice of replica.",
)
hardware_option = click.option(
    "--hardware",
    type=click.Choice(get_args(InstanceTopology.model_fields["hardware"].annotation), case_sensitive=False),
    default="a2",
    help="Decides how many devices a node has, and what crossing nodes costs.",
)
speed_option = click.option(
    "--device-speed", "speeds", type=Speed(), multiple=True, help="A slow or fast device, such as 3=80. Repeats."
)
split_option = click.option(
    "--split",
    type=Spelling(Split),
    default="engine",
    help="How an expert's tokens divide among its replicas: by the engine's rule, evenly, or to the nearest.",
)
top_k_option = click.option(
    "--top-k",
    type=click.IntRange(1, 64),
    metavar="K",
    help="Routed experts per token, for a mixed shared expert's load. Default: as INPUT says, or else 8.",
)
draft_layers_option = click.option(
    "--draft-layers", type=click.IntRange(0, 16), metavar="N", default=0, help="MTP layers after the MoE layers."
)
