"""Reads TensorRT-LLM's expert statistics: `rank<r>.safetensors`, with a tensor for each iteration and layer.

Each rank counts where its own tokens went: by expert, or by slot if the load balancer was on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.common.reading import parse_json, read_bytes, read_json
from trimtab.engines.reader import read_table
from trimtab.hotness.counts import check_ranks, checked_counts
from trimtab.hotness.dense import DENSE_LAYERS
from trimtab.hotness.limits import MAX_CELLS, MAX_EXPERTS, check_model
from trimtab.hotness.model import Counts, Dump, Hotness
from trimtab.hotness.slots import GIVE_TABLE, from_slots, table_slots

META_NAME = "meta_info.json"
MAX_HEADER_BYTES = 64 << 20
_NAME = re.compile(r"rank([0-9]{1,9})\.safetensors", re.IGNORECASE)
_KEY = re.compile(r"([0-9]{1,18})_([0-9]{1,2}|[0-4][0-9]{2})")
_TYPES = {"I64": "<i8", "I32": "<i4"}

Records = dict[tuple[int, int], NDArray[Any]]
"""Counts by iteration and layer."""


def recognises(path: Path, head: bytes) -> bool:
    return _NAME.fullmatch(path.name) is not None


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """One recording, whose ranks may lie in a folder for each node."""
    ranks = [int(path.stem[len("rank") :]) for path in paths]
    if repeated := [rank for rank, same in groupby(sorted(ranks)) if len(list(same)) > 1]:
        raise InputError(f"{dump.root} has several files of rank {repeated[0]}; give one recording at a time.")
    check_ranks(ranks, max(ranks) + 1, dump.root)
    values, layers, warnings = _added_up(paths, dump)
    if dump.recorded_under:
        slots = table_slots(
            read_table(dump.recorded_under), len(layers), len(paths), values.shape[2] / len(paths), dump.root
        )
        hotness = from_slots(values, slots, dump.root)
    else:
        hotness = _by_expert(values, layers[0], dump.root)
    if layers[-1] - layers[0] >= len(layers):
        warnings.append(
            f"{dump.root} skips some layer numbers, and a table made from it numbers its layers without gaps."
        )
    hotness = replace(hotness, dense_layers=layers[0], top_k=_top_k(dump), in_time_order=True)
    yield dump.root, replace(hotness, form=f"TensorRT-LLM statistics of {len(paths)} ranks").warned(*warnings)


def _added_up(paths: Sequence[Path], dump: Dump) -> tuple[Counts, list[int], list[str]]:
    """[windows, layers, columns] over all ranks, the layers' numbers in the model, and warnings."""
    first = _records(paths[0])
    iterations, layers = (sorted(set(numbers)) for numbers in zip(*first, strict=True))
    columns = len(next(iter(first.values())))
    check_model(len(layers), columns, paths[0])
    span = -(-len(iterations) * len(layers) * columns // MAX_CELLS)
    window_of = {iteration: place // span for place, iteration in enumerate(iterations)}
    row_of = {layer: place for place, layer in enumerate(layers)}
    values = np.zeros((window_of[iterations[-1]] + 1, len(layers), columns), np.int64)
    all_alike = True
    for done, path in enumerate(paths):
        dump.progress("Reading the dump", done, len(paths))
        for (iteration, layer), counts in (_records(path) if done else first).items():
            if iteration not in window_of or layer not in row_of or len(counts) != columns:
                raise InputError(f"{path} and {paths[0]} are of different recordings; keep one in a folder.")
            values[window_of[iteration], row_of[layer]] += counts
            all_alike = all_alike and np.array_equal(counts, first.get((iteration, layer), ()))
    warnings = [f"Each {span} iterations were merged into one window to bound memory."] * (span > 1)
    # Without attention data parallelism, every rank routes every token.
    return values // len(paths) if all_alike else values, layers, warnings


def _by_expert(values: Counts, dense: int, source: object) -> Hotness:
    """Nothing in the files says whether the balancer was on, so that can be told only for a model that is known."""
    _, layers, columns = values.shape
    known = [experts for (rows, experts), before in DENSE_LAYERS.items() if before == dense and layers - rows in (0, 1)]
    if known and columns not in known and columns > min(known):
        raise InputError(f"{source} has {columns} counts a layer, so they are by slot under some table; {GIVE_TABLE}.")
    counts, _ = checked_counts(values, source)
    doubt = f"{source} is taken to count {columns} experts. If the load balancer was on they are slots; {GIVE_TABLE}."
    return Hotness(counts) if columns in known else Hotness(counts).warned(doubt)


def _records(path: Path) -> Records:
    """A safetensors file is the length of a JSON header, the header, and the tensors' bytes."""
    content = read_bytes(path)
    start = 8 + int.from_bytes(content[:8], "little")
    records: Records = {}
    try:
        if start > min(len(content), MAX_HEADER_BYTES):
            raise ValueError("its header is cut off or too long")
        for key, tensor in parse_json(content[8:start].decode(), path).items():
            if key != "__metadata__":
                if not (name := _KEY.fullmatch(key)) or len(tensor["shape"]) != 1 or tensor["dtype"] not in _TYPES:
                    raise ValueError(f"{key!r} is not a list of counts named <iteration>_<layer>")
                (length,), (offset, _) = tensor["shape"], tensor["data_offsets"]
                if not 0 < length <= MAX_EXPERTS or offset < 0:
                    raise ValueError(f"{key!r} has {length} counts")
                counts = np.frombuffer(content, _TYPES[tensor["dtype"]], length, start + offset)
                records[int(name[1]), int(name[2])] = counts
        if sum(counts.nbytes for counts in records.values()) > len(content) - start:
            raise ValueError("its tensors overlap")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} is not TensorRT-LLM's statistics, or is damaged ({error!s:.80}); copy it again."
        ) from error
    if not records:
        raise InputError(f"{path} has no records; choose an EXPERT_STATISTIC_ITER_RANGE in which requests are served.")
    return records


def _top_k(dump: Dump) -> int | None:
    meta = next((read_json(path, 1 << 20) for path in dump.files if path.name.lower() == META_NAME), None)
    top_k = meta.get("num_experts_per_token") if isinstance(meta, dict) else None
    return top_k if type(top_k) is int and 1 <= top_k <= MAX_EXPERTS else None
