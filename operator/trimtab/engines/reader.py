"""Reads any engine's table, recognised from its content."""

import codecs
import reprlib
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.api.placement.spec import MAX_DEVICES, Engine
from trimtab.common.errors import InputError
from trimtab.common.reading import decode, parse_json, read_bytes
from trimtab.engines.table import Table

FLAT_KEY = "physical_to_logical_map"
MAX_TABLE_BYTES = 256 << 20
MAX_TABLE_LAYERS = 1024
MAX_TABLE_SLOTS = 1 << 22  # DeepSeek on 384 devices has 23,000
MAX_EXPERT_ID = 65535
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

Rows = list[list[list[int]]]
"""Expert ids by layer, device and slot, as a file has them: possibly ragged."""


def read_table(path: Path, engine: Engine | None = None) -> Table:
    """As `engine` takes it; by default, the engine that its format suggests."""
    return parse_table(read_bytes(path, MAX_TABLE_BYTES), path, engine)


def parse_table(content: bytes, source: object, engine: Engine | None = None) -> Table:
    return table_of(parse_document(content, source), source, engine)


def parse_document(content: bytes, source: object) -> Any:
    return parse_json(decode(content, source), source)


def table_of(document: Any, source: object, engine: Engine | None = None, shared_devices: int | None = None) -> Table:
    """The table in a parsed file. No format states `shared_devices`, so by default they are inferred."""
    rows = rows_of(document, source)
    if shared_devices is None:
        shared_devices = 0 if is_flat(document) else count_shared_devices(rows, engine)
    if faults := shape_faults(rows, shared_devices):
        raise InputError(f"{source}: {faults[0]}")
    slots = np.array([layer[shared_devices:] for layer in rows], dtype=np.int64)
    return Table(slots, shared_devices, is_flat(document))


def is_flat(document: Any) -> bool:
    return isinstance(document, dict) and FLAT_KEY in document


def rows_of(document: Any, source: object) -> Rows:
    """The ids in a parsed file. Engines go by list position, not by `layer_id` or `device_id`, and so does this."""
    flat = is_flat(document)
    if not flat and not (isinstance(document, dict) and "layer_list" in document):
        raise InputError(
            f"{source} is not an expert table: it has neither layer_list (MindIE, vLLM-Ascend) nor {FLAT_KEY} "
            "(SGLang), in lower case as engines need. Give a file such as decode_global_deployment.json."
        )
    layers = _list_at(document, FLAT_KEY if flat else "layer_list", source)
    _check_limit(len(layers), MAX_TABLE_LAYERS, "layers", source)
    rows, slots = [], 0
    for index, layer in enumerate(layers):
        place = f"{source}: layer {index}"
        rows.append([_ids(layer, place)] if flat else _devices(layer, place))
        slots += sum(map(len, rows[-1]))
        _check_limit(slots, MAX_TABLE_SLOTS, "slots", source)
    return rows


def count_shared_devices(rows: Rows, engine: Engine | None) -> int:
    """The leading devices that hold just `[0]` in every layer, which is how MindIE marks a shared-expert device."""
    one_slot_each = all(len(ids) == 1 for ids in rows[0])
    if one_slot_each and engine is Engine.VLLM_ASCEND:  # to which they are replicas of expert 0
        return 0
    leading = min(next((rank for rank, ids in enumerate(layer) if ids != [0]), len(layer) - 1) for layer in rows)
    # With one slot a device, the last of them may be the routed expert 0 itself.
    if leading and one_slot_each and any([0] not in layer[leading:] for layer in rows):
        return leading - 1
    return leading


def shape_faults(rows: Rows, shared_devices: int) -> list[str]:
    """Where the rows are not all of one size."""
    devices, first = len(rows[0]), rows[0][shared_devices:]
    if not first:
        return [f"layer 0 has only {devices} devices, so {shared_devices} of them cannot be shared-expert devices."]
    sizes = [len(ids) for ids in first]
    slots = statistics.mode(sizes)
    faults = []
    for index, layer in enumerate(rows):
        if len(layer) != devices:
            faults.append(f"layer {index} has {len(layer)} devices and layer 0 has {devices}; make them the same.")
        faults += [
            f"layer {index}, device {rank} has {len(ids)} slots where others have {slots}; "
            "give every device the same number in every layer."
            for rank, ids in enumerate(layer[shared_devices:], shared_devices)
            if len(ids) != slots
        ]
    return faults


def _check_limit(count: int, limit: int, things: str, place: object) -> None:
    if count > limit:
        raise InputError(f"{place} has over {limit:,} {things}, which is the limit for a table; check the file.")


def _devices(layer: Any, place: str) -> list[list[int]]:
    devices = _list_at(layer, "device_list", place)
    _check_limit(len(devices), MAX_DEVICES, "devices", place)
    return [
        _ids(device.get("device_expert") if isinstance(device, dict) else None, f"{place}, device {rank}")
        for rank, device in enumerate(devices)
    ]


def _list_at(holder: Any, key: str, place: object) -> list[Any]:
    items = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(items, list) or not items:
        raise InputError(f"{place} needs {key}, as a list that is not empty; mend the table or make it again.")
    return items


def _ids(ids: Any, place: str) -> list[int]:
    if not isinstance(ids, list) or not ids:
        raise InputError(f"{place} has no list of expert ids; mend the table or make it again.")
    for expert in ids:
        if type(expert) is not int or not 0 <= expert <= MAX_EXPERT_ID:
            raise InputError(
                f"{place} holds {reprlib.repr(expert)}; an expert id is a whole number from 0 to {MAX_EXPERT_ID}, "
                "written without a point or quotes."
            )
    return ids
