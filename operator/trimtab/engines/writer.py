"""Writes a table in the format of its engine."""

import json

import numpy as np

from trimtab.api.placement.spec import Engine, Phase
from trimtab.engines.reader import FLAT_KEY
from trimtab.engines.table import Table


def encode_table(table: Table, engine: Engine) -> bytes:
    """Compact JSON with no key of our own: SGLang fails on one, and msit's indentation overflows a ConfigMap."""
    document = _flat(table) if engine is Engine.SGLANG else _by_device(table)
    return json.dumps(document, separators=(",", ":")).encode()


def _flat(table: Table) -> dict[str, object]:
    return {FLAT_KEY: np.reshape(table.slots, (table.layers, -1)).tolist()}


def _by_device(table: Table) -> dict[str, object]:
    shared = [[0]] * table.shared_devices
    return {
        "moe_layer_count": table.layers,
        "layer_list": [
            {
                "layer_id": index,
                "device_count": table.devices,
                "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(shared + layer)],
            }
            for index, layer in enumerate(table.slots.tolist())
        ],
    }


def file_name(phase: Phase) -> str:
    """As msit names it."""
    return f"{phase.lower()}_global_deployment.json"
