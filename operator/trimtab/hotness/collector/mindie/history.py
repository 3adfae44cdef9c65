"""One rank's recent past in bounded memory: every snapshot of the last minute, ever fewer of the older ones.

Counters are cumulative, so any two snapshots give the exact traffic between them. Level j keeps the latest snapshots
whose number is a multiple of 2^j. Every rank of every pod therefore keeps the same ones, without talking to the others.
"""

from collections import deque
from typing import NamedTuple

from trimtab.hotness.collector.payload import MAX_SNAPSHOTS
from trimtab.hotness.model import Counts

LEVELS = 14  # the coarsest reaches back a million snapshots: about five days of decoding
SNAPSHOTS_PER_LEVEL = MAX_SNAPSHOTS


class Snapshot(NamedTuple):
    number: int
    """Snapshots since the engine started; 0 is the start, with every counter at zero."""
    time: float
    counters: Counts
    """[layers, slots]"""


class SnapshotHistory:
    def __init__(self, first: Snapshot) -> None:
        self.started = first.time
        self._levels = [deque[Snapshot](maxlen=SNAPSHOTS_PER_LEVEL) for _ in range(LEVELS)]
        self.add(first)

    @property
    def latest(self) -> Snapshot:
        return self._levels[0][-1]

    def add(self, snapshot: Snapshot) -> None:
        for level, snapshots in enumerate(self._levels):
            if snapshot.number % (1 << level):
                break
            snapshots.append(snapshot)

    def since(self, time: float) -> list[Snapshot]:
        """The finest snapshots that reach back to `time`, from the last one before it."""
        reaching = (
            snapshots for snapshots in self._levels if len(snapshots) < SNAPSHOTS_PER_LEVEL or snapshots[0].time < time
        )
        snapshots = list(next(reaching, self._levels[-1]))
        older = sum(snapshot.time < time for snapshot in snapshots)
        return snapshots[max(0, older - 1) :]
