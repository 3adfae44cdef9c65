"""Each engine's loading rules. Written from the loaders alone, so it is also an independent check of the solvers."""

import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.api.placement.spec import Engine, SharedMode
from trimtab.engines.reader import FLAT_KEY, is_flat
from trimtab.engines.table import Slots, Table

MINDIE_MIXED_EXPERTS = 256
MINDIE_MAX_BYTES = 100 << 20


@dataclass(frozen=True)
class Launch:
    """What an engine will be started with. A field that is None is not checked."""

    engine: Engine
    experts: int | None = None
    layers: int | None = None
    """Rows that the model needs without its draft layers: MoE layers, or for SGLang all hidden layers."""
    draft_layers: int = 0
    devices: int | None = None
    shared_expert: SharedMode | None = None


def routed_experts(table: Table, launch: Launch) -> int:
    """As given, or else as the table suggests."""
    highest = int(table.slots.max())
    if launch.experts is not None:
        return launch.experts
    if launch.shared_expert is None:
        return highest if highest == MINDIE_MIXED_EXPERTS else highest + 1
    return highest if launch.shared_expert is SharedMode.MIXED else highest + 1


def shared_mode(table: Table, launch: Launch) -> SharedMode:
    """As MindIE concludes it from the first layer, whatever its settings say."""
    if table.shared_devices:
        return SharedMode.EXTERNAL
    return SharedMode.MIXED if table.slots[0].max() >= routed_experts(table, launch) else SharedMode.INTERNAL


def faults(table: Table, launch: Launch) -> list[str]:
    """Why the engine would refuse the table, or serve wrongly with it."""
    found = [*_layer_faults(table, launch), *_shared_expert_faults(table, launch), *_id_faults(table, launch)]
    if launch.devices is not None and table.devices != launch.devices:
        found.append(f"the table is for {table.devices} devices, but the expert-parallel group has {launch.devices}.")
    if launch.engine is Engine.VLLM_ASCEND:
        found += [f"{place}; vLLM-Ascend would send tokens to the wrong slots." for place in duplicates(table)]
    return found


def cautions(table: Table, launch: Launch) -> list[str]:
    """What the engine loads, but its user should know."""
    found = []
    if launch.engine is not Engine.VLLM_ASCEND and not (table.flat and table.devices == 1):
        twice = list(duplicates(table))
        others = f" ({len(twice) - 1} more like it)" if len(twice) > 1 else ""
        found += [f"{place}{others}, which wastes a slot." for place in twice[:1]]
    mixed = launch.engine is Engine.MINDIE and shared_mode(table, launch) is SharedMode.MIXED
    if mixed and (experts := routed_experts(table, launch)) != MINDIE_MIXED_EXPERTS:
        found.append(
            f"MindIE runs a mixed shared expert only for models with {MINDIE_MIXED_EXPERTS} routed experts, "
            f"and this one has {experts}."
        )
    return found


def duplicates(table: Table) -> Iterator[str]:
    """One for each device that has any."""
    ordered = np.sort(table.slots, axis=2)
    repeats = ordered[..., 1:] == ordered[..., :-1]
    for layer, device in np.argwhere(repeats.any(axis=2)):
        expert = ordered[layer, device, repeats[layer, device].argmax()]
        yield f"layer {layer}, device {device + table.shared_devices} holds expert {expert} twice"


def document_faults(document: Any, engine: Engine) -> list[str]:
    """What is wrong with a file's keys and counts. Its lists have been read already."""
    if is_flat(document) != (engine is Engine.SGLANG):
        written_for = "SGLang" if is_flat(document) else "MindIE or vLLM-Ascend"
        return [f"the file is in the format of {written_for}, which {engine} does not read; make a table for {engine}."]
    if is_flat(document):
        return [f"SGLang fails on the extra key {key!r:.40}; remove it." for key in document if key != FLAT_KEY]
    layers = document["layer_list"]
    found = list(_count_faults(document, "moe_layer_count", "layer_list", "the file"))
    for index, layer in enumerate(layers):
        found += _count_faults(layer, "device_count", "device_list", f"layer {index}")
    if engine is Engine.MINDIE:
        ids = [layer.get("layer_id") for layer in layers]
        found += [
            f"no layer has layer_id {index}; number them from 0." for index in range(len(ids)) if index not in ids
        ]
        found += [
            f"layer {index}, device {rank} has no device_id; add it."
            for index, layer in enumerate(layers)
            for rank, device in enumerate(layer["device_list"])
            if "device_id" not in device
        ]
    return found


