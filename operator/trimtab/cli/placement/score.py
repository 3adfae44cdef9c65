"""`trimtab score`: any table on any traffic."""

from pathlib import Path
from typing import Any

import click

from trimtab.api.placement.spec import MAX_DEVICES, DeviceSpeed, Engine, InstanceTopology, Split
from trimtab.cli.placement import options as shared
from trimtab.cli.placement.dump_options import DumpOptions, dump_options
from trimtab.cli.terminal import Spelling, json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.engines.adapter import Dispatch
from trimtab.engines.reader import read_table_file
from trimtab.engines.table import Table
from trimtab.tasks.placement.score import Rater, describe


@click.command()
@click.argument("path", metavar="TABLE", type=click.Path(path_type=Path))
@dump_options
@click.option("--engine", type=Spelling(Engine), help="Whose choice of replica to assume. Default: by TABLE's format.")
@shared.engine_version_option
@shared.split_option
@click.option("--devices", type=shared.DEVICE_COUNT, metavar="N", help="Needed for the formats that omit it.")
@shared.hardware_option
@shared.nodes_option
@shared.tensor_parallel_option
@shared.speed_option
@shared.top_k_option
@json_option
def score(
    path: Path,
    dump: DumpOptions,
    engine: Engine | None,
    engine_version: str | None,
    split: Split,
    devices: int | None,
    speeds: tuple[DeviceSpeed, ...],
    top_k: int | None,
    as_json: bool,
    **cluster: Any,
) -> None:
    """Rate the expert table TABLE on the traffic in INPUT."""
    file = read_table_file(path, engine)
    table = _on_devices(file.table(), devices, path)
    if speeds and (last := max(speed.device for speed in speeds)) >= table.devices:
        raise InputError(f"--device-speed names device {last}, but {path} has devices 0 to {table.devices - 1}.")
    adapter = file.adapter_for(engine, engine_version)
    if cluster["tensor_parallel"] > 1 and not adapter.dispatch_uses_tensor_parallel(engine_version):
        warn([f"--tensor-parallel is ignored, as {adapter.title}'s choice of replica does not depend on it."])
        cluster["tensor_parallel"] = 1
    topology = InstanceTopology(devices=table.devices, device_speeds=list(speeds), **cluster)
    with progress_bar() as progress:
        hotness = dump.read(progress)
    rating, warnings = Rater(table, path, topology, Dispatch.of(adapter, split), top_k, adapter).rate(hotness)
    warn(warnings)
    if as_json:
        print_json(rating.dump())
    else:
        say(describe(rating))


def _on_devices(table: Table, devices: int | None, path: Path) -> Table:
    if table.flat:
        if devices is None:
            raise InputError(f"{path} is in a format that does not say how many devices; add --devices N.")
        return table.on_devices(devices, path)
    if devices not in (None, table.devices):
        raise InputError(f"{path} is for {table.devices} devices, not {devices}; leave --devices out.")
    if table.devices > MAX_DEVICES:
        raise InputError(f"{path} is for {table.devices} devices, and the limit is {MAX_DEVICES}; check the file.")
    return table
