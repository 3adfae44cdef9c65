"""vLLM."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.api.placement.spec import Engine
from trimtab.common.errors import InputError
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat, release_of
from trimtab.engines.document import (
    MAX_TABLE_SLOTS,
    Document,
    Rows,
    check_limit,
    flat_rows,
    in_layer_order,
    list_at,
    missing_layer_numbers,
    on_stated_devices,
)
from trimtab.engines.launch.container import PodContainer
from trimtab.engines.launch.facts import EngineLaunch, Fact, LaunchFinding, LaunchProblem, model_facts, number_fact
from trimtab.engines.launch.flags import LaunchSetting
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table

FIRST_TO_LOAD = (0, 36)
ENTRY_POINTS = ("vllm serve", "vllm.entrypoints.openai.api_server", "vllm.entrypoints.cli.main serve", "dynamo.vllm")
_ARRAYS = ("phys2log", "layer_ids", "world_size")


class InitialPlacement(TableFormat):
    """The `.npz` file of `initial_placement`: the slots of each MoE layer, its index in the model, and the devices."""

    key = "phys2log"
    suffix = ".npz"
    numbers_layers = True
    has_draft_rows = False

    def recognises(self, content: bytes) -> bool:
        return content.startswith(b"PK\x03\x04")

    def load(self, content: bytes, source: object) -> Document:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                names = [name for name in _ARRAYS if f"{name}.npy" in archive.namelist()]
                return {name: _read_array(archive, name, source) for name in names}
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError, OSError) as error:
            raise InputError(
                f"{source} is not a whole .npz file of numbers ({error}); copy or make it again."
            ) from error

    def rows(self, document: Document, source: object) -> Rows:
        rows = in_layer_order(list_at(document, "layer_ids", source), flat_rows(document, self.key, source), source)
        return on_stated_devices(rows, document, "world_size", source)

    def first_layer(self, document: Document) -> int:
        return int(min(document["layer_ids"]))

    def encode(self, table: Table) -> bytes:
        """Uncompressed and with no time or system in it, so that the bytes depend on the table alone."""
        arrays = (table.physical_to_logical(), table.first_layer + np.arange(table.layers), table.devices)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in zip(_ARRAYS, arrays, strict=True):
                entry = zipfile.ZipInfo(f"{name}.npy")
                entry.create_system = 3
                with archive.open(entry, "w") as member:
                    np.save(member, np.array(array, "<i4", order="C"))
        return file.getvalue()


class VLLM(EngineAdapter):
    engine = Engine.VLLM
    title = "vLLM"
    has_plugin = True
    format = InitialPlacement()
    dispatch = Dispatch.EVEN
    entry_points = ENTRY_POINTS
    image_pattern = r"\bvllm(-openai(-rocm)?)?:v?(?=0)"

    def version_warnings(self, version: str | None, setting: str) -> Iterator[str]:
        if version and release_of(version) < FIRST_TO_LOAD:
            yield f"vLLM loads a table at start-up from 0.36.0 on; {version} needs the trimtab-engine plugin."
        else:
            yield (
                "vLLM 0.36.0 loads a table at start-up only for DeepSeek-V4.1 on AMD GPUs; "
                "other models need the trimtab-engine plugin."
            )

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.missing_layers(table, expected, draft_layers=0)

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.wasted_slots(table)

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        return missing_layer_numbers(document["layer_ids"])

    def may_run_in(self, container: PodContainer) -> bool:
        return container.on_ascend is not True

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        launch = with_config_file(launch)
        yield from parallelism_and_model(launch)
        yield from launch.require("--enable-eplb")
        if not launch.plugin_table.absent:
            yield from launch.follows_table()
            yield from redundant_experts(launch)
            return
        config = launch.flags.get("--eplb-config")
        yield from launch.loads_table(config["initial_placement"])
        yield from number_fact("redundantExperts", config["num_redundant_experts"], launch.layout.redundant_experts)
        if (version := launch.version or launch.layout.engine_version) and release_of(version) < FIRST_TO_LOAD:
            yield LaunchProblem(f"vLLM {version} has no initial_placement; use 0.36.0, or the trimtab-engine plugin.")


def with_config_file(launch: EngineLaunch) -> EngineLaunch:
    return replace(launch, flags=launch.flags.with_config_file(launch.container.trace.read))


def model_of(launch: EngineLaunch) -> LaunchSetting:
    return LaunchSetting("--model", launch.flags.positional).otherwise(launch.flags.get("--model"))


def parallelism_and_model(launch: EngineLaunch) -> Iterator[LaunchFinding]:
    """The expert-parallel group spans the tensor-, data- and prefill-context-parallel ranks."""
    flags = launch.flags
    from_environment = LaunchSetting("VLLM_DP_SIZE", launch.environment.get("VLLM_DP_SIZE"))
    sizes = [
        flags.get("--tensor-parallel-size", "-tp"),
        flags.get("--data-parallel-size", "-dp").otherwise(from_environment),
        flags.get("--prefill-context-parallel-size", "-pcp"),
    ]
    product = math.prod(size.number() or 1 for size in sizes)
    # Whatever the sizes that cannot be told, the group is a multiple of the others.
    if all(size.number(default=1) for size in sizes) or len(launch.layout.ranks) % product:
        yield Fact("devices", product, " times ".join(str(size) for size in sizes if size.number()) or str(sizes[0]))
    yield from launch.require("--enable-expert-parallel", "-ep")
    yield from model_facts(model_of(launch))


def redundant_experts(launch: EngineLaunch) -> Iterator[Fact]:
    """Unless it is told, the balancer takes the fewest that give every device the same number of slots."""
    fewest = -launch.layout.experts % len(launch.layout.ranks)
    setting = launch.flags.get("--eplb-config")["num_redundant_experts"]
    return number_fact("redundantExperts", setting.otherwise(launch.flags.get("--num-redundant-experts")), fewest)


def _read_array(archive: zipfile.ZipFile, name: str, source: object) -> Any:
    check_limit(archive.getinfo(f"{name}.npy").file_size // 8, MAX_TABLE_SLOTS, "slots", source)
    try:
        with archive.open(f"{name}.npy") as member, warnings.catch_warnings(action="ignore"):
            array = np.lib.format.read_array(member, allow_pickle=False)
    except (TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:  # numpy parses the header as Python
        raise InputError(f"{source}: {name} has a damaged array header; copy or make the file again.") from error
    if array.dtype.kind not in "iu" or array.ndim > 2 or not array.size:
        raise InputError(f"{source}: {name} is {array.dtype} of shape {array.shape}; vLLM needs whole numbers there.")
    check_limit(array.size, MAX_TABLE_SLOTS, "slots", source)
    return array.tolist()
