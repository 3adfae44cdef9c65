"""Joins the windows of one or more files into one recording."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trimtab.common.errors import InputError
from trimtab.hotness.model import Hotness
from trimtab.hotness.windows import WindowMerger

BLOCK_CELLS = 1 << 20


class Series:
    """Windows without any load, such as the unused part of SGLang's ring buffer, are left out."""

    def __init__(self, skip_windows: int) -> None:
        self._skip = self._to_skip = skip_windows
        self._parts: dict[Path, Hotness] = {}
        self._idle: list[Path] = []
        self._merger: WindowMerger | None = None

    def add(self, hotness: Hotness, path: Path) -> None:
        shape = hotness.dense_layers + hotness.layers, hotness.experts
        self._merger = self._merger or WindowMerger(*shape)
        if (expected := self._merger.windows().shape[1:]) != shape:
            raise InputError(
                f"{path} has {shape[0]} layers of {shape[1]} experts, but {next(iter(self._parts))} has "
                f"{expected[0]} of {expected[1]}; keep only one model's files in a folder."
            )
        busy = np.flatnonzero(hotness.counts.any(axis=(1, 2)))
        if not len(busy):
            self._idle.append(path)
        kept, self._to_skip = busy[self._to_skip :], max(0, self._to_skip - len(busy))
        step = max(1, BLOCK_CELLS // (shape[0] * shape[1]))
        for start in range(0, len(kept), step):
            block = hotness.counts[kept[start : start + step]]
            self._merger.add(np.pad(block, ((0, 0), (hotness.dense_layers, 0), (0, 0))))
        self._parts[path] = replace(hotness, counts=hotness.counts[:0].copy())

    def joined(self, recorded_under: Path | None) -> Hotness:
        assert self._merger is not None
        parts = [part for path, part in self._parts.items() if path not in self._idle] or list(self._parts.values())
        if not self._merger.seen and self._to_skip < self._skip:
            raise InputError(
                f"{next(iter(self._parts))} has {self._skip - self._to_skip} windows with traffic, "
                f"and {self._skip} are to be skipped; skip fewer."
            )
        dense, alone = min(part.dense_layers for part in parts), len(parts) == 1
        return replace(
            parts[0],
            counts=np.ascontiguousarray(self._merger.windows()[:, dense:]),
            dense_layers=dense,
            samples=parts[0].samples if alone else None,
            observed_imbalance=parts[0].observed_imbalance if alone else None,
            recorded_under=recorded_under,
            generated=any(part.generated for part in parts),
            form=parts[0].form if alone else f"{len(parts)} files",
        ).warned(
            *(warning for part in parts for warning in part.warnings),
            *(f"{path} was left out because every count in it is zero." for path in self._idle),
            *self._merger.warnings(),
        )
