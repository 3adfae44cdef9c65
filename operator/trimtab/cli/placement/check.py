"""`trimtab check`: finds what an engine would only find while loading, or never."""

from pathlib import Path
from typing import Any

import click

from trimtab.api.placement.spec import Engine, SharedMode
from trimtab.cli.placement import options as shared
from trimtab.cli.terminal import Spelling, json_option, print_json, say, warn
from trimtab.common.errors import InputError
from trimtab.engines import rules
from trimtab.engines.checking import check_file
from trimtab.engines.document import MAX_EXPERT_ID
from trimtab.engines.table import Table

MAX_LISTED = 20


@click.command()
@click.argument("path", metavar="[TABLE]", type=click.Path(path_type=Path), required=False)
@click.option(
    "-f",
    "--filename",
    "manifests",
    type=click.Path(path_type=Path, allow_dash=True),
    multiple=True,
    help="In place of TABLE: placements, with their workloads and ConfigMaps. A file, a folder, or -.",
)
@click.option("--engine", type=Spelling(Engine), help="Whose rules to apply. Default: by the format.")
@shared.engine_version_option
@click.option("--experts", type=click.IntRange(1, MAX_EXPERT_ID), metavar="E", help="The model's routed experts.")
@click.option(
    "--layers",
    type=click.IntRange(min=1),
    metavar="N",
    help="The model's MoE layers without draft layers; for SGLang, all its hidden layers.",
)
@shared.draft_layers_option
@click.option("--devices", type=shared.DEVICE_COUNT, metavar="N", help="The whole expert-parallel group.")
@click.option("--shared-expert", type=Spelling(SharedMode), help="Where the shared expert is meant to run.")
@json_option
def check(
    path: Path | None,
    manifests: tuple[Path, ...],
    engine: Engine | None,
    engine_version: str | None,
    as_json: bool,
    **model: Any,
) -> None:
    """Check TABLE against an engine's loading rules, and against as much of the model as is given.

    With -f, check instead that each placement's table will fit the workloads that load it, as the operator does.
    """
    if manifests and not (path or engine or engine_version or any(model.values())):
        from trimtab.cli.placement.check_manifests import check_files  # checking a table needs none of its imports

        check_files(manifests, as_json)
        return
    if path is None or manifests:
        raise InputError("Give either a TABLE and its options, or manifests with -f.")
    if model["draft_layers"] and model["layers"] is None:
        raise InputError("--draft-layers needs --layers, since a table does not mark its draft layers.")
    expected = rules.ExpectedShape(**model)
    result = check_file(path, engine, engine_version, expected)
    shape = _shape(result.table, expected) if result.table and not result.faults else {}
    warn(f"{path}: {warning}" for warning in result.warnings)
    if as_json:
        findings = {"errors": result.faults[:MAX_LISTED], "warnings": result.warnings}
        print_json({"valid": not result.faults, "engine": result.adapter.engine, **shape, **findings})
    elif shape:
        say(f"{path} meets the rules of {result.adapter.engine}: {_in_words(shape)}.")
    if result.faults:
        raise InputError(_complaint(path, result.adapter.engine, result.faults))


def _shape(table: Table, expected: rules.ExpectedShape) -> dict[str, Any]:
    experts, mode = rules.routed_experts(table, expected), rules.shared_mode(table, expected)
    _, routed, slots = table.slots.shape
    spare = routed * slots - experts
    shape = {
        "layers": table.layers,
        "experts": experts,
        # Trimtab and msit count one slot a device for a mixed shared expert, apart from the redundant ones.
        "redundantExperts": max(spare - routed, 0) if mode is SharedMode.MIXED else spare,
        "sharedExpert": mode,
    }
    if not table.flat or expected.devices:
        shape |= {"devices": table.devices, "sharedDevices": table.shared_devices, "slotsPerDevice": slots}
    return shape


def _in_words(shape: dict[str, Any]) -> str:
    words = "{layers} layers, {experts} experts, {redundantExperts} redundant, shared expert {sharedExpert}"
    return (words + (", {devices} devices, {slotsPerDevice} slots each" if "devices" in shape else "")).format(**shape)


def _complaint(path: Path, engine: str, faults: list[str]) -> str:
    if len(faults) == 1:
        return f"{path} breaks a rule of {engine}: {faults[0]}"
    more = [f"and {len(faults) - MAX_LISTED:,} more."] if len(faults) > MAX_LISTED else []
    return "\n  ".join([f"{path} breaks the rules of {engine}:", *faults[:MAX_LISTED], *more])
