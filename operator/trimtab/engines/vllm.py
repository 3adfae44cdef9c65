"""vLLM."""

import io
import zipfile
import zlib
from collections.abc import Iterator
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
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table

FIRST_TO_LOAD = (0, 36)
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
    format = InitialPlacement()
    dispatch = Dispatch.EVEN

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


def _read_array(archive: zipfile.ZipFile, name: str, source: object) -> Any:
    check_limit(archive.getinfo(f"{name}.npy").file_size // 8, MAX_TABLE_SLOTS, "slots", source)
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "iu" or array.ndim > 2 or not array.size:
        raise InputError(f"{source}: {name} is {array.dtype} of shape {array.shape}; vLLM needs whole numbers there.")
    check_limit(array.size, MAX_TABLE_SLOTS, "slots", source)
    return array.tolist()
