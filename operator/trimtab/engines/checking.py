"""Checks a table before an engine does."""

from dataclasses import dataclass, replace
from pathlib import Path

from trimtab.api.placement.spec import SharedMode
from trimtab.common.reading import read_bytes
from trimtab.engines import reader, rules
from trimtab.engines.adapter import EngineAdapter
from trimtab.engines.reader import TableFile
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table


@dataclass(frozen=True)
class TableCheck:
    adapter: EngineAdapter
    """Whose rules were applied."""
    table: Table | None
    """None if the file's lists are of uneven sizes."""
    faults: list[str]
    warnings: list[str]


def check_file(path: Path, engine: str | None, version: str | None, expected: ExpectedShape) -> TableCheck:
    """Everything that is wrong with a file. Raises `InputError` only if it holds no lists of expert ids at all."""
    content = read_bytes(path, reader.MAX_TABLE_BYTES)
    file = TableFile.parse(content, path, engine)
    adapter = file.adapter_for(engine, version)
    faults = document_faults(adapter, file)
    warnings = list(adapter.file_warnings(path, file.document)) if adapter is file.adapter else []
    if version:
        warnings += adapter.version_warnings(version, "--engine-version")
    if reader.loadable(content, path) != content:
        warnings.append("the file starts with a byte-order mark, which JSON loaders refuse; save it as plain UTF-8.")
    shared_devices = 0 if expected.shared_expert is SharedMode.INTERNAL else file.adapter.shared_devices(file.rows)
    if uneven := file.uneven_rows(shared_devices):
        return TableCheck(adapter, None, faults + uneven, warnings)
    table = file.table(shared_devices)
    if table.flat and (devices := expected.devices):
        if table.slots[0].size % devices:
            faults.append(f"its rows have {table.slots[0].size} slots, which {devices} devices cannot share.")
        else:
            table = table.on_devices(devices, path)
        expected = replace(expected, devices=None)
    faults += table_faults(adapter, table, expected)
    return TableCheck(adapter, table, faults, [*warnings, *adapter.warnings(table, expected)])


def document_faults(adapter: EngineAdapter, file: TableFile) -> list[str]:
    """What the engine refuses in a file's format, keys and counts."""
    if (key := file.adapter.format.key) == adapter.format.key:
        return list(adapter.document_faults(file.document))
    if file.adapter.engine == adapter.engine:
        return [f"the file is in the format of another version of {adapter.engine}; make a table for this version."]
    return [
        f"the file is in the format of {reader.engines_that_read(key)}, which {adapter.title} does not read; "
        f"make a table for {adapter.title}."
    ]


def table_faults(adapter: EngineAdapter, table: Table, expected: ExpectedShape) -> list[str]:
    """Why the engine would refuse the table, or serve wrongly with it."""
    experts = rules.routed_experts(table, expected)
    mixed = adapter.places_shared_expert and table.slots[0].max() == experts
    found = [*adapter.faults(table, expected), *rules.wrong_ids(table, experts + int(mixed))]
    if table.shared_devices and not adapter.places_shared_expert:
        found.insert(0, f"its first {table.shared_devices} devices hold the shared expert, which only MindIE supports.")
    if expected.devices not in (None, table.devices):
        found.append(f"the table is for {table.devices} devices, but the expert-parallel group has {expected.devices}.")
    return found
