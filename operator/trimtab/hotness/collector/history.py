"""One rank's recent past in bounded memory: every snapshot of the last minute, ever fewer of the older ones.

Counters are cumulative, so any two snapshots give the exact traffic between them. Level j keeps the latest snapshots
whose number is a multiple of 2^j. Every rank of every pod therefore keeps the same ones, without talking to the others.
"""

from collections import deque
from typing import NamedTuple

from trimtab.hotness.model import Counts

LEVELS = 14  # the coarsest reaches back a million snapshots: about five days of decoding
MARKS_PER_LEVEL = 129


class Mark(NamedTuple):
    number: int
    """Snapshots since the engine started; 0 is the start, with every counter at zero."""
    time: float
    counters: Counts
    """[layers, slots]"""


class History:
    def __init__(self, first: Mark) -> None:
        self.started = first.time
        self._levels = [deque[Mark](maxlen=MARKS_PER_LEVEL) for _ in range(LEVELS)]
        self.add(first)

    @property
    def latest(self) -> Mark:
        return self._levels[0][-1]

    def add(self, mark: Mark) -> None:
        for level, marks in enumerate(self._levels):
            if mark.number % (1 << level):
                break
            marks.append(mark)

    def since(self, time: float) -> list[Mark]:
        """The finest marks that reach back to `time`, from the last one before it."""
        reaching = (marks for marks in self._levels if len(marks) < MARKS_PER_LEVEL or marks[0].time < time)
        marks = list(next(reaching, self._levels[-1]))
        older = sum(mark.time < time for mark in marks)
        return marks[max(0, older - 1) :]
