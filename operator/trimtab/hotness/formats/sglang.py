"""SGLang's expert distribution recorder: `logical_count`, and the per-pass files that each rank writes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.hotness.counts import check_ranks, checked_counts
from trimtab.hotness.formats.torch_file import TorchFile, too_many_records
from trimtab.hotness.limits import MAX_CELLS, check_model
from trimtab.hotness.model import Counts, Hotness
from trimtab.hotness.slots import by_expert

COUNT_KEY = "logical_count"
MAP_KEY = "last_physical_to_logical_map"
MAX_PASSES = 50_000
# So many counts, of so many values, share no factor by chance.
_EVIDENCE_COUNTS, _EVIDENCE_VALUES = 64, 4


def from_logical_count(values: NDArray[Any], source: object) -> Hotness:
    """SGLang has a row for every hidden layer, so the leading rows without load are the dense layers."""
    counts, warnings = checked_counts(values, source)
    dense = int(counts.any(axis=(0, 2)).argmax())
    hotness = Hotness(counts[:, dense:], dense, form="SGLang counts", warnings=warnings)
    return hotness if warnings else counted_once(hotness, source)


def counted_once(hotness: Hotness, source: object) -> Hotness:
    """Without an all-to-all backend every rank counts every token, and SGLang adds the ranks up. This undoes that."""
    counts = hotness.counts
    ranks = 0
    for window in counts:
        if (ranks := math.gcd(ranks, int(np.gcd.reduce(window, axis=None)))) == 1:
            return hotness
    busiest = counts[np.argsort(counts.sum(axis=(1, 2)))[-_EVIDENCE_COUNTS:]]
    seen = busiest[busiest > 0]
    # A factor of five is more likely from rounding than from a number of ranks.
    if ranks % 5 == 0 or len(seen) < _EVIDENCE_COUNTS or len(np.unique(seen)) < _EVIDENCE_VALUES:
        return hotness
    return replace(hotness, counts=counts // ranks).warned(
        f"{source}: every count is a multiple of {ranks}, as when {ranks} ranks with no all-to-all backend each count "
        f"every token, so the counts were divided by {ranks}. The balance is the same."
    )


class PassRecords:
    """Adds up the per-pass files of all ranks, pass by pass, one file at a time."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._ranks: set[int] = set()
        self._by_pass: dict[int, Counts] = {}
        self._shape: Sequence[int] = ()
        self._span = 1

    def add(self, file: TorchFile, path: Path) -> None:
        if len(file.content["records"]) > MAX_PASSES:
            raise too_many_records(f"{MAX_PASSES:,} passes", path)
        slots = file.array(file.content.get(MAP_KEY), MAP_KEY)
        is_matrix = slots.ndim == 2 and slots.dtype.kind == "i" and slots.size
        if not is_matrix or slots.min() < 0 or slots.max() >= slots.shape[1]:  # every expert has a slot
            raise InputError(f"{path}: {MAP_KEY} is not expert ids by layer and slot; dump the recording again.")
        shape = len(slots), int(slots.max()) + 1
        check_model(*shape, path)
        if self.files and shape != self._shape:
            raise InputError(f"{path} and {self.files[0]} are from different models; keep one recording in a folder.")
        self.files.append(path)
        self._shape = shape
        for record in file.content["records"]:
            if not isinstance(record, dict) or {type(record.get(key)) for key in ("forward_pass_id", "rank")} != {int}:
                raise InputError(f"{path} has a record without forward_pass_id and rank; dump the recording again.")
            physical, _ = checked_counts(file.array(record.get("global_physical_count"), "global_physical_count"), path)
            if physical.shape != (1, *slots.shape):
                raise InputError(f"{path} has counts that do not match its {MAP_KEY}; dump the recording again.")
            self._ranks.add(record["rank"])
            self._count(record["forward_pass_id"] // self._span, by_expert(physical, slots, shape[1])[0])
            while len(self._by_pass) > max(2, MAX_CELLS // (shape[0] * shape[1])):
                self._merge_neighbours()

    def hotness(self) -> Hotness:
        source = self.files[0].parent
        if not self._by_pass:
            raise InputError(f"{self.files[0]} has no records; start the recorder, send requests, then dump.")
        check_ranks(self._ranks, max(self._ranks) + 1, source)
        passes = np.stack([self._by_pass.pop(number) for number in sorted(self._by_pass)])
        hotness = from_logical_count(passes, source)
        if len(self._ranks) == 1:
            hotness = hotness.warned(f"{self.files[0]} has rank 0 only; if there were more, give the whole folder.")
        if self._span > 1:
            hotness = hotness.warned(f"Each {self._span} passes were merged into one window to bound memory.")
        return hotness

    def _count(self, number: int, counts: Counts) -> None:
        self._by_pass[number] = self._by_pass.get(number, 0) + counts

    def _merge_neighbours(self) -> None:
        finer, self._by_pass, self._span = self._by_pass, {}, 2 * self._span
        while finer:
            number, counts = finer.popitem()
            self._count(number // 2, counts)
