"""What the table formats share: taking checked lists of expert ids from a parsed file, and writing JSON."""

import json
import reprlib
from collections.abc import Iterator
from typing import Any

from trimtab.api.placement.spec import MAX_DEVICES
from trimtab.common.errors import InputError

MAX_TABLE_LAYERS = 1024
MAX_TABLE_SLOTS = 1 << 22  # DeepSeek on 384 devices has 23,000
MAX_EXPERT_ID = 65535

Document = dict[str, Any]
"""A parsed table file."""
Rows = list[list[list[int]]]
"""Expert ids by layer, device and slot, as a file has them: possibly ragged."""


def compact_json(document: Document) -> bytes:
    """JSON with no white space, since msit's indentation overflows a ConfigMap."""
    return json.dumps(document, separators=(",", ":")).encode()


def flat_rows(holder: Any, key: str, source: object) -> Rows:
    """The lists of ids under `key`, each as a layer of one device."""
    return [
        [expert_ids(layer, f"{source}: layer {index}")] for index, layer in enumerate(layers_at(holder, key, source))
    ]


def on_stated_devices(rows: Rows, document: Document, key: str, source: object) -> Rows:
    """Layers of one device, cut into as many devices as `key` says."""
    devices = document.get(key)
    if type(devices) is not int or not 1 <= devices <= MAX_DEVICES:
        raise InputError(f"{source} needs {key}, as a whole number from 1 to {MAX_DEVICES}; mend it or make it again.")
    cut = []
    for index, (ids,) in enumerate(rows):
        slots, rest = divmod(len(ids), devices)
        if rest:
            raise InputError(
                f"{source}: layer {index} has {len(ids)} slots, which the {devices} devices of its {key} cannot share "
                "equally; mend it or make it again."
            )
        cut.append([ids[start : start + slots] for start in range(0, len(ids), slots)])
    return cut


def in_layer_order(numbers: list[Any], rows: Rows, source: object) -> Rows:
    """Rows sorted by their index in the model."""
    whole = all(type(number) is int and 0 <= number < MAX_TABLE_LAYERS for number in numbers)
    if not whole or not len(numbers) == len(set(numbers)) == len(rows):
        raise InputError(
            f"{source} numbers its {len(rows)} layers {reprlib.repr(numbers)}; each needs a whole number of its own, "
            f"below {MAX_TABLE_LAYERS}."
        )
    return [row for _, row in sorted(zip(numbers, rows, strict=True))]


def missing_layer_numbers(numbers: list[int]) -> Iterator[str]:
    """A warning if a layer between the first and the last has no row."""
    if missing := set(range(min(numbers), max(numbers))) - set(numbers):
        yield f"it has no row for layer {min(missing)}, so the engine stops unless that layer is dense."


def layers_at(holder: Any, key: str, source: object) -> list[Any]:
    layers = list_at(holder, key, source)
    check_limit(len(layers), MAX_TABLE_LAYERS, "layers", source)
    return layers


def list_at(holder: Any, key: str, place: object) -> list[Any]:
    items = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(items, list) or not items:
        raise InputError(f"{place} needs {key}, as a list that is not empty; mend the table or make it again.")
    return items


def expert_ids(ids: Any, place: str) -> list[int]:
    if not isinstance(ids, list) or not ids:
        raise InputError(f"{place} has no list of expert ids; mend the table or make it again.")
    for expert in ids:
        if type(expert) is not int or not 0 <= expert <= MAX_EXPERT_ID:
            raise InputError(
                f"{place} holds {reprlib.repr(expert)}; an expert id is a whole number from 0 to {MAX_EXPERT_ID}, "
                "written without a point or quotes."
            )
    return ids


def check_limit(count: int, limit: int, things: str, place: object) -> None:
    if count > limit:
        raise InputError(f"{place} has over {limit:,} {things}, which is the limit for a table; check the file.")
