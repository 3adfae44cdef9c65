"""Checks a table's file before an engine does."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trimtab.api.placement.spec import Engine, SharedMode
from trimtab.common.reading import read_bytes
from trimtab.engines import reader, rules
from trimtab.engines.table import Table


@dataclass(frozen=True)
class TableFile:
    path: Path
    content: bytes
    document: Any

    @classmethod
    def read(cls, path: Path) -> "TableFile":
        content = read_bytes(path, reader.MAX_TABLE_BYTES)
        return cls(path, content, reader.parse_document(content, path))

    @property
    def usual_engine(self) -> Engine:
        """The engine that the format suggests. vLLM-Ascend shares MindIE's, so it must be asked for."""
        return Engine.SGLANG if reader.is_flat(self.document) else Engine.MINDIE


@dataclass(frozen=True)
class Verdict:
    table: Table | None
    """None if the file's lists are of uneven sizes."""
    faults: list[str]
    cautions: list[str]


def check_file(file: TableFile, launch: rules.Launch) -> Verdict:
    """Everything that is wrong with a file. Raises `InputError` only if it holds no lists of expert ids at all."""
    rows = reader.rows_of(file.document, file.path)
    flat = reader.is_flat(file.document)
    faults = rules.document_faults(file.document, launch.engine)
    cautions = rules.document_cautions(file.document) + rules.file_cautions(file.path, launch.engine)
    if file.content.startswith(reader.BYTE_ORDER_MARKS):
        cautions.append("the file starts with a byte-order mark, which JSON loaders refuse; save it as plain UTF-8.")
    may_share = not flat and launch.shared_expert is not SharedMode.INTERNAL
    shared_devices = reader.count_shared_devices(rows, launch.engine) if may_share else 0
    if uneven := reader.shape_faults(rows, shared_devices):
        return Verdict(None, faults + uneven, cautions)
    table = reader.table_of(file.document, file.path, shared_devices=shared_devices)
    if flat and launch.devices is not None:
        if table.slots[0].size % launch.devices:
            faults.append(f"its rows have {table.slots[0].size} slots, which {launch.devices} devices cannot share.")
        else:
            table = table.on_devices(launch.devices, file.path)
        launch = replace(launch, devices=None)
    return Verdict(table, faults + rules.faults(table, launch), cautions + rules.cautions(table, launch))
