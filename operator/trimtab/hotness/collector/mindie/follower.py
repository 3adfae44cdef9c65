"""Turns the lines that one rank appends into its history."""

from pathlib import Path

import numpy as np

from trimtab.common.errors import InputError
from trimtab.hotness.collector.mindie.history import Snapshot, SnapshotHistory
from trimtab.hotness.collector.payload import RankSnapshots
from trimtab.hotness.formats.mindie.counter_file import parse_counters
from trimtab.hotness.formats.mindie.snapshots import SnapshotCutter
from trimtab.hotness.formats.mindie.tail import Lines, Tail
from trimtab.hotness.limits import MAX_SLOTS
from trimtab.hotness.model import Counts


class RankFollower:
    def __init__(self, path: Path) -> None:
        self.tail = Tail(path)
        self.history: SnapshotHistory | None = None
        self.restarts = 0
        """How often the counters began again within the file."""
        self._cutter: SnapshotCutter | None = None
        self._run = self._number = 0

    def take(self, lines: Lines, layers: int) -> None:
        """Lines that make no sense raise an error and are dropped; the next whole snapshot makes up for them."""
        cutter, self._cutter = self._cutter, None
        rows = parse_counters(lines.text, self.tail.path, lines.first + 1)
        slots = rows.shape[1]
        if (cutter and cutter.slots != slots) or slots > MAX_SLOTS:
            raise InputError(f"{self.tail.path} has {slots} columns at line {lines.first + 1}, unlike those before.")
        if cutter is None:
            rows = rows[-lines.first % layers :]
            if not len(rows):
                return
            cutter, self._run, self._number = SnapshotCutter(layers, slots), 0, -(-lines.first // layers)
        self._cutter = cutter
        for run, snapshots in cutter.feed(rows):
            if run != self._run:
                self._run, self._number = run, 0
                self.restarts += 1
            for counters in snapshots:
                self._record(counters.copy(), lines.written)

    def snapshots(self, since: float) -> RankSnapshots | None:
        if self.history is None:
            return None
        numbers, times, counters = zip(*self.history.since(since), strict=True)
        milliseconds = (np.array(times) * 1000).astype(np.int64)
        return RankSnapshots(int(self.history.started * 1000), np.array(numbers), milliseconds, np.stack(counters))

    def _record(self, counters: Counts, time: float) -> None:
        self._number += 1
        snapshot = Snapshot(self._number, time, counters)
        if self._number == 1:
            self.history = SnapshotHistory(Snapshot(0, time, np.zeros_like(counters)))
        if self.history and _continues(self.history.latest, snapshot):
            self.history.add(snapshot)
        else:
            self.history = SnapshotHistory(snapshot)


def _continues(latest: Snapshot, snapshot: Snapshot) -> bool:
    same_shape = snapshot.counters.shape == latest.counters.shape
    return snapshot.number > latest.number and same_shape and bool((snapshot.counters >= latest.counters).all())
