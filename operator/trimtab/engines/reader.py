"""Reads any engine's table, recognised from its content."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from trimtab.common.errors import InputError
from trimtab.common.reading import decode, encoding_of, read_bytes
from trimtab.engines.adapter import EngineAdapter
from trimtab.engines.document import MAX_TABLE_SLOTS, Document, Rows, check_limit
from trimtab.engines.registry import ADAPTERS, adapter_for, loader_of
from trimtab.engines.table import Table

MAX_TABLE_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class TableFile:
    """A parsed file that holds lists of expert ids, which may still be of uneven sizes."""

    source: object
    document: Document
    rows: Rows
    adapter: EngineAdapter
    """The engine that was asked for if it has this format, or else the first that has."""

    @classmethod
    def parse(cls, content: bytes, source: object, engine: str | None = None) -> Self:
        document = loader_of(content).load(content, source)
        keys = document if isinstance(document, dict) else {}
        adapters = [adapter for adapter in ADAPTERS if adapter.format.key in keys]
        if not adapters:
            known = ", ".join(f"{key} ({engines_that_read(key)})" for key in sorted({a.format.key for a in ADAPTERS}))
            raise InputError(
                f"{source} is not an expert table: it has none of the keys {known}, in lower case as engines need. "
                "Give a file such as decode_global_deployment.json."
            )
        adapter = next((adapter for adapter in adapters if adapter.engine == engine), adapters[0])
        rows = adapter.format.rows(document, source)
        check_limit(sum(len(ids) for layer in rows for ids in layer), MAX_TABLE_SLOTS, "slots", source)
        return cls(source, document, rows, adapter)

    def adapter_for(self, engine: str | None, version: str | None) -> EngineAdapter:
        """The adapter that was asked for. What was left out is as the file's format suggests."""
        if version is None and engine in (None, self.adapter.engine):
            return self.adapter
        return adapter_for(engine or self.adapter.engine, version)

    def table(self, shared_devices: int | None = None) -> Table:
        """The table in the file. No format states `shared_devices`, so by default they are inferred."""
        if shared_devices is None:
            shared_devices = self.adapter.shared_devices(self.rows)
        if faults := self.uneven_rows(shared_devices):
            raise InputError(f"{self.source}: {faults[0]}")
        slots = np.array([layer[shared_devices:] for layer in self.rows], dtype=np.int64)
        form = self.adapter.format
        first_layer, draft_layers = form.first_layer(self.document), form.draft_layers(self.document)
        return Table(slots, shared_devices, form.flat, form.has_dense_rows, first_layer, draft_layers)

    def uneven_rows(self, shared_devices: int) -> list[str]:
        """A fault for each layer or device that is not of the others' size."""
        devices, first = len(self.rows[0]), self.rows[0][shared_devices:]
        if not first:
            return [f"layer 0 has only {devices} devices, so {shared_devices} of them cannot be shared-expert devices."]
        slots = statistics.mode(len(ids) for ids in first)
        faults = []
        for index, layer in enumerate(self.rows):
            if len(layer) != devices:
                faults.append(f"layer {index} has {len(layer)} devices and layer 0 has {devices}; make them the same.")
            faults += [
                f"layer {index}, device {rank} has {len(ids)} slots where others have {slots}; "
                "give every device the same number in every layer."
                for rank, ids in enumerate(layer[shared_devices:], shared_devices)
                if len(ids) != slots
            ]
        return faults


def read_table_file(path: Path, engine: str | None = None) -> TableFile:
    return TableFile.parse(read_bytes(path, MAX_TABLE_BYTES), path, engine)


def read_table(path: Path, engine: str | None = None) -> Table:
    """The table in a file, as `engine` takes it; by default, the engine that its format suggests."""
    return parse_table(read_bytes(path, MAX_TABLE_BYTES), path, engine)


def parse_table(content: bytes, source: object, engine: str | None = None) -> Table:
    return TableFile.parse(content, source, engine).table()


def loadable(content: bytes, source: object) -> bytes:
    """A table's file as an engine can load it: one that an editor gave a byte-order mark becomes plain UTF-8."""
    return content if encoding_of(content[:4]) == "utf-8" else decode(content, source).encode()


def engines_that_read(key: str) -> str:
    """In words, the engines whose format has this key."""
    return " or ".join(adapter.title for adapter in ADAPTERS if adapter.format.key == key)
