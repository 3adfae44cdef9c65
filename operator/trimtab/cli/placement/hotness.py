"""`trimtab hotness`: describe a dump, pack it into a ConfigMap, or make one up."""

import base64
import re
from pathlib import Path

import click
import yaml

from trimtab.api.placement.spec import Phase
from trimtab.cli.placement.dump_options import DumpOptions, dump_options
from trimtab.cli.terminal import json_option, print_json, progress_bar, say, warn
from trimtab.common.errors import InputError
from trimtab.common.writing import write_file
from trimtab.hotness import generated, packed
from trimtab.hotness.limits import MAX_CELLS, MAX_EXPERTS, MAX_LAYERS
from trimtab.hotness.model import Hotness
from trimtab.hotness.summary import describe, summarise

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


@click.group()
def hotness() -> None:
    """Describe a hotness dump, pack it into a ConfigMap, or generate traffic."""


@hotness.command()
@dump_options
@json_option
def show(dump: DumpOptions, as_json: bool) -> None:
    """Describe the traffic in a dump."""
    phases = _read(dump)
    summaries = {name: summarise(traffic) for name, traffic in phases.items()}
    if as_json:
        print_json({"phases": {name.lower(): summary.dump() for name, summary in summaries.items()}})
    else:
        say("\n\n".join(describe(name, summary) for name, summary in summaries.items()))


@hotness.command()
@dump_options
@click.option("--name", default="traffic", help="The ConfigMap's name.")
@click.option("-n", "--namespace", help="The ConfigMap's namespace. Default: none, so kubectl chooses.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file, not to standard output.")
@click.option("--server-side", is_flag=True, help="Use the full 1 MiB; needs `kubectl apply --server-side`.")
def pack(
    dump: DumpOptions,
    name: str,
    namespace: str | None,
    output: Path | None,
    server_side: bool,
) -> None:
    """Print a dump as a ConfigMap manifest, merging windows until it fits."""
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise InputError(f"--name {name!r} is not a Kubernetes name; use lower-case letters, digits, '-' and '.'.")
    if namespace is not None and not re.fullmatch(_LABEL, namespace):
        raise InputError(f"--namespace {namespace!r} is not a namespace; use lower-case letters, digits and '-'.")
    phases = _read(dump)
    content = packed.pack(list(phases.values()), packed.SERVER_SIDE_BYTES if server_side else packed.APPLY_BYTES)
    advice = "" if server_side else " --server-side has room for five times as much."
    for (key, before), after in zip(phases.items(), packed.unpack(content, dump.path), strict=True):
        if after.windows < before.windows:
            warn(
                [f"{before.windows} {key.lower()} windows were merged into {after.windows} to fit a ConfigMap.{advice}"]
            )
        if before.samples is not None and after.samples is None:
            warn([f"The {key.lower()} top-k samples were left out to fit a ConfigMap."])
    manifest = _manifest(name, namespace, content, any(traffic.generated for traffic in phases.values()))
    if output:
        write_file(output, manifest.encode())
    else:
        click.echo(manifest, nl=False)


@hotness.command()
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="The file to write.")
@click.option("--windows", type=click.IntRange(min=1), default=32, help="Windows of time.")
@click.option("--layers", type=click.IntRange(1, MAX_LAYERS), default=58, help="MoE layers.")
@click.option("--experts", type=click.IntRange(1, MAX_EXPERTS), default=256, help="Routed experts a layer.")
@click.option("--top-k", type=click.IntRange(min=1), default=8, help="Experts a token.")
@click.option("--tokens", type=click.IntRange(1, 10**8), default=4096, help="Tokens a window.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same traffic.")
def generate(output: Path, windows: int, layers: int, experts: int, top_k: int, tokens: int, seed: int) -> None:
    """Write made-up traffic, by default at DeepSeek-V3's size, as a file that any command takes as INPUT."""
    if top_k > experts:
        raise InputError(f"--top-k {top_k} is more than the {experts} experts; lower it.")
    if windows > (most := MAX_CELLS // (layers * experts)):
        raise InputError(f"--windows {windows} is over the limit of {most:,} for a model of this size; lower it.")
    write_file(output, packed.pack(generated.generate(windows, layers, experts, top_k, tokens, seed), None))
    say(f"Wrote {windows} windows of generated traffic, {layers} layers of {experts} experts, to {output}.")


def _read(dump: DumpOptions) -> dict[Phase, Hotness]:
    with progress_bar() as progress:
        phases = dump.read_phases(progress)
    warn(dict.fromkeys(warning for traffic in phases.values() for warning in traffic.warnings))
    return phases


def _manifest(name: str, namespace: str | None, content: bytes, is_generated: bool) -> str:
    document = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "binaryData": {packed.KEY: base64.b64encode(content).decode()},
    }
    note = "# This traffic is generated, not recorded.\n" if is_generated else ""
    return note + yaml.safe_dump(document, sort_keys=False)
