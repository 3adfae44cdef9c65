"""Which resource to look at next. A resource is never in two threads at once, and wake-ups for it merge.

Each kind and cause takes its turn, so an edit does not wait behind thousands of creations, or behind a restart.
"""

import heapq
import math
import threading
import time
from enum import IntEnum, auto

from trimtab.controllers.runtime.turns import Turns
from trimtab.kube.ownership import Key


class Cause(IntEnum):
    CREATION = auto()
    EDIT = auto()
    """Of the spec or an input."""
    PROGRESS = auto()
    """Something that the resource waits for may have happened."""
    RESYNC = auto()
    """Most likely there is nothing to do."""


MAX_PASSES = 3
"""At once, besides those for edits. Threads share one interpreter, so more would only make each slower."""
MAX_PASSES_BESIDE_AN_EDIT = 1
BLOCKED_SECONDS = 1
"""A pass that has taken this long is waiting for the network, and no longer counts."""


class Queue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ready = Turns[tuple[str, Cause], Key]()
        self._timers: list[tuple[float, Key, Cause]] = []
        self._due: dict[Key, float] = {}
        """Each resource's latest timer. Its earlier ones are still in the heap, and are ignored."""
        self._started: dict[Key, tuple[float, Cause]] = {}
        self._closed = False

    def add(self, key: Key, cause: Cause = Cause.PROGRESS) -> None:
        with self._changed:
            self._ready.add((key.kind, cause), key)
            self._changed.notify()

    def add_later(self, key: Key, cause: Cause, delay: float) -> None:
        """Add it then, unless it has had a pass meanwhile."""
        with self._changed:
            self._due[key] = time.monotonic() + delay
            heapq.heappush(self._timers, (self._due[key], key, cause))
            self._changed.notify()

    def take(self) -> Key:
        """Wait for a resource that is due. Call `finish` afterwards."""
        with self._changed:
            while True:
                wait = self._fire_timers()
                for (kind, cause), key in self._ready.waiting(lambda lane: self._has_room(lane[1])):
                    if key not in self._started:
                        self._due.pop(key, None)
                        self._started[key] = time.monotonic(), cause
                        self._changed.notify()  # another thread takes over the wait for the next one
                        return self._ready.take((kind, cause), key)
                self._changed.wait(min(wait, BLOCKED_SECONDS))

    def finish(self, key: Key) -> None:
        with self._changed:
            del self._started[key]
            self._changed.notify_all()

    def close(self) -> None:
        """Start no more passes, and give those under way a moment to end."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._started, timeout=5)

    def longest_pass_seconds(self) -> float:
        with self._changed:
            return max((time.monotonic() - since for since, _ in self._started.values()), default=0)

    def _has_room(self, cause: Cause) -> bool:
        lately = time.monotonic() - BLOCKED_SECONDS
        running = [other for since, other in self._started.values() if since > lately]
        limit = MAX_PASSES_BESIDE_AN_EDIT if Cause.EDIT in running else MAX_PASSES
        return not self._closed and (cause is Cause.EDIT or len(running) - running.count(Cause.EDIT) < limit)

    def _fire_timers(self) -> float:
        """Make ready what is due, and return the seconds until the next timer."""
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            due, key, cause = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                self._ready.add((key.kind, cause), key)
        return self._timers[0][0] - now if self._timers else math.inf