def document_cautions(document: Any) -> list[str]:
    """Labels that mislead, since engines go by list position."""
    for index, layer in enumerate(document.get("layer_list", ()) if not is_flat(document) else ()):
        ranks = [device.get("device_id", rank) for rank, device in enumerate(layer["device_list"])]
        if layer.get("layer_id", index) != index or ranks != list(range(len(ranks))):
            return [f"entry {index} of layer_list has ids out of order; engines ignore them and go by position."]
    return []


def file_cautions(path: Path, engine: Engine) -> list[str]:
    """Why the engine would refuse this very file; a copy of it may be fine."""
    found = []
    if engine is not Engine.MINDIE and path.suffix != ".json":
        found.append(f"{engine} needs a file name that ends in .json.")
    if engine is Engine.MINDIE and path.is_file():
        if path.is_symlink():
            found.append("MindIE refuses a symbolic link; in a ConfigMap volume, use ..data/<key> or a subPath mount.")
        if path.stat().st_mode & stat.S_IWOTH:
            found.append("MindIE refuses a file that everyone may write; run chmod o-w on it.")
        if path.stat().st_size > MINDIE_MAX_BYTES:
            found.append("MindIE refuses a file over 100 MiB; save it without indentation.")
        if not re.fullmatch(r"[A-Za-z0-9_./-]+", str(path.resolve())):
            found.append("MindIE refuses a path with anything but letters, digits and _ . / - in it.")
    return found


def _count_faults(holder: dict[str, Any], count: str, items: str, place: str) -> Iterator[str]:
    if holder.get(count) != len(holder[items]):
        stated = f"{count} {holder[count]!r:.40}" if count in holder else f"no {count}"
        yield f"{place} has {stated}, but its {items} is {len(holder[items])} long; set {count} to that."


def _layer_faults(table: Table, launch: Launch) -> Iterator[str]:
    if launch.layers is None:
        return
    # vLLM-Ascend gives one missing draft layer the default layout. SGLang never remaps draft layers.
    drafts = {Engine.MINDIE: launch.draft_layers, Engine.VLLM_ASCEND: max(launch.draft_layers - 1, 0)}
    if launch.engine is Engine.SGLANG and table.layers != launch.layers:
        yield f"the table has {table.layers} rows, but SGLang needs one for each of the {launch.layers} hidden layers."
    elif table.layers < launch.layers:
        yield f"layer {table.layers} is missing: the model has {launch.layers} MoE layers."
    elif table.layers < launch.layers + drafts.get(launch.engine, 0):
        yield f"draft layer {table.layers} is missing; make the table with --draft-layers {launch.draft_layers}."


def _shared_expert_faults(table: Table, launch: Launch) -> Iterator[str]:
    mode = shared_mode(table, launch)
    if launch.engine is not Engine.MINDIE:
        if mode is SharedMode.EXTERNAL:
            yield f"its first {table.shared_devices} devices hold the shared expert, which only MindIE supports."
        return
    if launch.shared_expert not in (None, mode):
        yield f"MindIE would take the shared expert as {mode} from layer 0, not as {launch.shared_expert}."
    if mode is SharedMode.EXTERNAL and table.slots[0].max() == routed_experts(table, launch):
        yield "the shared expert is both on devices of its own and mixed in; MindIE allows only one of the two."
    if table.slots.shape[2] == 1 and (table.slots[0] == 0).sum() > 1:
        yield (
            "layer 0 replicates expert 0; with one slot a device, MindIE takes each extra copy "
            "for a shared-expert device. Give that slot to another expert."
        )


def _id_faults(table: Table, launch: Launch) -> Iterator[str]:
    experts = routed_experts(table, launch)
    ids = experts + int(launch.engine is Engine.MINDIE and table.slots[0].max() == experts)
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
    return f"experts {', '.join(map(str, absent[:5]))}" + (f" and {len(absent) - 5} more" if len(absent) > 5 else "")
