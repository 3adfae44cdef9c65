"""Reads a table in any engine's format, and fits it to the running models."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int32]
MAX_BYTES = 32 * 2**20
MAP_KEY = "physical_to_logical_map"


class TableError(Exception):
    """Why a table is not used."""


@dataclass(frozen=True, eq=False)
class ModelMap:
    """Where one model's experts are."""

    slots: Slots
    """The expert in each slot, [MoE layers, devices, slots per device]."""
    experts: int
    dense_rows: int = 0
    """Rows that the engine's tables have before the MoE layers."""

    @property
    def physical_to_logical(self) -> Slots:
        return self.slots.reshape(len(self.slots), -1)


@dataclass(frozen=True, eq=False)
class FittedTable:
    revision: str
    slots: tuple[Slots, ...]
    """For the target model and, if the table places it, the draft model."""

    def is_held_by(self, models: Sequence[ModelMap]) -> bool:
        """Whether each device holds the table's experts, in any order."""
        pairs = zip(self.slots, models, strict=False)
        return all(np.array_equal(np.sort(slots), np.sort(model.slots)) for slots, model in pairs)


def read(path: Path) -> bytes:
    if not path.is_file():
        raise TableError(f"There is no file at {path}.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_size(len(content))
    return content


def revision_of(content: bytes) -> str:
    return f"r{hashlib.sha256(content).hexdigest()[:10]}"


def fit(content: bytes, models: Sequence[ModelMap]) -> FittedTable:
    """The file's table for `models` (the target, then any draft), with experts left in their slots where possible."""
    try:
        rows, draft_rows, devices = _from_npz(content) if content.startswith(b"PK") else _from_json(content)
    except TableError:
        raise
    except Exception as error:  # zipfile, numpy and json have a dozen kinds between them
        raise TableError(
            f"The file is cut short or is not a table ({error!r:.120}); write it again with `trimtab place`."
        ) from error
    layers, running_devices, _ = models[0].slots.shape
    if devices not in (None, running_devices):
        raise TableError(f"The table is for {devices} devices; the engine has {running_devices}.")
    if draft_rows is None and len(models) > 1 and len(rows) == layers + len(models[1].slots):
        rows, draft_rows = rows[:layers], rows[layers:]
    slots = [_fit_model(rows, models[0], "The table")]
    if draft_rows is not None and len(models) > 1:
        slots.append(_fit_model(draft_rows, models[1], "The draft model's table"))
    return FittedTable(revision_of(content), tuple(slots))


def keep_slots(wanted: Slots, current: Slots) -> Slots:
    """`wanted`, reordered within each device so that an expert that stays on it keeps its slot."""
    wanted_keys, current_keys = _replica_keys(wanted), _replica_keys(current)
    result = current.copy()
    # As many leave a device as arrive, and both masks list them device by device.
    result[~np.isin(current_keys, wanted_keys)] = wanted[~np.isin(wanted_keys, current_keys)]
    return result


def _replica_keys(slots: Slots) -> NDArray[np.int64]:
    """A number for each slot that stands for its layer, its device, its expert and which copy there it is."""
    per_device = slots.shape[-1]
    device = np.arange(slots.size, dtype=np.int64) // per_device
    keys: NDArray[np.int64] = (device << 32) + slots.ravel().astype(np.int64) * per_device
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    keys[order] += np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return keys.reshape(slots.shape)


def _fit_model(rows: Sequence[Any], model: ModelMap, subject: str) -> Slots:
    layers, width = model.physical_to_logical.shape
    if len(rows) != model.dense_rows + layers:
        dense = f" ({model.dense_rows} dense, {layers} MoE)" if model.dense_rows else ""
        raise TableError(f"{subject} has {len(rows)} rows; the engine has {model.dense_rows + layers}{dense}.")
    experts = set(range(model.experts))
    for number, row in enumerate(rows[model.dense_rows :], model.dense_rows):
        if not isinstance(row, list) or set(map(type, row)) != {int}:
            raise TableError(f"{subject} has something other than expert ids in row {number}.")
        if len(row) != width:
            raise TableError(f"{subject} has {len(row)} slots in row {number}; the engine has {width}.")
        if unknown := set(row) - experts:
            raise TableError(f"{subject} has expert {min(unknown)} in row {number}; the model has {len(experts)}.")
        if missing := experts - set(row):
            raise TableError(f"{subject} has no slot for expert {min(missing)} in row {number}.")
    return keep_slots(np.array(rows[model.dense_rows :], np.int32).reshape(model.slots.shape), model.slots)


_Parsed = tuple[list[Any], list[Any] | None, int | None]
"""The target model's rows, the draft model's if they are marked, and the devices if the format names them."""


def _from_npz(content: bytes) -> _Parsed:
    """vLLM's format."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        rows = _by_id(arrays["layer_ids"].tolist(), arrays["phys2log"].tolist())
        draft = np.atleast_2d(arrays["draft_phys2log"]).tolist() if "draft_phys2log" in arrays else None
        return rows, draft, int(arrays["world_size"].item())


def _from_json(content: bytes) -> _Parsed:
    document = json.loads(content)
    if MAP_KEY in document:  # SGLang
        return list(document[MAP_KEY]), None, None
    if "layer_list" in document:  # older vLLM-Ascend
        layers = [_listed(layer["device_list"], "device") for layer in _listed(document["layer_list"], "layer")]
        if len({len(device["device_expert"]) for layer in layers for device in layer}) > 1:
            raise TableError("The table's devices differ in their number of slots; the engine's do not.")
        rows = [[expert for device in layer for expert in device["device_expert"]] for layer in layers]
        return rows, None, len(layers[0])
    rows, draft = list(document["target"][MAP_KEY]), document.get("draft")
    if document["version"] != 1:
        raise TableError(f"The table has version {document['version']!r:.20} of vLLM-Ascend's format; only 1 is known.")
    return rows, list(draft[MAP_KEY]) if draft else None, int(document["ep_size"])


def _listed(entries: list[dict[str, Any]], kind: str) -> list[Any]:
    return _by_id([entry[f"{kind}_id"] for entry in entries], entries)


def _by_id(ids: list[int], entries: list[Any]) -> list[Any]:
    by_id = dict(zip(ids, entries, strict=True))
    if len(by_id) < len(ids):
        raise TableError("The table lists a layer or a device twice.")
    return [by_id[key] for key in sorted(by_id)]


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(f"The file holds more than {MAX_BYTES >> 20} MiB, which no table does.")
