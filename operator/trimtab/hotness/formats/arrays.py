"""Reads arrays of counts saved as `.npy`, `.npz`, `.pt`, JSON or CSV: the dumps of SGLang and vLLM-Ascend too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import Engine
from trimtab.common.errors import InputError
from trimtab.common.reading import encoding_of, read_at, read_bytes, read_json
from trimtab.engines.reader import read_table
from trimtab.hotness.counts import checked_counts
from trimtab.hotness.formats import numpy_file, sglang
from trimtab.hotness.formats.archive import open_archive
from trimtab.hotness.formats.torch_file import Tensor, TorchFile
from trimtab.hotness.formats.totals import read_totals
from trimtab.hotness.limits import MAX_JSON_BYTES
from trimtab.hotness.model import Dump, Hotness
from trimtab.hotness.slots import GIVE_TABLE, from_slots

FORMS = "the dump folder of MindIE, TensorRT-LLM, omni-infer or the plugin, or a .pt, .npy, .npz, JSON or CSV of counts"
_SUFFIXES = (".csv", ".tsv", ".pt", ".pth", ".npy", ".npz")
_ZIP, _GZIP, _OLD_TORCH = b"PK\x03\x04", b"\x1f\x8b", b"\x80"
HEAD_BYTES = 4096


def recognises(path: Path, head: bytes) -> bool:
    if path.suffix.lower() in _SUFFIXES or head.startswith(numpy_file.MAGIC):
        return True
    return _is_json(head) and f'"{sglang.COUNT_KEY}"' in _text(head).lower()


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """One file at a time. The counts keep the file's own integer type and all its windows."""
    passes = sglang.PassRecords()
    for done, path in enumerate(paths):
        dump.progress("Reading the dump", done, len(paths))
        head = read_at(path, 0, HEAD_BYTES)
        if head.startswith(_ZIP):
            if hotness := _read_archive(path, passes, dump.recorded_under):
                yield path, hotness
        elif head.startswith(numpy_file.MAGIC):
            yield path, _from_bare_array(numpy_file.parse_npy(read_bytes(path), path), path, dump.recorded_under)
        else:
            yield path, _read_text(path, head, dump.cells)
    if passes.files:
        yield passes.files[0], replace(passes.hotness(), form="SGLang per-pass records")


def _read_archive(path: Path, passes: sglang.PassRecords, recorded_under: Path | None) -> Hotness | None:
    with open_archive(path) as archive:
        if not TorchFile.recognises(archive):
            name, values = numpy_file.read_npz(archive, path)
            if name == sglang.COUNT_KEY:
                return sglang.from_logical_count(values, path)
            return _from_array(values, path)
        file = TorchFile(archive, path)
        if isinstance(file.content, Tensor):
            hotness = _from_bare_array(file.array(file.content, "the load"), path, recorded_under)
            return replace(hotness, form="vLLM-Ascend tensor")
        content = file.content if isinstance(file.content, dict) else {}
        if sglang.COUNT_KEY in content:
            return sglang.from_logical_count(file.array(content[sglang.COUNT_KEY], sglang.COUNT_KEY), path)
        if isinstance(content.get("records"), list):
            passes.add(file, path)
            return None
    raise InputError(f"{path} holds neither one tensor nor SGLang's logical_count or records; save one of those.")


def _read_text(path: Path, head: bytes, cells: str | None) -> Hotness:
    if _is_json(head) or path.suffix.lower() == ".json":
        return _read_json(path)
    if head.startswith(_GZIP):
        raise InputError(f"{path} is compressed; unpack it and give the result.")
    if head.startswith(_OLD_TORCH):
        raise InputError(f"{path} is a bare pickle, which is never run; save it with torch.save from PyTorch 1.6 on.")
    if re.search(rb"^kind: *ConfigMap|^apiVersion:", head, re.MULTILINE):
        raise InputError(f"{path} is a manifest; give it to `kubectl apply -f` or `trimtab run -f`, and the dump here.")
    if not head.strip() or path.suffix.lower() in (".pt", ".pth", ".npy", ".npz"):
        raise InputError(f"{path} is empty or is not what its name says; copy it again. Trimtab reads {FORMS}.")
    values = read_totals(path, cells)
    hotness = replace(_from_array(values, path), form="CSV of totals")
    if not cells and len(values) == 2 and np.array_equal(*values):
        return hotness.warned(f"{path} has two equal layers. If the second is a total, leave it out with --cells.")
    return hotness


def _is_json(head: bytes) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*\[)', _text(head)) is not None


def _text(head: bytes) -> str:
    return head.decode(encoding_of(head), "replace")


def _read_json(path: Path) -> Hotness:
    document = read_json(path, MAX_JSON_BYTES)
    keyed = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else None
    if keyed is not None and sglang.COUNT_KEY not in keyed:
        raise InputError(f"{path} has no {sglang.COUNT_KEY}, so it is not traffic; give {FORMS}.")
    try:
        values = np.array(document if keyed is None else keyed[sglang.COUNT_KEY], np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path}: the counts must be lists of numbers, all of one length; mend the file.") from error
    return _from_array(values, path) if keyed is None else sglang.from_logical_count(values, path)


def _from_array(values: NDArray[Any], path: Path) -> Hotness:
    counts, warnings = checked_counts(values, path)
    return Hotness(counts, warnings=warnings)


def _from_bare_array(values: NDArray[Any], path: Path, recorded_under: Path | None) -> Hotness:
    """By expert, or by slot as vLLM-Ascend holds its load: [layers, ranks, slots], perhaps for several passes."""
    table = read_table(recorded_under, Engine.VLLM_ASCEND) if recorded_under and values.ndim in (3, 4) else None
    if table and values.size and values.shape[-3:] == table.slots[: values.shape[-3]].shape:
        return from_slots(values, table.slots[: values.shape[-3]], path)
    hotness = None if values.ndim == 4 else _from_array(values, path)
    if hotness is None or _counts_by_slot(hotness.counts):
        fix = f"the table given has the shape {table.slots.shape}, so give the right one" if table else GIVE_TABLE
        raise InputError(
            f"{path} has the shape {values.shape} and counts by layer, rank and slot, under some table; {fix}."
        )
    return hotness


def _counts_by_slot(counts: NDArray[Any]) -> bool:
    """Every layer sees the same tokens. If only the first axis has equal sums, it is the layers, not windows."""
    sums = counts.sum(axis=2, dtype=np.float64)
    first, second = sums.sum(axis=1), sums.sum(axis=0)
    second = second[:-1][second[:-1] > 0]  # a dense layer sees none, and a draft layer fewer
    equal_first = len(first) > 1 and np.ptp(first) == 0 and np.ptp(sums, axis=0).any()
    return bool(equal_first and len(second) > 1 and np.ptp(second) > 0.001 * second.mean())
