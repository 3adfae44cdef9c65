"""What the table formats share: taking checked lists of expert ids from a parsed file, and writing JSON."""

import json
import reprlib
from typing import Any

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
