"""Loading rules that engines share. Written from the loaders alone, so they are also a check of the solvers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trimtab.api.placement.spec import SharedMode
from trimtab.common.wording import some
from trimtab.engines.table import Slots, Table

MIXED_MODEL_EXPERTS = 256  # the only models that MindIE mixes a shared expert into have this many


@dataclass(frozen=True)
class ExpectedShape:
    """The model and the devices that a table is meant for. A field that is None is not checked."""

    experts: int | None = None
    layers: int | None = None
    """Rows that the model needs without its draft layers: MoE layers, and dense ones if they have rows."""
    draft_layers: int = 0
    devices: int | None = None
    shared_expert: SharedMode | None = None


def routed_experts(table: Table, expected: ExpectedShape) -> int:
    """As given, or else as the table suggests."""
    highest = int(table.slots.max())
    if expected.experts is not None:
        return expected.experts
    if expected.shared_expert is None:
        return highest if highest == MIXED_MODEL_EXPERTS else highest + 1
    return highest if expected.shared_expert is SharedMode.MIXED else highest + 1


def shared_mode(table: Table, expected: ExpectedShape) -> SharedMode:
    """Where the table's first layer puts the shared expert."""
    if table.shared_devices:
        return SharedMode.EXTERNAL
    return SharedMode.MIXED if table.slots[0].max() >= routed_experts(table, expected) else SharedMode.INTERNAL


def missing_layers(table: Table, expected: ExpectedShape, draft_layers: int) -> Iterator[str]:
    """A fault if the table lacks a MoE layer, or one of the `draft_layers` that the engine needs rows for."""
    if expected.layers is None:
        return
    if table.layers < expected.layers:
        yield f"layer {table.layers} is missing: the model has {expected.layers} MoE layers."
    elif table.layers < expected.layers + draft_layers:
        yield f"draft layer {table.layers} is missing; make the table with --draft-layers {expected.draft_layers}."


def wrong_ids(table: Table, ids: int) -> Iterator[str]:
    """A fault for each layer that does not hold exactly the ids below `ids`."""
    for index, layer in enumerate(table.slots):
        for device in np.flatnonzero(layer.max(axis=1) >= ids).tolist():
            place = f"layer {index}, device {device + table.shared_devices}"
            yield f"{place} holds expert {layer[device].max()}, but the ids end at {ids - 1}."
        if absent := absent_experts(layer, ids):
            yield f"layer {index} lacks {absent}; every expert needs a slot in every layer."


def absent_experts(layer: Slots, experts: int) -> str:
    """In words, the ids below `experts` that have no slot; empty if there are none."""
    absent = np.flatnonzero(np.bincount(layer[layer >= 0], minlength=experts)[:experts] == 0).tolist()
    if len(absent) <= 1:
        return "".join(f"expert {expert}" for expert in absent)
    return f"experts {some(absent, 5)}"


def duplicates(table: Table) -> Iterator[str]:
    """In words, each device that holds an expert twice."""
    ordered = np.sort(table.slots, axis=2)
    repeats = ordered[..., 1:] == ordered[..., :-1]
    for layer, device in np.argwhere(repeats.any(axis=2)):
        expert = ordered[layer, device, repeats[layer, device].argmax()]
        yield f"layer {layer}, device {device + table.shared_devices} holds expert {expert} twice"


def wasted_slots(table: Table) -> Iterator[str]:
    """One warning for all duplicates, for an engine that loads them."""
    if not (table.flat and table.devices == 1) and (twice := list(duplicates(table))):
        others = f" ({len(twice) - 1} more like it)" if len(twice) > 1 else ""
        yield f"{twice[0]}{others}, which wastes a slot."
