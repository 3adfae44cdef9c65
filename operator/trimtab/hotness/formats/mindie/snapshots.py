"""Cuts the rows of one MindIE counter file into snapshots. The readers and the collector share this.

A snapshot is one row per layer of tokens per slot since the process started. Counters only grow, so a row that is
below the same layer's row in the snapshot before marks a restart, and a new run.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.hotness.limits import MAX_LAYERS
from trimtab.hotness.model import Counts

# Comparisons that must all agree before rows are believed to be growing counters.
MIN_EVIDENCE = 16


class SnapshotBatch(NamedTuple):
    run: int
    counters: Counts
    """[snapshots, layers, slots]"""


class SnapshotCutter:
    def __init__(self, layers: int, slots: int) -> None:
        self.layers, self.slots = layers, slots
        self.run = 0
        self._rows = np.zeros((layers, slots), np.int64)  # the last whole snapshot, and the rows since

    @property
    def unfinished_rows(self) -> int:
        return len(self._rows) - self.layers

    def feed(self, rows: Counts) -> Iterator[SnapshotBatch]:
        """The snapshots that `rows[n, slots]` complete."""
        layers = self.layers
        rows = np.concatenate([self._rows, rows])
        while True:
            fell = (rows[layers:] < rows[:-layers]).ravel()
            end = layers + int(fell.argmax()) // self.slots if fell.any() else len(rows)
            whole = end // layers * layers
            if whole > layers:
                yield SnapshotBatch(self.run, rows[layers:whole].reshape(-1, layers, self.slots))
            if end == len(rows):
                self._rows = rows[whole - layers :].copy()
                return
            # Rows between the last whole snapshot and the fall are either the old run's, cut off by its death, or
            # the new run's for slots that had counted next to nothing. Their size tells which.
            cut_off = end > whole and rows[whole:end].mean() > 2 * rows[end : end + layers].mean()
            rows = np.concatenate([np.zeros_like(rows[:layers]), rows[end if cut_off else whole :]])
            self.run += 1


def infer_layers(rows: NDArray[Any]) -> int | None:
    """The rows per snapshot, if `rows[n, slots]` are growing counters: the least lag at which nothing falls."""
    for lag in range(1, min(MAX_LAYERS, len(rows) // 2) + 1):
        growth = rows[lag:] - rows[:-lag]
        if growth.size >= MIN_EVIDENCE and growth.min() >= 0 and growth.any():
            # If all layers count alike, rows change only where a snapshot starts.
            return lag if lag > 1 else int(np.gcd.reduce(np.flatnonzero(growth.any(axis=1)) + 1))
    return None
