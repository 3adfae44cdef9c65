"""Merging and ordering windows. Nothing here gains or loses a token."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.hotness.limits import MAX_CELLS
from trimtab.hotness.model import Counts, Hotness

IDLE_SHARE = 0.1
BLOCK_CELLS = 1 << 20


class WindowMerger:
    """Takes any number of windows in bounded memory: whenever it is full, neighbours are added up in pairs."""

    def __init__(self, layers: int, columns: int, max_cells: int = MAX_CELLS) -> None:
        capacity = max(2, max_cells // (layers * columns) // 2 * 2)
        self._held = np.zeros((capacity, layers, columns), np.int64)
        self.seen = 0
        self.span = 1
        """How many windows make one."""

    def add(self, windows: NDArray[Any]) -> None:
        """Append `windows[n, layers, columns]`."""
        capacity = len(self._held)
        while self.seen + len(windows) > capacity * self.span:
            for pair in range(-(-len(self.windows()) // 2)):
                self._held[pair] = self._held[2 * pair] + self._held[2 * pair + 1]
            self._held[-(-len(self.windows()) // 2) :] = 0
            self.span *= 2
        for offset in range(min(self.span, len(windows))):  # every span-th window goes to the next place
            place, every = (self.seen + offset) // self.span, windows[offset :: self.span]
            self._held[place : place + len(every)] += every
        self.seen += len(windows)

    def windows(self) -> Counts:
        return self._held[: -(-self.seen // self.span)]

    def warnings(self) -> tuple[str, ...]:
        merged = f"{self.seen:,} windows were merged into {len(self.windows()):,} to bound memory; no token was lost."
        return (merged,) if self.span > 1 else ()


class WindowSeries:
    """Joins the windows of several files, less those with no load, such as the unused part of SGLang's ring buffer."""

    def __init__(self, skip_windows: int) -> None:
        self._skip = self._to_skip = skip_windows
        self._parts: dict[Path, Hotness] = {}
        self._idle: list[Path] = []
        self._merger: WindowMerger | None = None
        self._tokens: dict[Path, float] = {}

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
        self._tokens[path] = float(hotness.counts.sum(dtype=np.float64))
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
            observed_imbalance=self._observed_imbalance(),
            timeline=tuple(timeline for part in parts for timeline in part.timeline),
            recorded_under=recorded_under,
            generated=any(part.generated for part in parts),
            in_time_order=alone and parts[0].in_time_order,
            form=parts[0].form if alone else f"{len(parts)} files",
        ).warned(
            *(warning for part in parts for warning in part.warnings),
            *(f"{path} was left out because every count in it is zero." for path in self._idle),
            *self._merger.warnings(),
        )

    def _observed_imbalance(self) -> float | None:
        """The files' own, weighted by their tokens, if each has one."""
        busy = {path: tokens for path, tokens in self._tokens.items() if tokens}
        seen = [imbalance for path in busy if (imbalance := self._parts[path].observed_imbalance)]
        if len(seen) < len(busy) or len(seen) < 2:
            return seen[0] if len(seen) == len(busy) == 1 else None
        return float(np.average(seen, weights=list(busy.values())))


class TimedWindows(NamedTuple):
    counts: Counts
    """[windows, layers, experts]"""
    times: Counts
    """[windows]: when each ended, in Unix milliseconds."""

    @property
    def span_seconds(self) -> float:
        """The first window is taken to be as long as the others. 0 if it is alone."""
        return float(np.ptp(self.times)) / 1000 * len(self.times) / max(len(self.times) - 1, 1)

    def merged(self, starts: NDArray[np.intp]) -> "TimedWindows":
        """With the windows from each of `starts` to the next added up."""
        return TimedWindows(np.add.reduceat(self.counts, starts), np.maximum.reduceat(self.times, starts))

    def at_most(self, windows: int) -> "TimedWindows":
        return self.merged(_equal_runs(len(self.counts), windows)) if len(self.counts) > windows else self


def merge_into(counts: Counts, windows: int) -> Counts:
    """Add up runs of neighbours, as equal in length as they can be, so that `windows` are left."""
    return counts if windows >= len(counts) else np.add.reduceat(counts, _equal_runs(len(counts), windows))


def fold_idle(counts: Counts) -> Counts:
    """Add each nearly idle window to a busy neighbour: alone, its few tokens would look like a burst of skew."""
    starts = busy_runs(counts)
    return counts if len(starts) == len(counts) else np.add.reduceat(counts, starts)


def busy_runs(counts: Counts) -> NDArray[np.intp]:
    """Where each run of one busy window and its nearly idle neighbours starts."""
    tokens = counts.sum(axis=(1, 2), dtype=np.float64)
    if not tokens.any():
        return np.zeros(0, np.intp)
    ascending = np.sort(tokens)
    typical = ascending[np.searchsorted(ascending.cumsum(), tokens.sum() / 2)]  # the window of the median token
    starts = np.flatnonzero(tokens >= IDLE_SHARE * min(typical, ascending[-min(3, len(tokens))]))
    starts[0] = 0
    return starts


def interleave(series: Sequence[Counts]) -> Counts:
    """The windows of instances that ran side by side, as one series in order of time.

    They are not added up, because each instance waits for its own busiest device.
    """
    if len(series) == 1:
        return series[0]
    moments = np.concatenate([(np.arange(len(counts)) + 0.5) / max(1, len(counts)) for counts in series])
    return np.concatenate(series)[np.argsort(moments, kind="stable")]


def _equal_runs(length: int, runs: int) -> NDArray[np.intp]:
    return np.arange(runs) * length // runs
