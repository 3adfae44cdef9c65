"""The options that `place`, `score` and `check` share."""

from pathlib import Path
from typing import Any, get_args

import click

from trimtab.api.placement.spec import MAX_DEVICES, DeviceSpeed, InstanceTopology, Split
from trimtab.cli.terminal import Spelling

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


nodes_option = click.option("--nodes", type=DEVICE_COUNT, metavar="N", help="Default: derived from the hardware.")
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
    help="How an expert's tokens divide among its replicas: by the engine's rule, or evenly.",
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
